/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The resident source. A read of /proc can wait for the process, so each round of measurements runs
 * on a thread of its own, and the collector publishes the results when it finds them ready.
 */
#include "measure.h"

#include "../../common/thread.h"

#include <memscope/shards.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LARGE_BLOCK (64 * 1024)           /* a smaller one is seldom left untouched */
#define MIN_RESIDENT (UINT64_C(16) << 20) /* a smaller process is not measured */
#define MIN_PERIOD 150000000              /* nanoseconds */
#define PERIOD_PER_COST 50                /* so measuring takes at most 2% of a core */
/* A short process needs some measurements too, so its first ones may take 10%. */
#define EARLY_PERIOD_PER_COST 10
#define EARLY_MEASUREMENTS 16

struct followed {
    ms_process *process;
    ms_map large; /* block id -> ms_block */
    struct inheritance inherited;
    uint64_t measurements;
    struct resident_figures published;
};

struct task {
    uint32_t process_serial;
    bool succeeded;
    struct measurement measurement;
};

/* The thread owns it until it is joined. */
struct round {
    MS_ARRAY(struct task) tasks;
    uint64_t cpu_time;
};

struct resident {
    const ms_name *heap, *python, *mappings;
    ms_map followed;     /* process serial -> struct followed */
    ms_table highest;    /* for each pool, its live bytes since the last measurement */
    struct round *round; /* NULL unless the thread has been started */
    pthread_t thread;
    uint64_t round_began;
    uint64_t next_round;
};

static bool is_host_memory(const ms_pool *pool)
{
    return pool->device == MS_CPU && pool->allocator->level == MS_LEVEL_SYSTEM;
}

static void on_block(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct resident *resident = state;
    if (event->size < LARGE_BLOCK || !event->block || !is_host_memory(event->pool))
        return;
    uint64_t *highest = MS_TABLE_AT(&resident->highest, event->pool->index, uint64_t);
    *highest = most(*highest, event->pool->live_bytes);
    /* A sample is only as large as the bytes that it stands for. */
    if (event->kind == MS_ALLOC && event->pool->sampled && event->requested_size)
        return;
    struct followed *followed = ms_map_get(&resident->followed, event->process->serial);
    if (followed && event->kind == MS_ALLOC)
        ms_map_put(&followed->large, event->block->id, event->block);
    else if (followed)
        ms_map_remove(&followed->large, event->block->id);
}

static struct measurement read_ledger(struct resident *resident, const struct followed *followed)
{
    const ms_process *process = followed->process;
    struct measurement m = {.pid = process->pid, .forked = process->forked};
    for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
        if (!is_host_memory(pool))
            continue;
        const ms_name *name = pool->allocator->name;
        m.traced += pool->live_bytes;
        uint64_t *highest = MS_TABLE_AT(&resident->highest, pool->index, uint64_t);
        m.reused += excess(*highest, pool->live_bytes);
        *highest = pool->live_bytes;
        m.traces_malloc |= name == resident->heap;
        if (name == resident->python) {
            m.python_objects = pool->live_bytes;
            m.python_arenas = pool->reserved_bytes;
        } else {
            *(name == resident->mappings ? &m.small_mappings : &m.small_blocks) += pool->live_bytes;
        }
    }
    size_t cursor = 0;
    for (const ms_block *block; (block = ms_map_next(&followed->large, &cursor));) {
        bool mapping = block->site->pool->allocator->name == resident->mappings;
        *(mapping ? &m.small_mappings : &m.small_blocks) -= block->size;
        span_list *spans = mapping ? &m.large_mappings : &m.large_blocks;
        if (block->address + block->size > block->address)
            *MS_ARRAY_PUSH(*spans) = (struct span){block->address, block->address + block->size};
    }
    return m;
}

