/* SPDX-License-Identifier: Apache-2.0 */
/* Tells the user of an urgent finding while the job still runs, once. */
#include "report/builder.h"

#include <stdlib.h>

/* A rate that two reports see this far apart is more than a short burst. */
#define CONFIRMATION_TIME MS_NS_PER_SECOND

/* It leaves out the process and the pool: a line that leaks in many of them is one fault. */
static uint64_t key_of(const json_t *finding)
{
    static const char *const parts[] = {"analyzer", "kind", "lead", "subject"};
    uint64_t key = 0;
    for (size_t at = 0; at < MS_COUNT(parts); at++)
        key = ms_hash_text(ms_text_at(finding, parts[at]) ?: "", key);
    return key;
}

static const struct ms_sighting *find(const struct ms_sightings *list, uint64_t key)
{
    for (size_t at = 0; at < list->count; at++)
        if (list->items[at].key == key)
            return &list->items[at];
    return NULL;
}

static bool add(struct ms_sightings *list, struct ms_sighting sighting)
{
    if (list->count == MS_COUNT(list->items) || find(list, sighting.key))
        return false;
    list->items[list->count++] = sighting;
    return true;
}

static void announce(struct ms_host *host, const json_t *finding, const char *who)
{
    char *text = ms_message_at_line(ms_text_at(finding, "message"), ms_text_at(finding, "line"));
    if (who)
        ms_append(&text, " ", "[%s]", who);
    ms_error("%s See: memscope status %s", text, ms_host_folder(host)->path);
    free(text);
}

void ms_report_announce(struct ms_host *host, struct ms_announced *announced)
{
    const json_t *summary = ms_summary_document(host);
    const json_t *groups = json_object_get(json_object_get(summary, "report"), "groups");
    uint64_t now = ms_host_core(host)->ledger->now;
    struct ms_sightings seen = {0};
    for (size_t at = 0; at < json_array_size(groups); at++) {
        const json_t *group = json_array_get(groups, at);
        const json_t *finding =
            json_array_get(json_object_get(summary, "findings"), ms_count_at(group, "finding"));
        if (!json_is_true(json_object_get(finding, "urgent")))
            continue;
        struct ms_sighting sighting = {key_of(finding), now};
        sighting = *(find(&announced->unconfirmed, sighting.key) ?: &sighting);
        if (now - sighting.time >= CONFIRMATION_TIME && add(&announced->printed, sighting))
            announce(host, finding, ms_text_at(group, "who"));
        else if (!find(&announced->printed, sighting.key))
            add(&seen, sighting);
    }
    announced->unconfirmed = seen;
}
