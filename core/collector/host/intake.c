/* SPDX-License-Identifier: Apache-2.0 */
/* The one way in for events. */
#include "host/state.h"

#include <stdlib.h>
#include <string.h>

#define KINDS_WITHOUT_PROCESS                                                                      \
    (MS_KIND(MS_NOTICE) | MS_KIND(MS_LOSS) | MS_KIND(MS_FINDING) | MS_KIND(MS_FLUSH))
#define KINDS_WITH_ALLOCATOR                                                                       \
    (MS_KIND(MS_ALLOC) | MS_KIND(MS_FREE) | MS_KIND(MS_MOVE) | MS_KIND(MS_POOL_SIZE))
#define KINDS_WITH_THREAD                                                                          \
    (MS_KIND(MS_OP_BEGIN) | MS_KIND(MS_OP_END) | MS_KIND(MS_KERNEL_BEGIN) |                        \
     MS_KIND(MS_KERNEL_END) | MS_KIND(MS_SCOPE_BEGIN) | MS_KIND(MS_SCOPE_END) |                    \
     MS_KIND(MS_THREAD_NAME))
/* These describe the capture, not what the program did, and are not counted as events. */
#define HOUSEKEEPING_KINDS                                                                         \
    (KINDS_WITHOUT_PROCESS | MS_KIND(MS_PROCESS_BEGIN) | MS_KIND(MS_PROCESS_END) |                 \
     MS_KIND(MS_THREAD_NAME) | MS_KIND(MS_RESIDENT) | MS_KIND(MS_RANK))

static bool level_is_chosen(const ms_event *event)
{
    uint32_t levels = ms_state_of(event->process)->settings.levels;
    if (event->flags & MS_EVENT_KERNEL)
        return levels & MS_LEVELS_KERNEL;
    /* A copy or a fill belongs to no operator library, and to either level. */
    return !event->category || levels & MS_LEVELS_OP;
}

/* The end of a range is hidden if its beginning was. */
static void pair_range(ms_event *event)
{
    ms_map *hidden = &ms_state_of(event->process)->hidden_ranges;
    if (event->kind == MS_RANGE_END && ms_map_remove(hidden, event->id))
        event->flags |= MS_EVENT_HIDDEN;
    if (event->kind == MS_RANGE_BEGIN && event->flags & MS_EVENT_HIDDEN)
        ms_map_put(hidden, event->id, event->process);
}

static bool note_label(struct ms_host *host, ms_event *event)
{
    if (!ms_ledger_attach_block(&host->ledger, event) || !event->block)
        return false;
    event->block->labels = ms_labels_merge(&host->core, event->block->labels, event->labels);
    return true;
}

static bool note_failed_request(ms_event *event)
{
    event->process->failed_requests++;
    bool shown = !event->allocator || ms_ledger_attach_pool(event);
    ms_device_note_failure(event);
    return shown;
}

static void note_loss(struct ms_host *host, const ms_event *event)
{
    host->results.lost += event->size;
    host->results.incomplete = true;
    ms_notice_add(&host->core, &host->results, "loss", event->text, event->process);
}

static void note_memory_limit(const ms_event *event)
{
    if (!event->id)
        return;
    event->process->memory_limit_bytes = event->id;
    event->process->memory_room_bytes = event->free_bytes;
    event->process->limited_by_container = event->category;
}

static void note_resident(const ms_event *event)
{
    struct ms_process_state *process = ms_state_of(event->process);
    process->public.resident_bytes = event->size;
    if (event->size > process->peak_resident_bytes)
        process->peak_resident_bytes = event->size;
    note_memory_limit(event);
}

