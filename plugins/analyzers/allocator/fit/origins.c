/* SPDX-License-Identifier: Apache-2.0 */
/* Notes where each request comes from, so that it can be found in another run. */
#include "../collect.h"

#include <stdlib.h>
#include <string.h>

static uint32_t mix(uint32_t code, uint32_t value)
{
    code = (code ^ value) * UINT32_C(0x9e3779b1);
    return code ^ code >> 15;
}

/* Folders are left out, so that copies of a program count as the same. */
static struct origin origin_of(ms_instance *self, const ms_site *site)
{
    char *text = site->stack || site->context ? ms_site_text(site) : NULL;
    /* With a model from a library, one line of the user's would stand for everything. */
    const ms_frame *inner = site->stack ? site->stack->frame : NULL;
    if (site->stack && inner->flags & MS_FRAME_PYTHON && inner != ms_stack_lead(site->stack)) {
        char *frame = ms_frame_text(inner);
        ms_append(&text, ", ", "in %s", frame);
        free(frame);
    }
    struct origin origin = {.line = ms_intern(self, text ? text : "with no stack")};
    free(text);
    for (const ms_stack *stack = site->stack; stack; stack = stack->caller) {
        const ms_frame *frame = stack->frame;
        const ms_name *file = frame->file ?: frame->module;
        uint32_t place = mix(mix(0, file ? ms_intern(self, basename(file->text))->index : 0),
                             frame->function ? frame->function->index : (uint32_t)frame->offset);
        origin.edited_code = mix(origin.edited_code, place);
        origin.code = mix(mix(origin.code, place), frame->line);
    }
    return origin;
}

void origin_add(ms_instance *self, struct allocator *allocator, struct pool_log *log,
                const ms_event *event)
{
    const ms_site *site = event->block->site;
    struct origin *known = MS_TABLE_AT(&allocator->lines, site->index, struct origin);
    if (!known->line)
        *known = origin_of(self, site);
    struct origin *origin = MS_ARRAY_PUSH(log->origins);
    *origin = *known;
    if (event->thread && event->thread->operation) {
        origin->code = mix(known->code, event->thread->operation->index);
        origin->edited_code = mix(known->edited_code, event->thread->operation->index);
    }
}
