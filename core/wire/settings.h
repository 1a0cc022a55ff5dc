/* SPDX-License-Identifier: Apache-2.0 */
/* What a process captures. The probe runtime and the collector decide it by the same code. */
#ifndef MS_WIRE_SETTINGS_H
#define MS_WIRE_SETTINGS_H

#include "wire/stack_format.h"

#include <memscope/types.h>

#define MS_MAX_DEPTH MS_MAX_FRAMES
#define MS_MAX_STEP_RANGES 64
#define MS_MAX_DEVICE_FILTERS 64
#define MS_ANY_NUMBER 0xffff /* as a device's number: every device of its type */

enum { MS_EVENTS_ALLOC = 1, MS_EVENTS_FREE = 2, MS_EVENTS_LAUNCH = 4, MS_EVENTS_ACCESS = 8 };
enum { MS_EVENTS_TRACEBACK = 16 }; /* Python's calls; a control word has no room for it */
enum { MS_LEVELS_OP = 1, MS_LEVELS_KERNEL = 2 };

/* A control word holds a command of `memscope control`. Its lowest bits are the events. */
enum {
    MS_CONTROL_EVENTS = 0x0f,
    MS_CONTROL_LEVELS = 0x30, /* 0 if not given */
    MS_CONTROL_LEVELS_SHIFT = 4,
    MS_CONTROL_HAS_EVENTS = 0x40,
    MS_CONTROL_STOP = 0x80,
    MS_CONTROL_SERIAL = 0x100, /* the bits from here on count the commands */
};

struct ms_settings {
    uint32_t native_depth;
    uint32_t python_depth;
    uint32_t events;
    uint32_t levels;
    uint32_t events_given;
    uint32_t level_given; /* `level` was written, not defaulted */
    uint32_t stopped;     /* deferred, or after stop */
    uint32_t full_command_line;
    uint32_t control; /* the control word that was obeyed last */
    struct {
        uint32_t events, levels, level_given;
    } own;                 /* as they were before that word replaced them */
    uint32_t device_count; /* 0: all */
    uint32_t step_count;   /* 0: all */
    ms_device devices[MS_MAX_DEVICE_FILTERS];
    struct ms_step_range {
        uint32_t first;
        uint32_t last;
    } steps[MS_MAX_STEP_RANGES];
};

/* The word's events and levels last until the next word. False if this one is not new. */
static inline bool ms_settings_apply_control(struct ms_settings *settings, uint32_t control)
{
    if (control == settings->control)
        return false;
    if (!(settings->control & MS_CONTROL_HAS_EVENTS))
        settings->own.events = settings->events;
    if (!(settings->control & MS_CONTROL_LEVELS)) {
        settings->own.levels = settings->levels;
        settings->own.level_given = settings->level_given;
    }
    uint32_t levels = (control & MS_CONTROL_LEVELS) >> MS_CONTROL_LEVELS_SHIFT;
    settings->events =
        control & MS_CONTROL_HAS_EVENTS ? control & MS_CONTROL_EVENTS : settings->own.events;
    settings->levels = levels ? levels : settings->own.levels;
    settings->level_given = levels || settings->own.level_given;
    settings->stopped = (control & MS_CONTROL_STOP) != 0;
    settings->step_count = settings->stopped ? settings->step_count : 0;
    settings->control = control;
    return true;
}

/* `step` is 0 outside any step. */
static inline bool ms_settings_window_open(const struct ms_settings *settings, uint32_t step)
{
    if (settings->stopped)
        return false;
    for (uint32_t i = 0; i < settings->step_count; i++)
        if (step >= settings->steps[i].first && step <= settings->steps[i].last)
            return true;
    return settings->step_count == 0;
}

static inline bool ms_settings_has_device(const struct ms_settings *settings, ms_device device)
{
    for (uint32_t i = 0; i < settings->device_count; i++)
        if (settings->devices[i] == device || settings->devices[i] == (device | MS_ANY_NUMBER))
            return true;
    return settings->device_count == 0 || device == 0;
}

#endif
