/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A step ends when an optimizer's step does. CUDA's files annotate that; in the others it shows in
 * the stacks. Optimizers that step one after the other end one step together. With no optimizer,
 * torch.profiler's steps count.
 */
#include "snapshot.h"

#include <string.h>

#define OPTIMIZER_STEP "Optimizer.step#"
#define PROFILER_STEP "ProfilerStep#"

static bool begins_with(const struct entry *annotation, const char *prefix)
{
    return !strncmp(annotation->name->text, prefix, strlen(prefix));
}

static bool has_annotation(const struct snapshot *snapshot, const char *prefix)
{
    for (size_t i = 0; i < snapshot->annotations.count; i++)
        if (begins_with(&snapshot->annotations.items[i], prefix))
            return true;
    return false;
}

static void begin_step(struct snapshot *snapshot)
{
    snapshot_publish(snapshot, &(ms_event){.kind = MS_STEP_BEGIN,
                                           .flags = MS_EVENT_IMPLIED,
                                           .id = ++snapshot->steps.number});
}

static void end_step(struct snapshot *snapshot)
{
    if (!snapshot->steps.has_work)
        return;
    snapshot->steps.has_work = false;
    snapshot_publish(snapshot, &(ms_event){.kind = MS_STEP_END, .id = snapshot->steps.number});
    begin_step(snapshot);
}

/* An optimizer that allocates only its state, once, shows in the stacks of one step alone. */
static bool stacks_show_steps(const struct snapshot *snapshot)
{
    size_t traced_devices = 0, optimizer_runs = 0;
    for (size_t number = 0; number < snapshot->devices.count; number++) {
        const struct device *device = &snapshot->devices.items[number];
        traced_devices += device->trace_length > 0;
        bool inside = false;
        for (size_t at = 0; at < device->trace_length; at++) {
            const struct entry *event = trace_entry(snapshot, device, at);
            if (event->action != ACTION_ALLOC)
                continue;
            bool optimizing = snapshot->stacks.items[event->stack].phase == PHASE_OPTIMIZER;
            optimizer_runs += optimizing && !inside;
            inside = optimizing;
        }
    }
    /* Without times, the events of two devices have no order. */
    return optimizer_runs > traced_devices && (snapshot->has_times || traced_devices == 1);
}

void steps_begin(struct snapshot *snapshot)
{
    bool optimizes = has_annotation(snapshot, OPTIMIZER_STEP);
    snapshot->steps.from_profiler = !optimizes && has_annotation(snapshot, PROFILER_STEP);
    bool annotated = optimizes || snapshot->steps.from_profiler;
    snapshot->steps.from_stacks = !annotated && stacks_show_steps(snapshot);
    if (annotated || snapshot->steps.from_stacks)
        begin_step(snapshot);
}

void steps_follow_annotations(struct snapshot *snapshot, uint64_t until)
{
    struct steps *steps = &snapshot->steps;
    for (; steps->annotations_played < snapshot->annotations.count; steps->annotations_played++) {
        const struct entry *annotation = &snapshot->annotations.items[steps->annotations_played];
        if (annotation->time > until)
            return;
        bool begins = annotation->action == ACTION_RANGE_BEGIN;
        uint32_t *depth = MS_TABLE_AT(&steps->depths, annotation->name->index, uint32_t);
        if (begins || *depth) {
            uint64_t id =
                (uint64_t)(begins ? (*depth)++ : --*depth) << 32 | annotation->name->index;
            snapshot_publish(snapshot, &(ms_event){.kind = begins ? MS_RANGE_BEGIN : MS_RANGE_END,
                                                   .text = begins ? annotation->name->text : NULL,
                                                   .id = id});
        }
        if (!begins && steps->from_profiler && begins_with(annotation, PROFILER_STEP))
            end_step(snapshot);
        if (!begins_with(annotation, OPTIMIZER_STEP))
            continue;
        if (begins)
            steps->optimizer_depth++;
        else if (!steps->optimizer_depth || !--steps->optimizer_depth)
            end_step(snapshot);
    }
}

void steps_enter_phase(struct snapshot *snapshot, enum phase phase)
{
    struct steps *steps = &snapshot->steps;
    phase = steps->optimizer_depth ? PHASE_OPTIMIZER : phase;
    if (phase != steps->phase) {
        ms_instance *self = snapshot->self;
        if (steps->phase)
            snapshot_publish(snapshot, &(ms_event){.kind = MS_SCOPE_END});
        if (steps->phase == PHASE_OPTIMIZER && steps->from_stacks)
            end_step(snapshot);
        const char *name = phase == PHASE_BACKWARD ? "backward" : "optimizer";
        if (phase)
            snapshot_publish(snapshot, &(ms_event){.kind = MS_SCOPE_BEGIN,
                                                   .category = ms_intern(self, "phase"),
                                                   .name = ms_intern(self, name)});
        steps->phase = phase;
    }
    steps->has_work |= phase != PHASE_OPTIMIZER;
}
