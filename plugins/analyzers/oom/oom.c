/* SPDX-License-Identifier: Apache-2.0 */
/* The oom analyzer: diagnoses each failed request at once, and reports those that stay failed. */
#include "oom.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDING (2U << 20)        /* a retry may ask for this much less, or more */
#define MAX_BYSTANDERS 4           /* small allocations between a failure and its retry */
#define MAX_FAILURES 8             /* different ones reported for a process */
#define LARGE_PROCESS (256U << 20) /* killed with nothing traced, a smaller one says nothing */

static void drop_diagnosis(struct failure *failure)
{
    free(failure->diagnosis.message);
    json_decref(failure->diagnosis.details);
}

static uint64_t changes_of(const ms_process *process)
{
    uint64_t changes = 0;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        changes += pool->allocations + pool->frees;
    return changes;
}

static void rediagnose(ms_instance *self, struct oom *oom, struct failure *failure)
{
    drop_diagnosis(failure);
    failure->diagnosis = diagnose(self, oom, &failure->request);
    failure->changes = changes_of(failure->request.process);
}

static struct failure take_pending(struct oom *oom, size_t index)
{
    struct failure *items = oom->pending.items;
    struct failure failure = items[index];
    memmove(&items[index], &items[index + 1], (--oom->pending.count - index) * sizeof failure);
    return failure;
}

/* A repeat replaces its like. Past the limit the latest is replaced, so the fatal one is kept. */
static void confirm(struct oom *oom, struct failure failure)
{
    struct failure *place = NULL;
    size_t count = 0;
    for (size_t i = 0; i < oom->confirmed.count && count < MAX_FAILURES; i++) {
        struct failure *known = &oom->confirmed.items[i];
        if (known->request.process != failure.request.process)
            continue;
        place = known;
        bool alike = known->request.stack == failure.request.stack &&
                     known->request.device == failure.request.device &&
                     !strcmp(known->diagnosis.cause, failure.diagnosis.cause);
        count = alike ? MAX_FAILURES : count + 1;
    }
    if (count < MAX_FAILURES) {
        place = ARRAY_PUSH(oom->confirmed);
    } else {
        failure.count += place->count;
        drop_diagnosis(place);
    }
    *place = failure;
}

static bool is_retry(const struct request *request, const ms_event *event)
{
    uint64_t slack = least(request->size / 8, ROUNDING);
    if (event->pool->allocator->level == MS_LEVEL_POOL && event->pool != request->pool)
        slack = least(request->size - request->size / 2, ROUNDING); /* it asked for a segment */
    return event->size + slack >= request->size && event->size <= request->size + ROUNDING;
}

/* The next allocation of some size tells: the request once more, or the program moving on. */
static void settle_pending(struct oom *oom, const ms_event *event)
{
    for (size_t i = 0; i < oom->pending.count;) {
        struct failure *failure = &oom->pending.items[i];
        const struct request *request = &failure->request;
        bool related = request->process == event->process && request->device == event->device &&
                       request->thread == event->thread &&
                       (!request->pool || request->pool == event->pool ||
                        event->pool->allocator->level == MS_LEVEL_POOL);
        if (related && is_retry(request, event)) {
            drop_diagnosis(failure);
            take_pending(oom, i);
        } else if (related &&
                   (event->size >= request->size / 16 || ++failure->bystanders > MAX_BYSTANDERS)) {
            confirm(oom, take_pending(oom, i));
        } else {
            i++;
        }
    }
}

static void on_alloc(ms_instance *self, void *state, const ms_event *event)
{
    struct oom *oom = state;
    if (__builtin_expect(oom->pending.count != 0, 0))
        settle_pending(oom, event);
    retention_alloc(&oom->retention, self, event);
}

static void on_free(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    retention_free(&((struct oom *)state)->retention, event);
}

static void on_progress(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    retention_event(&((struct oom *)state)->retention, event);
}

static void on_oom(ms_instance *self, void *state, const ms_event *event)
{
    struct oom *oom = state;
    struct request request = {event->process, event->thread, event->pool,          event->device,
                              event->size,    event->time,   event->process->step, event->stack,
                              event->labels,  event->name};
    for (size_t i = 0; i < oom->pending.count; i++) {
        struct failure *failure = &oom->pending.items[i];
        if (failure->request.process != request.process ||
            failure->request.thread != request.thread)
            continue;
        if (failure->request.device != request.device || failure->request.size != request.size) {
            confirm(oom, take_pending(oom, i));
            break;
        }
        /* The state after the pool has given up its cache is the one that counts. */
        failure->request = request;
        if (failure->changes != changes_of(request.process))
            rediagnose(self, oom, failure);
        return;
    }
    struct failure *failure = ARRAY_PUSH(oom->pending);
    *failure = (struct failure){request, .count = 1};
    rediagnose(self, oom, failure);
}

static void on_device_memory(ms_instance *self, void *state, const ms_event *event)
{
    struct oom *oom = state;
    capacity_note(&oom->capacities, event);
    for (size_t i = 0; i < oom->pending.count; i++) {
        struct failure *failure = &oom->pending.items[i];
        if (failure->request.process == event->process &&
            failure->request.device == event->device &&
            failure->changes == changes_of(event->process))
            rediagnose(self, oom, failure);
    }
}

