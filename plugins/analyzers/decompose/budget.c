/* SPDX-License-Identifier: Apache-2.0 */
/* How a job with a KV cache divides its device. */
#include "decompose.h"

#include <stdlib.h>
#include <string.h>

static enum budget_part part_of_use(const char *use)
{
    return ms_starts_with(use, "model@weight")    ? WEIGHTS
           : ms_starts_with(use, "kv_cache")      ? KV_CACHE
           : ms_starts_with(use, "graphs")        ? GRAPHS
           : ms_starts_with(use, "communication") ? COMMUNICATION
                                                  : OTHER_PART;
}

enum budget_part budget_part_of(struct decompose *d, const struct account *account)
{
    const char *role = account_role(d, account);
    const ms_name *module = ms_label_find(account->labels, d->module);
    const char *use = account_use(account, role);
    if (module && !strcmp(module->text, "HCCL"))
        return COMMUNICATION;
    /* A driver block is a segment, or the runtime's own, whatever code made it. */
    if (!account->in_pool->holds_tensors)
        return use && part_of_use(use) == COMMUNICATION ? COMMUNICATION : OTHER_PART;
    if (use)
        return part_of_use(use);
    if (role)
        return strcmp(role, "weight") ? OTHER_PART : WEIGHTS;
    const char *phase = account_phase(account);
    return phase && !strcmp(phase, "forward") ? ACTIVATIONS : OTHER_PART;
}

/* A graph keeps the segments that it was captured in, also where its tensors are freed. */
static uint64_t driver_bytes_of_graphs(struct decompose *d, const struct device_usage *usage)
{
    uint64_t bytes = 0;
    for (const struct pool_usage *in_pool = usage->pools; in_pool; in_pool = in_pool->next)
        for (const ms_site *site = in_pool->pool->sites;
             site && in_pool->pool->allocator->level == MS_LEVEL_SYSTEM; site = site->next) {
            const char *use = ms_site_peak_bytes(site) ? purpose_of(d, site)->told.use : NULL;
            bytes += use && part_of_use(use) == GRAPHS ? ms_site_peak_bytes(site) : 0;
        }
    return bytes;
}

/* transformers fills a KV cache in training too, unless it is told not to. */
static bool trains(const struct decompose *d, const struct device_usage *usage)
{
    for (const struct account *account = usage->accounts; account; account = account->next)
        if (!strcmp(account_role(d, account) ?: "", "optimizer_state"))
            return true;
    return false;
}

void report_budget(struct decompose *d, const ms_process *process, const struct device_usage *usage)
{
    static const struct {
        const char *key, *words;
    } names[PART_COUNT] = {
        [OTHER_PART] = {"other_bytes", "cached and other"},
        [WEIGHTS] = {"weight_bytes", "weights"},
        [KV_CACHE] = {"kv_cache_bytes", "KV cache"},
        [GRAPHS] = {"graph_bytes", "graphs"},
        [COMMUNICATION] = {"communication_bytes", "communication"},
        [ACTIVATIONS] = {"activation_bytes", "activations at their peak"},
    };
    uint64_t parts[PART_COUNT] = {0};
    for (const struct account *account = usage->accounts; account; account = account->next)
        if (!account->container)
            parts[account->part] +=
                ms_peak_share_get(&account->peak_bytes, usage->peak_serial, account->live.bytes);
    if (!parts[KV_CACHE] || trains(d, usage))
        return;
    parts[GRAPHS] = most(parts[GRAPHS], driver_bytes_of_graphs(d, usage));
    /* Activations may peak at another time. They then fill the cache first. */
    parts[ACTIVATIONS] = usage->most_activations;
    uint64_t named = 0;
    for (size_t part = WEIGHTS; part < PART_COUNT; part++)
        named += parts[part];
    parts[OTHER_PART] = most(parts[OTHER_PART], excess(usage->peak_footprint, named)) +
                        (usage->device == MS_CPU ? 0 : untraced_at_peak(usage));
    uint64_t needed = named + parts[OTHER_PART];

    struct details details = {0};
    char *list = NULL;
    for (size_t at = 1; at <= PART_COUNT; at++) {
        size_t part = at % PART_COUNT;
        detail_integer(&details, names[part].key, parts[part]);
        if (parts[part])
            ms_append(&list, ", ", "%s %s", names[part].words, BYTES(parts[part]));
    }
    const ms_device_totals *device = ms_device_totals_of(process, usage->device);
    if (device && device->total_bytes) {
        detail_integer(&details, "left_bytes", excess(device->total_bytes, needed));
        ms_append(&list, "; ", "%s of %s is left", BYTES(excess(device->total_bytes, needed)),
                  BYTES(device->total_bytes));
    }
    char *message = ms_format("On %s: %s.", ms_device_text(usage->device).text, list);
    report_with(d->self,
                (ms_finding){.kind = "budget",
                             .severity = MS_INFO,
                             .message = message,
                             .process = process,
                             .device = usage->device,
                             .bytes = needed,
                             .time = usage->peak_time,
                             .subject = "budget"},
                &details);
    free(message);
    free(list);
}
