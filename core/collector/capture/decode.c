/* SPDX-License-Identifier: Apache-2.0 */
/* Turns records into events. */
#include "capture/collector.h"
#include "capture/command.h"

#include <stdlib.h>

/* Only the collector itself may publish these. */
#define FORBIDDEN_KINDS (MS_KIND(MS_PROCESS_BEGIN) | MS_KIND(MS_PROCESS_END) | MS_HOST_KINDS)
#define FORBIDDEN_FLAGS (MS_EVENT_DERIVED | MS_EVENT_RESTATED)

/* Exact times would be two fifths of the recording of a job whose every malloc is traced. */
#define HEAP_TIME_RESOLUTION 10000 /* ns */
#define EXACT_HEAP_EVENTS 100000   /* the first of a process: a tiny run is judged by its times */

static inline const ms_allocator *allocator_of(struct ms_collector *collector, ms_key key)
{
    if (ms_unlikely(key != collector->last_pool_key || !collector->last_allocator)) {
        collector->last_pool_key = key;
        collector->last_allocator = ms_map_get(&collector->allocators, key);
    }
    return collector->last_allocator;
}

static const ms_name *name_of(struct ms_collector *collector, ms_key key)
{
    return key ? ms_name_of_key(collector->core, key) : NULL;
}

static const ms_label *parse_labels(struct ms_collector *collector, ms_key key)
{
    ms_instance *core = collector->core;
    const ms_name *lines = name_of(collector, key);
    const ms_label *labels = NULL;
    for (const char *line = lines ? lines->text : ""; *line;) {
        const char *end = strchrnul(line, '\n');
        const char *equals = memchr(line, '=', (size_t)(end - line));
        if (equals)
            labels =
                ms_label_with(core, labels, ms_intern_bytes(core, line, (size_t)(equals - line)),
                              ms_intern_bytes(core, equals + 1, (size_t)(end - equals - 1)));
        line = end + (*end != '\0');
    }
    if (labels)
        ms_map_put(&collector->labels, key, labels);
    return labels;
}

static inline const ms_label *labels_of(struct ms_collector *collector, ms_key key)
{
    return !key ? NULL : ms_map_get(&collector->labels, key) ?: parse_labels(collector, key);
}

static inline const ms_stack *stack_of(const struct ms_peer *peer, ms_key key)
{
    return key ? ms_symbols_stack(peer->symbols, key) : NULL;
}

static inline uint64_t block_time(struct ms_peer *peer, const ms_allocator *allocator,
                                  uint64_t ticks)
{
    uint64_t time = ms_scale_time(peer->scale, ticks);
    if (allocator != peer->collector->heap || peer->heap_events++ < EXACT_HEAP_EVENTS)
        return time;
    if (time - peer->heap_time >= HEAP_TIME_RESOLUTION)
        peer->heap_time = time;
    return peer->heap_time;
}

/* Every field is named, because compilers zero a struct of this size with a slow `rep stos`. */
static inline ms_event *memory_event(uint16_t kind, struct ms_peer *peer, ms_thread *thread,
                                     const ms_allocator *allocator, uint64_t ticks)
{
    ms_event *event = ms_backlog_add(peer->collector->backlog);
    event->kind = kind;
    event->flags = 0;
    event->device = 0;
    event->time = block_time(peer, allocator, ticks);
    event->process = peer->process;
    event->thread = thread;
    event->allocator = allocator;
    event->pool = NULL, event->block = NULL;
    event->address = event->size = event->value = event->id = event->stream = 0;
    event->stack = NULL, event->labels = NULL, event->tensor = NULL;
    event->name = event->category = NULL, event->text = NULL;
    return event;
}

static inline void add_free_event(struct ms_peer *peer, struct ms_pending_free freed,
                                  uint64_t ticks)
{
    ms_event *event = memory_event(MS_FREE, peer, freed.thread, freed.allocator, ticks);
    event->flags = freed.span ? MS_EVENT_SPAN : 0;
    event->address = freed.address;
    event->size = freed.span;
}

