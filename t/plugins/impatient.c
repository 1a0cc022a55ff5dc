/* SPDX-License-Identifier: Apache-2.0 */
/* A sink that asks for the summary after every event, and keeps the one that follows each mark. */
#include <memscope/plugin.h>

#include <stdio.h>
#include <unistd.h>

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)state;
    const char *summary = ms_summary(self);
    int fd = event->kind == MS_MARK ? ms_output_create(self, "at_mark.json", NULL) : -1;
    if (fd >= 0) {
        dprintf(fd, "%s", summary);
        close(fd);
    }
}

static void start(ms_instance *self, void *state)
{
    (void)state;
    ms_subscribe(self, MS_ALL_KINDS, on_event);
}

MS_PLUGIN(.name = "impatient", .role = MS_SINK, .flags = MS_PLUGIN_SEES_HIDDEN, .open = start);