static void report_failure(ms_instance *self, const struct failure *failure)
{
    struct details details = {0};
    char *texts[MS_COUNT(details.items)] = {0};
    detail_text(&details, "cause", failure->diagnosis.cause);
    detail_integer(&details, "failures", failure->count);
    const char *key;
    json_t *value;
    json_object_foreach(failure->diagnosis.details, key, value)
    {
        if (json_is_integer(value))
            detail_integer(&details, key, (uint64_t)json_integer_value(value));
        else if (json_is_real(value))
            detail_real(&details, key, json_real_value(value));
        else if (json_is_string(value))
            detail_text(&details, key, json_string_value(value));
        else
            detail_json(&details, key, texts[details.count] = json_dumps(value, JSON_COMPACT));
    }
    if (failure->request.killer)
        detail_integer(&details, "intended", 1);
    report_with(self,
                (ms_finding){.kind = "oom",
                             .severity = failure->request.killer ? MS_INFO : MS_PROBLEM,
                             .message = failure->diagnosis.message,
                             .process = failure->request.process,
                             .pool = failure->diagnosis.pool,
                             .device = failure->request.device,
                             .blocks = failure->request.size != 0,
                             .bytes = failure->request.size,
                             .stack = failure->diagnosis.stack,
                             .time = failure->request.time},
                &details);
    for (size_t i = 0; i < details.count; i++)
        free(texts[i]);
}

static uint32_t *killer_of(struct oom *oom, const ms_process *process)
{
    return MS_TABLE_AT(&oom->killers, process->index, uint32_t);
}

/* Descendants go with their group, or die of their parent's death. Parents come first. */
static void on_system(ms_instance *self, void *state, const ms_event *event)
{
    if (event->name != ms_intern(self, MS_SENDS_SIGKILL) || !event->id)
        return;
    ms_map doomed = {0};
    ms_map_put(&doomed, event->id, state);
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        if (!process->end_time && process->host == event->process->host &&
            (process->pid == event->id || ms_map_get(&doomed, process->parent_pid))) {
            ms_map_put(&doomed, process->pid, state);
            *killer_of(state, process) = event->process->pid;
        }
    ms_map_free(&doomed, NULL);
}

static void report_killing(ms_instance *self, struct oom *oom, const ms_event *event)
{
    const ms_process *process = event->process;
    struct failure failure = {
        {process, .device = MS_CPU, .time = event->time, .step = process->step}, .count = 1};
    failure.request.killer = *killer_of(oom, process);
    uint64_t largest = 0;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (device_footprint(process, pool->device) > largest) {
            largest = device_footprint(process, pool->device);
            failure.request.device = pool->device;
        }
    if (!largest && process->resident_bytes < LARGE_PROCESS)
        return;
    retention_end(&oom->retention, event);
    rediagnose(self, oom, &failure);
    report_failure(self, &failure);
    drop_diagnosis(&failure);
}

static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    struct oom *oom = state;
    for (size_t i = 0; i < oom->pending.count;) {
        if (oom->pending.items[i].request.process == event->process)
            confirm(oom, take_pending(oom, i));
        else
            i++;
    }
    size_t kept = 0;
    for (size_t i = 0; i < oom->confirmed.count; i++) {
        struct failure *failure = &oom->confirmed.items[i];
        if (failure->request.process != event->process) {
            oom->confirmed.items[kept++] = *failure;
            continue;
        }
        report_failure(self, failure);
        drop_diagnosis(failure);
    }
    if (kept == oom->confirmed.count && event->id == MS_ENDING_SIGNAL && event->status == SIGKILL)
        report_killing(self, oom, event);
    oom->confirmed.count = kept;
    retention_forget(&oom->retention, event->process);
}

static void open_oom(ms_instance *self, void *state)
{
    ((struct oom *)state)->retention.warmup_steps = RETENTION_WARMUP_STEPS;
    ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
    ms_subscribe(self, MS_KIND(MS_FREE), on_free);
    ms_subscribe(self, RETENTION_KINDS, on_progress);
    ms_subscribe(self, MS_KIND(MS_OOM), on_oom);
    ms_subscribe(self, MS_KIND(MS_DEVICE_MEMORY), on_device_memory);
    ms_subscribe(self, MS_KIND(MS_SYSTEM), on_system);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
}

static void close_oom(ms_instance *self, void *state)
{
    struct oom *oom = state;
    for (size_t i = 0; i < oom->pending.count; i++)
        drop_diagnosis(&oom->pending.items[i]);
    for (size_t i = 0; i < oom->confirmed.count; i++)
        drop_diagnosis(&oom->confirmed.items[i]);
    free(oom->pending.items);
    free(oom->confirmed.items);
    ms_map_free(&oom->capacities, free);
    ms_table_free(&oom->killers);
    retention_close(&oom->retention, self);
}

static const ms_option options[] = {
    {"top", MS_OPTION_INTEGER, offsetof(struct oom, top), "10",
     "entries in each list of blocks and sites", 1, 1000},
    {0},
};

MS_PLUGIN(.name = "oom", .help = "explains why a request for memory failed", .role = MS_ANALYZER,
          .state_size = sizeof(struct oom), .options = options,
          .findings = (const char *const[]){"oom", NULL}, .open = open_oom, .close = close_oom);
