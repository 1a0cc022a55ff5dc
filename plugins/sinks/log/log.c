/* SPDX-License-Identifier: Apache-2.0 */
/* Writes memscope.log: a line for each milestone of the capture, as it happens. */
#include "../../common/sinks/spool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

static const char *const words[MS_KIND_COUNT] = {
    [MS_PROCESS_BEGIN] = "process began",
    [MS_PROCESS_END] = "process ended",
    [MS_RANK] = "rank",
    [MS_CAPTURE_START] = "capture started",
    [MS_CAPTURE_STOP] = "capture stopped",
    [MS_STEP_END] = "end of step",
    [MS_SYSTEM] = "milestone",
    [MS_SNAPSHOT] = "snapshot",
    [MS_OOM] = "failed request",
    [MS_NOTICE] = "notice",
    [MS_LOSS] = "events lost",
    [MS_FINDING] = "finding",
};

/* The caller frees it. */
static char *describe(const ms_event *event)
{
    switch (event->kind) {
    case MS_PROCESS_BEGIN:
        return ms_format("%s", event->process->command ? event->process->command->text : "");
    case MS_PROCESS_END:
        if (event->id != MS_ENDING_EXIT && event->id != MS_ENDING_SIGNAL)
            return ms_format("%s", event->id == MS_ENDING_EXEC ? "exec" : "status unknown");
        return ms_format("%s %" PRId64, event->id == MS_ENDING_EXIT ? "status" : "signal",
                         event->status);
    case MS_RANK:
    case MS_STEP_END:
        return ms_format("%" PRIu64, event->id);
    case MS_OOM:
        return ms_format("%" PRIu64 " bytes on %s", event->size,
                         ms_device_text(event->device).text);
    case MS_FINDING:
        return ms_format("%s", event->finding->message);
    case MS_NOTICE:
    case MS_LOSS:
        return ms_format("%s", event->text ?: "");
    default:
        return ms_format("%s", event->name ? event->name->text : "");
    }
}

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    spool *out = state;
    if (event->kind == MS_FLUSH) {
        spool_on_flush(out, event);
        return;
    }
    char stamp[32], *detail = describe(event);
    time_t seconds = (time_t)(event->time / 1000000000);
    strftime(stamp, sizeof stamp, "%F %T", localtime_r(&seconds, &(struct tm){0}));
    char *line = ms_format("%s.%03" PRIu64 " [%" PRIu32 "] %s%s%s", stamp,
                           event->time / 1000000 % 1000, event->process ? event->process->pid : 0,
                           words[event->kind], *detail ? ": " : "", detail);
    /* The job's own text must not start a line of the log, or command a terminal. */
    for (char *at = line; *at; at++)
        *at = (char)((unsigned char)*at < ' ' ? ' ' : *at);
    spool_end(out, put_text(buffer_text(&out->text, spool_begin(out), line), "\n"));
    free(line);
    free(detail);
}

static void open_log(ms_instance *self, void *state)
{
    uint64_t kinds = MS_KIND(MS_FLUSH);
    for (size_t kind = 0; kind < MS_COUNT(words); kind++)
        kinds |= words[kind] ? MS_KIND(kind) : 0;
    if (spool_open(state, self, "memscope.log"))
        ms_subscribe(self, kinds, on_event);
}

static void close_log(ms_instance *self, void *state)
{
    (void)self;
    spool_close(state);
}

MS_PLUGIN(.name = "log", .help = "a line for each process, step, notice and finding; see --verbose",
          .role = MS_SINK, .flags = MS_PLUGIN_SEES_HIDDEN | MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(spool), .open = open_log, .close = close_log);
