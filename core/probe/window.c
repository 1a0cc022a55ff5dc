/* SPDX-License-Identifier: Apache-2.0 */
/* Steps, start and stop, and what they leave worth capturing. */
#include "probe/runtime.h"

static uint32_t wants_in_window(const struct ms_settings *settings)
{
    bool access = settings->events & MS_EVENTS_ACCESS;
    uint32_t wants = MS_WANT_MEMORY;
    if (!access && !(settings->events & MS_EVENTS_LAUNCH))
        return wants;
    if (settings->levels & MS_LEVELS_OP)
        wants |= MS_WANT_OPS | (access ? MS_WANT_OP_ACCESS : 0) |
                 (access || settings->level_given ? MS_WANT_COSTLY_OPS : 0);
    if (settings->levels & MS_LEVELS_KERNEL)
        wants |= MS_WANT_KERNELS | (access ? MS_WANT_KERNEL_ACCESS : 0);
    return wants;
}

void ms_window_update(void)
{
    struct membership *member = membership();
    const struct ms_settings *settings = &ms_runtime.settings;
    bool joined = atomic_load(&member->epoch);
    bool open = joined && ms_settings_window_open(settings, atomic_load(&member->step));
    /* A fix that is found in the chosen steps may be for a block that is older than them. */
    bool finds_fixes = joined && !settings->stopped && settings->events & MS_EVENTS_ACCESS;
    bool stacks = (open || finds_fixes) && settings->events & MS_EVENTS_ALLOC;
    atomic_store(&member->depths, stacks ? configured_depths() : 0);
    atomic_store(&member->wants, open ? wants_in_window(settings) : joined ? MS_WANT_MEMORY : 0);
}

uint32_t ms_probe_wants(void)
{
    uint32_t wants = atomic_load_explicit(&membership()->wants, memory_order_relaxed);
    if (likely(wants) ? !has_new_control() : !ms_session_join())
        return wants;
    if (has_new_control())
        ms_control_enter_and_apply();
    return atomic_load(&membership()->wants);
}

uint32_t ms_probe_may_want(void)
{
    return ms_probe_wants() ? wants_in_window(&ms_runtime.settings) : 0;
}

static void end_step(struct membership *member)
{
    uint32_t step = atomic_load(&member->step);
    if (!step)
        return;
    ms_probe_emit(&(ms_probe_event){.kind = MS_STEP_END, .id = step});
    atomic_store(&member->step, 0);
}

/* The window opens before the event and closes after it, so that no block in it lacks a stack. */
static void begin_step(struct membership *member, uint32_t step, uint16_t flags)
{
    ms_rank_review();
    atomic_store(&member->step, step);
    ms_window_update();
    ms_probe_emit(&(ms_probe_event){.kind = MS_STEP_BEGIN, .flags = flags, .id = step});
}

void ms_probe_step(ms_step_origin origin, ms_step_edge edge)
{
    if (origin > MS_STEP_RANGE || !ms_session_join())
        return;
    struct membership *member = membership();
    if (edge == MS_STEP_FIRST) {
        if (!atomic_load(&member->step_origin) && !atomic_load(&member->step))
            begin_step(member, 1, MS_EVENT_IMPLIED);
        return;
    }
    if (origin < atomic_load(&member->step_origin))
        return;
    bool taking_over = atomic_exchange(&member->step_origin, origin) != origin;
    if (edge == MS_STEP_CLOSE) {
        end_step(member);
        ms_window_update();
        return;
    }

    uint32_t count = atomic_fetch_add(&member->step_counts[origin], 1) + 1;
    uint32_t next = edge == MS_STEP_NEXT ? count + 1 : count;
    uint32_t current = atomic_load(&member->step);
    if (edge == MS_STEP_NEXT && taking_over && current == next)
        return; /* the lower origin has just marked this very step */
    if (edge == MS_STEP_NEXT && !current)
        begin_step(member, count, MS_EVENT_IMPLIED);
    end_step(member);
    begin_step(member, next, edge == MS_STEP_NEXT ? MS_EVENT_IMPLIED : 0);
}

void ms_probe_capture(bool on)
{
    /* This applies a waiting control word first, as it is the older command. */
    if (!ms_probe_wants() || ms_runtime.settings.stopped == !on)
        return;
    if (!on)
        ms_probe_emit(&(ms_probe_event){.kind = MS_CAPTURE_STOP});
    ms_runtime.settings.stopped = !on;
    ms_window_update();
    if (on)
        ms_probe_emit(&(ms_probe_event){.kind = MS_CAPTURE_START});
}
