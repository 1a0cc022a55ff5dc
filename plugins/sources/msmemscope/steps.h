/* SPDX-License-Identifier: Apache-2.0 */
/* Pairs the rows of mstx ranges, and publishes them with the steps that they or other rows mark. */
#ifndef MSMEMSCOPE_STEPS_H
#define MSMEMSCOPE_STEPS_H

#include <memscope/plugin.h>

enum step_source { STEPS_UNSEEN, STEPS_BY_RANGE, STEPS_BY_CALL, STEPS_STATED };

struct open_range {
    uint64_t id;
    uint32_t tid;
    uint32_t step; /* 0 unless the range is one */
};

/* Of one process. Starts zeroed. */
struct steps {
    MS_ARRAY(struct open_range) ranges;
    uint64_t ranges_begun;
    uint32_t begun; /* by a range */
    enum step_source source;
};

void steps_begin_range(ms_instance *self, struct steps *steps, ms_event *event, uint32_t tid);
void steps_end_range(ms_instance *self, struct steps *steps, ms_event *event, uint32_t tid);
/* For a STEP row, whose number is the event's id. */
void steps_end_by_call(ms_instance *self, struct steps *steps, const ms_event *event);

#endif
