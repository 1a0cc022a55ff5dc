/* SPDX-License-Identifier: Apache-2.0 */
/* The oom analyzer: follows each failed request, and reports those that no retry overcame. */
#include "oom.h"

#include <memscope/shards.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDING (2U << 20)        /* a retry may ask for this much less, or more */
#define ROUNDING_PART 8            /* but at most this part of the request less */
#define MAX_SMALL_ALLOCATIONS 4    /* between a failure and its retry */
#define SMALL_PART 16              /* a small one is below this fraction of the request */
#define MAX_FAILURES 8             /* different ones reported for a process */
#define LARGE_PROCESS (256U << 20) /* killed with nothing traced, a smaller one says nothing */

static struct failing_process *failures_of(struct oom *oom, const ms_process *process)
{
    return MS_TABLE_AT(&oom->processes, process->index, struct failing_process);
}

static void remove_failure(struct oom *oom, struct failing_process *known, struct failure *failure)
{
    free(failure->moment.neighbours.items);
    const struct failure *end = known->failures.items + --known->failures.count;
    memmove(failure, failure + 1, (size_t)(end - failure) * sizeof *failure);
    oom->failure_count--;
}

/* A repeat replaces the same failure. Past the limit the latest is replaced, so the fatal one is
 * kept. */
static void confirm(struct oom *oom, struct failing_process *known, struct failure *failure)
{
    const struct request *request = &failure->request;
    struct failure *replaced = NULL;
    size_t count = 0;
    for (size_t i = 0; i < known->failures.count && count < MAX_FAILURES; i++) {
        const struct request *other = &known->failures.items[i].request;
        if (!known->failures.items[i].confirmed)
            continue;
        replaced = &known->failures.items[i];
        bool alike = other->stack == request->stack && other->device == request->device &&
                     (request->stack || other->size == request->size);
        count = alike ? MAX_FAILURES : count + 1;
    }
    failure->confirmed = true;
    if (count == MAX_FAILURES) {
        failure->count += replaced->count;
        remove_failure(oom, known, replaced);
    }
}

/* A thread has at most one failure that awaits a retry. */
static struct failure *unconfirmed_of(struct failing_process *known, const ms_thread *thread)
{
    for (size_t i = 0; i < known->failures.count; i++)
        if (!known->failures.items[i].confirmed &&
            known->failures.items[i].request.thread == thread)
            return &known->failures.items[i];
    return NULL;
}

static bool is_retry(const struct request *request, const ms_event *event)
{
    /* A request may begin and end in pieces that are already mapped. */
    if (request->is_piece)
        return event->size + 2 * (request->size - request->unmapped_bytes) >= request->size &&
               event->size >= request->size / 2;
    uint64_t slack = least(request->size / ROUNDING_PART, ROUNDING);
    if (event->pool->allocator->level == MS_LEVEL_POOL && event->pool != request->pool)
        slack = least(request->size - request->size / 2, ROUNDING); /* it asked for a segment */
    return event->size + slack >= request->size && event->size <= request->size + ROUNDING;
}

/* After a piece has failed, a new piece proves nothing: only a block of the pool does. */
static bool may_be_retry(const struct failure *failure, const ms_event *event)
{
    const struct request *request = &failure->request;
    if (request->device != event->device ||
        event->pool->sampled != (request->pool && request->pool->sampled))
        return false;
    if (event->pool->allocator->level == MS_LEVEL_POOL)
        return true;
    bool for_pool = request->is_piece && failure->moment.pool != request->pool;
    return !for_pool && (!request->pool || request->pool == event->pool);
}

/* The next allocation of some size tells: the request once more, or the program moving on. */
static void on_alloc(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct failing_process *known = failures_of(state, event->process);
    for (size_t i = 0; i < known->failures.count; i++) {
        struct moment *moment = &known->failures.items[i].moment;
        moment->last_block = least(moment->last_block, event->block->id - 1);
    }
    struct failure *failure = unconfirmed_of(known, event->thread);
    if (!failure || !may_be_retry(failure, event))
        return;
    const struct request *request = &failure->request;
    if (is_retry(request, event))
        remove_failure(state, known, failure);
    else if (event->size >= request->size / SMALL_PART ||
             ++failure->small_allocations > MAX_SMALL_ALLOCATIONS)
        confirm(state, known, failure);
}

