/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Follows each block from operator to operator and flags its patterns. An operator is named by the
 * position of its begin. What happens in a nested one belongs to the outermost of its thread.
 */
#include "inefficiency.h"

#include <stdlib.h>

/* After this many events with no access, a pool or the whole analyzer sleeps until there is one. */
#define PATIENCE 32768

#define CALL_KINDS                                                                                 \
    (MS_KIND(MS_OP_BEGIN) | MS_KIND(MS_OP_END) | MS_KIND(MS_KERNEL_BEGIN) | MS_KIND(MS_KERNEL_END))

/* The last thing that happened to a block: its allocation, or an access. */
struct block_watch {
    uint64_t operation;
    uint64_t position; /* 0 if the block is not followed */
    uint64_t rest;     /* where that operator ended; 0 while it runs */
    uint64_t clock : 56;
    uint64_t patterns : PATTERN_COUNT;
    uint64_t accessed : 1;
};

struct thread_watch {
    uint64_t operation; /* 0 outside any */
    uint32_t depth;
    ARRAY(uint32_t) accessed; /* the blocks that wait for its end */
};

struct process_watch {
    uint64_t operations;
    uint64_t blind;    /* the last position at which accesses may have gone unseen */
    uint64_t compiled; /* the last at which a compiled graph allocated */
    bool launches;     /* kernels */
};

/* An event's place in time. */
struct moment {
    uint64_t operation;
    uint64_t position;
    uint64_t clock;              /* counts operators */
    struct thread_watch *thread; /* NULL outside any operator */
};

static struct block_watch *block_watch(struct inefficiency *state, uint32_t index)
{
    return MS_TABLE_AT(&state->blocks, index, struct block_watch);
}

static struct thread_watch *thread_watch(struct inefficiency *state, uint32_t index)
{
    return MS_TABLE_AT(&state->threads, index, struct thread_watch);
}

static struct process_watch *process_watch(struct inefficiency *state, const ms_process *process)
{
    return MS_TABLE_AT(&state->processes, process->index, struct process_watch);
}

static struct moment moment_of(struct inefficiency *state, const ms_event *event,
                               struct pool_watch *pool)
{
    struct thread_watch *thread = event->thread ? thread_watch(state, event->thread->index) : NULL;
    struct moment now = {.position = state->position += 2};
    if (thread && thread->depth) {
        now.thread = thread;
        now.operation = thread->operation;
    } else {
        now.operation = now.position;
        pool->loose_events++;
    }
    now.clock = process_watch(state, event->process)->operations + pool->loose_events;
    return now;
}

static void remember(struct recent *recent, struct moment now)
{
    size_t at = 0;
    while (at + 1 < MS_COUNT(recent->operation) && recent->operation[at] != now.operation)
        at++;
    for (; at; at--) {
        recent->operation[at] = recent->operation[at - 1];
        recent->position[at] = recent->position[at - 1];
    }
    recent->operation[0] = now.operation;
    recent->position[0] = now.position;
}

/* Whether one happened since the block's last event, in neither that operator nor the present. */
static bool came_between(const struct recent *recent, const struct block_watch *block,
                         struct moment now)
{
    for (size_t at = 0; at < MS_COUNT(recent->operation); at++)
        if (recent->position[at] > block->position && recent->operation[at] != block->operation &&
            recent->operation[at] != now.operation)
            return true;
    return false;
}

/* The fix would free the block in [from, to). Returns its group, unless it is not wanted. */
static struct group *flag(struct inefficiency *state, const ms_block *block, enum pattern pattern,
                          uint64_t from, uint64_t to)
{
    if (!(state->wanted >> pattern & 1) || block->size < state->min_bytes)
        return NULL;
    uint64_t key = (uint64_t)block->site->index * PATTERN_COUNT + pattern;
    struct group *group = ms_map_get(&state->groups, key);
    if (!group) {
        ms_map_put(&state->groups, key, group = ms_alloc(1, sizeof *group));
        *group = (struct group){
            {&watch_of(state, block->site->pool)->curve}, block->site, block->stack, pattern};
    }
    struct block_watch *watch = block_watch(state, block->index);
    if (!(watch->patterns >> pattern & 1)) {
        watch->patterns |= 1U << pattern;
        group->blocks++;
        group->bytes += block->size;
    }
    journal_interval(&state->journal, &group->fix, from, to, block->size);
    return group;
}

static void label(struct inefficiency *state, ms_block *block, unsigned patterns)
{
    const ms_label **labels = &state->labels[patterns];
    if (!*labels) {
        char text[128];
        char *end = text;
        for (size_t pattern = 0; pattern < PATTERN_COUNT; pattern++)
            if (patterns >> pattern & 1)
                end += sprintf(end, ",%s", pattern_names[pattern]);
        *labels = ms_label_with(state->self, NULL, ms_intern(state->self, "inefficient_type"),
                                ms_intern(state->self, text + 1));
    }
    ms_block_label(state->self, block, *labels);
}

