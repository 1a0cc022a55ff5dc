/* SPDX-License-Identifier: Apache-2.0 */
/* Puts predictions into sentences. */
#include "predict.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *range_text(struct range range)
{
    ms_short_text low = ms_bytes_text(range.low), high = ms_bytes_text(range.high);
    if (!strcmp(low.text, high.text))
        return ms_format("%s", high.text);
    char *low_unit = strchr(low.text, ' ');
    if (!strcmp(low_unit, strchr(high.text, ' ')))
        *low_unit = '\0';
    return ms_format("%s to %s", low.text, high.text);
}

ms_short_text retries_text(uint64_t count)
{
    ms_short_text text;
    snprintf(text.text, sizeof text.text, "%.20s %s", ms_count_text(count).text,
             count == 1 ? "retry" : "retries");
    return text;
}

static const char *setting_name(const struct prediction *prediction)
{
    return strcmp(prediction->setting, "default") ? prediction->setting : "the default setting";
}

static void add_fit(char **text, const struct study *study, const struct prediction *prediction)
{
    static const char *const verbs[] = {[FITS_NO] = "not",
                                        [FITS_UNLIKELY] = "probably not",
                                        [FITS_LIKELY] = "probably",
                                        [FITS_YES] = ""};
    if (prediction->fits == FITS_UNKNOWN)
        return;
    ms_append(text, " ", "%s would %s%s", study->models_failure ? "The failed request" : "That",
              verbs[prediction->fits], prediction->fits == FITS_YES ? "" : " ");
    ms_append(text, "", study->models_failure ? "pass" : "fit");
    if (study->capacity)
        ms_append(text, " ", "in %s", BYTES(study->capacity));
    if (prediction->fits >= FITS_LIKELY && prediction->retries)
        ms_append(text, ", ", "after %s", retries_text(prediction->retries).text);
    if (prediction->fits >= FITS_LIKELY && study->models_failure)
        ms_append(text, "; ", "later ones may not");
    ms_append(text, "", ".");
}

char *prediction_text(const struct study *study, const struct prediction *prediction)
{
    char *peak = range_text(prediction->peak);
    char *text = ms_format("With %s, the pool on %s would reserve %s", setting_name(prediction),
                           ms_device_text(study->log->device).text, peak);
    free(peak);
    if (!prediction->recorded && !study->models_failure)
        ms_append(&text, " ", "in place of %s", BYTES(study->check.real_peak));
    ms_append(&text, "", ".");
    add_fit(&text, study, prediction);
    return text;
}

static const struct prediction *least_demanding(const struct study *study)
{
    const struct prediction *found = study->predictions.items;
    for (size_t i = 1; i < study->predictions.count; i++) {
        const struct prediction *other = &study->predictions.items[i];
        if (other->capacity.likely && other->capacity.high < found->capacity.high)
            found = other;
    }
    return found;
}

static char *nothing_fits_text(const struct study *study)
{
    const struct prediction *closest = least_demanding(study);
    bool sure = true, limited = study->log->pool_limit && study->room == study->recorded_room;
    for (size_t i = 0; i < study->predictions.count; i++)
        sure &= study->predictions.items[i].fits == FITS_NO;
    char *text = ms_format("No allocator setting %s %s on %s", sure ? "would" : "is likely to",
                           study->models_failure ? "let the failed request pass" : "make it fit",
                           ms_device_text(study->log->device).text);
    if (!study->capacity) {
        free(text);
        text = ms_format("No allocator setting serves the failed request from the %s that the pool "
                         "on %s had",
                         BYTES(study->room), ms_device_text(study->log->device).text);
    }
    char *capacity = range_text(closest->capacity);
    ms_append(&text, ": ", "with %s it needs %s", setting_name(closest), capacity);
    free(capacity);
    if (study->capacity)
        ms_append(&text, ", ", "and %s %s", limited ? "the pool's own limit leaves" : "there is",
                  BYTES(study->capacity));
    ms_append(&text, "", ".");
    return text;
}

char *verdict_text(const struct study *study)
{
    const struct prediction *recorded = study->predictions.items;
    char *text;
    if (study->best)
        text = prediction_text(study, study->best);
    else if (recorded->fits < FITS_LIKELY && is_room_known(study))
        text = nothing_fits_text(study);
    else
        text = ms_format("No allocator setting would clearly lower the %s that the pool on %s "
                         "reserved.",
                         BYTES(study->check.real_peak), ms_device_text(study->log->device).text);
    for (size_t i = 1; i < study->predictions.count; i++) {
        const struct prediction *other = &study->predictions.items[i];
        if (other->rules.setting.expandable && !recorded->rules.setting.expandable &&
            other != study->best && other->peak.low > recorded->peak.high)
            ms_append(&text, " ", "Expandable segments would make it worse, by %s%s.",
                      other->peak.low < other->peak.high ? "at least " : "",
                      BYTES(other->peak.low - recorded->peak.high));
    }
    return text;
}

char *paste_text(const struct study *study, const struct prediction *prediction)
{
    const char *variable = setting_variable(vendor_of(study->log));
    if (!strcmp(prediction->setting, "default"))
        return ms_format("unset %s PYTORCH_ALLOC_CONF", variable);
    const char *setting = prediction->setting;
    if (!setting[strspn(setting, "abcdefghijklmnopqrstuvwxyzTF0123456789_:,.")])
        return ms_format("export %s=%s", variable, setting);
    char *text = ms_format("export %s='", variable);
    for (; *setting; setting++)
        ms_append(&text, "", *setting == '\'' ? "'\\'%c" : "%c", *setting);
    ms_append(&text, "", "'");
    return text;
}

char *limits_text(const struct study *study)
{
    const struct pool_log *log = study->log;
    char *text = NULL;
    if (study->models_failure)
        ms_append(&text, "\n",
                  "The requests after a failure are unknown, so a setting that passes "
                  "here may still fail later.");
    else if (log->failures)
        ms_append(&text, "\n", "A request failed, but %s, so it is left out.",
                  log->request_unknown            ? "its size is unknown"
                  : study->check.outcome.failures ? "the model's pool would have served it"
                                                  : "too long ago");
    if (study->models_failure && !study->fails_afresh)
        ms_append(&text, "\n",
                  "From an empty pool the recorded setting passes too, so the failure is caused by "
                  "requests that are missing here.");
    if (log->started_late)
        ms_append(&text, "\n",
                  "The recording starts with memory in use. The ranges allow for what "
                  "came before.");
    if (log->history.omitted)
        ms_append(&text, "\n",
                  "%s requests in the middle of the run were not kept; see the option "
                  "allocator.history.",
                  ms_count_text(log->history.omitted).text);
    if (!study->check.sizes_known)
        ms_append(&text, "\n",
                  "The input has only the rounded sizes of blocks, so the true figures can be "
                  "lower.");
    if (is_mostly_misplaced(&study->check))
        ms_append(&text, "\n",
                  "Most addresses differ, as they do if the input lacks streams, so the "
                  "figures are ranges.");
    if (log->outside)
        ms_append(&text, "\n",
                  "The size of a device includes the %s that it held outside the pool.",
                  BYTES(log->outside));
    else
        ms_append(&text, "\n",
                  "The input shows nothing outside the pool. Add the memory of the "
                  "runtime to the size of a device.");
    return text;
}