static void on_change(ms_instance *self, void *state, const ms_event *event)
{
    struct failing_process *known = failures_of(state, event->process);
    if (event->block && known->failures.count)
        history_add_block(known, event);
    if (!((struct oom *)state)->failure_count) {
        ms_unsubscribe(self, MS_KIND(MS_ALLOC), on_alloc);
        ms_unsubscribe(self, MS_KIND(MS_FREE) | MS_KIND(MS_MOVE), on_change);
    }
}

static uint64_t label_number(ms_instance *self, const ms_event *event, const char *key)
{
    const ms_name *value = ms_label_find(event->labels, ms_intern(self, key));
    return value ? strtoull(value->text, NULL, 10) : 0;
}

/* The allocator's observer is Python code. Its native frames lie inside those of the allocator. */
static const ms_stack *without_observer(const ms_stack *stack)
{
    if (!stack || ms_stack_lead(stack)->flags & MS_FRAME_PYTHON)
        return stack;
    for (const ms_stack *at = stack; at; at = at->caller)
        if (at->frame->function && strcasestr(at->frame->function->text, "alloc"))
            return at;
    return stack;
}

static struct request request_of(ms_instance *self, const ms_event *event)
{
    struct request request = {event->process, event->thread, event->pool,          event->device,
                              event->size,    event->time,   event->process->step, event->stack,
                              event->labels,  event->name};
    request.driver_bytes = label_number(self, event, MS_DRIVER_BYTES);
    request.unmapped_bytes = label_number(self, event, MS_UNMAPPED_BYTES);
    request.limit_bytes = label_number(self, event, MS_LIMIT_BYTES);
    request.final = label_number(self, event, MS_FINAL);
    request.stack = request.final ? without_observer(event->stack) : event->stack;
    request.size += request.unmapped_bytes;
    request.is_piece = request.unmapped_bytes;
    return request;
}

/* If the thread has failed before in this step, the blocks of that attempt may still be held. */
static uint64_t earlier_last_block(const struct failing_process *known,
                                   const struct request *request)
{
    uint64_t last_block = 0;
    for (size_t i = 0; i < known->failures.count; i++) {
        const struct failure *earlier = &known->failures.items[i];
        if (earlier->request.thread == request->thread && earlier->request.step == request->step &&
            earlier->request.device == request->device)
            last_block = earlier->moment.last_block;
    }
    return last_block;
}

/* An allocator tries again from another place in its code, and may then get more pieces. */
static bool is_second_attempt(const struct request *first, const struct request *second)
{
    return (first->is_piece || second->is_piece) && first->call == second->call &&
           ms_stack_lead(first->stack) == ms_stack_lead(second->stack);
}

static void add_failure(ms_instance *self, struct oom *oom, struct request request)
{
    struct failing_process *known = failures_of(oom, request.process);
    struct failure *earlier = unconfirmed_of(known, request.thread);
    /* Of a request and its retry, the state after the pool has given up its cache counts. */
    if (earlier && earlier->request.device == request.device &&
        (earlier->request.size == request.size || request.final ||
         is_second_attempt(&earlier->request, &request)))
        remove_failure(oom, known, earlier);
    else if (earlier)
        confirm(oom, known, earlier);

    struct failure failure = {request, moment_now(self, known, &request), 1,
                              earlier_last_block(known, &request)};
    *MS_ARRAY_PUSH(known->failures) = failure;
    /* A job in which nothing fails pays nothing. */
    if (!oom->failure_count++) {
        ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
        ms_subscribe(self, MS_KIND(MS_FREE) | MS_KIND(MS_MOVE), on_change);
    }
    if (request.final)
        confirm(oom, known, &known->failures.items[known->failures.count - 1]);
}

static void on_oom(ms_instance *self, void *state, const ms_event *event)
{
    add_failure(self, state, request_of(self, event));
}

/* Gives the last failure its true size. If the device saw none, the allocator has refused. */
static void take_fatal_request(ms_instance *self, struct oom *oom, const ms_event *event)
{
    struct failing_process *known = failures_of(oom, event->process);
    for (size_t i = known->failures.count; i-- > 0;) {
        struct request *last = &known->failures.items[i].request;
        if (last->device == MS_CPU)
            continue;
        if (!last->final && (last->is_piece || event->size > last->size + ROUNDING)) {
            last->size = event->size;
            last->is_piece = false;
        }
        return;
    }
    const ms_pool *pool = ms_main_pool(self, event->process, 0);
    if (pool && pool->device != MS_CPU)
        add_failure(self, oom,
                    (struct request){event->process, event->thread, pool, pool->device, event->size,
                                     event->time, event->process->step, .limit_bytes = event->value,
                                     .final = true, .never_sent = true});
}

