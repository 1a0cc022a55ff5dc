/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Samples come only while memory changes, so their order is the working time. A part is judged by
 * the medians of equal stretches of them, since a sample may fall anywhere in a step.
 */
#include "resident.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MIN_GROWTH (16 << 20)  /* less is the noise of stacks, code and allocators */
#define NEAR_HIGHEST (1 << 20) /* the latest sample this near to the highest stands for it */
#define MIN_SAMPLES 5
#define MAX_STRETCHES 8
#define MIN_RISE_PART 16   /* a rise between two stretches counts from this part of the growth */
#define MAX_FALL_PART 4    /* all falls together may be this part of it */
#define MIN_GRADUAL_PART 4 /* this part of it must lie outside its largest jump */
#define MIN_IDLE_TIME 750000000 /* nanoseconds */
#define MIN_IDLE_PART 8         /* of the run */
#define MIN_FILLING_SECONDS 5   /* the room under the limit is read once a second */

#define FIRST_INTERVALS 2              /* between samples; they give the early rate of copying */
#define MAX_COPIED_AT_START (10 << 20) /* a PyTorch worker copies about 7 MiB before any work */

uint64_t resident_total(const struct resident_figures *figures)
{
    uint64_t total = 0;
    for (size_t part = 0; part < PART_COUNT; part++)
        total += figures->of[part];
    return total;
}

static struct resident_figures figures_of(const ms_event *event)
{
    /* A damaged recording cannot make the sums overflow. */
    const uint64_t largest = UINT64_C(1) << 52;
    struct resident_figures figures = {0};
    if (!event->text) {
        uint64_t size = least(event->size, largest);
        uint64_t traced = least(ms_device_footprint(event->process, MS_CPU), size);
        figures.of[PART_BLOCKS] = figures.of[FIGURE_TRACED] = traced;
        figures.of[PART_UNEXPLAINED] = size - traced;
    }
    for (const char *line = event->text; line && *line; line += *line == '\n') {
        size_t length = strcspn(line, "=\n");
        for (size_t at = 0; at < FIGURE_COUNT && line[length] == '='; at++)
            if (strlen(resident_keys[at]) == length && !strncmp(line, resident_keys[at], length))
                figures.of[at] = least(strtoull(line + length + 1, NULL, 10), largest);
        line = strchrnul(line, '\n');
    }
    return figures;
}

static void add_sample(struct resident_history *history)
{
    if (history->seen++ % history->stride)
        return;
    if (history->samples.count == MAX_RESIDENT_SAMPLES) {
        history->samples.count /= 2;
        history->stride *= 2;
        for (size_t at = 0; at < history->samples.count; at++)
            history->samples.items[at] = history->samples.items[2 * at];
    }
    *MS_ARRAY_PUSH(history->samples) = history->latest;
    history->latest.reused = 0;
}

static uint32_t count_pools(const ms_process *process)
{
    uint32_t count = 0;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        count++;
    return count;
}

void resident_note(struct resident_history *history, const ms_event *event, uint32_t warmup_steps)
{
    if (!event->size || event->flags & MS_EVENT_HIDDEN || history->end_time ||
        (history->divided && !event->text))
        return;
    const ms_process *process = event->process;
    struct resident_figures figures = figures_of(event);
    /* Loading a library or starting a runtime takes memory once, so that interval is left out. */
    bool loading = figures.of[FIGURE_LIBRARIES] != history->figures.of[FIGURE_LIBRARIES] ||
                   count_pools(process) != history->pool_count;
    /* Without the count of libraries, all before the newest pool may have been loading. */
    bool restarts = loading && (history->seen == 1 || !event->text);
    if (!history->seen || restarts || (process->steps && !history->warm) ||
        (event->text && !history->divided)) {
        history->samples.count = history->seen = 0;
        history->stride = 1;
        history->latest = (struct resident_sample){0};
    }
    for (size_t at = 0; at < FIGURE_COUNT && history->seen && !loading; at++)
        history->latest.gain[at] += (int64_t)(figures.of[at] - history->figures.of[at]);
    history->latest.time = most(history->latest.time, excess(event->time, figures.of[FIGURE_AGE]));
    history->latest.reused = most(history->latest.reused, figures.of[FIGURE_REUSED]);
    history->latest.room = process->memory_room_bytes;
    if (!loading || !history->seen)
        add_sample(history);

    history->figures = figures;
    history->pool_count = count_pools(process);
    history->warm = process->steps && process->steps >= warmup_steps;
    history->divided = event->text;
    if (event->text && resident_total(&figures) + NEAR_HIGHEST >= history->highest_total)
        history->highest = figures;
    if (event->text)
        history->highest_total = most(history->highest_total, resident_total(&figures));
}

