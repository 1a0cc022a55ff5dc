/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Follows each block from operator to operator and flags its patterns. An operator is named by the
 * position of its begin. What happens in a nested one belongs to the outermost of its thread.
 */
#include "inefficiency.h"

#include <stdlib.h>

/* After this many events with no access, a pool or the whole analyzer pauses until there is one. */
#define MAX_EVENTS_WITHOUT_ACCESS 32768

#define CALL_KINDS                                                                                 \
    (MS_KIND(MS_OP_BEGIN) | MS_KIND(MS_OP_END) | MS_KIND(MS_KERNEL_BEGIN) | MS_KIND(MS_KERNEL_END))

struct thread_state {
    uint64_t operation; /* 0 outside any */
    uint32_t depth;
    MS_ARRAY(uint32_t) accessed; /* the blocks that wait for its end */
};

/* An event's place in time. */
struct moment {
    uint64_t operation;
    uint64_t position;
    uint64_t clock;              /* counts operators */
    struct thread_state *thread; /* NULL outside any operator */
};

#define THREAD_STATE(state, index) MS_TABLE_AT(&(state)->threads, index, struct thread_state)

static struct moment moment_of(struct inefficiency *state, const ms_event *event,
                               struct pool_state *pool)
{
    struct thread_state *thread = event->thread ? THREAD_STATE(state, event->thread->index) : NULL;
    struct moment now = {.position = state->position += 2};
    if (thread && thread->depth) {
        now.thread = thread;
        now.operation = thread->operation;
    } else {
        now.operation = now.position;
        pool->events_outside_operators++;
    }
    now.clock = PROCESS_STATE(state, event->process)->operations + pool->events_outside_operators;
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
static bool came_between(const struct recent *recent, const struct block_state *block,
                         struct moment now)
{
    for (size_t at = 0; at < MS_COUNT(recent->operation); at++)
        if (recent->position[at] > block->position && recent->operation[at] != block->operation &&
            recent->operation[at] != now.operation)
            return true;
    return false;
}

static bool is_wanted(const struct inefficiency *state, const ms_block *block, enum pattern pattern)
{
    return state->wanted >> pattern & 1 && block->size >= state->min_bytes;
}

/* The entry of an earlier block with the same index is cleared. */
static struct block_use *use_of(struct inefficiency *state, const ms_block *block)
{
    struct block_use *use = MS_TABLE_AT(&state->uses, block->index, struct block_use);
    if (use->block_id != block->id)
        *use = (struct block_use){block->id};
    return use;
}

/* Returns the block's group, unless the pattern is not wanted. */
static struct group *flag(struct inefficiency *state, const ms_block *block, enum pattern pattern,
                          uint64_t from, uint64_t to)
{
    if (!is_wanted(state, block, pattern))
        return NULL;
    struct block_state *last = BLOCK_STATE(state, block->index);
    bool is_new = !(last->patterns >> pattern & 1);
    last->patterns |= 1U << pattern;
    return flagged_add(&POOL_STATE(state, block->site->pool)->flagged, block, use_of(state, block),
                       pattern, from, to, is_new);
}

static void label(struct inefficiency *state, ms_block *block, unsigned patterns)
{
    const ms_label **labels = &state->labels[patterns];
    if (!*labels) {
        char *text = NULL;
        for (size_t pattern = 0; pattern < PATTERN_COUNT; pattern++)
            if (patterns >> pattern & 1)
                ms_append(&text, ",", "%s", pattern_names[pattern]);
        *labels = ms_label_with(state->self, NULL, ms_intern(state->self, "inefficient_type"),
                                intern_and_free(state->self, text));
    }
    ms_block_label(state->self, block, *labels);
}

static bool can_judge(struct inefficiency *state, const ms_block *block)
{
    enum coverage coverage = coverage_of(state, block);
    state->met_kernels |=
        coverage == UNSEEN_KERNELS && POOL_STATE(state, block->site->pool)->accessed;
    return coverage == ALL_SEEN;
}

static void judge_free(struct inefficiency *state, ms_block *block, struct moment now)
{
    struct block_state *last = BLOCK_STATE(state, block->index);
    const struct pool_state *pool = POOL_STATE(state, block->site->pool);
    if (can_judge(state, block) && !ms_segment_pool(block)) {
        if (!last->accessed) {
            struct group *group = flag(state, block, UNUSED, last->position, now.position);
            if (group && now.operation == last->operation)
                group->scratch_blocks++;
        } else if (came_between(&pool->allocations, last, now)) {
            flag(state, block, LATE, last->operation_end ?: now.position, now.position);
        }
    }
    if (last->patterns && pool->accessed)
        label(state, block, last->patterns);
    last->operation = 0;
}

/*
 * For a block whose free is not seen. If earlier blocks of its site were kept too long, so is this
 * one. Otherwise the last iteration of a loop would keep its peak, and the fix would save nothing.
 */
static bool is_late_so_far(struct inefficiency *state, const ms_block *block)
{
    const struct block_state *last = BLOCK_STATE(state, block->index);
    const struct pool_state *pool = POOL_STATE(state, block->site->pool);
    return last->accessed && last->operation_end && is_wanted(state, block, LATE) &&
           flagged_has(&pool->flagged, block->site, block->stack ?: use_of(state, block)->last,
                       LATE) &&
           came_between(&pool->allocations, last, (struct moment){0}) &&
           coverage_of(state, block) == ALL_SEEN;
}

static void flag_if_late_so_far(ms_block *block, void *context)
{
    struct inefficiency *state = context;
    if (is_late_so_far(state, block))
        flag(state, block, LATE, BLOCK_STATE(state, block->index)->operation_end, state->position);
}

/* From here on, accesses may go unseen. */
static void leave_window(struct inefficiency *state, const ms_process *process)
{
    struct process_state *own = PROCESS_STATE(state, process);
    state->position += 2;
    for (const ms_pool *pool = process->pools; pool && own->in_window; pool = pool->next)
        if (POOL_STATE(state, pool)->accessed)
            ms_pool_each_block(pool, flag_if_late_so_far, state);
    own->in_window = false;
    own->last_unseen = state->position;
}

static void on_alloc(ms_instance *self, void *context, const ms_event *event);
static void on_free(ms_instance *self, void *context, const ms_event *event);
static void on_call(ms_instance *self, void *context, const ms_event *event);

static void set_paused(struct inefficiency *state, bool paused)
{
    void (*change)(ms_instance *, uint64_t, ms_handler *) = paused ? ms_unsubscribe : ms_subscribe;
    change(state->self, MS_KIND(MS_ALLOC), on_alloc);
    change(state->self, MS_KIND(MS_FREE), on_free);
    change(state->self, CALL_KINDS, on_call);
    state->paused = paused;
}

/* Notes the new level of a pool. False if the event is not to be judged. */
static bool follow(struct inefficiency *state, const ms_event *event, struct moment *now)
{
    struct pool_state *pool = POOL_STATE(state, event->pool);
    struct process_state *process = PROCESS_STATE(state, event->process);
    if (event->flags & MS_EVENT_HIDDEN || process->accesses_off) {
        leave_window(state, event->process);
        return false;
    }
    if (!state->accessed && ++state->events_before_access > MAX_EVENTS_WITHOUT_ACCESS)
        set_paused(state, true);
    if (!pool->accessed && ++pool->events_before_access > MAX_EVENTS_WITHOUT_ACCESS)
        pool->paused = true;
    if (pool->paused)
        return false;
    *now = moment_of(state, event, pool);
    journal_level(&pool->flagged.journal, now->position, event->pool->live_bytes);
    if (!(event->flags & MS_EVENT_DERIVED))
        remember(event->kind == MS_ALLOC ? &pool->allocations : &pool->frees, *now);
    return true;
}

static void on_alloc(ms_instance *self, void *context, const ms_event *event)
{
    struct inefficiency *state = context;
    (void)self;
    struct moment now;
    if (POOL_STATE(state, event->pool)->paused)
        return;
    struct block_state *last = BLOCK_STATE(state, event->block->index);
    *last = (struct block_state){0};
    if (follow(state, event, &now) && !(event->flags & MS_EVENT_RESTATED))
        *last = (struct block_state){now.operation, now.position, .clock = now.clock};
    if (state->accessed && is_compiled(state, event->block))
        PROCESS_STATE(state, event->process)->last_compiled = state->position;
}

static void on_free(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct inefficiency *state = context;
    struct moment now = {0};
    if (!event->block || POOL_STATE(state, event->pool)->paused)
        return;
    /* The time of an inferred free is unknown. */
    bool followed = follow(state, event, &now), inferred = event->flags & MS_EVENT_DERIVED;
    if (followed && inferred)
        flag_if_late_so_far(event->block, state);
    if (!followed || inferred)
        BLOCK_STATE(state, event->block->index)->position = 0;
    judge_free(state, event->block, now);
}

static void on_call(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct inefficiency *state = context;
    struct thread_state *thread = THREAD_STATE(state, event->thread->index);
    state->thread_count = (uint32_t)most(state->thread_count, event->thread->index + 1);
    if (event->kind == MS_OP_BEGIN || event->kind == MS_KERNEL_BEGIN) {
        if (thread->depth++)
            return;
        thread->operation = state->position += 2;
        PROCESS_STATE(state, event->process)->operations++;
    } else if (thread->depth && !--thread->depth) {
        state->position += 2;
        for (size_t i = 0; i < thread->accessed.count; i++) {
            struct block_state *last = BLOCK_STATE(state, thread->accessed.items[i]);
            if (last->operation == thread->operation)
                last->operation_end = state->position;
        }
        thread->accessed.count = 0;
    }
}

/* A block that was allocated during a pause is followed as if it were allocated now. */
static void follow_from_now(ms_block *block, void *context)
{
    struct inefficiency *state = context;
    bool seen =
        !block->site->hidden && !PROCESS_STATE(state, block->site->pool->process)->last_unseen;
    *BLOCK_STATE(state, block->index) =
        (struct block_state){.position = seen ? state->position : 0};
}

static void resume_pool(struct inefficiency *state, const ms_pool *pool)
{
    struct pool_state *own = POOL_STATE(state, pool);
    own->paused = false;
    /* No fix is known to lower a peak during the pause. */
    if (!PROCESS_STATE(state, pool->process)->last_unseen)
        journal_level(&own->flagged.journal, state->position += 2, pool->peak_bytes);
    journal_level(&own->flagged.journal, state->position += 2, pool->live_bytes);
    ms_pool_each_block(pool, follow_from_now, state);
}

static void resume(struct inefficiency *state, const ms_event *event)
{
    set_paused(state, false);
    for (uint32_t index = 0; index < state->thread_count; index++)
        THREAD_STATE(state, index)->depth = 0;
    if (event->thread && event->thread->operation)
        on_call(state->self, state,
                &(ms_event){MS_OP_BEGIN, .process = event->process, .thread = event->thread});
    for (const ms_process *process = ms_processes(state->self); process; process = process->next)
        for (const ms_pool *pool = process->pools; pool && !process->end_time; pool = pool->next)
            resume_pool(state, pool);
}

static void access_block(struct inefficiency *state, const ms_event *event, const ms_block *block)
{
    struct pool_state *pool = POOL_STATE(state, block->site->pool);
    struct block_state *last = BLOCK_STATE(state, block->index);
    if (pool->paused)
        resume_pool(state, block->site->pool);
    pool->accessed = true;
    PROCESS_STATE(state, event->process)->in_window = true;
    if (!pool->has_operators)
        pool->has_operators = !is_copy(event);
    struct moment now = moment_of(state, event, pool);
    struct block_use *use = use_of(state, block);
    if (!last->accessed && last->operation == now.operation && event->flags & MS_EVENT_WRITE)
        use->tensor.made_by = event->name;
    if (block == event->block)
        tensor_facts_add(&use->tensor, event);
    if (last->accessed && last->operation == now.operation) {
        last->position = now.position;
        last->clock = now.clock;
        return;
    }
    journal_pass_time(&pool->flagged.journal, now.position);
    if (can_judge(state, block)) {
        uint64_t between = now.clock - last->clock - (now.operation > last->position);
        if (!last->accessed && last->operation != now.operation &&
            came_between(&pool->frees, last, now))
            flag(state, block, EARLY, last->position, now.operation);
        else if (last->accessed && between > (uint64_t)state->idle_ops)
            flag(state, block, IDLE, last->operation_end ?: now.operation, now.operation);
    }
    use->last = event->stack;
    *last = (struct block_state){now.operation, now.position,   now.thread ? 0 : now.position + 1,
                                 now.clock,     last->patterns, true};
    if (now.thread)
        *MS_ARRAY_PUSH(now.thread->accessed) = block->index;
}

static void on_access(ms_instance *self, void *context, const ms_event *event)
{
    struct inefficiency *state = context;
    state->accessed = true;
    if (state->paused)
        resume(state, event);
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
        leave_window(state, event->process);
}

/* Before the first accesses were captured, every block looked unused. */
static void switch_accesses(struct inefficiency *state, const ms_process *process, bool on)
{
    struct process_state *own = PROCESS_STATE(state, process);
    for (const ms_pool *pool = process->pools; pool && on && !own->had_accesses; pool = pool->next)
        flagged_free(&POOL_STATE(state, pool)->flagged);
    own->had_accesses |= !on;
    own->accesses_off = !on;
    leave_window(state, process);
}

static void on_system(ms_instance *self, void *context, const ms_event *event)
{
    if (event->name == ms_intern(self, MS_FIRST_KERNEL))
        PROCESS_STATE((struct inefficiency *)context, event->process)->launches_kernels = true;
    else if (event->name == ms_intern(self, MS_ACCESSES_ON))
        switch_accesses(context, event->process, true);
    else if (event->name == ms_intern(self, MS_ACCESSES_OFF))
        switch_accesses(context, event->process, false);
}

static bool is_unused_so_far(struct inefficiency *state, const ms_block *block)
{
    return !BLOCK_STATE(state, block->index)->accessed && is_wanted(state, block, UNUSED) &&
           coverage_of(state, block) == ALL_SEEN && !ms_segment_pool(block);
}

struct live_search {
    struct inefficiency *state;
    struct flagged flagged;
};

static void add_live_block(ms_block *block, void *context)
{
    struct live_search *search = context;
    const struct block_state *last = BLOCK_STATE(search->state, block->index);
    if (is_unused_so_far(search->state, block))
        flagged_add(&search->flagged, block, &(struct block_use){0}, UNUSED, last->position,
                    FOREVER, true);
    else if (is_late_so_far(search->state, block))
        flagged_add(&search->flagged, block, use_of(search->state, block), LATE,
                    last->operation_end, FOREVER, !(last->patterns >> LATE & 1));
}

struct flagged flagged_now(struct inefficiency *state, const ms_pool *pool)
{
    struct live_search search = {state, flagged_copy(&POOL_STATE(state, pool)->flagged)};
    ms_pool_each_block(pool, add_live_block, &search);
    return search.flagged;
}

static void label_live_block(ms_block *block, void *context)
{
    struct inefficiency *state = context;
    unsigned patterns = BLOCK_STATE(state, block->index)->patterns;
    if (can_judge(state, block) && is_unused_so_far(state, block))
        patterns |= 1U << UNUSED;
    if (is_late_so_far(state, block))
        patterns |= 1U << LATE;
    if (patterns)
        label(state, block, patterns);
}

static void on_process_end(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct inefficiency *state = context;
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
        if (POOL_STATE(state, pool)->accessed)
            ms_pool_each_block(pool, label_live_block, state);
}

void accesses_open(struct inefficiency *state)
{
    set_paused(state, false);
    ms_subscribe(state->self, MS_KIND(MS_ACCESS), on_access);
    ms_subscribe(state->self, MS_KIND(MS_CAPTURE_STOP) | MS_KIND(MS_STEP_BEGIN), on_window);
    ms_subscribe(state->self, MS_KIND(MS_SYSTEM), on_system);
    ms_subscribe(state->self, MS_KIND(MS_PROCESS_END), on_process_end);
}

void accesses_close(struct inefficiency *state)
{
    for (uint32_t index = 0; index < state->thread_count; index++)
        free(THREAD_STATE(state, index)->accessed.items);
    ms_table_free(&state->blocks);
    ms_table_free(&state->uses);
    ms_table_free(&state->threads);
    ms_table_free(&state->processes);
    ms_table_free(&state->sites);
}