/* Brings the state up to date. False if the event is not to be delivered. */
static bool apply(struct ms_host *host, ms_event *event)
{
    switch (event->kind) {
    case MS_ACCESS:
        return level_is_chosen(event) && ms_ledger_attach_block(&host->ledger, event);
    case MS_CONTENT:
        return ms_ledger_attach_block(&host->ledger, event);
    case MS_LABEL:
        return note_label(host, event);
    case MS_OOM:
        return note_failed_request(event);
    case MS_FREE_COMPLETED:
        return event->allocator && ms_ledger_attach_pool(event);
    case MS_POOL_SIZE:
        if (!ms_ledger_attach_pool(event))
            return false;
        if (event->value && event->allocator->level == MS_LEVEL_POOL) {
            ms_event gained = *event;
            gained.size = event->value;
            ms_segments_find(ms_pool_state(event->pool), &gained);
        }
        ms_pool_set_reserve(event->pool, event->size);
        return true;
    case MS_DEVICE_MEMORY:
        ms_device_note_size(event);
        return true;
    case MS_SYSTEM:
        ms_process_note_kill(event);
        if (event->name && strcmp(event->name->text, MS_OOM_KILLED) == 0) {
            event->process->oom_killed = true;
            note_memory_limit(event);
        }
        return true;
    case MS_RESIDENT:
        note_resident(event);
        return true;
    case MS_RANK:
        event->process->rank = event->id <= INT32_MAX ? (int32_t)event->id : -1;
        return true;
    case MS_RANGE_BEGIN:
    case MS_RANGE_END:
        pair_range(event);
        return true;
    case MS_STEP_BEGIN:
    case MS_STEP_END:
        ms_process_step(event);
        return true;
    case MS_SCOPE_BEGIN:
    case MS_SCOPE_END:
        return ms_scope_change(&host->ledger, event);
    case MS_CAPTURE_START:
    case MS_CAPTURE_STOP:
        ms_process_settings(event->process)->stopped = event->kind == MS_CAPTURE_STOP;
        ms_process_apply_settings(event->process);
        return true;
    case MS_THREAD_NAME:
        event->thread->name = event->text ? ms_intern(&host->core, event->text) : NULL;
        return true;
    case MS_NOTICE:
        if (!ms_count_shard_notice(host, event))
            ms_notice_add(&host->core, &host->results, event->name ? event->name->text : "notice",
                          event->text, event->process);
        return true;
    case MS_LOSS:
        note_loss(host, event);
        return true;
    default:
        return true;
    }
}

static bool is_dropped(const ms_event *event)
{
    const struct ms_process_state *process = ms_state_of(event->process);
    return process && (process->dropped_kinds & MS_KIND(event->kind) ||
                       !ms_settings_has_device(&process->settings, event->device));
}

void ms_take_other(struct ms_host *host, ms_event *event)
{
    switch (event->kind) {
    case MS_MOVE:
        ms_ledger_move(&host->ledger, event);
        return;
    case MS_OP_BEGIN:
    case MS_KERNEL_BEGIN:
        ms_call_begin(&host->ledger, event, is_dropped(event));
        return;
    case MS_OP_END:
    case MS_KERNEL_END:
        ms_call_end(&host->ledger, event);
        return;
    case MS_PROCESS_END:
        ms_process_end(event);
        ms_report_finally(host, event->process);
        ms_process_release(event->process);
        if (event->process->folded)
            ms_fold(host, event->process);
        return;
    default:
        if (is_dropped(event) || !apply(host, event))
            return;
        host->ledger.event_count +=
            !(event->flags & MS_EVENT_DERIVED) && !(HOUSEKEEPING_KINDS & MS_KIND(event->kind));
        ms_bus_deliver(&host->ledger.bus, event);
    }
}

static void intake(struct ms_host *host, ms_event *event)
{
    ms_backlog_clear(&host->backlog);
    ms_take(host, event);
}

static bool is_deliverable(const ms_event *event)
{
    if (event->kind >= MS_KIND_COUNT)
        return false;
    uint64_t kind = MS_KIND(event->kind);
    if (kind & KINDS_WITHOUT_PROCESS)
        return event->kind != MS_FINDING || event->finding;
    return event->process && !ms_state_of(event->process)->ended &&
           (event->allocator || !(kind & KINDS_WITH_ALLOCATOR)) &&
           (event->thread || !(kind & KINDS_WITH_THREAD));
}

void ms_intake_queued(void *host, ms_event *event)
{
    if (is_deliverable(event))
        intake(host, event);
}

static void submit(struct ms_host *host, ms_event *event)
{
    if (host->ledger.bus.dispatching)
        ms_bus_enqueue(&host->ledger.bus, event);
    else
        intake(host, event);
}

