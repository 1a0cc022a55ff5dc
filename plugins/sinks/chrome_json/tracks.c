/* SPDX-License-Identifier: Apache-2.0 */
/* Layers and tracks, numbered and named as msprof does. Each is declared when first used. */
#include "timeline.h"

#include <inttypes.h>
#include <stdlib.h>

#define HOST_SLOT 31
#define FIRST_SYNTHETIC_TID (1u << 22) /* above every tid that Linux gives out */
#define MAX_LANES 256

char *write_json_name(void *context, buffer *out, char *at, const void *object)
{
    (void)context;
    const ms_name *name = object;
    return buffer_json(out, at, name->text, name->length);
}

process_state *process_of(timeline *t, const ms_process *process)
{
    return process ? MS_TABLE_AT(&t->processes, process->index, process_state) : &t->run;
}

static char *metadata_begin(timeline *t, const char *name, track on, const char *key)
{
    char *at = entry_track(stpcpy(entry_begin(t), name), on);
    return put_text(stpcpy(put_text(at, ",\"args\":{\""), key), "\":");
}

/* Frees `text`. */
static void metadata_text(timeline *t, const char *name, track on, const char *key, char *text)
{
    char *at = buffer_json_string(&t->out.text, metadata_begin(t, name, on, key), text);
    entry_end(t, put_text(at, "}"), "M");
    free(text);
}

static void metadata_order(timeline *t, const char *name, track on, uint64_t order)
{
    entry_end(t, put_text(put_decimal(metadata_begin(t, name, on, "sort_index"), order), "}"), "M");
}

static const char *layer_name(const layer *l)
{
    bool cuda = MS_DEVICE_TYPE(l->device) == MS_DEVICE_CUDA;
    switch (l->kind) {
    case LAYER_FRAMEWORK:
        return l->process ? "Framework" : "memscope";
    case LAYER_CANN:
        return "CANN";
    case LAYER_HOST_MEMORY:
        return "Memory Usage";
    case LAYER_HARDWARE:
        return cuda ? "GPU Hardware" : "Ascend Hardware";
    default:
        return cuda ? "GPU MEM" : "NPU MEM";
    }
}

/* Insight's summary tables want the plain names, so those stay while there is no other process. */
static void name_layer(timeline *t, const layer *l)
{
    const ms_process *process = l->process;
    const char *name = layer_name(l), *host = process && process->host ? process->host->text : "";
    char *text;
    if (!process || !t->many_processes)
        text = ms_format("%s", name);
    else if (process->rank >= 0)
        text = ms_format("%s (rank %d, %s:%u)", name, process->rank, host, process->pid);
    else
        text = ms_format("%s (%s:%u)", name, host, process->pid);
    metadata_text(t, "process_name", (track){l->pid}, "name", text);
}

static void count_process(timeline *t, const ms_process *process)
{
    if (!t->first_process && process)
        ms_process_keep(t->first_process = process);
    if (!process || process == t->first_process || t->many_processes)
        return;
    t->many_processes = true;
    for (const layer *l = process_of(t, t->first_process)->layers; l; l = l->next)
        name_layer(t, l);
}

static char *device_label(ms_device device)
{
    if (MS_DEVICE_TYPE(device) <= MS_DEVICE_CPU)
        return ms_format("CPU");
    return ms_format("%s %u", MS_DEVICE_TYPE(device) == MS_DEVICE_CUDA ? "GPU" : "NPU",
                     MS_DEVICE_NUMBER(device));
}

/* After an exec, or on another host, the number is taken: then the next free one is used. */
static uint32_t unused_pid(const timeline *t, const layer *l)
{
    bool on_device = MS_DEVICE_TYPE(l->device) > MS_DEVICE_CPU;
    uint32_t slot = on_device ? MS_DEVICE_NUMBER(l->device) % HOST_SLOT : HOST_SLOT;
    uint32_t pid = (l->process ? l->process->pid : 0) << 10 | (uint32_t)l->kind << 5 | slot;
    while (ms_map_get(&t->layers, pid))
        pid += 1 << 10;
    return pid;
}

const layer *layer_of(timeline *t, const ms_process *process, layer_kind kind, ms_device device)
{
    process_state *state = process_of(t, process);
    for (const layer *l = state->layers; l; l = l->next)
        if (l->kind == kind && l->device == device)
            return l;
    count_process(t, process);
    layer *made = ms_alloc(1, sizeof *made);
    *made = (layer){.process = process, .kind = kind, .device = device, .next = state->layers};
    made->pid = unused_pid(t, made);
    state->layers = made;
    ms_map_put(&t->layers, made->pid, made);
    name_layer(t, made);
    metadata_text(t, "process_labels", (track){made->pid}, "labels", device_label(device));
    metadata_order(t, "process_sort_index", (track){made->pid}, kind);
    return made;
}

void declare_track(timeline *t, track *made, const layer *in, const char *name, uint64_t order)
{
    made->pid = in->pid;
    if (!made->tid)
        made->tid = FIRST_SYNTHETIC_TID + t->synthetic_tids++;
    metadata_text(t, "thread_name", *made, "name", ms_format("%s", name));
    metadata_order(t, "thread_sort_index", *made, order);
}

thread_state *thread_of(timeline *t, const ms_event *event)
{
    if (!event->thread)
        return &process_of(t, event->process)->unknown_thread;
    thread_state *state = MS_TABLE_AT(&t->threads, event->thread->index, thread_state);
    if (!state->thread) {
        process_state *process = process_of(t, event->process);
        *state = (thread_state){.thread = event->thread, .next = process->threads};
        process->threads = state;
    }
    return state;
}

static void declare_stack(timeline *t, const ms_event *event, slice_stack *slices, stack_kind kind)
{
    const ms_thread *thread = event->thread;
    bool is_extra = kind == STACK_SCOPES || kind == STACK_PYTHON;
    const char *noun = !is_extra ? "Thread" : kind == STACK_SCOPES ? "Scopes" : "Python";
    char *name = !thread        ? ms_format("%s", is_extra ? noun : "Events")
                 : thread->name ? ms_format("%s %u (%s)", noun, thread->tid, thread->name->text)
                                : ms_format("%s %u", noun, thread->tid);
    if (thread && !is_extra && !slices->track.tid)
        slices->track.tid = thread->tid;
    layer_kind in = kind == STACK_CANN ? LAYER_CANN : LAYER_FRAMEWORK;
    declare_track(t, &slices->track, layer_of(t, event->process, in, 0), name,
                  thread ? thread->tid : 0);
    free(name);
}

slice_stack *slice_stack_of(timeline *t, const ms_event *event, stack_kind kind)
{
    slice_stack *slices = &thread_of(t, event)->stacks[kind];
    if (!slices->track.pid)
        declare_stack(t, event, slices, kind);
    return slices;
}

void on_thread_name(timeline *t, const ms_event *event)
{
    slice_stack *stacks = thread_of(t, event)->stacks;
    for (stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (stacks[kind].track.pid)
            declare_stack(t, event, &stacks[kind], kind);
}

lane *lane_at(timeline *t, lane_set *set, uint64_t start, const layer *in, const char *name,
              uint64_t number)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].busy_until <= start || i + 1 == MAX_LANES)
            return &set->items[i];
    lane *made = MS_ARRAY_PUSH(*set);
    *made = (lane){0};
    char *title = set->count == 1 ? ms_format("%s %" PRIu64, name, number)
                                  : ms_format("%s %" PRIu64 " (%zu)", name, number, set->count);
    declare_track(t, &made->track, in, title, number & INT32_MAX);
    free(title);
    return made;
}