static int by_value(const void *left, const void *right)
{
    return MS_ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

static int64_t sum_of(const struct resident_sample *sample, uint32_t figures)
{
    int64_t sum = 0;
    for (size_t at = 0; at < FIGURE_COUNT; at++)
        sum += figures >> at & 1 ? sample->gain[at] : 0;
    return sum;
}

/* One jump, which may lie across two stretches, is a change of phase. Noise falls as it rises. */
static bool rises_repeatedly(const int64_t *medians, size_t count, int64_t growth, bool *stopped)
{
    size_t first_rise = 0;
    size_t last_rise = 0;
    int64_t fallen = 0;
    int64_t jump = 0;
    for (size_t at = 1; at < count; at++) {
        int64_t change = medians[at] - medians[at - 1];
        fallen += change < 0 ? -change : 0;
        if (at > 1 && medians[at] - medians[at - 2] > jump)
            jump = medians[at] - medians[at - 2];
        if (change < growth / MIN_RISE_PART)
            continue;
        first_rise = first_rise ?: at;
        last_rise = at;
    }
    *stopped = last_rise <= count / 2;
    return last_rise >= first_rise + 2 && fallen <= growth / MAX_FALL_PART &&
           growth - jump >= growth / MIN_GRADUAL_PART;
}

struct resident_growth resident_judge(const struct resident_history *history, uint32_t added,
                                      uint32_t subtracted)
{
    const struct resident_sample *samples = history->samples.items;
    /* The last sample may show the program clearing up. */
    size_t count = history->samples.count - (history->samples.count > MIN_SAMPLES);
    if (count < 2)
        return (struct resident_growth){0};
    int64_t values[MAX_RESIDENT_SAMPLES];
    for (size_t at = 0; at < count; at++)
        values[at] = sum_of(&samples[at], added) - sum_of(&samples[at], subtracted);
    int64_t first = values[0];

    size_t stretches = least(count, MAX_STRETCHES);
    int64_t medians[MAX_STRETCHES];
    int64_t highest_at_end = 0;
    for (size_t at = 0; at < stretches; at++) {
        size_t begin = at * count / stretches;
        size_t length = (at + 1) * count / stretches - begin;
        qsort(values + begin, length, sizeof *values, by_value);
        medians[at] = values[begin + length / 2];
        highest_at_end = values[begin + length - 1];
    }
    int64_t growth = medians[stretches - 1] - medians[0];
    if (growth < MIN_GROWTH || highest_at_end <= first)
        return (struct resident_growth){0};
    uint64_t bytes = (uint64_t)(highest_at_end - first);
    double seconds = (double)most(samples[count - 1].time - samples[0].time, 1) / 1e9;
    bool stopped;
    bool rises = rises_repeatedly(medians, stretches, growth, &stopped);
    return (struct resident_growth){.steady = rises && count >= MIN_SAMPLES,
                                    .too_short = rises && count < MIN_SAMPLES,
                                    .stopped = stopped,
                                    .bytes = bytes,
                                    .rate = (double)bytes / seconds};
}

/* The work began before the first sample, so the rate after that sample is carried back. */
uint64_t resident_copied_in_work(const struct resident_history *history, const ms_process *process)
{
    const struct resident_sample *first = history->samples.items;
    const struct resident_sample *later =
        first + least(FIRST_INTERVALS, history->samples.count - 1);
    double rate = (double)later->gain[PART_COPIED] / (double)most(later->time - first->time, 1);
    double in_work = (double)history->latest.gain[PART_COPIED] +
                     rate * (double)excess(first->time, process->begin_time);
    uint64_t copied = history->figures.of[PART_COPIED];
    double at_start = MAX((double)copied - in_work, 0);
    return excess(copied, (uint64_t)MIN(at_start, MAX_COPIED_AT_START));
}

static uint64_t most_reused(const struct resident_history *history, size_t begin, size_t end)
{
    uint64_t reused = 0;
    for (size_t at = begin; at < least(end, history->samples.count); at++)
        reused = most(reused, history->samples.items[at].reused);
    return reused;
}

uint64_t resident_working_set(const struct resident_history *history)
{
    return most_reused(history, 0, history->samples.count);
}

uint64_t resident_working_set_rise(const struct resident_history *history)
{
    size_t count = history->samples.count;
    size_t two_stretches = most(2 * count / MAX_STRETCHES, 2);
    size_t half_a_stretch = most(count / MAX_STRETCHES / 2, 1);
    return excess(most_reused(history, excess(count, two_stretches), count),
                  most_reused(history, 0, half_a_stretch));
}

/* The least that lay unused in the last stretch before `end`, by the first `count` samples. */
static uint64_t idle_until(const struct resident_history *history, enum resident_figure part,
                           size_t count, uint64_t end)
{
    const struct resident_sample *samples = history->samples.items;
    uint64_t duration = most(MIN_IDLE_TIME, excess(end, samples[0].time) / MIN_IDLE_PART);
    int64_t idle = INT64_MAX;
    for (size_t at = count; at--;) {
        uint64_t reused = at + 1 < history->samples.count ? samples[at + 1].reused : 0;
        int64_t unused = samples[at].gain[part] - (int64_t)reused;
        idle = unused < idle ? unused : idle;
        if (samples[at].time + duration <= end)
            return idle > 0 ? (uint64_t)idle : 0;
    }
    return 0;
}

uint64_t resident_idle_growth(const struct resident_history *history, const ms_process *process,
                              enum resident_figure part)
{
    size_t count = history->samples.count;
    if (count < 2)
        return 0;
    uint64_t end = history->end_time ?: process->end_time ?: history->latest.time;
    /* The last sample may show the program clearing up. */
    return most(idle_until(history, part, count, end),
                idle_until(history, part, count - 1, history->samples.items[count - 1].time));
}

double resident_seconds_left(const struct resident_history *history, const ms_process *process,
                             double rate)
{
    if (!process->memory_limit_bytes || process->oom_killed || rate <= 0 || !history->samples.count)
        return -1;
    /* The job's other processes may fill the container too. */
    const struct resident_sample *middle = &history->samples.items[history->samples.count / 2];
    double seconds = (double)(history->latest.time - middle->time) / 1e9;
    double filled = (double)excess(middle->room, history->latest.room);
    if (process->limited_by_container && seconds >= MIN_FILLING_SECONDS && filled > rate * seconds)
        rate = filled / seconds;
    return (double)history->latest.room / rate;
}
