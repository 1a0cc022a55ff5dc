/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_DECOMPOSE_H
#define MS_DECOMPOSE_H

#include "../../common/analyzers/analysis.h"

#include <string.h>

/* An open scope of a thread. Equal nestings are one object. */
struct scope {
    struct scope *outer; /* NULL outside all scopes */
    const ms_name *category;
    const ms_name *name;
    ms_map inner;    /* by category and name */
    ms_map accounts; /* by pool and labels */
    struct scope *next;
};

struct amount {
    uint64_t bytes;
    uint64_t blocks;
};

/* The parts of a serving job's budget. */
enum budget_part { OTHER_PART, WEIGHTS, KV_CACHE, GRAPHS, COMMUNICATION, ACTIVATIONS, PART_COUNT };

/* What a site's stack says of its blocks. Equal ones are one object. */
struct purpose {
    ms_purpose told;
    bool tells;         /* anything at all */
    bool given_by_user; /* its use, through the option `purposes` */
    struct purpose *next;
};

struct user_pattern {
    char *owner; /* holds the other two as well */
    const char *file;
    const char *function;
};

#define MAX_LAYER_GROUPS 8
#define MIN_SAVING_PART 20 /* of the peak */

/* The numbered children of one module, and the pool's figures if they were checkpointed. */
struct layer_group {
    const ms_name *list;
    uint64_t peak_bytes;
    uint64_t absent_bytes; /* live now, but not in that case */
    uint64_t input_bytes;  /* the reverse: a checkpoint keeps its layer's input */
    uint64_t ever_absent_bytes;
    uint64_t recomputed_bytes;
    const char *remedy; /* NULL before the first call */
};

/* A pool's bytes after an allocation, at which some gradients may not be labelled yet. */
struct level {
    uint64_t block_id;
    uint64_t bytes;
    uint64_t gradient_bytes;
    uint64_t bucket_bytes;
    uint64_t found_before; /* `found_bytes` of the settings then */
    uint64_t found_bytes;  /* of gradients that were labelled later, and are live from here on */
};

/* What settings.c knows of a pool. A peak is 0 until its setting is seen to apply. */
struct settings {
    bool is_followed;
    uint64_t output_bytes; /* of the Trainer's evaluation */
    uint64_t preprocessed_peak;
    uint64_t gradient_bytes;
    uint64_t bucket_bytes;
    uint64_t view_peak;
    MS_ARRAY(struct level) levels; /* above that peak, since the last forward pass */
    uint64_t found_bytes;
    uint64_t settled_block_id;
};

/* The blocks of a pool that have the same scope, purpose and labels. */
struct account {
    struct amount live;
    ms_peak_share peak_bytes; /* at the device's peak */
    ms_peak_share peak_blocks;
    ms_peak_share pool_peak_bytes; /* at the peak of the pool alone */
    struct pool_usage *in_pool;
    struct scope *scope;
    const struct purpose *purpose; /* NULL for a cache */
    enum budget_part part;
    struct layer_group *group; /* these two for the activations of a numbered layer */
    const ms_name *layer;
    uint64_t *total; /* of the pool's settings, that its bytes count towards; or NULL */
    const ms_label *labels;
    const ms_label *owner;    /* made on first use */
    const ms_label *labelled; /* all labels of the block that was last given it */
    /* Of nested blocks: the account of the blocks that they lie in, if there are any. */
    struct account *container;
    bool accessed;           /* by an ATen operator */
    struct account *variant; /* the next that differs only in those two, or in purpose */
    struct account *next;
};

/* What a pool takes of its device. */
struct pool_usage {
    const ms_pool *pool;
    struct device_usage *usage;
    struct account *recent;
    uint64_t used;        /* by its blocks, except those charged to another pool */
    uint64_t holding;     /* its share of the device: what is used, and its cache */
    uint64_t peak_serial; /* follows the pool's, after the block that made the peak is counted */
    uint64_t peak_block_id;
    bool holds_tensors;
    bool pooled;     /* takes memory from the device in segments */
    bool caches;     /* is a system pool that reports a reserve */
    bool labels_all; /* also blocks of which nothing is known get an owner label */
    struct account cache;
    struct layer_call *call; /* that is running, or NULL */
    size_t group_count;
    struct layer_group groups[MAX_LAYER_GROUPS];
    struct settings settings;
    struct pool_usage *next;
};

