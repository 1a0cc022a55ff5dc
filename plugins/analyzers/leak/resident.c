/* SPDX-License-Identifier: Apache-2.0 */
/* Growth of the resident set that no traced block explains, as from raw system calls. */
#include "leak.h"

#include <stdlib.h>

#define MILLISECOND 1000000
#define SAMPLE_SHIFT 8         /* samples come about every 256 ms */
#define MIN_GROWTH (16U << 20) /* less is the noise of stacks, code and allocators */

static const ms_pool *newest_pool(const ms_process *process)
{
    const ms_pool *newest = process->pools;
    while (newest && newest->next)
        newest = newest->next;
    return newest;
}

/* Loading libraries takes memory too. It is over once all pools exist and warm-up has passed. */
static bool is_setting_up(struct leak *leak, const ms_process *process)
{
    const struct process_state *sampled = process_state(leak, process);
    const struct timeline *timeline = &process_state(leak, process)->steps;
    /* Quick steps can be past their warm-up by the next sample. */
    return newest_pool(process) != sampled->newest_pool ||
           timeline->stepped != sampled->sampled_steps ||
           (timeline->stepped && timeline->completed < (uint64_t)leak->warmup_steps);
}

void leak_on_resident(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    if (!event->size || event->flags & MS_EVENT_HIDDEN)
        return;
    struct process_state *process = process_state(state, event->process);
    if (is_setting_up(state, event->process) || !process->start) {
        free(process->unexplained);
        process->unexplained = NULL;
        process->start = event->time;
    }
    process->newest_pool = newest_pool(event->process);
    process->sampled_steps = process->steps.stepped;
    process->last_sample = (event->time - process->start) / MILLISECOND;
    uint64_t unexplained = excess(event->size, ms_device_footprint(event->process, MS_CPU));
    history_add(&process->unexplained,
                (struct level){process->last_sample, event->time, unexplained});
}

static bool traces_heap(ms_instance *self, const ms_process *process)
{
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (pool->allocator->name == ms_intern(self, "HEAP"))
            return true;
    return false;
}

void leak_report_resident(ms_instance *self, struct leak *leak, const ms_process *process)
{
    const struct history *history = process_state(leak, process)->unexplained;
    if (!history || is_setting_up(leak, process))
        return;
    uint64_t samples = process_state(leak, process)->last_sample >> SAMPLE_SHIFT;
    struct window window = {samples / WARMUP_PART, samples, samples, .min_span = samples / 3,
                            .shift = SAMPLE_SHIFT};
    struct trend trend = trend_of(&(struct series){.history = history}, window);
    uint64_t grown = history->peak_bytes - history->levels[0].bytes;
    double seconds =
        (double)excess(process->end_time
                           ?: process_state(leak, process)->start +
                                  process_state(leak, process)->last_sample * MILLISECOND,
                       trend.since) /
        1e9;
    double rate = trend.rate * 1e9;
    if (trend_shape(trend) != TREND_RISING || grown < MIN_GROWTH || rate * seconds < MIN_GROWTH)
        return;
    char *message = ms_format(
        "Resident memory (RSS) that no traced block explains grew by %s a second, %s in "
        "all: %s.",
        ms_bytes_text((uint64_t)rate).text, ms_bytes_text(grown).text,
        traces_heap(self, process) ? "look for raw system calls, mapped files or a fragmented heap"
                                   : "run with -c heap to see where");
    struct details details = {0};
    detail_real(&details, "bytes_per_second", rate);
    detail_text(&details, "rule", trend_rule_names[trend.rule]);
    detail_text(&details, "site", "untraced");
    report_with(self,
                (ms_finding){.kind = "growth",
                             .severity = MS_ADVICE,
                             .message = message,
                             .process = process,
                             .device = MS_CPU,
                             .bytes = grown,
                             .subject = "untraced"},
                &details);
    free(message);
}
