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
    at = cell_number(d, at, d->time);
    at = event->process ? cell_number(d, at, event->process->pid) : cell_absent(d, at);
    at = event->thread ? cell_number(d, at, event->thread->tid) : cell_absent(d, at);
    return cell_device(d, at, device);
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