static void publish(ms_instance *self, ms_event *event)
{
    if (!event->process && event->thread)
        event->process = event->thread->process;
    if (self->stage && self->stage->plugin->role != MS_SOURCE)
        event->flags |= MS_EVENT_DERIVED;
    else if (event->kind != MS_RELABELED)
        event->block = NULL, event->pool = NULL;
    if (!is_deliverable(event) || self->host->draft)
        return;
    if (ms_unlikely(self->host->moment) && !(event->flags & MS_EVENT_DERIVED) && self->stage &&
        !ms_moment_admits(self->host, event))
        return;

    const char *text = event->text;
    size_t length = text ? strlen(text) : 0;
    char *repaired = ms_utf8_span(text, length) < length ? ms_utf8_copy(text, length) : NULL;
    if (ms_likely(!repaired)) {
        submit(self->host, event);
        return;
    }
    event->text = repaired;
    submit(self->host, event);
    event->text = text;
    free(repaired);
}

void ms_publish(ms_instance *self, ms_event *event)
{
    if (ms_likely(!self->converts_events)) {
        publish(self, event);
        return;
    }
    ms_event converted = MS_STRUCT_FROM(self, event, event);
    ms_tensor tensor;
    if (converted.tensor && converted.kind != MS_FINDING) {
        tensor = MS_STRUCT_FROM(self, tensor, converted.tensor);
        converted.tensor = &tensor;
    }
    publish(self, &converted);
    converted.tensor = event->tensor;
    ms_struct_copy(event, self->sizes.event, &converted, sizeof converted);
}

void ms_publish_soon(ms_instance *self, ms_event *event)
{
    bool can_wait = !self->converts_events && event->process && !event->text && !event->block &&
                    !self->host->ledger.bus.dispatching && !self->host->moment &&
                    is_deliverable(event);
    if (can_wait && event->kind <= MS_FREE && !event->tensor)
        *ms_backlog_add(&self->host->backlog) = *event;
    else if (can_wait && event->kind == MS_ACCESS && !event->pool &&
             (!event->tensor || event->tensor->rank <= MS_BACKLOG_MAX_RANK))
        ms_backlog_add_access(&self->host->backlog, event);
    else
        ms_publish(self, event);
}

void ms_block_label(ms_instance *self, ms_block *block, const ms_label *labels)
{
    const ms_label *merged = ms_labels_merge(self, block->labels, labels);
    if (merged == block->labels || self->host->draft)
        return;
    block->labels = merged;
    if (!ms_bus_has_subscriber(&self->host->ledger.bus, MS_RELABELED))
        return;
    ms_pool *pool = block->site->pool;
    publish(self, &(ms_event){.kind = MS_RELABELED,
                              .flags = MS_EVENT_DERIVED,
                              .device = pool->device,
                              .process = pool->process,
                              .pool = pool,
                              .block = block,
                              .address = block->address,
                              .labels = labels});
}

void ms_host_send_message(ms_instance *source, const ms_message *message)
{
    ms_backlog_clear(&source->host->backlog);
    ms_host_enter(source);
    source->stage->plugin->receive(source, source->state, message);
    ms_host_enter(&source->host->core);
}

static void publish_begin(void *context)
{
    struct ms_host *host = context;
    ms_process *process = host->ledger.last_process;
    publish(&host->core,
            &(ms_event){.kind = MS_PROCESS_BEGIN, .time = process->begin_time, .process = process});
}

ms_process *ms_process_begin_with(struct ms_host *host, const ms_process *facts,
                                  const struct ms_settings *settings)
{
    ms_backlog_clear(&host->backlog);
    ms_process *process = ms_process_add(&host->ledger, facts, settings);
    /* The caller gets its process even if a subscriber crashes. */
    ms_host_guard(host, publish_begin, host);
    return process;
}

ms_process *ms_process_begin(ms_instance *self, const ms_process *facts)
{
    struct ms_settings settings = self->host->pipeline->settings;
    if (!self->host->live) {
        /* A replay shows all that was recorded, unless the user narrows it. */
        settings.events = settings.events_given ? settings.events : UINT32_MAX;
        settings.levels = settings.level_given ? settings.levels : UINT32_MAX;
    }
    return ms_process_begin_with(self->host, &MS_STRUCT_FROM(self, process, facts), &settings);
}

void ms_subscribe(ms_instance *self, uint64_t kinds, ms_handler *handler)
{
    if (handler && !self->failed)
        ms_bus_subscribe(&self->host->ledger.bus, self, kinds, handler);
}

void ms_unsubscribe(ms_instance *self, uint64_t kinds, ms_handler *handler)
{
    ms_bus_unsubscribe(&self->host->ledger.bus, self, kinds, handler);
}
