/* SPDX-License-Identifier: Apache-2.0 */
/* What is left of folded processes: totals by program, and indexes to use again. */
#ifndef MS_LEDGER_FOLD_H
#define MS_LEDGER_FOLD_H

#include <memscope/plugin.h>

struct ms_ledger;

struct ms_folded_pool {
    const ms_allocator *allocator;
    uint64_t allocations;
    uint64_t frees;
    uint64_t unmatched_frees;
    uint64_t live_bytes;
    uint64_t peak_bytes; /* the highest of any one pool */
};

struct ms_folded_program {
    const ms_name *name;
    uint64_t processes;
    uint64_t allocating; /* those of them that allocated anything */
    uint64_t failed;     /* by a signal or a status other than 0 */
    uint64_t findings;
    MS_ARRAY(struct ms_folded_pool) pools;
};

struct ms_bound_table {
    ms_table *table;
    ms_table_key key;
    size_t entry_size;
};

/* NULL if the table has not grown to it. */
static inline void *ms_bound_entry(const struct ms_bound_table *bound, uint32_t index)
{
    size_t page = index / MS_TABLE_PAGE;
    bool exists = page < bound->table->page_count && bound->table->pages[page];
    return exists ? ms_table_at(bound->table, index, bound->entry_size) : NULL;
}

typedef MS_ARRAY(uint32_t) ms_index_list;

struct ms_folds {
    MS_ARRAY(struct ms_folded_program) programs;
    MS_ARRAY(struct ms_bound_table) tables;
    ms_index_list spare[MS_PER_SITE + 1]; /* by ms_table_key */
    ms_index_list cached_sites;           /* of folded pools; a stack may still point to them */
    ms_process *last; /* not freed yet, as the caller that ended it may still read it */
};

/* A spare index, or else the next of `*count`. */
static inline uint32_t ms_index_take(struct ms_folds *folds, ms_table_key key, uint32_t *count)
{
    ms_index_list *spare = &folds->spare[key];
    return spare->count ? spare->items[--spare->count] : (*count)++;
}

/* Adds it, if it is new. */
struct ms_folded_program *ms_folded_program_of(struct ms_ledger *ledger, const char *command);
void ms_folded_pool_add(struct ms_folded_program *program, const struct ms_folded_pool *pool);
/* Adds a released process to the totals, and removes it with its threads, pools and sites. */
void ms_process_fold(ms_process *process);
void ms_folds_free(struct ms_folds *folds);

#endif
