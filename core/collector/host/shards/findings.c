/* SPDX-License-Identifier: Apache-2.0 */
/* Saves and loads findings and notices. */
#include "host/shards/shards.h"

static const char *transfer_text(ms_archive *archive, const char *text)
{
    return ms_archive_text(archive, text) ?: ms_utf8_copy("", 0);
}

static const char *transfer_interned(ms_archive *archive, const char *text)
{
    return ms_archive_required_name(archive, text ? ms_intern(archive->core, text) : NULL)->text;
}

static void transfer_detail(ms_archive *archive, ms_detail *detail)
{
    detail->key = transfer_interned(archive, detail->key);
    MS_TRANSFER(archive, detail->type);
    if (detail->type >= MS_DETAIL_TEXT)
        detail->text = transfer_text(archive, detail->text);
    else
        MS_TRANSFER_FIELDS(archive, detail, integer, real);
}

static void transfer_chart(ms_archive *archive, ms_chart *chart)
{
    chart->key = transfer_interned(archive, chart->key);
    chart->field = transfer_interned(archive, chart->field);
    chart->title = transfer_text(archive, chart->title);
    MS_TRANSFER(archive, chart->type);
    archive->damaged |= chart->type > MS_CHART_SEGMENTS;
}

/* `result` is NULL when it is loaded. */
static struct ms_result *transfer_finding(ms_archive *archive, struct ms_result *result)
{
    size_t detail_count = ms_archive_count(archive, result ? result->finding.detail_count : 0);
    size_t chart_count = ms_archive_count(archive, result ? result->chart_count : 0);
    result = result
                 ?: ms_result_new(
                        &(ms_finding){.detail_count = detail_count, .chart_count = chart_count});
    result->chart_count = chart_count;
    ms_finding *finding = &result->finding;
    finding->analyzer = transfer_interned(archive, finding->analyzer);
    finding->kind = transfer_interned(archive, finding->kind);
    finding->message = transfer_text(archive, finding->message);
    finding->subject = ms_archive_text(archive, finding->subject);
    finding->remedy = ms_archive_text(archive, finding->remedy);
    finding->process = ms_archive_reference(archive, MS_PROCESSES, finding->process);
    finding->pool = ms_archive_reference(archive, MS_POOLS, finding->pool);
    finding->stack = ms_archive_stack(archive, finding->stack);
    MS_TRANSFER(archive, finding->severity);
    MS_TRANSFER_FIELDS(archive, finding, device, bytes);
    MS_TRANSFER(archive, finding->time);
    MS_TRANSFER(archive, finding->peak_saving_bytes);
    MS_TRANSFER(archive, finding->urgent);
    MS_TRANSFER_FIELDS(archive, result, stamp, intended);
    archive->damaged |= finding->severity > MS_PROBLEM;
    for (size_t at = 0; at < detail_count; at++)
        transfer_detail(archive, (ms_detail *)&finding->details[at]);
    for (size_t at = 0; at < chart_count; at++)
        transfer_chart(archive, (ms_chart *)&result->charts[at]);
    return result;
}

static struct ms_notice_count transfer_notice(ms_archive *archive, struct ms_notice_count notice)
{
    notice.topic = ms_archive_required_name(archive, notice.topic);
    notice.text = ms_archive_required_name(archive, notice.text);
    notice.process = ms_archive_reference(archive, MS_PROCESSES, notice.process);
    MS_TRANSFER_FIELDS(archive, &notice, count, stamp);
    return notice;
}

/* What is said of the whole run is said again after the merge. */
static void save(ms_archive *archive, const struct ms_results *results)
{
    for (size_t at = 0; at < results->findings.count; at++) {
        struct ms_result *result = results->findings.items[at];
        if (result->stamp.time != MS_AFTER_ALL_EVENTS || result->finding.process) {
            ms_archive_count(archive, 1);
            transfer_finding(archive, result);
        }
    }
    ms_archive_count(archive, 0);
    for (size_t at = 0; at < results->notices.count; at++)
        if (results->notices.items[at].stamp.time != MS_AFTER_ALL_EVENTS) {
            ms_archive_count(archive, 1);
            transfer_notice(archive, results->notices.items[at]);
        }
    ms_archive_count(archive, 0);
}

static void load(ms_archive *archive, struct ms_results *results)
{
    while (ms_archive_count(archive, 0)) {
        struct ms_result *result = transfer_finding(archive, NULL);
        *MS_ARRAY_PUSH(results->findings) = result;
        result->stamp.edition = results->edition++;
        if (result->finding.process)
            ms_state_of(result->finding.process)->finding_count++;
    }
    while (ms_archive_count(archive, 0))
        ms_notice_count_add(archive->core, results,
                            transfer_notice(archive, (struct ms_notice_count){0}));
}

void ms_findings_transfer(ms_archive *archive, struct ms_results *results)
{
    if (archive->loads)
        load(archive, results);
    else
        save(archive, results);
}
