/* SPDX-License-Identifier: Apache-2.0 */
/* The cells that begin and end a row, shared by the rows of blocks and all others. */
#ifndef MS_PLUGINS_DUMP_ROW_H
#define MS_PLUGINS_DUMP_ROW_H

#include "dump_cells.h"

/* ID and Event. The caller adds Event Type and Name. */
ALWAYS_INLINE char *row_begin(dump *d, const char *event)
{
    return cell_word(d, cell_number(d, record_begin(d, &d->out, DUMP_ROW), ++d->rows), event);
}

/* Timestamp, Process Id, Thread Id and Device Id. */
ALWAYS_INLINE char *row_origin(dump *d, char *at, const ms_event *event, ms_device device)
{
    if (event->time > d->time)
        d->time = event->time;
    const dump_origin *origin = &d->origin;
    int64_t pid = event->process ? (int64_t)event->process->pid : -1;
    int64_t tid = event->thread ? (int64_t)event->thread->tid : -1;
    if (d->time - origin->first_time >= NINE_DIGITS || origin->pid != pid || origin->tid != tid ||
        origin->device != device || !origin->after_length)
        set_origin(d, pid, tid, device);
    uint32_t last_digits = (uint32_t)(d->time - origin->first_time);
    memcpy(at, origin->before, sizeof origin->before);
    at = origin->before_length ? put_eight_digits(at + origin->before_length, last_digits)
                               : put_leading_digits(at, last_digits);
    memcpy(at, origin->after, sizeof origin->after);
    return at + origin->after_length;
}

/* Ends the Attr cell. Equal pids on different hosts stay apart by its last attribute. */
ALWAYS_INLINE char *row_attr_end(dump *d, char *at, size_t attr, const ms_process *process)
{
    if (process && process->host != d->host)
        at = attr_name(d, at, "host", process->host);
    return attr_end(d, at, attr);
}

ALWAYS_INLINE void row_end(dump *d, char *at, size_t attr, const ms_event *event,
                           const ms_stack *stack)
{
    record_end(d, &d->out, cell_stacks(d, row_attr_end(d, at, attr, event->process), stack));
}

void dump_alloc(dump *d, const ms_event *event);
void dump_free(dump *d, const ms_event *event);
void dump_move(dump *d, const ms_event *event);
void dump_access(dump *d, const ms_event *event);
/* Puts the labels that live blocks have by now on their MALLOC rows, in a database. */
void dump_late_labels(dump *d, const ms_process *process);
void dump_live_blocks(dump *d, const ms_event *event);

#endif
