/* SPDX-License-Identifier: Apache-2.0 */
#include "ledger/ledger.h"

#include <stdlib.h>
#include <string.h>

#define MAX_PROGRAMS 256
#define STACKS_PER_CACHED_SITE 16

/* ---- Totals ---- */

struct ms_folded_program *ms_folded_program_of(struct ms_ledger *ledger, const char *command)
{
    struct ms_folds *folds = &ledger->folds;
    const ms_name *name = ms_intern_bytes(ledger->core, command, strcspn(command, " "));
    for (size_t at = 0; at < folds->programs.count; at++)
        if (folds->programs.items[at].name == name || at == MAX_PROGRAMS)
            return &folds->programs.items[at];
    if (folds->programs.count == MAX_PROGRAMS)
        name = ms_intern(ledger->core, "other");
    struct ms_folded_program *added = MS_ARRAY_PUSH(folds->programs);
    *added = (struct ms_folded_program){name};
    return added;
}

void ms_folded_pool_add(struct ms_folded_program *program, const struct ms_folded_pool *pool)
{
    size_t at = 0;
    while (at < program->pools.count && program->pools.items[at].allocator != pool->allocator)
        at++;
    if (at == program->pools.count)
        *MS_ARRAY_PUSH(program->pools) = (struct ms_folded_pool){pool->allocator};
    struct ms_folded_pool *total = &program->pools.items[at];
    total->allocations += pool->allocations;
    total->frees += pool->frees;
    total->unmatched_frees += pool->unmatched_frees;
    total->live_bytes += pool->live_bytes;
    total->peak_bytes = pool->peak_bytes > total->peak_bytes ? pool->peak_bytes : total->peak_bytes;
}

static void add_process(struct ms_folded_program *program, const ms_process *process)
{
    bool allocated = false;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
        ms_folded_pool_add(program, &(struct ms_folded_pool){pool->allocator, pool->allocations,
                                                             pool->frees, pool->unmatched_frees,
                                                             pool->live_bytes, pool->peak_bytes});
        allocated |= pool->allocations > 0;
    }
    program->processes++;
    program->allocating += allocated;
    program->failed += ms_process_failed(process);
    program->findings += ms_state_of(process)->finding_count;
}

/* ---- Indexes ---- */

void ms_table_bind(ms_instance *self, ms_table *table, ms_table_key key, size_t entry_size)
{
    *MS_ARRAY_PUSH(self->ledger->folds.tables) = (struct ms_bound_table){table, key, entry_size};
}

static void clear_entries(const struct ms_folds *folds, ms_table_key key, uint32_t index)
{
    for (size_t at = 0; at < folds->tables.count; at++) {
        const struct ms_bound_table *bound = &folds->tables.items[at];
        void *entry = bound->key == key ? ms_bound_entry(bound, index) : NULL;
        if (entry)
            memset(entry, 0, bound->entry_size);
    }
}

static void release_index(struct ms_folds *folds, ms_table_key key, uint32_t index)
{
    clear_entries(folds, key, index);
    *MS_ARRAY_PUSH(folds->spare[key]) = index;
}

/* Only a walk over all stacks finds those that point to a site, so it is done for many at once. */
static void release_sites(struct ms_ledger *ledger)
{
    struct ms_folds *folds = &ledger->folds;
    struct ms_interned *interned = &ledger->interned;
    if (folds->cached_sites.count <= interned->stack_count / STACKS_PER_CACHED_SITE)
        return;
    for (uint32_t index = 1; index <= interned->stack_count; index++) {
        struct ms_stack_node *node = MS_TABLE_AT(&interned->stacks, index, struct ms_stack_node);
        if (node->site && !node->site->pool)
            node->site = NULL;
    }
    while (folds->cached_sites.count)
        release_index(folds, MS_PER_SITE, folds->cached_sites.items[--folds->cached_sites.count]);
}

static void release_indexes(struct ms_process_state *process)
{
    struct ms_folds *folds = &process->ledger->folds;
    for (const struct ms_pool_state *pool = process->pools; pool; pool = pool->next) {
        for (ms_site *site = pool->public.sites; site; site = site->next) {
            site->pool = NULL;
            *MS_ARRAY_PUSH(folds->cached_sites) = site->index;
        }
        release_index(folds, MS_PER_POOL, pool->public.index);
    }
    release_sites(process->ledger);
    size_t cursor = 0;
    for (const ms_thread *thread; (thread = ms_map_next(&process->threads, &cursor));)
        release_index(folds, MS_PER_THREAD, thread->index);
    release_index(folds, MS_PER_PROCESS, process->public.index);
}

/* ---- The process ---- */

static void unlink_process(struct ms_ledger *ledger, const ms_process *process)
{
    ms_process *before = NULL;
    for (ms_process *at = ledger->first_process; at != process; at = at->next)
        before = at;
    *(before ? &before->next : &ledger->first_process) = process->next;
    if (ledger->last_process == process)
        ledger->last_process = before;
    for (ms_process *later = process->next; later; later = later->next)
        later->position--;
}

void ms_process_keep(const ms_process *process)
{
    ms_state_of(process)->kept = true;
}

void ms_process_fold(ms_process *process)
{
    struct ms_process_state *state = ms_state_of(process);
    struct ms_ledger *ledger = state->ledger;
    add_process(ms_folded_program_of(ledger, process->command->text), process);
    release_indexes(state);
    unlink_process(ledger, process);
    memset(ledger->segment_spans, 0, sizeof ledger->segment_spans);
    ms_process_free_parts(process);
    free(ledger->folds.last);
    ledger->folds.last = process;
}

void ms_folds_free(struct ms_folds *folds)
{
    for (size_t at = 0; at < folds->programs.count; at++)
        free(folds->programs.items[at].pools.items);
    for (size_t key = 0; key < MS_COUNT(folds->spare); key++)
        free(folds->spare[key].items);
    free(folds->programs.items);
    free(folds->tables.items);
    free(folds->cached_sites.items);
    free(folds->last);
}
