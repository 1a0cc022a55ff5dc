/* SPDX-License-Identifier: Apache-2.0 */
/* What a program says about itself, through <memscope/annotate.h> or the Python package. */
#include "probe/annotate.h"
#include "probe/runtime.h"

#define USER "user"

enum { MAX_LABEL = 1024 };

void ms_annotate_start(void)
{
    ms_probe_capture(true);
}

void ms_annotate_stop(void)
{
    ms_probe_capture(false);
    ms_probe_request("flush", NULL, 0);
}

static void end_step(void)
{
    ms_probe_step(MS_STEP_CALLED, MS_STEP_NEXT);
}

/* The user's own names go as text, not as keys, so that the collector can limit their number. */

void ms_annotate_label(const void *address, const char *text)
{
    char line[MAX_LABEL];
    size_t length = 0;
    for (; text && text[length] && length < sizeof line; length++)
        line[length] = (char)(text[length] == '\n' ? ' ' : text[length]);
    if (address)
        ms_probe_emit(&(ms_probe_event){
            .kind = MS_LABEL, .address = (uintptr_t)address, .text = line, .text_length = length});
}

void ms_annotate_pairs(const uint64_t *pairs, size_t count)
{
    ms_probe_event event = {.kind = MS_LABEL};
    for (size_t at = 0; at + 1 < count; at += 2) {
        event.address = pairs[at];
        event.labels = pairs[at + 1];
        if (event.address)
            ms_probe_emit(&event);
    }
}

void ms_annotate_scope_begin(const char *category, const char *name)
{
    ms_probe_event event = {.kind = MS_SCOPE_BEGIN, .category = name_key(category)};
    if (name && category && strncmp(category, USER, strlen(USER)) == 0) {
        event.text = name;
        event.text_length = strlen(name);
    } else {
        event.name = name_key(name);
    }
    ms_probe_emit(&event);
}

static void begin_user_scope(const char *name)
{
    ms_annotate_scope_begin(USER, name);
}

void ms_annotate_scope_end(void)
{
    ms_probe_emit(&(ms_probe_event){.kind = MS_SCOPE_END});
}

uint64_t ms_annotate_range_begin(const char *text)
{
    /* Far above the numbers that other sources of ranges count up to. */
    static _Atomic uint64_t last = UINT64_C(1) << 48;
    uint64_t id = ++last;
    ms_probe_emit(&(ms_probe_event){
        .kind = MS_RANGE_BEGIN, .id = id, .text = text, .text_length = strlen(text)});
    return id;
}

void ms_annotate_range_end(uint64_t id)
{
    ms_probe_emit(&(ms_probe_event){.kind = MS_RANGE_END, .id = id});
}

void ms_annotate_snapshot(ms_device device, const char *name, const char *text, uint64_t total,
                          uint64_t free_bytes)
{
    if (total)
        ms_probe_emit(&(ms_probe_event){
            .kind = MS_DEVICE_MEMORY, .device = device, .size = total, .value = free_bytes});
    ms_probe_emit(&(ms_probe_event){.kind = MS_SNAPSHOT,
                                    .device = device,
                                    .name = name_key(name),
                                    .text = text,
                                    .text_length = strlen(text)});
}

const struct memscope_annotations ms_annotations = {
    .start = ms_annotate_start,
    .stop = ms_annotate_stop,
    .step = end_step,
    .label = ms_annotate_label,
    .scope_begin = begin_user_scope,
    .scope_end = ms_annotate_scope_end,
};