static inline uint32_t *pending_by_hash(struct ms_peer *peer, uint64_t address, uint64_t span)
{
    return &peer->pending_by_hash[span ? MS_PENDING_HASHES
                                       : ms_address_hash(address) % MS_PENDING_HASHES];
}

static inline struct ms_pending_free take_pending(struct ms_peer *peer, size_t at)
{
    struct ms_pending_free pending = peer->pending.items[at];
    peer->pending.items[at] = peer->pending.items[--peer->pending.count];
    --*pending_by_hash(peer, pending.address, pending.span);
    return pending;
}

/* Memory that is handed out again has been released, even if its outcome is yet to come. */
static void confirm_reused(struct ms_peer *peer, const ms_allocator *allocator, uint64_t address,
                           uint64_t size, uint64_t ticks)
{
    if (!*pending_by_hash(peer, address, 0) && !peer->pending_by_hash[MS_PENDING_HASHES])
        return;
    for (size_t at = peer->pending.count; at--;) {
        const struct ms_pending_free *pending = &peer->pending.items[at];
        if (pending->allocator->family == allocator->family &&
            (address == pending->address || address - pending->address < pending->span ||
             (pending->span && pending->address - address < size)))
            add_free_event(peer, take_pending(peer, at), ticks);
    }
}

static inline bool decode_alloc(struct ms_peer *peer, ms_thread *thread,
                                const struct ms_alloc_record *record)
{
    const ms_allocator *allocator = allocator_of(peer->collector, record->pool);
    if (ms_unlikely(!allocator))
        return false;
    if (ms_unlikely(peer->pending.count))
        confirm_reused(peer, allocator, record->address, record->size, record->header.ticks);
    ms_event *event = memory_event(MS_ALLOC, peer, thread, allocator, record->header.ticks);
    event->device = (ms_device)record->device;
    event->address = record->address;
    event->size = record->size;
    event->stack = stack_of(peer, record->stack);
    event->labels = labels_of(peer->collector, record->labels);
    return true;
}

static inline bool decode_free(struct ms_peer *peer, ms_thread *thread,
                               const struct ms_free_record *record)
{
    enum { MAX_PENDING = 65536 };
    struct ms_pending_free freed = {thread, allocator_of(peer->collector, record->pool),
                                    record->address, 0};
    if (ms_unlikely(!freed.allocator || peer->pending.count == MAX_PENDING))
        return false;
    if (record->header.type == MS_RECORD_FREE) {
        add_free_event(peer, freed, record->header.ticks);
        return true;
    }
    freed.span = record->span;
    *MS_ARRAY_PUSH(peer->pending) = freed;
    ++*pending_by_hash(peer, freed.address, freed.span);
    return true;
}

static inline bool decode_outcome(struct ms_peer *peer, const ms_thread *thread,
                                  const struct ms_outcome_record *record)
{
    for (size_t at = peer->pending.count; at--;) {
        if (peer->pending.items[at].thread == thread &&
            peer->pending.items[at].address == record->address) {
            struct ms_pending_free pending = take_pending(peer, at);
            if (record->released)
                add_free_event(peer, pending, record->header.ticks);
            break;
        }
    }
    return true;
}

/* The user's scopes and labels come as text, because a job may create new ones without end. */
static void name_owner(struct ms_collector *collector, ms_event *event)
{
    ms_instance *core = collector->core;
    const ms_name *owner = ms_bounded_owner(core, &collector->names, event->text);
    if (event->kind == MS_SCOPE_BEGIN)
        event->name = owner;
    else
        event->labels = ms_label_with(core, NULL, ms_intern(core, "user"), owner);
    event->text = NULL;
}

static void pass_on_kill(const struct ms_peer *killer, pid_t target)
{
    pid_t pid = (pid_t)killer->process->pid;
    if (ms_is_shard(killer->collector))
        ms_shard_send_news(
            &(struct ms_shard_news){.type = MS_NEWS_KILL, .target = target, .killer = pid});
    else
        ms_shards_note_kill(killer->collector, target, pid);
}

