/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/clock.h"
#include "wire/protocol.h"

#include <stdio.h>

/* The kernel lists the TSC only while it is steady and agrees across processors. */
static bool counter_is_usable(void)
{
    if (MS_OWN_COUNTER == MS_COUNTER_ARM)
        return true;
    FILE *sources =
        fopen("/sys/devices/system/clocksource/clocksource0/available_clocksource", "re");
    if (!sources)
        return false;
    bool listed = false;
    for (char name[32]; !listed && fscanf(sources, "%31s", name) == 1;)
        listed = strcmp(name, "tsc") == 0;
    fclose(sources);
    return listed;
}

static void read_both(struct ms_clock *clock)
{
    /* The shortest of a few tries, as the thread may be preempted between two readings. */
    uint64_t shortest = UINT64_MAX;
    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t before = clock->counter_usable ? ms_counter_read() : 0;
        uint64_t now = ms_clock_ns(CLOCK_MONOTONIC);
        uint64_t width = clock->counter_usable ? ms_counter_read() - before : 0;
        if (width < shortest) {
            shortest = width;
            clock->counter.ticks = before + width / 2;
            clock->monotonic.ticks = now;
        }
    }
    clock->counter.time = clock->monotonic.time = clock->monotonic.ticks + ms_clock_epoch_offset();
}

uint64_t ms_clock_epoch_offset(void)
{
    static uint64_t offset;
    if (!offset)
        offset = ms_clock_ns(CLOCK_REALTIME) - ms_clock_ns(CLOCK_MONOTONIC);
    return offset;
}

void ms_clock_start(struct ms_clock *clock)
{
    *clock = (struct ms_clock){.monotonic.ns_per_tick = 1, .counter_usable = counter_is_usable()};
    read_both(clock);
    clock->first_ticks = clock->counter.ticks;
    clock->first_time = clock->counter.time;
}

uint64_t ms_clock_anchor(struct ms_clock *clock)
{
    read_both(clock);
    if (clock->counter.ticks > clock->first_ticks)
        clock->counter.ns_per_tick = (double)(clock->counter.time - clock->first_time) /
                                     (double)(clock->counter.ticks - clock->first_ticks);
    return clock->counter.time;
}
