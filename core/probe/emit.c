/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a probe's calls into records. */
#include "probe/runtime.h"
#include "probe/unwind/interpreter.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define FAILURE_WAIT_NS 500000000 /* for the collector to read a failed request */
#define AWAITED_FAILURES 8        /* so that a job that fails often is not slowed */

/* Keys that the collector has been told. One that is pushed out is told again. */
static _Atomic ms_key sent_keys[4096];

static size_t sent_length(size_t length)
{
    return length < MS_MAX_TEXT ? length : MS_MAX_TEXT;
}

static ms_key send_once(uint16_t type, const char *text, size_t length)
{
    ms_key key = XXH3_64bits_withSeed(text, sent_length(length), type) | 1;
    _Atomic ms_key *sent = &sent_keys[(key >> 1) % MS_COUNT(sent_keys)];
    if (likely(atomic_load_explicit(sent, memory_order_acquire) == key))
        return key;
    if (ms_send_bytes(type, key, text, sent_length(length)))
        atomic_store_explicit(sent, key, memory_order_release);
    return key;
}

ms_key ms_probe_name(const char *text, size_t length)
{
    return text ? send_once(MS_RECORD_NAME, text, length) : 0;
}

void ms_probe_attached(const char *source)
{
    send_once(MS_RECORD_ATTACHED, source, strlen(source));
}

static __attribute__((noinline)) ms_key define_pool(ms_probe_pool *pool)
{
    /* The C library's allocator may be moving the environment itself. */
    if (!pool->in_handlers)
        ms_rank_review();
    ms_key name = name_key(pool->name);
    ms_key family = pool->family ? name_key(pool->family) : name;
    struct ms_writer *writer = writer_enter();
    if (!writer)
        return name;
    struct ms_pool_record *record = writer_reserve(writer, sizeof *record);
    if (record) {
        record->name = name;
        record->family = family;
        record->level = pool->level;
        writer_commit(writer, &record->header, MS_RECORD_POOL, sizeof *record);
        __atomic_store_n(&pool->key, name, __ATOMIC_RELEASE);
    }
    writer_leave(writer);
    return name;
}

static inline ms_key key_of(ms_probe_pool *pool)
{
    ms_key key = __atomic_load_n(&pool->key, __ATOMIC_ACQUIRE);
    return likely(key) ? key : define_pool(pool);
}

static inline ms_key capture_stack(struct ms_writer *writer, uint32_t depths,
                                   const ms_probe_pool *pool)
{
    if (!depths ||
        (unlikely(!writer->scratch) && !(writer->scratch = ms_map_pages(MS_STACK_SCRATCH))))
        return 0;
    return ms_stack_capture(writer, writer->scratch, MS_NATIVE_DEPTH(depths),
                            MS_PYTHON_DEPTH(depths), pool && pool->in_handlers);
}

/* For the events that the capture window applies to. */
static inline struct ms_writer *writer_enter_window(void)
{
    struct ms_writer *writer = writer_enter();
    if (likely(writer) && has_new_control())
        ms_control_apply(writer);
    return writer;
}

static inline uint32_t depths_now(void)
{
    return atomic_load_explicit(&membership()->depths, memory_order_relaxed);
}

void ms_probe_alloc(ms_probe_pool *pool, ms_device device, uint64_t address, uint64_t size,
                    ms_key labels)
{
    ms_key pool_key = key_of(pool);
    struct ms_writer *writer = writer_enter_window();
    if (unlikely(!writer))
        return;
    ms_key stack = capture_stack(writer, depths_now(), pool);
    struct ms_alloc_record *record = writer_reserve(writer, sizeof *record);
    if (likely(record)) {
        record->address = address;
        record->pool = pool_key;
        record->size = size;
        record->stack = stack;
        record->labels = labels;
        record->device = device;
        writer_commit(writer, &record->header, MS_RECORD_ALLOC, sizeof *record);
    }
    writer_leave(writer);
    if (likely(record))
        notice_question(pool, false);
}

void ms_probe_free(ms_probe_pool *pool, uint64_t address)
{
    notice_python_shutdown();
    ms_key pool_key = key_of(pool);
    struct ms_writer *writer = writer_enter_window();
    if (unlikely(!writer))
        return;
    const uint32_t size = offsetof(struct ms_free_record, span);
    struct ms_free_record *record = writer_reserve(writer, size);
    if (likely(record)) {
        record->address = address;
        record->pool = pool_key;
        writer_commit(writer, &record->header, MS_RECORD_FREE, size);
    }
    writer_leave(writer);
}