/* Whether all that happened to the block since its last event was seen. */
static bool is_in_sight(struct inefficiency *state, const ms_block *block)
{
    /* CANN works on its own blocks from the inside, where no source sees it. */
    const ms_name *module = ms_label_find(block->labels, state->module_key);
    if (module && module != state->own_module)
        return false;
    const ms_pool *pool = block->site->pool;
    const struct process_watch *process = process_watch(state, pool->process);
    uint64_t position = block_watch(state, block->index)->position;
    if (position <= process->blind)
        return false;
    /* Where operators tell their tensors, the kernels are taken to be theirs. */
    const struct pool_watch *watch = watch_of(state, pool);
    if (position <= process->compiled || (process->compiled && is_compiled(state, block)) ||
        (process->launches && !watch->operated && MS_DEVICE_TYPE(pool->device) == MS_DEVICE_NPU)) {
        state->met_kernels |= watch->accessed;
        return false;
    }
    return true;
}

/* The end of a block, by a free (`now`) or with its process (NULL). */
static void judge_ending(struct inefficiency *state, ms_block *block, const struct moment *now)
{
    struct block_watch *watch = block_watch(state, block->index);
    const struct pool_watch *pool = watch_of(state, block->site->pool);
    if (is_in_sight(state, block) && !ms_segment_pool(block)) {
        if (!watch->accessed) {
            struct group *group =
                flag(state, block, UNUSED, watch->position, now ? now->position : FOREVER);
            if (group && now && now->operation == watch->operation)
                group->scratch_blocks++;
        } else if (now && came_between(&pool->allocations, watch, *now)) {
            flag(state, block, LATE, watch->rest ?: now->position, now->position);
        }
    }
    if (watch->patterns && pool->accessed)
        label(state, block, watch->patterns);
    watch->operation = 0;
}

static void on_alloc(ms_instance *self, void *context, const ms_event *event);
static void on_free(ms_instance *self, void *context, const ms_event *event);
static void on_call(ms_instance *self, void *context, const ms_event *event);

static void set_asleep(struct inefficiency *state, bool asleep)
{
    void (*change)(ms_instance *, uint64_t, ms_handler *) = asleep ? ms_unsubscribe : ms_subscribe;
    change(state->self, MS_KIND(MS_ALLOC), on_alloc);
    change(state->self, MS_KIND(MS_FREE), on_free);
    change(state->self, CALL_KINDS, on_call);
    state->asleep = asleep;
}

/* Notes the new level of a pool. False if the event is not to be judged. */
static bool follow(struct inefficiency *state, const ms_event *event, struct moment *now)
{
    struct pool_watch *pool = watch_of(state, event->pool);
    if (event->flags & MS_EVENT_HIDDEN) {
        process_watch(state, event->process)->blind = state->position;
        return false;
    }
    if (!state->accessed && ++state->unasked > PATIENCE)
        set_asleep(state, true);
    if (!pool->accessed && ++pool->unasked > PATIENCE)
        pool->asleep = true;
    if (pool->asleep)
        return false;
    *now = moment_of(state, event, pool);
    journal_level(&state->journal, &pool->curve, now->position, event->pool->live_bytes);
    if (!(event->flags & MS_EVENT_DERIVED))
        remember(event->kind == MS_ALLOC ? &pool->allocations : &pool->frees, *now);
    return true;
}

static void on_alloc(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct inefficiency *state = context;
    struct moment now;
    if (watch_of(state, event->pool)->asleep)
        return;
    struct block_watch *watch = block_watch(state, event->block->index);
    *watch = (struct block_watch){0};
    if (follow(state, event, &now) && !(event->flags & MS_EVENT_RESTATED))
        *watch = (struct block_watch){now.operation, now.position, .clock = now.clock};
    if (state->accessed && is_compiled(state, event->block))
        process_watch(state, event->process)->compiled = state->position;
}

static void on_free(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct inefficiency *state = context;
    ms_block *block = event->block;
    struct moment now = {0};
    if (!block)
        return;
    if (!watch_of(state, event->pool)->asleep) {
        /* The time of an inferred free is unknown. */
        if (!follow(state, event, &now) || event->flags & MS_EVENT_DERIVED)
            block_watch(state, block->index)->position = 0;
        judge_ending(state, block, &now);
    }
}

static void on_call(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct inefficiency *state = context;
    struct thread_watch *thread = thread_watch(state, event->thread->index);
    state->thread_count = (uint32_t)most(state->thread_count, event->thread->index + 1);
    if (event->kind == MS_OP_BEGIN || event->kind == MS_KERNEL_BEGIN) {
        if (thread->depth++)
            return;
        thread->operation = state->position += 2;
        process_watch(state, event->process)->operations++;
    } else if (thread->depth && !--thread->depth) {
        state->position += 2;
        for (size_t i = 0; i < thread->accessed.count; i++) {
            struct block_watch *watch = block_watch(state, thread->accessed.items[i]);
            if (watch->operation == thread->operation)
                watch->rest = state->position;
        }
        thread->accessed.count = 0;
    }
}