static bool decode_event(struct ms_peer *peer, ms_thread *thread, struct ms_event_record *record)
{
    struct ms_collector *collector = peer->collector;
    size_t rank = record->rank == UINT32_MAX ? 0 : record->rank;
    size_t length = record->text_length == UINT32_MAX ? 0 : record->text_length;
    if (record->kind >= MS_KIND_COUNT || FORBIDDEN_KINDS & MS_KIND(record->kind) ||
        record->flags & FORBIDDEN_FLAGS || rank > MS_MAX_RANK ||
        sizeof *record + rank * sizeof(int64_t) + length > record->header.size)
        return false;
    char *text = (char *)(record->shape + rank);
    text[length] = '\0';
    ms_tensor tensor = {name_of(collector, record->dtype), name_of(collector, record->format),
                        record->shape, (uint32_t)rank};
    ms_event event = {
        .kind = record->kind,
        .flags = record->flags,
        .device = record->device,
        .time = ms_scale_time(peer->scale, record->header.ticks),
        .process = peer->process,
        .thread = thread,
        .allocator = record->pool ? allocator_of(collector, record->pool) : NULL,
        .address = record->address,
        .size = record->size,
        .value = record->value,
        .id = record->id,
        .stack = stack_of(peer, record->stack),
        .labels = labels_of(collector, record->labels),
        .name = name_of(collector, record->name),
        .category = name_of(collector, record->category),
        .text = record->text_length == UINT32_MAX ? NULL : text,
        .tensor = record->rank == UINT32_MAX ? NULL : &tensor,
        .stream = record->stream,
    };
    if (event.text && ((event.kind == MS_SCOPE_BEGIN && !event.name) ||
                       (event.kind == MS_LABEL && !event.labels)))
        name_owner(collector, &event);
    if (event.kind == MS_ALLOC && event.allocator)
        confirm_reused(peer, event.allocator, event.address, event.size, record->header.ticks);
    (event.kind == MS_ACCESS ? ms_publish_soon : ms_publish)(collector->core, &event);
    if (event.kind == MS_SYSTEM && event.name && !strcmp(event.name->text, MS_SENDS_SIGKILL))
        pass_on_kill(peer, (pid_t)record->id);
    return true;
}

static bool decode_pool(struct ms_collector *collector, const struct ms_pool_record *record)
{
    const ms_name *name = name_of(collector, record->name);
    const ms_name *family = name_of(collector, record->family);
    if (!name || !family)
        return false;
    const ms_allocator *allocator =
        ms_allocator_get(collector->core, name->text, family->text, (uint32_t)record->level);
    ms_map_put(&collector->allocators, record->name, allocator);
    if (!strcmp(name->text, "HEAP"))
        collector->heap = allocator;
    return true;
}

static bool decode_child(const struct ms_peer *parent, const struct ms_child_record *record)
{
    if (!parent->shares_pids)
        return true;
    pid_t pid = (pid_t)record->pid, parent_pid = (pid_t)parent->process->pid;
    uint64_t time = ms_scale_time(parent->scale, record->header.ticks);
    if (ms_shards_have(parent->collector, pid))
        ms_shards_note_exit(parent->collector, pid, parent_pid, record->status, time);
    else
        ms_peers_note_reaped(parent->collector, pid, parent_pid, record->status, time);
    return true;
}

static bool decode_stop_signal(const struct ms_peer *sender, const struct ms_bytes_record *record)
{
    struct ms_stop_signal signal = {.sender = (pid_t)sender->process->pid,
                                    .target = (int32_t)record->key ?: -sender->group,
                                    .number = (int)(record->key >> 32),
                                    .time = ms_scale_time(sender->scale, record->header.ticks)};
    if (!ms_is_stop_signal(signal.number) || signal.target == INT32_MIN)
        return false;
    if (!sender->shares_pids)
        return true;
    if (ms_is_shard(sender->collector))
        ms_shard_send_news(&(struct ms_shard_news){.type = MS_NEWS_STOP_SIGNAL, .signal = signal});
    ms_endings_note_stop_signal(sender->collector, signal);
    return true;
}