void ms_probe_free_begin(ms_probe_pool *pool, uint64_t address, uint64_t span)
{
    notice_python_shutdown();
    ms_key pool_key = key_of(pool);
    struct ms_writer *writer = writer_enter_window();
    if (unlikely(!writer))
        return;
    struct ms_free_record *record = writer_reserve(writer, sizeof *record);
    if (likely(record)) {
        record->address = address;
        record->pool = pool_key;
        record->span = span;
        /* The outcome carries the time; the clock is the slowest part of a record. */
        writer_publish(writer, &record->header, MS_RECORD_FREE_BEGIN, sizeof *record);
    }
    writer_leave(writer);
}

void ms_probe_free_end(uint64_t address, bool released)
{
    struct ms_writer *writer = writer_enter();
    if (unlikely(!writer))
        return;
    struct ms_outcome_record *record = writer_reserve(writer, sizeof *record);
    if (likely(record)) {
        record->address = address;
        record->released = released;
        writer_commit(writer, &record->header, MS_RECORD_FREE_END, sizeof *record);
    }
    writer_leave(writer);
}

static ms_key stack_for(struct ms_writer *writer, uint16_t kind, const ms_probe_pool *pool)
{
    /* A failed request is worth its stack outside the window too. */
    if (kind == MS_OOM)
        return capture_stack(writer, configured_depths(), pool);
    /* Only the line of an access matters, and in a Python program that is a Python frame. */
    if (kind == MS_ACCESS && MS_LOAD(ms_interpreter))
        return capture_stack(writer, MS_DEPTHS(0, MS_PYTHON_DEPTH(depths_now())), pool);
    return kind == MS_ALLOC || kind == MS_ACCESS ? capture_stack(writer, depths_now(), pool) : 0;
}

void ms_probe_emit(const ms_probe_event *event)
{
    ms_key pool = event->pool ? key_of(event->pool) : 0;
    struct ms_writer *writer = writer_enter_window();
    if (unlikely(!writer))
        return;
    ms_key stack = stack_for(writer, event->kind, event->pool);
    const ms_probe_tensor *tensor = event->tensor;
    uint32_t rank = !tensor ? 0 : tensor->rank < MS_MAX_RANK ? tensor->rank : MS_MAX_RANK;
    size_t length = event->text ? sent_length(event->text_length) : 0;
    uint32_t size = padded(sizeof(struct ms_event_record) + rank * sizeof(int64_t) + length);
    struct ms_event_record *record = writer_reserve(writer, size);
    if (likely(record)) {
        /* Field by field, because compilers zero and copy such sizes with a slow `rep`. */
        record->kind = event->kind;
        record->flags = event->flags;
        record->device = event->device;
        record->text_length = event->text ? (uint32_t)length : UINT32_MAX;
        record->rank = tensor ? rank : UINT32_MAX;
        record->address = event->address;
        record->size = event->size;
        record->value = event->value;
        record->id = event->id;
        record->stream = event->stream;
        record->pool = pool;
        record->stack = stack;
        record->name = event->name;
        record->category = event->category;
        record->labels = event->labels;
        record->dtype = tensor ? tensor->dtype : 0;
        record->format = tensor ? tensor->format : 0;
        for (uint32_t at = 0; at < rank; at++)
            record->shape[at] = tensor->shape[at];
        if (length)
            memcpy(record->shape + rank, event->text, length);
        writer_commit(writer, &record->header, MS_RECORD_EVENT, size);
        /* The job may be killed next, and memscope with it. */
        static _Atomic uint32_t failures;
        if (unlikely(event->kind == MS_OOM))
            ms_writer_flush(writer, failures++ < AWAITED_FAILURES ? FAILURE_WAIT_NS : 0);
    }
    writer_leave(writer);
    if (record && (event->kind == MS_ALLOC || event->kind == MS_OOM || event->kind == MS_STEP_END))
        notice_question(event->pool, event->kind == MS_OOM);
}

void ms_probe_send(ms_key source, const void *data, size_t size, bool with_stack)
{
    static const ms_probe_pool any_caller = {.in_handlers = true};
    struct ms_writer *writer = writer_enter_window();
    if (unlikely(!writer))
        return;
    ms_key stack = with_stack ? capture_stack(writer, depths_now(), &any_caller) : 0;
    ms_writer_bytes(writer, MS_RECORD_MESSAGE, source, stack, data, sent_length(size));
    writer_leave(writer);
}

ms_key ms_probe_stack(void)
{
    struct ms_writer *writer = writer_enter();
    if (!writer)
        return 0;
    /* Also outside the capture window, where a failed request still gets its stack. */
    ms_key stack = capture_stack(writer, configured_depths(), NULL);
    writer_leave(writer);
    return stack;
}

void ms_probe_notice(const char *topic, const char *text)
{
    ms_probe_emit(&(ms_probe_event){
        .kind = MS_NOTICE, .name = name_key(topic), .text = text, .text_length = strlen(text)});
}
