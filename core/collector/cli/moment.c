/* SPDX-License-Identifier: Apache-2.0 */
/* `replay --at`. A step's peak is known only afterwards, so a first reading looks for it. */
#include "capture/run.h"
#include "cli/arguments.h"
#include "config/options.h"
#include "report/builder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_SECONDS 1e9

struct step_peak {
    const ms_pool *pool;
    uint64_t bytes;
    uint64_t events; /* how many there had been by then */
};

struct search {
    uint32_t step;
    ms_map peaks; /* by the pool's index */
};

static void note_live_bytes(ms_instance *self, struct search *search, const ms_pool *pool)
{
    struct step_peak *peak = ms_map_get(&search->peaks, pool->index);
    if (!peak)
        ms_map_put(&search->peaks, pool->index, peak = ms_alloc(1, sizeof *peak));
    if (!peak->pool || pool->live_bytes > peak->bytes)
        *peak = (struct step_peak){pool, pool->live_bytes, self->ledger->event_count};
}

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    struct search *search = state;
    if (event->process->step != search->step)
        return;
    if (event->kind == MS_ALLOC)
        note_live_bytes(self, search, event->pool);
    else
        for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
            note_live_bytes(self, search, pool);
}

static void subscribe(ms_instance *self, void *state)
{
    (void)state;
    ms_subscribe(self, MS_KIND(MS_ALLOC) | MS_KIND(MS_STEP_BEGIN), on_event);
}

/* Pools like the main one come first, then the higher peak, then the earlier. */
static bool is_better(const struct step_peak *a, const struct step_peak *b,
                      const ms_pool *main_pool)
{
    int order =
        main_pool ? MS_ORDER(ms_pools_alike(a->pool, main_pool), ms_pools_alike(b->pool, main_pool))
                  : 0;
    order = order ?: MS_ORDER(a->bytes, b->bytes);
    return order ? order > 0 : a->events < b->events;
}

/* That of the main pool, in the rank where it is highest. */
static const struct step_peak *highest_peak(const struct search *search, const ms_pool *main_pool)
{
    const struct step_peak *best = NULL;
    size_t cursor = 0;
    for (const struct step_peak *peak; (peak = ms_map_next(&search->peaks, &cursor));)
        if (!best || is_better(peak, best, main_pool))
            best = peak;
    return best;
}

/* Returns the number of events up to the peak, or 0 after an error message. */
static uint64_t search_inputs(struct ms_pipeline *sources, ms_list inputs, uint32_t step)
{
    static const ms_plugin plugin = {.name = "moment", .role = MS_ANALYZER, .open = subscribe};
    struct search search = {step};
    struct ms_stage stage = {&plugin, (char *)plugin.name, .state = &search};
    struct ms_host *host = ms_replay_open(sources, inputs);
    if (!host)
        return 0;
    ms_host_add_stage(host, &stage);
    ms_host_read_inputs(host);
    const struct step_peak *peak = highest_peak(&search, ms_main_pool(ms_host_core(host), NULL, 0));
    bool failed = ms_host_final_results(host)->failed;
    uint32_t last_step = ms_most_steps(ms_processes(ms_host_core(host)));
    if (!peak && !failed && last_step)
        ms_error("--at step:%u: the input has no memory in that step; its last step is %u", step,
                 last_step);
    else if (!peak && !failed)
        ms_error("--at step:%u: the run has no steps; give a time, such as 3.5s", step);
    uint64_t events = peak && !failed ? peak->events : 0;
    ms_host_abandon(host);
    ms_map_free(&search.peaks, free);
    return events;
}

static uint64_t find_step_peak(struct ms_arguments *arguments, uint32_t step)
{
    struct ms_pipeline sources = {0};
    ms_refusal refusal = ms_arguments_pipeline(arguments, &sources);
    struct stat status;
    for (const char *const *path = arguments->operands.items; !refusal && *path; path++)
        if (stat(*path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
            refusal =
                ms_format("--at step:N reads its input twice, and %s is not a regular file", *path);
    for (size_t at = sources.stage_count; at--;)
        if (sources.stages[at]->plugin->role != MS_SOURCE)
            ms_pipeline_remove(&sources, at);
    sources.output = NULL;
    if (refusal)
        ms_error("%s", refusal);
    uint64_t events = refusal ? 0 : search_inputs(&sources, arguments->operands, step);
    free(refusal);
    ms_pipeline_free(&sources);
    return events;
}

static bool parse_count(const char *text, const char *prefix, int64_t most, int64_t *count)
{
    return ms_starts_with(text, prefix) && ms_parse_integer(text + strlen(prefix), 1, most, count);
}

int ms_replay_at(struct ms_arguments *arguments, struct ms_pipeline *pipeline, const char *text)
{
    struct ms_moment moment = {text, UINT64_MAX, UINT64_MAX};
    int64_t count;
    char *unit;
    double seconds = strtod(text, &unit);
    if (parse_count(text, "step:", UINT32_MAX, &count)) {
        moment.events = find_step_peak(arguments, (uint32_t)count);
    } else if (parse_count(text, "event:", INT64_MAX, &count)) {
        moment.events = (uint64_t)count;
    } else if (unit != text && strcmp(unit, "s") == 0 && seconds >= 0 && seconds < MAX_SECONDS) {
        moment.offset = (uint64_t)(seconds * MS_NS_PER_SECOND + 0.5);
    } else {
        ms_error("--at takes a moment such as step:12, 3.5s or event:9000, not '%.80s'", text);
        return MS_STATUS_FAILED;
    }
    return moment.events ? ms_run_replay_until(pipeline, arguments->operands, &moment)
                         : MS_STATUS_FAILED;
}
