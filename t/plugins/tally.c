/* SPDX-License-Identifier: Apache-2.0 */
/* Counts, for each process, the blocks of the one size that test programs use as a marker. */
#include "../programs/host/marked.h"

#include <memscope/plugin.h>

struct counts {
    int64_t allocations;
    int64_t frees;
    int64_t inferred_frees; /* a free that came late, or never */
};

struct tally {
    ms_table processes;
    uint64_t last_time;
};

static void count(ms_instance *self, void *state, const ms_event *event)
{
    struct tally *tally = state;
    struct counts *counts = MS_TABLE_AT(&tally->processes, event->process->index, struct counts);
    if (event->time < tally->last_time)
        ms_fail(self, "time ran backwards");
    tally->last_time = event->time;
    if (!event->block || event->block->size != MARKED_SIZE)
        return;
    counts->allocations += event->kind == MS_ALLOC;
    counts->frees += event->kind == MS_FREE;
    counts->inferred_frees += event->kind == MS_FREE && event->flags & MS_EVENT_DERIVED;
}

static void report(ms_instance *self, void *state, const ms_event *event)
{
    struct tally *tally = state;
    struct counts *counts = MS_TABLE_AT(&tally->processes, event->process->index, struct counts);
    ms_detail details[] = {{.key = "allocations", .integer = counts->allocations},
                           {.key = "inferred_frees", .integer = counts->inferred_frees}};
    if (counts->allocations)
        ms_report(self, &(ms_finding){.kind = "tally",
                                      .message = "marked blocks",
                                      .process = event->process,
                                      .blocks = (uint64_t)(counts->allocations - counts->frees),
                                      .details = details,
                                      .detail_count = MS_COUNT(details)});
}

static void open_tally(ms_instance *self, void *state)
{
    (void)state;
    ms_subscribe(self, MS_KIND(MS_ALLOC) | MS_KIND(MS_FREE), count);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), report);
}

static void close_tally(ms_instance *self, void *state)
{
    (void)self;
    ms_table_free(&((struct tally *)state)->processes);
}

MS_PLUGIN(.name = "tally", .help = "Counts marked blocks", .role = MS_ANALYZER,
          .state_size = sizeof(struct tally), .open = open_tally, .close = close_tally);