static void *run_round(void *context)
{
    struct round *round = context;
    for (size_t at = 0; at < round->tasks.count; at++)
        round->tasks.items[at].succeeded = measure(&round->tasks.items[at].measurement);
    round->cpu_time = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

static void free_round(struct round *round)
{
    for (size_t at = 0; at < round->tasks.count; at++) {
        free(round->tasks.items[at].measurement.large_blocks.items);
        free(round->tasks.items[at].measurement.large_mappings.items);
    }
    free(round->tasks.items);
    free(round);
}

static void begin_round(struct resident *resident, uint64_t time)
{
    struct round *round = ms_alloc(1, sizeof *round);
    size_t cursor = 0;
    for (const struct followed *followed; (followed = ms_map_next(&resident->followed, &cursor));)
        if (followed->process->resident_bytes >= MIN_RESIDENT || followed->measurements)
            *MS_ARRAY_PUSH(round->tasks) = (struct task){
                followed->process->serial, .measurement = read_ledger(resident, followed)};

    if (round->tasks.count && start_background_thread(&resident->thread, run_round, round)) {
        resident->round = round;
        resident->round_began = time;
    } else {
        free_round(round);
    }
}

static void publish(ms_instance *self, struct followed *followed, const struct measurement *m,
                    uint64_t age)
{
    if (!followed->measurements && m->forked)
        followed->inherited.heaps = m->heaps.anonymous;
    followed->measurements++;
    struct resident_figures figures = divide(m, followed->inherited);
    if (memcmp(&figures, &followed->published, sizeof figures) == 0)
        return;
    followed->published = figures;
    figures.of[FIGURE_AGE] = age;
    char text[FIGURE_COUNT * 64];
    size_t length = 0;
    for (size_t at = 0; at < FIGURE_COUNT; at++)
        length += (size_t)snprintf(text + length, sizeof text - length, "%s=%" PRIu64 "\n",
                                   resident_keys[at], figures.of[at]);
    ms_publish(self, &(ms_event){.kind = MS_RESIDENT,
                                 .process = followed->process,
                                 .size = followed->process->resident_bytes,
                                 .text = text});
}

static void end_round(ms_instance *self, struct resident *resident, uint64_t time)
{
    struct round *round = resident->round;
    uint64_t factor = PERIOD_PER_COST;
    for (size_t at = 0; at < round->tasks.count; at++) {
        const struct task *task = &round->tasks.items[at];
        struct followed *followed = ms_map_get(&resident->followed, task->process_serial);
        if (!followed || !task->succeeded)
            continue;
        publish(self, followed, &task->measurement, time - resident->round_began);
        if (followed->measurements < EARLY_MEASUREMENTS)
            factor = EARLY_PERIOD_PER_COST;
    }
    resident->next_round = resident->round_began + most(MIN_PERIOD, factor * round->cpu_time);
    resident->round = NULL;
    free_round(round);
}

static void on_tick(ms_instance *self, void *state, const ms_event *event)
{
    struct resident *resident = state;
    if (resident->round && pthread_tryjoin_np(resident->thread, NULL) == 0)
        end_round(self, resident, event->time);
    if (!resident->round && event->time >= resident->next_round)
        begin_round(resident, event->time);
}

static void on_process_begin(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct followed *followed = ms_alloc(1, sizeof *followed);
    followed->process = event->process;
    struct totals totals;
    if (event->process->forked && read_totals(event->process->pid, &totals))
        followed->inherited.anonymous = totals.anonymous;
    ms_map_put(&((struct resident *)state)->followed, event->process->serial, followed);
}

static void free_followed(void *followed)
{
    if (followed)
        ms_map_free(&((struct followed *)followed)->large, NULL);
    free(followed);
}

static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    free_followed(ms_map_remove(&((struct resident *)state)->followed, event->process->serial));
}

static void open_resident(ms_instance *self, void *state)
{
    struct resident *resident = state;
    ms_allow_shards(self, NULL, NULL);
    /* In a replay, the recorded pids would name other processes. */
    if (!ms_is_live(self))
        return;
    resident->heap = ms_intern(self, "HEAP");
    resident->python = ms_intern(self, "PYTHON");
    resident->mappings = ms_intern(self, "MMAP");
    ms_table_bind(self, &resident->highest, MS_PER_POOL, sizeof(uint64_t));
    ms_subscribe(self, MS_KIND(MS_PROCESS_BEGIN), on_process_begin);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
    ms_subscribe(self, MS_KIND(MS_ALLOC) | MS_KIND(MS_FREE), on_block);
    ms_subscribe(self, MS_KIND(MS_FLUSH) | MS_KIND(MS_RESIDENT), on_tick);
}

static void close_resident(ms_instance *self, void *state)
{
    (void)self;
    struct resident *resident = state;
    ms_map_free(&resident->followed, free_followed);
    ms_table_free(&resident->highest);
    if (!resident->round)
        return;
    /* A process that is stuck in a driver could keep the thread for ever. */
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (pthread_timedjoin_np(resident->thread, NULL, &deadline) == 0)
        free_round(resident->round);
    else
        pthread_detach(resident->thread);
}

MS_PLUGIN(.name = "resident",
          .help = "divides the resident memory of each process into parts that add up",
          .role = MS_SOURCE, .flags = MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct resident), .open = open_resident, .close = close_resident);