static ms_instance *source_named(const struct ms_collector *collector, const char *name)
{
    for (ms_instance *instance = collector->core->next; instance; instance = instance->next) {
        const ms_plugin *plugin = instance->stage->plugin;
        if ((plugin->role == MS_SOURCE || plugin->receive) && strcmp(plugin->name, name) == 0)
            return instance;
    }
    return NULL;
}

static bool decode_message(struct ms_peer *peer, ms_thread *thread,
                           const struct ms_bytes_record *record)
{
    struct ms_collector *collector = peer->collector;
    ms_instance *source = ms_map_get(&collector->sources, record->key);
    if (!source) {
        const ms_name *name = name_of(collector, record->key);
        source = name ? source_named(collector, name->text) : NULL;
        if (!source)
            return name;
        ms_map_put(&collector->sources, record->key, source);
    }
    source->attached = true;
    if (source->failed || !source->stage->plugin->receive)
        return true;
    ms_message message = {thread, ms_scale_time(peer->scale, record->header.ticks),
                          stack_of(peer, record->stack), record->bytes, record->length};
    ms_host_send_message(source, &message);
    return true;
}

static ms_thread *name_thread(struct ms_peer *peer, struct ms_bytes_record *record)
{
    ms_instance *core = peer->collector->core;
    char *text = (char *)record->bytes;
    bool masked =
        record->key == peer->process->pid && !ms_process_settings(peer->process)->full_command_line;
    if (masked)
        text[ms_title_length(text)] = '\0';
    const ms_name *name = ms_bounded_thread_name(core, &peer->collector->names, text);
    ms_thread *thread = ms_thread_get(core, peer->process, (uint32_t)record->key);
    if (thread->name != name)
        ms_publish(core, &(ms_event){.kind = MS_THREAD_NAME,
                                     .time = ms_scale_time(peer->scale, record->header.ticks),
                                     .thread = thread,
                                     .text = name->text});
    return thread;
}

static bool decode_exec_or_spawn(struct ms_peer *peer, uint16_t type, pid_t pid,
                                 const char *program)
{
    if (!peer->shares_pids)
        return true;
    /* A child of vfork() writes to its parent's rings. */
    pid_t writer = (pid_t)peer->process->pid;
    pid_t parent = pid == writer ? (pid_t)peer->process->parent_pid : writer;
    if (pid == writer)
        peer->execs = type == MS_RECORD_EXEC;
    if (type == MS_RECORD_EXEC)
        ms_untraced_expect(peer->collector, pid, parent, program, peer->sandboxed);
    else if (type == MS_RECORD_SPAWNED)
        ms_untraced_expect_spawned(peer->collector, pid, parent, program, peer->sandboxed);
    else if (type == MS_RECORD_EXEC_FAILED)
        ms_untraced_forget(peer->collector, pid);
    else
        return false;
    return true;
}

static bool decode_sandboxed(struct ms_peer *peer, bool stays_traced)
{
    peer->sandboxed = true;
    if (stays_traced)
        return true;
    ms_untraced_add(peer->collector, peer->process,
                    "was traced only until it installed a seccomp filter that forbids a system "
                    "call that memscope needs");
    peer->dead = true;
    peer->ending = MS_ENDING_RUNNING;
    return true;
}

