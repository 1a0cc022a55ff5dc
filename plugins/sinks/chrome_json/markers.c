/* SPDX-License-Identifier: Apache-2.0 */
/* Instants: marks, milestones, failed allocations and findings. */
#include "../../common/sinks/finding_text.h"
#include "timeline.h"

static const struct marker {
    const char *category;
    const char *name; /* NULL for the event's name, else its text */
} markers[MS_KIND_COUNT] = {
    [MS_MARK] = {"mark"},
    [MS_SYSTEM] = {"system"},
    [MS_SNAPSHOT] = {"snapshot"},
    [MS_NOTICE] = {"notice"},
    [MS_OOM] = {"oom", "Out of memory"},
    [MS_LOSS] = {"loss", "Events lost"},
    [MS_CAPTURE_START] = {"capture", "Capture started"},
    [MS_CAPTURE_STOP] = {"capture", "Capture stopped"},
};

static char *stack_argument(timeline *t, char *at, const ms_stack *stack)
{
    buffer *lines = &t->scratch;
    char *end = buffer_stack_lines(lines, buffer_begin(lines), stack);
    at = put_text(at, "\"stack\":\"");
    return put_text(buffer_json(&t->out.text, at, lines->data, buffer_offset(lines, end)), "\"");
}

static char *pool_arguments(timeline *t, char *at, const ms_allocator *allocator, ms_device device)
{
    at = entry_text(t, put_text(at, "\"pool\":\""), allocator ? allocator->name->text : NULL);
    return put_text(stpcpy(put_text(at, "\",\"device\":\""), ms_device_text(device).text), "\",");
}

static void finish_instant(timeline *t, char *at)
{
    entry_end(t, put_text(at, ",\"s\":\"t\""), "I");
}

void on_marker(timeline *t, const ms_event *event)
{
    const struct marker *marker = &markers[event->kind];
    slice_stack *slices =
        slice_stack_of(t, event, event->kind == MS_SYSTEM ? STACK_CANN : STACK_FRAMEWORK);
    const char *name = marker->name ? marker->name : event->name ? event->name->text : event->text;
    char *at = entry_text(t, entry_begin(t), name && *name ? name : marker->category);
    at = stpcpy(put_text(at, "\",\"cat\":\""), marker->category);
    at = entry_place(at, slices->track, unique_time(&slices->clock, event->time));
    if (event->kind == MS_OOM) {
        at = put_decimal(put_text(at, ",\"args\":{\"request_bytes\":"), event->size);
        at = pool_arguments(t, put_text(at, ","), event->allocator, event->device);
        at = put_text(stack_argument(t, at, event->stack), "}");
    } else if (event->text && event->text != name) {
        at = put_text(entry_text(t, put_text(at, ",\"args\":{\"text\":\""), event->text), "\"}");
    }
    finish_instant(t, at);
}

void on_finding(timeline *t, const ms_event *event)
{
    const ms_finding *finding = event->finding;
    track *on = &process_of(t, finding->process)->findings;
    if (!on->pid)
        declare_track(t, on, layer_of(t, finding->process, LAYER_FRAMEWORK, 0), "Findings", 0);
    char *at = put_text(entry_text(t, entry_begin(t), finding->kind), "\",\"cat\":\"finding");
    at = entry_place(at, *on, finding->time ? finding->time : event->time);
    at = entry_text(t, put_text(at, ",\"args\":{\"message\":\""), finding->message);
    at = entry_text(t, put_text(at, "\",\"analyzer\":\""), finding->analyzer);
    at = stpcpy(put_text(at, "\",\"severity\":\""), severity_text(finding->severity));
    at = put_decimal(put_text(at, "\",\"blocks\":"), finding->blocks);
    at = put_text(put_decimal(put_text(at, ",\"bytes\":"), finding->bytes), ",");
    at = pool_arguments(t, at, finding->pool ? finding->pool->allocator : NULL, finding->device);
    at = put_text(stack_argument(t, at, finding->stack), ",\"details\":");
    finish_instant(t, put_text(buffer_details(&t->out.text, at, finding), "}"));
}