static bool may_hold_segments(const ms_pool *pool)
{
    for (const ms_pool *other = pool->process->pools; other; other = other->next)
        if (other->device == pool->device && other->allocator->level == MS_LEVEL_POOL)
            return pool->allocator->level == MS_LEVEL_SYSTEM;
    return false;
}

/* A block that was allocated during a sleep is followed as if it were allocated now. */
static void adopt(ms_block *block, void *context)
{
    struct inefficiency *state = context;
    const ms_pool *pool = block->site->pool;
    bool seen = !block->site->hidden && !process_watch(state, pool->process)->blind &&
                !may_hold_segments(pool);
    *block_watch(state, block->index) =
        (struct block_watch){.position = seen ? state->position : 0};
}

static void wake_pool(struct inefficiency *state, const ms_pool *pool)
{
    struct pool_watch *watch = watch_of(state, pool);
    watch->asleep = false;
    /* No fix is known to lower a peak that was slept through. */
    if (!process_watch(state, pool->process)->blind)
        journal_level(&state->journal, &watch->curve, state->position += 2, pool->peak_bytes);
    journal_level(&state->journal, &watch->curve, state->position += 2, pool->live_bytes);
    ms_pool_each_block(pool, adopt, state);
}

static void wake(struct inefficiency *state, const ms_event *event)
{
    set_asleep(state, false);
    for (uint32_t index = 0; index < state->thread_count; index++)
        thread_watch(state, index)->depth = 0;
    if (event->thread && event->thread->operation)
        on_call(state->self, state,
                &(ms_event){MS_OP_BEGIN, .process = event->process, .thread = event->thread});
    for (const ms_process *process = ms_processes(state->self); process; process = process->next)
        for (const ms_pool *pool = process->pools; pool && !process->end_time; pool = pool->next)
            wake_pool(state, pool);
}

static void access_block(struct inefficiency *state, const ms_event *event, const ms_block *block)
{
    struct pool_watch *pool = watch_of(state, block->site->pool);
    struct block_watch *watch = block_watch(state, block->index);
    if (pool->asleep)
        wake_pool(state, block->site->pool);
    pool->accessed = true;
    if (!pool->operated)
        pool->operated = !is_copy(event);
    struct moment now = moment_of(state, event, pool);
    if (watch->accessed && watch->operation == now.operation) {
        watch->position = now.position;
        watch->clock = now.clock;
        return;
    }
    if (is_in_sight(state, block)) {
        uint64_t between = now.clock - watch->clock - (now.operation > watch->position);
        if (!watch->accessed && watch->operation != now.operation &&
            came_between(&pool->frees, watch, now))
            flag(state, block, EARLY, watch->position, now.operation);
        else if (watch->accessed && between > (uint64_t)state->idle_ops)
            flag(state, block, IDLE, watch->rest ?: now.operation, now.operation);
    }
    *watch = (struct block_watch){now.operation, now.position,    now.thread ? 0 : now.position + 1,
                                  now.clock,     watch->patterns, true};
    if (now.thread)
        *ARRAY_PUSH(now.thread->accessed) = block->index;
}

static void on_access(ms_instance *self, void *context, const ms_event *event)
{
    struct inefficiency *state = context;
    state->accessed = true;
    if (state->asleep)
        wake(state, event);
    if (!event->block)
        return;
    access_block(state, event, event->block);
    if (event->pool->allocator->level != MS_LEVEL_NESTED)
        return;
    const ms_block *outer = ms_block_find(self, event->process, event->address, MS_LEVEL_NESTED);
    if (outer && outer->site->pool->device == event->pool->device)
        access_block(state, event, outer);
}

static void on_window(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct inefficiency *state = context;
    if (event->kind == MS_CAPTURE_STOP || event->flags & MS_EVENT_HIDDEN)
        process_watch(state, event->process)->blind = state->position += 2;
}

static void on_system(ms_instance *self, void *context, const ms_event *event)
{
    if (event->name == ms_intern(self, MS_FIRST_KERNEL))
        process_watch(context, event->process)->launches = true;
}

static void end_survivor(ms_block *block, void *state)
{
    judge_ending(state, block, NULL);
}

static void on_process_end(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct inefficiency *state = context;
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
        if (watch_of(state, pool)->accessed)
            ms_pool_each_block(pool, end_survivor, state);
}

void watch_start(struct inefficiency *state)
{
    set_asleep(state, false);
    ms_subscribe(state->self, MS_KIND(MS_ACCESS), on_access);
    ms_subscribe(state->self, MS_KIND(MS_CAPTURE_STOP) | MS_KIND(MS_STEP_BEGIN), on_window);
    ms_subscribe(state->self, MS_KIND(MS_SYSTEM), on_system);
    ms_subscribe(state->self, MS_KIND(MS_PROCESS_END), on_process_end);
}

void watch_close(struct inefficiency *state)
{
    for (uint32_t index = 0; index < state->thread_count; index++)
        free(thread_watch(state, index)->accessed.items);
    ms_table_free(&state->blocks);
    ms_table_free(&state->threads);
    ms_table_free(&state->processes);
    ms_table_free(&state->sites);
}
