/* SPDX-License-Identifier: Apache-2.0 */
#include "steps.h"
#include "../../common/sources/cann_names.h"
#include "dump.h"

#define MAX_RANGE_SEARCH 4096

static void publish_step(ms_instance *self, const ms_event *like, ms_kind kind, uint64_t step,
                         uint16_t flags)
{
    ms_event event = event_like(like, kind);
    event.id = step;
    event.flags = flags;
    ms_publish(self, &event);
}

/* As in msMemScope, the first way in which a process marks a step is the one that counts. */
static bool counts_steps(struct steps *steps, enum step_source source)
{
    if (steps->source == STEPS_UNSEEN)
        steps->source = source;
    return steps->source == source;
}

/* A start row has no id, but ids count the starts. */
void steps_begin_range(ms_instance *self, struct steps *steps, ms_event *event, uint32_t tid)
{
    steps->ranges_begun++;
    struct open_range range = {event->id ? event->id : steps->ranges_begun, tid};
    if (event->text && !strcmp(event->text, STEP_RANGE) && counts_steps(steps, STEPS_BY_RANGE))
        range.step = ++steps->begun;
    *MS_ARRAY_PUSH(steps->ranges) = range;
    event->id = range.id;
    if (range.step)
        publish_step(self, event, MS_STEP_BEGIN, range.step, 0);
    ms_publish(self, event);
}

/* The range with that id; failing that, the one that the thread began last. */
static struct open_range *find_range(const struct steps *steps, uint64_t id, uint32_t tid)
{
    struct open_range *found = NULL;
    for (size_t i = 0; i < steps->ranges.count && i < MAX_RANGE_SEARCH; i++) {
        struct open_range *range = &steps->ranges.items[steps->ranges.count - 1 - i];
        if (range->id == id || (!id && range->tid == tid))
            return range;
        if (!found && range->tid == tid && id > steps->ranges_begun)
            found = range;
    }
    return found;
}

void steps_end_range(ms_instance *self, struct steps *steps, ms_event *event, uint32_t tid)
{
    struct open_range *range = find_range(steps, event->id, tid);
    if (!range)
        return;
    event->id = range->id;
    ms_publish(self, event);
    if (range->step)
        publish_step(self, event, MS_STEP_END, range->step, 0);
    steps->ranges.count--;
    memmove(range, range + 1,
            (size_t)(steps->ranges.items + steps->ranges.count - range) * sizeof *range);
}

void steps_end_by_call(ms_instance *self, struct steps *steps, const ms_event *event)
{
    if (counts_steps(steps, STEPS_BY_CALL) || steps->source == STEPS_STATED)
        publish_step(self, event, MS_STEP_END, event->id, 0);
    if (steps->source == STEPS_BY_CALL)
        publish_step(self, event, MS_STEP_BEGIN, event->id + 1, MS_EVENT_IMPLIED);
}
