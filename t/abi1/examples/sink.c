/* SPDX-License-Identifier: Apache-2.0 */
/* A sink: writes each pool's live bytes at the end of each step, and the findings, to steps.txt. */
#include <errno.h>
#include <inttypes.h>
#include <memscope/plugin.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct steps {
    FILE *file;
};

static void fail(ms_instance *self)
{
    ms_fail(self, "cannot write steps.txt: %s", strerror(errno));
}

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    FILE *file = ((struct steps *)state)->file;
    if (event->kind == MS_STEP_END)
        for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
            fprintf(file, "step %" PRIu64 " pid %" PRIu32 " %s %s %" PRIu64 "\n", event->id,
                    event->process->pid, ms_device_text(pool->device).text,
                    pool->allocator->name->text, pool->live_bytes);
    else if (event->kind == MS_FINDING)
        fprintf(file, "%s: %s\n", event->finding->kind, event->finding->message);
    else if (fflush(file))
        fail(self);
}

static void open_file(ms_instance *self, void *state)
{
    struct steps *steps = state;
    int descriptor = ms_output_create(self, "steps.txt", NULL);
    if (descriptor < 0)
        return;
    steps->file = fdopen(descriptor, "w");
    if (!steps->file) {
        fail(self);
        close(descriptor);
        return;
    }
    ms_subscribe(self, MS_KIND(MS_STEP_END) | MS_KIND(MS_FINDING) | MS_KIND(MS_FLUSH), on_event);
}

static void close_file(ms_instance *self, void *state)
{
    FILE *file = ((struct steps *)state)->file;
    if (!file)
        return;
    bool failed = ferror(file);
    if (fclose(file) || failed)
        fail(self);
}

MS_PLUGIN(.name = "steps", .help = "live bytes after each step, as text", .role = MS_SINK,
          .state_size = sizeof(struct steps), .open = open_file, .close = close_file);
