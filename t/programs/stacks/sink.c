/* SPDX-License-Identifier: Apache-2.0 */
/* A sink that lists the stack of each allocation with a marked size: 777,000 plus a number. */
#include <memscope/plugin.h>

#include <stdio.h>

static const char *text_of(const ms_name *name)
{
    return name ? name->text : "";
}

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    FILE *out = *(FILE **)state;
    if (event->kind == MS_NOTICE)
        fprintf(out, "notice\t%s\t%s\n", event->name->text, event->text);
    if (event->kind != MS_ALLOC || event->size / 1000 != 777)
        return;
    fprintf(out, "stack\t%d\n", (int)(event->size % 1000));
    for (const ms_stack *stack = event->stack; stack; stack = stack->caller) {
        const ms_frame *frame = stack->frame;
        fprintf(out, "frame\t%s\t%s\t%s\t%u\t%u\n", text_of(frame->function), text_of(frame->file),
                text_of(frame->module), frame->line, frame->flags);
    }
}

static void start(ms_instance *self, void *state)
{
    *(FILE **)state = fdopen(ms_output_create(self, "stacks.tsv", NULL), "w");
    ms_subscribe(self, MS_KIND(MS_ALLOC) | MS_KIND(MS_NOTICE), on_event);
}

static void stop(ms_instance *self, void *state)
{
    (void)self;
    fclose(*(FILE **)state);
}

MS_PLUGIN(.name = "stacks", .help = "lists marked stacks", .role = MS_SINK,
          .state_size = sizeof(FILE *), .open = start, .close = stop);