/* A device of a process. Its peak is its largest footprint, and at that, the most in use. */
struct device_usage {
    uint64_t footprint;
    uint64_t pooled_use;
    uint64_t nested_use;
    uint64_t peak_footprint;
    uint64_t peak_pooled_use;
    uint64_t peak_nested_use;
    uint64_t peak_serial;
    uint64_t peak_block_id; /* the newest block then */
    uint64_t peak_time;
    uint32_t peak_step;
    ms_device device;

    uint64_t activations;
    uint64_t most_activations;

    uint64_t untraced;
    uint64_t untraced_at_peak;
    uint64_t sample_time;
    uint64_t sample_serial; /* the peak that untraced_at_peak belongs to */

    struct pool_usage *pools;
    struct account *accounts;
    struct device_usage *next;
};

struct decompose {
    int64_t top;
    int64_t top_modules;
    ms_list purposes;

    ms_instance *self;
    ms_table accounts; /* by block: struct account *, NULL for a segment */
    ms_table pools;    /* by pool */
    ms_table devices;  /* by process: the first struct device_usage * */
    ms_table scopes;   /* by thread: the innermost struct scope *, or NULL */
    ms_table sites;    /* by site: const struct purpose *, or NULL */
    struct purpose *known_purposes;
    MS_ARRAY(struct user_pattern) user_patterns;
    struct scope no_scope;
    uint64_t last_block_id;
    const ms_name *aten;
    const ms_name *module, *role, *user, *owner, *nn_module; /* keys of labels */
    ms_table kept;                                           /* by block, for checkpoint.c */
};

static inline struct device_usage **devices_of(struct decompose *d, const ms_process *process)
{
    return MS_TABLE_AT(&d->devices, process->index, struct device_usage *);
}

/* What the pool saves if its peak falls to `peak`; 0 if that is too little to report. */
static inline uint64_t notable_saving(const ms_pool *pool, uint64_t peak)
{
    uint64_t saving = excess(pool->peak_bytes, peak);
    return saving > pool->peak_bytes / MIN_SAVING_PART ? saving : 0;
}

/* accounts.c */
void accounts_open(struct decompose *d);
void accounts_forget(ms_instance *self, void *state, ms_process *process);
void accounts_close(struct decompose *d);

/* budget.c */
enum budget_part budget_part_of(struct decompose *d, const struct account *account);
void report_budget(struct decompose *d, const ms_process *process,
                   const struct device_usage *usage);

/* checkpoint.c */
void find_layer(struct decompose *d, struct account *account);
void checkpoint_alloc(struct decompose *d, const struct account *account, const ms_block *block);
/* `scope` is that of the thread that frees, or NULL. */
void checkpoint_free(struct decompose *d, const struct account *account, const ms_block *block,
                     const struct scope *scope);
void checkpoint_forget(struct decompose *d, struct pool_usage *in_pool);
void report_checkpoints(const struct decompose *d, const struct pool_usage *in_pool);

/* settings.c */
void find_setting(struct decompose *d, struct account *account);
void settings_alloc(const struct account *account, const ms_block *block);
void settings_relabel(const struct account *from, const struct account *to, const ms_block *block);
void settings_end(struct settings *settings);
void report_settings(const struct decompose *d, const struct pool_usage *in_pool);

/* modules.c */
/* Of the part of a path that begins here, if that is a number; else 0. */
size_t layer_number_length(const char *part);
void report_modules(const struct decompose *d, const struct pool_usage *in_pool);

/* purpose.c */
void purposes_open(struct decompose *d);
void purposes_close(struct decompose *d);
const struct purpose *purpose_of(struct decompose *d, const ms_site *site);
/* "forward", "backward", "optimizer", a phase of the program's own, or NULL. */
const char *account_phase(const struct account *account);
/* The label `role` of its blocks, or NULL. */
const char *account_role(const struct decompose *d, const struct account *account);
/* The account's use, unless its role says more. May be NULL. */
const char *account_use(const struct account *account, const char *role);

/* owner.c */
/* The innermost phase, or NULL. */
const char *scope_phase(const struct scope *scope);
/* `labels` with those of `added` that bear on the owner. */
const ms_label *owner_relabel(const struct decompose *d, const ms_label *labels,
                              const ms_label *added);
/* The `owner` label of the account's blocks. */
const ms_label *owner_label(ms_instance *self, struct account *account);

/* rows.c */
/* What no traced block explains at the device's peak. */
uint64_t untraced_at_peak(const struct device_usage *usage);
void report_owners(const struct decompose *d, const ms_process *process,
                   const struct device_usage *usage);

#endif
