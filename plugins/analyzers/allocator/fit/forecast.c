/* SPDX-License-Identifier: Apache-2.0 */
/* Scales the largest run to other values of N, and searches for the largest that fits. */
#include "fit.h"

#include <stdlib.h>
#include <string.h>

struct used_peak {
    uint64_t bytes;
    size_t position;
};

/* Sets each request of `fit->scaled` to its size at N. */
static struct used_peak scale_to(struct fit *fit, uint64_t n)
{
    const struct growth *growth = fit->scaling.growths;
    uint64_t *sizes = ms_alloc(fit->scaled.slot_count + 1, sizeof *sizes), used = 0;
    struct used_peak peak = {0};
    for (size_t i = 0; i < fit->scaled.entries.count; i++) {
        struct entry *entry = &fit->scaled.entries.items[i];
        if (entry->kind == ENTRY_FREE)
            used -= sizes[entry->slot];
        if (entry->kind != ENTRY_ALLOC)
            continue;
        used += sizes[entry->slot] = entry->requested = growth_at(growth++, n);
        if (used > peak.bytes)
            peak = (struct used_peak){used, i};
    }
    free(sizes);
    return peak;
}

static uint64_t outside_at(const struct fit *fit, uint64_t n)
{
    const struct run *largest = fit->scaling.runs;
    if (!fit->modelled)
        return 0;
    return n > largest->n && largest->log->outside ? growth_at(&fit->scaling.outside, n)
                                                   : largest->log->outside;
}

static struct outcome run_scaled(ms_instance *self, const struct fit *fit, struct model_rules rules,
                                 uint64_t room)
{
    rules.room = room;
    return simulate(self, &fit->scaled, &(struct simulation){rules, SIMULATE_SERVED});
}

static bool fits_at(ms_instance *self, struct fit *fit, struct model_rules rules, uint64_t n)
{
    ms_progress(self, "searching for the largest size", 0, 0);
    uint64_t room = excess(fit->capacity, outside_at(fit, n));
    return scale_to(fit, n).bytes <= room &&
           (!fit->modelled || run_scaled(self, fit, rules, room).passed);
}

static uint64_t largest_n(ms_instance *self, struct fit *fit, struct model_rules rules)
{
    uint64_t fitting = 0, failing = fit->scaling.runs->n;
    for (; failing <= MAX_N && fits_at(self, fit, rules, failing); failing *= 2)
        fitting = failing;
    for (failing = least(failing, MAX_N + 1); fitting + 1 < failing;) {
        uint64_t middle = (fitting + failing) / 2;
        *(fits_at(self, fit, rules, middle) ? &fitting : &failing) = middle;
    }
    return fitting;
}

static int fastest_first(const void *left, const void *right)
{
    const struct line_growth *a = left, *b = right;
    return MS_ORDER(b->per_step, a->per_step) ?: strcmp(a->line->text, b->line->text);
}

static void add_to_line(struct forecast *forecast, ms_map *positions, const ms_name *line,
                        const struct growth *growth)
{
    uint64_t size = growth_at(growth, forecast->n);
    forecast->by_quality[growth->quality] += size;
    if (growth->factors[1] <= 0 && growth->factors[2] <= 0)
        return;
    size_t position = (size_t)ms_map_get(positions, line->index);
    if (!position) {
        *MS_ARRAY_PUSH(forecast->lines) = (struct line_growth){line};
        ms_map_put(positions, line->index, (void *)(position = forecast->lines.count));
    }
    struct line_growth *sum = &forecast->lines.items[position - 1];
    sum->bytes += size;
    sum->per_step += excess(growth_at(growth, forecast->n + 1), size);
    sum->squared |= growth->factors[2] > 0;
}

/* Sorts the blocks that are live at the peak by line and by quality. */
static void explain_peak(const struct fit *fit, struct forecast *forecast, size_t peak_position)
{
    size_t *requests = ms_alloc(fit->scaled.slot_count + 1, sizeof *requests), count = 0;
    for (size_t i = 0; i <= peak_position; i++) {
        const struct entry *entry = &fit->scaled.entries.items[i];
        if (entry->kind == ENTRY_ALLOC || entry->kind == ENTRY_FREE)
            requests[entry->slot] = entry->kind == ENTRY_ALLOC ? ++count : 0;
    }
    ms_map positions = {0};
    for (size_t slot = 0; slot < fit->scaled.slot_count; slot++)
        if (requests[slot])
            add_to_line(forecast, &positions,
                        fit->scaling.runs->log->origins.items[requests[slot] - 1].line,
                        &fit->scaling.growths[requests[slot] - 1]);
    MS_ARRAY_SORT(forecast->lines, fastest_first);
    ms_map_free(&positions, NULL);
    free(requests);
}

static struct forecast forecast_at(ms_instance *self, struct fit *fit, uint64_t n)
{
    struct forecast forecast = {n, .outside = outside_at(fit, n)};
    forecast.fits = fit->capacity && fits_at(self, fit, fit->rules, n);
    struct used_peak peak = scale_to(fit, n);
    forecast.peak_used = peak.bytes;
    explain_peak(fit, &forecast, peak.position);
    if (fit->modelled) {
        struct model_rules unlimited = fit->rules;
        unlimited.device_bytes = 0;
        forecast.outcome = forecast.fits
                               ? run_scaled(self, fit, fit->rules, fit->capacity - forecast.outside)
                               : run_scaled(self, fit, unlimited, NO_LIMIT);
    }
    bool counts_blocks = fit->modelled && !fit->scaling.runs->log->has_unrounded;
    forecast.peak_bytes = counts_blocks ? forecast.outcome.peak_allocated : peak.bytes;
    return forecast;
}

void fit_solve(ms_instance *self, struct fit *fit, uint64_t asked_n)
{
    const struct history *recorded = &fit->scaling.runs->log->history;
    fit->scaled = *recorded;
    fit->scaled.entries.items = ms_alloc(recorded->entries.count, sizeof(struct entry));
    memcpy(fit->scaled.entries.items, recorded->entries.items,
           recorded->entries.count * sizeof(struct entry));
    /* Where not even 1 fits, the forecast at 1 tells by how much. */
    uint64_t largest = largest_n(self, fit, fit->rules);
    fit->largest = forecast_at(self, fit, most(largest, 1));
    if (asked_n)
        fit->asked = forecast_at(self, fit, asked_n);
    struct model_rules expandable = fit->rules;
    expandable.setting.expandable = true;
    if (fit->modelled && !fit->rules.setting.expandable &&
        setting_is_confirmed(&fit->rules.setting))
        fit->largest_expandable = largest_n(self, fit, expandable);
}

void fit_free(struct fit *fit)
{
    free(fit->scaling.growths);
    free(fit->scaling.refusal);
    free(fit->check.refusal);
    free(fit->scaled.entries.items);
    free(fit->largest.lines.items);
    free(fit->asked.lines.items);
}
