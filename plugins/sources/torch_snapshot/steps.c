/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A step ends when an optimizer's step does. Optimizers that step one after the other end one step
 * together. Newer CUDA files annotate that, or torch.profiler's steps. In the others, the stacks
 * show the optimizer or at least the backward pass.
 */
#include "snapshot.h"

#define OPTIMIZER_STEP "Optimizer.step#"
#define PROFILER_STEP "ProfilerStep#"

static bool has_annotation(const struct snapshot *snapshot, const char *prefix)
{
    for (size_t i = 0; i < snapshot->annotations.count; i++)
        if (ms_starts_with(snapshot->annotations.items[i].name->text, prefix))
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

/* How often the device that does so most enters the phase. */
static size_t count_runs(const struct snapshot *snapshot, enum phase phase)
{
    size_t most = 0;
    for (size_t number = 0; number < snapshot->devices.count; number++) {
        const struct device *device = &snapshot->devices.items[number];
        size_t runs = 0;
        enum phase last = PHASE_OTHER;
        for (size_t at = 0; at < device->trace_length; at++) {
            const struct entry *event = trace_entry(snapshot, device, at);
            if (event->action != ACTION_ALLOC)
                continue;
            runs += last != phase && snapshot->stacks.items[event->stack].phase == phase;
            last = snapshot->stacks.items[event->stack].phase;
        }
        most = runs > most ? runs : most;
    }
    return most;
}

/* An optimizer that allocates only its state, once, shows in the stacks of one step alone. */
static enum phase last_phase_of_steps(const struct snapshot *snapshot)
{
    size_t optimizer_runs = count_runs(snapshot, PHASE_OPTIMIZER);
    if (optimizer_runs <= 1 && count_runs(snapshot, PHASE_BACKWARD))
        return PHASE_BACKWARD;
    return optimizer_runs > snapshot->has_times ? PHASE_OPTIMIZER : PHASE_OTHER;
}

static size_t busiest_device(const struct snapshot *snapshot)
{
    size_t busiest = 0;
    for (size_t number = 1; number < snapshot->devices.count; number++)
        if (snapshot->devices.items[number].trace_length >
            snapshot->devices.items[busiest].trace_length)
            busiest = number;
    return busiest;
}

void steps_begin(struct snapshot *snapshot)
{
    bool optimizes = has_annotation(snapshot, OPTIMIZER_STEP);
    snapshot->steps.from_profiler = !optimizes && has_annotation(snapshot, PROFILER_STEP);
    bool annotated = optimizes || snapshot->steps.from_profiler;
    snapshot->steps.last_phase = annotated ? PHASE_OTHER : last_phase_of_steps(snapshot);
    snapshot->steps.device = MS_DEVICE(snapshot->device_type, busiest_device(snapshot));
    if (annotated || snapshot->steps.last_phase)
        begin_step(snapshot);
}

void steps_follow_annotations(struct snapshot *snapshot, uint64_t until)
{
    struct steps *steps = &snapshot->steps;
    for (; steps->annotations_played < snapshot->annotations.count; steps->annotations_played++) {
        const struct entry *annotation = &snapshot->annotations.items[steps->annotations_played];
        if (annotation->time > until)
            return;
        const ms_name *name = annotation->name;
        bool begins = annotation->action == ACTION_RANGE_BEGIN;
        uint32_t *depth = MS_TABLE_AT(&steps->depths, name->index, uint32_t);
        if (begins || *depth) {
            uint64_t id = (uint64_t)(begins ? (*depth)++ : --*depth) << 32 | name->index;
            snapshot_publish(snapshot, &(ms_event){.kind = begins ? MS_RANGE_BEGIN : MS_RANGE_END,
                                                   .text = begins ? name->text : NULL,
                                                   .id = id});
        }
        if (!begins && steps->from_profiler && ms_starts_with(name->text, PROFILER_STEP))
            end_step(snapshot);
        if (!ms_starts_with(name->text, OPTIMIZER_STEP))
            continue;
        if (begins)
            steps->optimizer_depth++;
        else if (!steps->optimizer_depth || !--steps->optimizer_depth)
            end_step(snapshot);
    }
}

void steps_enter_phase(struct snapshot *snapshot, enum phase phase, ms_device device)
{
    struct steps *steps = &snapshot->steps;
    phase = steps->optimizer_depth ? PHASE_OPTIMIZER : phase;
    if (phase != steps->phase && steps->phase)
        snapshot_publish(snapshot, &(ms_event){.kind = MS_SCOPE_END});
    if (steps->last_phase && (device == steps->device || !device)) {
        if (steps->in_last_phase && phase != steps->last_phase)
            end_step(snapshot);
        steps->in_last_phase = phase == steps->last_phase;
    }
    if (phase != steps->phase && phase) {
        const char *name = phase == PHASE_BACKWARD ? "backward" : "optimizer";
        snapshot_publish(snapshot, &(ms_event){.kind = MS_SCOPE_BEGIN,
                                               .category = ms_intern(snapshot->self, "phase"),
                                               .name = ms_intern(snapshot->self, name)});
    }
    steps->phase = phase;
    steps->has_work |= phase != PHASE_OPTIMIZER && device;
}
