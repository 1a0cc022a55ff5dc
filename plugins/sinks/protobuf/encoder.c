/* SPDX-License-Identifier: Apache-2.0 */
#include "encoder.h"

#include <stdlib.h>
#include <sys/param.h>

#define MAX_FORMS (1 << (FORM_BITS - 1))
#define MAX_GROWING_BYTES (1 << 20) /* of a batch's texts, tensors and definitions */
#define EVENT_BYTES_ESTIMATE 8      /* of a compressed event; most take less */
#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

/* Inlined with constant columns, the one way to write an event becomes the fast paths too. */
#define INLINE static inline __attribute__((always_inline))

void encoder_limit(struct encoder *encoder, uint64_t batch_bytes)
{
    encoder->most_events = (uint32_t)MIN(batch_bytes / EVENT_BYTES_ESTIMATE + 1, MAX_BATCH_EVENTS);
    encoder->most_bytes = (uint32_t)MIN(batch_bytes, MAX_GROWING_BYTES);
    encoder->capacity = encoder->most_events;
}

struct encoder *encoder_new(void)
{
    struct encoder *encoder = ms_alloc(1, sizeof *encoder);
    encoder->definitions.batch = &encoder->batch;
    encoder_limit(encoder, UINT64_MAX);
    encoder->text_field = BATCH_FIELD(text);
    batch_init(&encoder->batch);
    encoder_begin_batch(encoder);
    return encoder;
}

void encoder_forget_forms(struct encoder *encoder)
{
    encoder->generation++;
}

void encoder_begin_batch(struct encoder *encoder)
{
    encoder->event_count = 0;
    encoder->capacity = encoder->most_events;
    encoder_forget_forms(encoder);
    encoder->form_count = 0;
    encoder->time = 0;
    encoder->first_id = encoder->next_id;
    encoder->frees_before = encoder->frees;
}

void encoder_restart(struct encoder *encoder)
{
    definitions_forget(&encoder->definitions);
    put_flag(&encoder->batch.parts[PART_DEFINITIONS], BATCH_FIELD(restart));
}

void encoder_free(struct encoder *encoder)
{
    definitions_forget(&encoder->definitions);
    batch_free(&encoder->batch);
    free(encoder);
}

/* Makes the current event the batch's last if the parts of no fixed size have grown large. */
static void check_growth(struct encoder *encoder)
{
    size_t bytes = 0;
    for (enum part part = FIXED_PARTS; part < PART_COUNT; part++)
        bytes += bytes_size(&encoder->batch.parts[part]);
    if (bytes >= encoder->most_bytes || encoder->form_count >= MAX_FORMS)
        encoder->capacity = 0;
}

static __attribute__((noinline)) struct form *define_form(struct encoder *encoder,
                                                          const ms_event *event, struct form *form,
                                                          const void *who, uint64_t what)
{
    *form = (struct form){who, event->allocator, what, encoder->generation, encoder->form_count++};
    Memscope__Form message = MEMSCOPE__FORM__INIT;
    message.kind = (Memscope__Kind)event->kind;
    message.flags = event->flags;
    message.columns = (uint16_t)what;
    message.process = define_process(&encoder->definitions, event->process);
    message.thread = event->thread ? event->thread->tid + UINT64_C(1) : 0;
    message.allocator = define_allocator(&encoder->definitions, event->allocator);
    message.device = event->device;
    put_message(&encoder->batch.parts[PART_DEFINITIONS], BATCH_FIELD(forms), &message.base);
    check_growth(encoder);
    return form;
}

INLINE struct form *form_of(struct encoder *encoder, const ms_event *event, uint32_t columns)
{
    const void *who = event->thread ? (const void *)event->thread : event->process;
    uint64_t what = columns | (uint64_t)event->kind << 16 | (uint64_t)event->flags << 24 |
                    (uint64_t)event->device << 40;
    uint64_t hash = ((uintptr_t)who + ((uintptr_t)event->allocator << 8) + what) * HASH_MULTIPLIER;
    for (size_t at = hash >> (64 - FORM_BITS);; at = (at + 1) % MS_COUNT(encoder->forms)) {
        struct form *form = &encoder->forms[at];
        if (__builtin_expect(form->generation != encoder->generation, 0))
            return define_form(encoder, event, form, who, what);
        if (__builtin_expect(
                form->who == who && form->allocator == event->allocator && form->what == what, 1))
            return form;
    }
}

