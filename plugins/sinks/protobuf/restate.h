/* SPDX-License-Identifier: Apache-2.0 */
/* Retells the state of a run as events, so that the events that led to it can be dropped. */
#ifndef PROTOBUF_RESTATE_H
#define PROTOBUF_RESTATE_H

#include <memscope/plugin.h>

/* The events whose effect lasts and that the host does not remember. Empty when zeroed. */
struct history {
    ms_map processes;
    struct kept *warnings;
    size_t warning_count;
    bool lost;
};

void history_note(struct history *history, const ms_event *event);
void history_free(struct history *history);

typedef void event_receiver(void *context, const ms_event *event);

/* Tells, in time order, what holds after `last`, which is the event now being delivered. */
void restate(ms_instance *self, const struct history *history, const ms_event *last,
             event_receiver *receive, void *context);

#endif
