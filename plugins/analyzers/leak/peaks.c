/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What ending a leak takes off the peak. A leak only rises, so the highest point without it is one
 * of the moments at which the pool reached a new peak.
 */
#include "leak.h"

#include <stdlib.h>
#include <string.h>

/* The peaks that stay are those that rose the most above the one before. */
static void add_peak(struct leak *leak, struct peaks *peaks, const ms_pool *pool)
{
    if (peaks->count && peaks->items[peaks->count - 1].bytes == pool->peak_bytes)
        return;
    if (peaks->count == MAX_PEAKS) {
        struct peak *all = peaks->items;
        size_t smallest = 1;
        for (size_t at = 2; at < MAX_PEAKS - 1; at++)
            if (all[at].bytes - all[at - 1].bytes < all[smallest].bytes - all[smallest - 1].bytes)
                smallest = at;
        memmove(&all[smallest], &all[smallest + 1], (--peaks->count - smallest) * sizeof *all);
    }
    *MS_ARRAY_PUSH(*peaks) = (struct peak){pool->peak_bytes, pool->peak_time,
                                           process_state(leak, pool->process)->steps.completed + 1};
}

void peaks_update(struct leak *leak, const ms_pool *pool)
{
    if (!pool_state(leak, pool)->is_frozen)
        add_peak(leak, &pool_state(leak, pool)->peaks, pool);
}

struct peaks peaks_now(struct leak *leak, const ms_pool *pool)
{
    const struct pool_state *state = pool_state(leak, pool);
    struct peaks peaks = {0};
    for (size_t at = 0; at < state->peaks.count; at++)
        *MS_ARRAY_PUSH(peaks) = state->peaks.items[at];
    if (!state->is_frozen)
        add_peak(leak, &peaks, pool);
    return peaks;
}

void kept_from(uint64_t *kept, const struct peaks *peaks, uint64_t start, bool is_step,
               uint64_t at_peak)
{
    for (size_t at = 0; at < peaks->count; at++) {
        const struct peak *peak = &peaks->items[at];
        if ((is_step ? peak->step : peak->time) >= start)
            kept[at] += at + 1 < peaks->count ? peak->bytes : at_peak;
    }
}

/* Whether both make the same calls from the line `lead` inwards. */
static bool agree_up_to(const ms_stack *a, const ms_stack *b, const ms_frame *lead)
{
    for (; a && b && a->frame == b->frame; a = a->caller, b = b->caller)
        if (a->frame == lead)
            return true;
    return false;
}

static bool stores_its_blocks(struct leak *leak, const struct row *row, const ms_frame *line)
{
    const ms_name *stored_at = storing_line(leak, row);
    if (!stored_at || !line || !line->file)
        return false;
    char *text = ms_format("%s:%u", basename(line->file->text), line->line);
    bool same = strcmp(text, stored_at->text) == 0;
    free(text);
    return same;
}

static bool has_site(const struct row *row, const ms_site *site)
{
    for (size_t at = 0; at < row->sites.count; at++)
        if (row->sites.items[at] == site)
            return true;
    return false;
}

void kept_by_other_callers(struct leak *leak, const struct row *row, const struct peaks *peaks,
                           uint64_t *kept)
{
    const ms_site *leaking = row->total.held.site;
    const ms_frame *line = leaking ? ms_stack_lead(leaking->stack) : NULL;
    if (!row->total.per_step || !line || !holder_is_known(holder_of_row(leak, row)))
        return;
    bool is_one_statement = stores_its_blocks(leak, row, line);
    for (const ms_site *site = leaking->pool->sites; site; site = site->next) {
        if (!ms_site_peak_bytes(site) || !agree_up_to(site->stack, leaking->stack, line) ||
            has_site(row, site) || (!is_one_statement && have_other_callers(site, leaking)))
            continue;
        uint32_t last_step = site_state(&leak->sites, site)->last_step;
        for (size_t at = 0; last_step < peaks->items[peaks->count - 1].step && at < peaks->count;
             at++)
            kept[at] += peaks->items[at].step >= last_step ? ms_site_peak_bytes(site) : 0;
    }
}

uint64_t saving_of(const uint64_t *kept, const struct peaks *peaks)
{
    uint64_t highest = 0;
    for (size_t at = 0; at < peaks->count; at++)
        highest = most(highest, excess(peaks->items[at].bytes, kept[at]));
    return peaks->items[peaks->count - 1].bytes - highest;
}