INLINE void put(struct encoder *encoder, enum part part, uint64_t value)
{
    put_varint(&encoder->batch.parts[part], value);
}

INLINE void put_difference(struct encoder *encoder, enum part part, uint64_t value, uint64_t *last)
{
    uint64_t difference = value - *last;
    *last = value;
    put(encoder, part, difference << 1 ^ -(difference >> 63));
}

static __attribute__((noinline)) uint32_t checked(struct encoder *encoder, uint32_t number)
{
    check_growth(encoder);
    return number;
}

/* The number of a name, stack or list of labels, which is defined if it is new. */
#define NUMBER(encoder, numbering, define, object)                                                 \
    (*number_of(&(encoder)->definitions.numbering, (object)->index)                                \
         ?: checked((encoder), define(&(encoder)->definitions, (object))))

static void put_tensor(struct encoder *encoder, const ms_tensor *tensor)
{
    bytes_reserve(&encoder->batch.parts[PART_TENSOR], (tensor->rank + (size_t)3) * MAX_VARINT);
    put(encoder, PART_TENSOR, define_name(&encoder->definitions, tensor->dtype));
    put(encoder, PART_TENSOR, define_name(&encoder->definitions, tensor->format));
    put(encoder, PART_TENSOR, tensor->rank);
    for (uint32_t i = 0; i < tensor->rank; i++)
        put(encoder, PART_TENSOR, (uint64_t)tensor->shape[i]);
}

static void put_details(struct encoder *encoder, const ms_event *event, uint32_t columns,
                        struct form *form)
{
    if (columns & COLUMN_BIT(NAME))
        put(encoder, PART_NAME, NUMBER(encoder, names, define_name, event->name));
    if (columns & COLUMN_BIT(CATEGORY))
        put(encoder, PART_CATEGORY, NUMBER(encoder, names, define_name, event->category));
    if (columns & COLUMN_BIT(VALUE))
        put_difference(encoder, PART_VALUE, event->value, &form->value);
    if (columns & COLUMN_BIT(ID))
        put_difference(encoder, PART_ID, event->id, &form->id);
    if (columns & COLUMN_BIT(STREAM))
        put(encoder, PART_STREAM, event->stream);
    if (columns & COLUMN_BIT(TEXT))
        put_string(&encoder->batch.parts[PART_TEXTS], encoder->text_field, event->text,
                   strlen(event->text));
    if (columns & COLUMN_BIT(TENSOR))
        put_tensor(encoder, event->tensor);
    if (columns & (COLUMN_BIT(TEXT) | COLUMN_BIT(TENSOR)))
        check_growth(encoder);
}

/* `back` goes into the reuse or age column, if one is listed. */
INLINE void put_columns(struct encoder *encoder, const ms_event *event, uint32_t columns,
                        uint64_t back)
{
    struct form *form = form_of(encoder, event, columns);
    struct bytes *parts = encoder->batch.parts;
    uint64_t elapsed = event->time - encoder->time;
    encoder->time = event->time;
    put_short_varint(&parts[PART_TIME], elapsed);
    if (__builtin_expect(form->number < 0x80, 1))
        *parts[PART_EVENT_FORM].at++ = (uint8_t)form->number;
    else
        put_short_varint(&parts[PART_EVENT_FORM], form->number);
    if (columns & COLUMN_BIT(REUSE))
        put_short_varint(&parts[PART_REUSE], back);
    if (columns & COLUMN_BIT(AGE))
        put_short_varint(&parts[PART_AGE], back);
    if (columns & COLUMN_BIT(ADDRESS)) {
        put_difference(encoder, PART_ADDRESS, event->address, &form->address);
        form->address += columns & COLUMN_BIT(SIZE) ? event->size : 0;
    }
    if (columns & COLUMN_BIT(SIZE))
        put(encoder, PART_SIZE, event->size);
    if (columns & COLUMN_BIT(STACK))
        put(encoder, PART_STACK, NUMBER(encoder, stacks, define_stack, event->stack));
    if (columns & COLUMN_BIT(LABELS))
        put(encoder, PART_LABEL, NUMBER(encoder, labels, define_labels, event->labels));
    if (columns >= COLUMN_BIT(NAME))
        put_details(encoder, event, columns, form);
}

