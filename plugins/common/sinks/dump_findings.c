/* SPDX-License-Identifier: Apache-2.0 */
/* The table of findings. Its columns are named as the keys of summary.json. */
#include "dump_cells.h"
#include "finding_text.h"

const dump_column dump_finding_columns[DUMP_FINDING_COLUMNS] = {
    {"analyzer"},   {"kind"},   {"severity"}, {"message"},      {"host"},
    {"pid", true},  {"device"}, {"pool"},     {"blocks", true}, {"bytes", true},
    {"time", true}, {"stack"},  {"details"},
};

static char *cell_scratch(const dump *d, buffer *out, char *at, const char *end)
{
    return cell_bytes(d, out, at, d->scratch.data, buffer_offset(&d->scratch, end));
}

void dump_finding(dump *d, spool *out, const ms_event *event)
{
    const ms_finding *finding = event->finding;
    const ms_process *process = finding->process;
    buffer *text = &out->text, *scratch = &d->scratch;
    char *at = record_begin(d, out, DUMP_FINDING);
    at = cell_text(d, text, at, finding->analyzer);
    at = cell_text(d, text, at, finding->kind);
    at = cell_text(d, text, at, severity_text(finding->severity));
    at = cell_text(d, text, at, finding->message);
    at = cell_text(d, text, at, process && process->host ? process->host->text : NULL);
    at = process ? cell_number(d, at, process->pid) : cell_end(d, at);
    at = cell_text(d, text, at, ms_device_text(finding->device).text);
    at = cell_text(d, text, at, finding->pool ? finding->pool->allocator->name->text : NULL);
    at = cell_number(d, at, finding->blocks);
    at = cell_number(d, at, finding->bytes);
    at = cell_number(d, at, finding->time ? finding->time : event->time);
    at = cell_scratch(d, text, at,
                      buffer_stack_lines(scratch, buffer_begin(scratch), finding->stack));
    at = cell_scratch(d, text, at, buffer_details(scratch, buffer_begin(scratch), finding));
    record_end(d, out, at);
}
