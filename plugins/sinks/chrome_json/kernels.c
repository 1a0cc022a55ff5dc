/* SPDX-License-Identifier: Apache-2.0 */
/* Launches, the tasks that they become on the device, and the arrows between them. */
#include "timeline.h"

#include <stdlib.h>

/* A task whose launch is older than this many gets no arrow. */
#define REMEMBERED_LAUNCHES (1 << 17)

typedef struct launch {
    uint64_t key;
    uint64_t time;
    track track;
} launch;

/* Ids belong to a process. The multiplier keeps those of different processes far apart. */
static uint64_t launch_key(const ms_event *event)
{
    return event->id + event->process->serial * UINT64_C(0x9e3779b97f4a7c15);
}

static void remember_launch(timeline *t, launch made)
{
    launch *slot = MS_TABLE_AT(&t->launches, t->launch_count++ % REMEMBERED_LAUNCHES, launch);
    if (slot->time && ms_map_get(&t->launch_index, slot->key) == slot)
        ms_map_remove(&t->launch_index, slot->key);
    *slot = made;
    ms_map_put(&t->launch_index, made.key, slot);
}

static void write_kernel(timeline *t, const ms_event *event, track on, uint64_t start, uint64_t end)
{
    char *at = entry_name(t, entry_begin(t), event->name);
    at = event->kind == MS_LAUNCH ? put_text(at, "\",\"cat\":\"launch")
                                  : put_text(at, "\",\"cat\":\"kernel");
    at = entry_span(at, on, start, end);
    at = put_decimal(put_text(at, ",\"args\":{\"Physic Stream Id\":"), event->stream);
    entry_end(t, put_text(put_decimal(put_text(at, ",\"Task Id\":"), event->task), "}"), "X");
}

/* A launch is a point in time, but an arrow can only start in a slice: it gets one nanosecond. */
void on_launch(timeline *t, const ms_event *event)
{
    slice_stack *slices = slice_stack_of(t, event, STACK_CANN);
    uint64_t start = unique_time(&slices->clock, event->time);
    write_kernel(t, event, slices->track, start, unique_time(&slices->clock, start));
    if (event->id)
        remember_launch(t, (launch){launch_key(event), start, slices->track});
}

static char *flow_point(timeline *t, track on, uint64_t time)
{
    char *at = put_decimal(put_text(entry_begin(t), "HostToDevice"), t->flows);
    at = entry_place(put_text(at, "\",\"cat\":\"HostToDevice"), on, time);
    return put_decimal(put_text(at, ",\"id\":"), t->flows);
}

static lane *stream_lane(timeline *t, const ms_event *event, uint64_t start)
{
    ms_map *streams = &process_of(t, event->process)->streams;
    uint64_t key = event->stream ^ (uint64_t)event->device << 45;
    lane_set *set = map_entry(streams, key, sizeof *set);
    return lane_at(t, set, start, layer_of(t, event->process, LAYER_HARDWARE, event->device),
                   "Stream", event->stream);
}

void on_device_task(timeline *t, const ms_event *event)
{
    const launch *from = event->id ? ms_map_get(&t->launch_index, launch_key(event)) : NULL;
    /* The device's clock is only close to the host's, and viewers drop arrows that point back. */
    uint64_t start = from && event->start <= from->time ? from->time + 1 : event->start;
    lane *on = stream_lane(t, event, start);
    on->busy_until = start + (event->duration ? event->duration : 1);
    write_kernel(t, event, on->track, start, on->busy_until);
    if (!from)
        return;
    t->flows++;
    entry_end(t, flow_point(t, from->track, from->time), "s");
    entry_end(t, put_text(flow_point(t, on->track, start), ",\"bp\":\"e\""), "f");
}

static void free_lane_set(void *set)
{
    free(((lane_set *)set)->items);
    free(set);
}

void end_streams(process_state *process)
{
    ms_map_free(&process->streams, free_lane_set);
}
