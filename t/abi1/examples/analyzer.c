/* SPDX-License-Identifier: Apache-2.0 */
#include <memscope/plugin.h>
#include <stdlib.h>

struct largest {
    uint64_t min_bytes;
    ms_table findings; /* one for each pool */
};

static void on_alloc(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct largest *largest = state;
    ms_finding *best = MS_TABLE_AT(&largest->findings, event->pool->index, ms_finding);
    if (event->size > best->bytes && event->size >= largest->min_bytes)
        *best = (ms_finding){.bytes = event->size, .stack = event->stack, .pool = event->pool};
}

static void start(ms_instance *self, void *state)
{
    (void)state;
    ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
}

static void report(ms_instance *self, void *state)
{
    ms_table *findings = &((struct largest *)state)->findings;
    for (ms_process *process = ms_processes(self); process; process = process->next)
        for (ms_pool *pool = process->pools; pool; pool = pool->next) {
            ms_finding *best = MS_TABLE_AT(findings, pool->index, ms_finding);
            char *message = ms_format("%s is the largest block of %s",
                                      ms_bytes_text(best->bytes).text, pool->allocator->name->text);
            best->kind = "largest";
            best->severity = MS_ADVICE;
            best->message = message;
            best->blocks = 1;
            if (best->bytes)
                ms_report(self, best);
            free(message);
        }
    ms_table_free(findings);
}

static const ms_option options[] = {
    {"min_bytes", MS_OPTION_BYTES, offsetof(struct largest, min_bytes), .initial = "0",
     .help = "smaller blocks are not reported"},
    {0},
};

MS_PLUGIN(.name = "largest", .help = "reports each pool's largest block", .role = MS_ANALYZER,
          .state_size = sizeof(struct largest), .options = options,
          .findings = (const char *const[]){"largest", NULL}, .open = start, .finish = report);
