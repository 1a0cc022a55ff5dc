/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Memory counters. Of the values in one interval only the first, the lowest, the highest and the
 * last are written, each at its own time, which draws the same picture and keeps every peak.
 */
#include "timeline.h"

#include <stdlib.h>

typedef struct point {
    uint64_t time;
    uint64_t value;
} point;

typedef struct counter {
    point low;
    point high;
    point last;
    uint64_t interval_end; /* 0 if no interval is open */
    uint64_t written;      /* the time of the last point in the file */
    const ms_name *name;   /* NULL until it is declared */
    uint32_t pid;
    bool is_pending;
    struct counter *next;
} counter;

typedef struct pool_counters {
    counter allocated;
    counter reserved;
} pool_counters;

static void write_point(timeline *t, counter *c, point p)
{
    if (p.time <= c->written)
        return;
    c->written = p.time;
    char *at = entry_place(entry_name(t, entry_begin(t), c->name), (track){c->pid}, p.time);
    entry_end(t, put_text(put_decimal(put_text(at, ",\"args\":{\"bytes\":"), p.value), "}"), "C");
}

static void close_interval(timeline *t, counter *c)
{
    bool rising = c->low.time < c->high.time;
    write_point(t, c, rising ? c->low : c->high);
    write_point(t, c, rising ? c->high : c->low);
    write_point(t, c, c->last);
    c->interval_end = 0;
}

static void open_interval(timeline *t, counter *c, point first)
{
    close_interval(t, c);
    write_point(t, c, first);
    c->low = c->high = c->last = first;
    c->interval_end = first.time + (uint64_t)t->counter_interval_us * 1000;
    if (!c->is_pending) {
        c->is_pending = true;
        c->next = t->pending;
        t->pending = c;
    }
}

static inline void count(timeline *t, counter *c, uint64_t time, uint64_t value)
{
    point p = {time > c->last.time ? time : c->last.time + 1, value};
    if (p.time >= c->interval_end) {
        open_interval(t, c, p);
        return;
    }
    c->last = p;
    if (value > c->high.value)
        c->high = p;
    if (value < c->low.value)
        c->low = p;
}

static void declare_counter(timeline *t, counter *c, const ms_process *process, ms_device device,
                            const char *subject, const char *measure)
{
    bool on_device = MS_DEVICE_TYPE(device) > MS_DEVICE_CPU;
    c->pid = on_device ? layer_of(t, process, LAYER_DEVICE_MEMORY, device)->pid
                       : layer_of(t, process, LAYER_HOST_MEMORY, 0)->pid;
    char *name =
        ms_format("%s %s%s%s", subject, ms_device_text(device).text, device ? " " : "", measure);
    c->name = ms_intern(t->out.self, name);
    free(name);
}

static inline void count_pool(timeline *t, counter *c, const ms_event *event, const char *measure,
                              uint64_t value)
{
    const ms_pool *pool = event->pool;
    if (!c->name)
        declare_counter(t, c, pool->process, pool->device, pool->allocator->name->text, measure);
    count(t, c, event->time, value);
}

void on_pool_change(timeline *t, const ms_event *event)
{
    const ms_pool *pool = event->pool;
    if (!pool || (event->kind == MS_FREE && !event->block))
        return;
    pool_counters *counters = MS_TABLE_AT(&t->pools, pool->index, pool_counters);
    if (event->kind != MS_POOL_SIZE)
        count_pool(t, &counters->allocated, event, "allocated", pool->live_bytes);
    if (pool->reserved_bytes != counters->reserved.last.value)
        count_pool(t, &counters->reserved, event, "reserved", pool->reserved_bytes);
}

void on_memory_sample(timeline *t, const ms_event *event)
{
    bool resident = event->kind == MS_RESIDENT;
    ms_device device = resident ? 0 : event->device;
    ms_map *counters = &process_of(t, event->process)->device_counters;
    counter *c = map_entry(counters, device, sizeof *c);
    if (!c->name)
        declare_counter(t, c, event->process, device, resident ? "Process" : "Device",
                        resident ? "resident" : "used");
    uint64_t unused = resident ? 0 : event->free_bytes;
    count(t, c, event->time, event->size > unused ? event->size - unused : 0);
}

void bind_counters(timeline *t, ms_instance *self)
{
    ms_table_bind(self, &t->pools, MS_PER_POOL, sizeof(pool_counters));
}

void flush_counters(timeline *t)
{
    for (; t->pending; t->pending = t->pending->next) {
        close_interval(t, t->pending);
        t->pending->is_pending = false;
    }
}