INLINE uint32_t block_columns(const ms_event *event)
{
    return (event->stack ? COLUMN_BIT(STACK) : 0) | (event->labels ? COLUMN_BIT(LABELS) : 0);
}

INLINE struct freed *freed_slot(struct encoder *encoder, uint64_t address)
{
    return &encoder->freed[address * HASH_MULTIPLIER >> (64 - FREED_BITS)];
}

/* How many allocations back the event's address was handed out in this batch, or 0. */
INLINE uint64_t age_of(const struct encoder *encoder, const ms_event *event)
{
    const ms_block *block = event->block;
    bool recent = block && block->id >= encoder->first_id && block->id < encoder->next_id &&
                  block->address == event->address;
    return recent ? encoder->next_id - block->id : 0;
}

INLINE void put_alloc_columns(struct encoder *encoder, const ms_event *event, uint32_t columns)
{
    const struct freed *freed = freed_slot(encoder, event->address);
    columns |= COLUMN_BIT(SIZE) | block_columns(event);
    if (freed->address == event->address && freed->serial > encoder->frees_before)
        put_columns(encoder, event, columns | COLUMN_BIT(REUSE),
                    encoder->frees - freed->serial + 1);
    else
        put_columns(encoder, event, columns | COLUMN_BIT(ADDRESS), 0);
}

static __attribute__((noinline)) void put_detailed_alloc(struct encoder *encoder,
                                                         const ms_event *event)
{
    put_alloc_columns(encoder, event,
                      (event->requested_size ? COLUMN_BIT(VALUE) : 0) |
                          (event->stream ? COLUMN_BIT(STREAM) : 0));
}

static void put_alloc(struct encoder *encoder, const ms_event *event)
{
    if (event->requested_size | event->stream)
        put_detailed_alloc(encoder, event);
    else
        put_alloc_columns(encoder, event, 0);

    if (!event->block) {
        encoder->first_id = encoder->next_id;
        return;
    }
    if (event->block->id != encoder->next_id)
        encoder->first_id = event->block->id;
    encoder->next_id = event->block->id + 1;
}

static __attribute__((noinline)) void put_any(struct encoder *encoder, const ms_event *event)
{
    /* The address of a moved block is no longer the one that its allocation gave. */
    if (event->kind == MS_MOVE)
        encoder->first_id = encoder->next_id;
    uint64_t age = age_of(encoder, event);
    bool sized_by_block = event->kind == MS_FREE && event->block && !(event->flags & MS_EVENT_SPAN);
    uint32_t columns = block_columns(event);
    columns |= age ? COLUMN_BIT(AGE) : event->address ? COLUMN_BIT(ADDRESS) : 0;
    columns |= event->size && !sized_by_block ? COLUMN_BIT(SIZE) : 0;
    columns |= event->name ? COLUMN_BIT(NAME) : 0;
    columns |= event->category ? COLUMN_BIT(CATEGORY) : 0;
    columns |= event->value ? COLUMN_BIT(VALUE) : 0;
    columns |= event->id ? COLUMN_BIT(ID) : 0;
    columns |= event->stream ? COLUMN_BIT(STREAM) : 0;
    columns |= event->text ? COLUMN_BIT(TEXT) : 0;
    columns |= event->tensor ? COLUMN_BIT(TENSOR) : 0;
    put_columns(encoder, event, columns, age);
}

static void put_free(struct encoder *encoder, const ms_event *event)
{
    uint64_t age = age_of(encoder, event);
    if (age && !(event->flags & MS_EVENT_SPAN) && !event->stack)
        put_columns(encoder, event, COLUMN_BIT(AGE), age);
    else
        put_any(encoder, event);
    *freed_slot(encoder, event->address) = (struct freed){event->address, ++encoder->frees};
}

bool encoder_put(struct encoder *encoder, const ms_event *event)
{
    if (event->kind == MS_ALLOC)
        put_alloc(encoder, event);
    else if (event->kind == MS_FREE)
        put_free(encoder, event);
    else
        put_any(encoder, event);
    return ++encoder->event_count < encoder->capacity;
}