/* A pool may ask for the device's free bytes just after the failure. */
static void on_device_memory(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct failing_process *known = failures_of(state, event->process);
    for (size_t i = 0; i < known->failures.count; i++) {
        struct failure *failure = &known->failures.items[i];
        if (failure->request.device != event->device ||
            failure->moment.changes != changes_of(event->process))
            continue;
        const ms_device_totals *device = ms_device_totals_of(event->process, event->device);
        failure->moment.device.total_bytes = device->total_bytes;
        failure->moment.device.untraced_bytes = device->untraced_bytes;
    }
}

/* The kernel's OOM killer uses SIGKILL. What the process held last may explain it. */
static void report_killing(ms_instance *self, struct oom *oom, const ms_process *process)
{
    struct request request = {process, .device = MS_CPU, .time = process->end_time,
                              .step = process->step};
    uint64_t largest = 0;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (!process->oom_killed && !ms_pool_is_approximate(pool) &&
            ms_device_footprint(process, pool->device) > largest) {
            largest = ms_device_footprint(process, pool->device);
            request.device = pool->device;
        }
    if (!process->oom_killed && !largest && process->resident_bytes < LARGE_PROCESS)
        return;
    struct failing_process none = {0};
    struct failure failure = {request, moment_now(self, &none, &request), .count = 1};
    report_failure(self, &none, &failure, (size_t)oom->top);
    free(failure.moment.neighbours.items);
}

static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct failing_process *known = failures_of(state, event->process);
    for (size_t i = 0; i < known->failures.count;) {
        bool confirmed = known->failures.items[i].confirmed;
        if (!confirmed)
            confirm(state, known, &known->failures.items[i]);
        i = confirmed ? i + 1 : 0;
    }
}

static void report_process(ms_instance *self, void *state, ms_process *process)
{
    if (!process)
        return;
    struct oom *oom = state;
    const struct failing_process *known = failures_of(oom, process);
    for (size_t i = 0; i < known->failures.count; i++)
        report_failure(self, known, &known->failures.items[i], (size_t)oom->top);
    if (!known->failures.count && process->ending == MS_ENDING_SIGNAL && process->status == SIGKILL)
        report_killing(self, oom, process);
    else if (!known->failures.count && !known->has_observer)
        notice_unseen_refusals(self, process);
}

static void forget_process(ms_instance *self, void *state, ms_process *process)
{
    (void)self;
    struct failing_process *known = failures_of(state, process);
    while (known->failures.count)
        remove_failure(state, known, known->failures.items);
    free(known->failures.items);
    free(known->history.items);
    free(known->kept_by.items);
    *known = (struct failing_process){0};
}

static void on_label(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    holders_add(&failures_of(state, event->process)->kept_by, event);
}

static void on_system(ms_instance *self, void *state, const ms_event *event)
{
    if (event->name == ms_intern(self, MS_FATAL_REQUEST))
        take_fatal_request(self, state, event);
    /* The torch source reports the allocator's settings as it attaches its observer. */
    if (event->name == ms_intern(self, MS_ALLOC_CONF))
        failures_of(state, event->process)->has_observer = true;
}

static void open_oom(ms_instance *self, void *state)
{
    (void)state;
    ms_allow_shards(self, NULL, NULL);
    ms_subscribe(self, MS_KIND(MS_OOM), on_oom);
    ms_subscribe(self, MS_KIND(MS_DEVICE_MEMORY), on_device_memory);
    ms_subscribe(self, MS_KIND(MS_LABEL), on_label);
    ms_subscribe(self, MS_KIND(MS_SYSTEM), on_system);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
}

static void close_oom(ms_instance *self, void *state)
{
    for (ms_process *process = ms_processes(self); process; process = process->next)
        forget_process(self, state, process);
    ms_table_free(&((struct oom *)state)->processes);
}

static const ms_option options[] = {
    {"top", MS_OPTION_INTEGER, offsetof(struct oom, top), "10",
     "entries in each list of blocks and sites", 1, 1000},
    {0},
};

static const char *const kinds[] = {"oom", NULL};

MS_PLUGIN(.name = "oom", .help = "explains why a request for memory failed", .role = MS_ANALYZER,
          .flags = MS_PLUGIN_ALLOWS_FOLDING, .state_size = sizeof(struct oom), .options = options,
          .findings = kinds, .open = open_oom, .close = close_oom, .report = report_process,
          .forget = forget_process,
          .questions =
              (const ms_question[]){{MS_TOPIC_FAILURE, kinds, "No request for memory failed"}, {0}},
          .needs = "leak");