/* Even a change of events alone shows as a stop, so analyzers know that they missed some. */
static bool decode_control(struct ms_peer *peer, ms_thread *thread, uint32_t control)
{
    ms_instance *core = peer->collector->core;
    struct ms_settings *settings = ms_process_settings(peer->process), changed = *settings;
    if (!ms_settings_apply_control(&changed, control))
        return true;
    bool differs = changed.stopped != settings->stopped || changed.events != settings->events ||
                   changed.levels != settings->levels || changed.step_count != settings->step_count;
    if (differs && !settings->stopped)
        ms_publish(core, &(ms_event){.kind = MS_CAPTURE_STOP, .thread = thread});
    const char *milestone = changed.events & MS_EVENTS_ACCESS ? MS_ACCESSES_ON : MS_ACCESSES_OFF;
    if ((changed.events ^ settings->events) & MS_EVENTS_ACCESS)
        ms_publish(
            core,
            &(ms_event){.kind = MS_SYSTEM, .thread = thread, .name = ms_intern(core, milestone)});
    ms_backlog_clear(peer->collector->backlog);
    *settings = changed;
    ms_process_apply_settings(peer->process);
    if (differs && !changed.stopped)
        ms_publish(core, &(ms_event){.kind = MS_CAPTURE_START, .thread = thread});
    return true;
}

static bool decode_bytes(struct ms_peer *peer, struct ms_ring_reader *reader,
                         struct ms_bytes_record *record)
{
    ms_instance *core = peer->collector->core;
    if (record->length > record->header.size - sizeof *record)
        return false;
    record->bytes[record->length] = '\0';
    const char *text = (const char *)record->bytes;
    switch (record->header.type) {
    case MS_RECORD_NAME:
        if (!name_of(peer->collector, record->key))
            ms_map_put(&core->ledger->interned.probe_names, record->key,
                       ms_intern_bytes(core, text, record->length));
        return true;
    case MS_RECORD_THREAD:
        reader->late_tid = 0;
        reader->thread = ms_is_late_thread(peer, (uint32_t)record->key)
                             ? ms_late_thread(peer, reader, (uint32_t)record->key)
                             : name_thread(peer, record);
        return true;
    case MS_RECORD_RENAMED:
        if (!ms_is_late_thread(peer, (uint32_t)record->key))
            name_thread(peer, record);
        return true;
    case MS_RECORD_DEFINE:
        ms_heartbeat_tick(ms_host_heartbeat(core->host));
        return ms_symbols_define(peer->symbols, record->bytes, record->length);
    case MS_RECORD_MESSAGE:
        return reader->thread && decode_message(peer, reader->thread, record);
    case MS_RECORD_HOLDER:
        return ms_holders_receive(peer, record->key, record->bytes, record->length);
    case MS_RECORD_SANDBOXED:
        return decode_sandboxed(peer, record->key);
    case MS_RECORD_CONTROL:
        return decode_control(peer, reader->thread, (uint32_t)record->key);
    case MS_RECORD_STOP_SIGNAL:
        return decode_stop_signal(peer, record);
    case MS_RECORD_ATTACHED: {
        ms_instance *source = source_named(peer->collector, text);
        if (source)
            source->attached = true;
        return true;
    }
    default:
        return decode_exec_or_spawn(peer, record->header.type, (pid_t)record->key, text);
    }
}

bool ms_decode(struct ms_peer *peer, struct ms_ring_reader *reader, struct ms_record *record)
{
#define HOLDS(type) (record->size >= sizeof(struct type))
    void *body = record;
    switch (record->type) {
    case MS_RECORD_ALLOC:
        return HOLDS(ms_alloc_record) && decode_alloc(peer, reader->thread, body);
    case MS_RECORD_FREE:
        return record->size == offsetof(struct ms_free_record, span) &&
               decode_free(peer, reader->thread, body);
    case MS_RECORD_FREE_BEGIN:
        return HOLDS(ms_free_record) && decode_free(peer, reader->thread, body);
    case MS_RECORD_FREE_END:
        return HOLDS(ms_outcome_record) && decode_outcome(peer, reader->thread, body);
    case MS_RECORD_EVENT:
        return HOLDS(ms_event_record) && decode_event(peer, reader->thread, body);
    case MS_RECORD_POOL:
        return HOLDS(ms_pool_record) && decode_pool(peer->collector, body);
    case MS_RECORD_CHILD:
        return HOLDS(ms_child_record) && decode_child(peer, body);
    default:
        return HOLDS(ms_bytes_record) && decode_bytes(peer, reader, body);
    }
#undef HOLDS
}
