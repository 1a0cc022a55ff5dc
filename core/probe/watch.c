/* SPDX-License-Identifier: Apache-2.0 */
/* Which memory is watched: blocks that the program chose, and the outputs of a start operator. */
#include "probe/annotate.h"
#include "probe/runtime.h"
#include "probe/watch_sample.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum state { FREE, BUSY, CHOSEN, OUTPUT };

static struct slot {
    _Atomic enum state state;
    _Atomic int64_t samples_left;
    struct ms_watched watched;
} slots[MS_MAX_WATCHES];

static _Atomic unsigned used;

static struct {
    char text[2048];
    const char *start;
    const char *_Atomic end;
    long output; /* negative for all */
    bool full;
    atomic_bool open;
} span;

void ms_watch_configure(const char *range)
{
    span.end = NULL;
    char *to = span.text;
    for (; *range && to < span.text + sizeof span.text - 1; range++) {
        bool scope = range[0] == ':' && range[1] == ':'; /* aten::mm is aten.mm */
        range += scope;
        *to++ = (char)(scope ? '.' : *range);
    }
    *to = '\0';

    char *rest = span.text;
    char *start = strsep(&rest, ",");
    span.start = strsep(&start, ":");
    span.output = start ? strtol(start, NULL, 10) : -1;
    const char *end = strsep(&rest, ",");
    span.full = rest && *rest;
    span.end = end;
}

__attribute__((constructor)) static void configure_from_environment(void)
{
    const char *range = getenv(MS_WATCH_VARIABLE);
    if (range)
        ms_watch_configure(range);
}

static bool change_state(struct slot *slot, enum state from, enum state to)
{
    return atomic_compare_exchange_strong(&slot->state, &from, to);
}

static struct slot *add(enum state kind, ms_watch_range range, const char *name, int64_t samples)
{
    static _Atomic uint64_t last_id;
    for (struct slot *slot = slots; slot < slots + MS_MAX_WATCHES; slot++) {
        if (!change_state(slot, FREE, BUSY))
            continue;
        slot->watched = (struct ms_watched){.range = range, .id = ++last_id};
        snprintf(slot->watched.name, sizeof slot->watched.name, "%s", name);
        slot->samples_left = samples < 0 ? INT64_MAX : samples;
        used++;
        slot->state = kind;
        return slot;
    }
    return NULL;
}

static void drop(struct slot *slot, enum state kind)
{
    used -= change_state(slot, kind, FREE);
}

bool ms_watch_add(ms_device device, uint64_t address, uint64_t size, const char *name,
                  int64_t samples)
{
    ms_watch_remove(address);
    return add(CHOSEN, (ms_watch_range){device, address, size}, name, samples);
}

void ms_watch_remove(uint64_t address)
{
    for (struct slot *slot = slots; slot < slots + MS_MAX_WATCHES; slot++)
        if (slot->watched.range.address == address)
            drop(slot, CHOSEN);
}

bool ms_watch_wanted(void)
{
    const char *end = span.end;
    return used || (end && (*end || *span.start));
}

bool ms_watch_active(void)
{
    return ms_watch_wanted() && ms_session_join() &&
           ms_settings_window_open(&ms_runtime.settings, membership()->step);
}

static bool ends_with(const char *text, const char *tail, char separator)
{
    size_t length = strlen(text);
    size_t tail_length = strlen(tail);
    if (tail_length > length || strcmp(text + length - tail_length, tail) != 0)
        return false;
    return tail_length == length || text[length - tail_length - 1] == separator;
}

/* By the end of its path, or by its name: alone, with a prefix, or without its last part. */
static bool is_called(const ms_watch_operator *op, const char *wanted)
{
    size_t length = strlen(wanted);
    return length &&
           ((op->path && ends_with(op->path, wanted, '/')) || ends_with(wanted, op->name, '.') ||
            (strncmp(op->name, wanted, length) == 0 && op->name[length] == '.'));
}

static void sample(struct slot *slot, const ms_watch_operator *op, uint16_t flags)
{
    enum state kind = slot->state;
    if (kind < CHOSEN)
        return;
    struct ms_watched watched = slot->watched;
    if (slot->samples_left-- <= 0 || !ms_watch_sample(&watched, op, flags, span.full))
        drop(slot, kind);
}

void ms_watch_before(const ms_watch_operator *op)
{
    for (size_t i = 0; used && i < MS_MAX_WATCHES; i++)
        sample(&slots[i], op, 0);
}

void ms_watch_scratch(ms_watch_operator *op, uint64_t address, uint64_t size)
{
    for (size_t i = 0; used && size && i < MS_MAX_WATCHES; i++) {
        const ms_watch_range *range = &slots[i].watched.range;
        op->writes[i] |= address < range->address + range->size && range->address < address + size;
    }
}

void ms_watch_output(ms_watch_operator *op, ms_watch_range output)
{
    if (op->output_count < MS_MAX_WATCHED_OUTPUTS)
        op->outputs[op->output_count++] = output;
    ms_watch_scratch(op, output.address, output.size);
}

static void watch_outputs(const ms_watch_operator *op)
{
    /* As in msMemScope, a number past the last output means all of them. */
    bool all = span.output < 0 || (size_t)span.output >= op->output_count;
    for (size_t i = 0; i < op->output_count; i++) {
        if (!op->outputs[i].size || !(all || i == (size_t)span.output))
            continue;
        char name[sizeof slots->watched.name];
        snprintf(name, sizeof name, "%.100s:%zu", op->name, i);
        struct slot *slot = add(OUTPUT, op->outputs[i], name, -1);
        if (slot)
            sample(slot, op, MS_EVENT_AFTER | MS_EVENT_WRITE);
    }
}

static void close_span(void)
{
    for (size_t i = 0; i < MS_MAX_WATCHES; i++)
        drop(&slots[i], OUTPUT);
    span.open = false;
}

void ms_watch_after(const ms_watch_operator *op)
{
    for (size_t i = 0; used && i < MS_MAX_WATCHES; i++)
        sample(&slots[i], op, MS_EVENT_AFTER | (op->writes[i] ? MS_EVENT_WRITE : 0));
    const char *end = span.end;
    if (!end)
        return;
    if (is_called(op, span.start) && !atomic_exchange(&span.open, true)) {
        watch_outputs(op);
    } else if (is_called(op, end)) {
        if (!*span.start)
            watch_outputs(op);
        close_span();
    }
}
