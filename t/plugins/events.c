/* SPDX-License-Identifier: Apache-2.0 */
/* Writes the memory events to events.tsv, with the fields that a dump leaves out. */
#include <memscope/plugin.h>

#include <inttypes.h>
#include <stdio.h>

static const char *const kinds[MS_KIND_COUNT] = {
    [MS_ALLOC] = "alloc",   [MS_FREE] = "free",           [MS_FREE_COMPLETED] = "free_completed",
    [MS_OOM] = "oom",       [MS_POOL_SIZE] = "pool_size", [MS_DEVICE_MEMORY] = "device_memory",
    [MS_SYSTEM] = "system", [MS_ACCESS] = "access",
};

static void write_event(ms_instance *self, void *state, const ms_event *event)
{
    FILE *file = *(FILE **)state;
    (void)self;
    if (!kinds[event->kind])
        return;
    fprintf(file, "%s\t%s\t%s\t%s\t%s\t", kinds[event->kind],
            event->pool ? event->pool->allocator->name->text : "",
            ms_device_text(event->device).text, event->name ? event->name->text : "",
            event->text ? event->text : "");
    fprintf(file, "%u\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64, event->flags,
            event->address, event->size, event->value, event->stream);
    for (const ms_label *label = event->labels; label; label = label->next)
        fprintf(file, "\t%s=%s", label->key->text, label->value->text);
    fputc('\n', file);
}

static void open_file(ms_instance *self, void *state)
{
    FILE **file = state;
    if ((*file = fdopen(ms_output_create(self, "events.tsv", NULL), "w")))
        ms_subscribe(self, MS_KIND(MS_KIND_COUNT) - 1, write_event);
}

static void close_file(ms_instance *self, void *state)
{
    (void)self;
    if (*(FILE **)state)
        fclose(*(FILE **)state);
}

MS_PLUGIN(.name = "events", .help = "memory events with all their fields", .role = MS_SINK,
          .state_size = sizeof(FILE *), .open = open_file, .close = close_file);
