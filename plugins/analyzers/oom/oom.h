/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_OOM_H
#define MS_OOM_H

#include "../../common/analyzers/capacity.h"
#include "../../common/analyzers/retention.h"

#include <jansson.h>

/* A request that failed, or with no size, the last state of a process that was killed. */
struct request {
    const ms_process *process;
    const ms_thread *thread;
    const ms_pool *pool; /* or NULL */
    ms_device device;
    uint64_t size;
    uint64_t time;
    uint32_t step;
    const ms_stack *stack;
    const ms_label *labels;
    const ms_name *call;
    uint32_t killer; /* the pid, where the job itself sent the SIGKILL */
};

/* What was made of it, at the time. */
struct diagnosis {
    const char *cause;
    char *message;
    const ms_pool *pool; /* the one that holds the most */
    const ms_stack *stack;
    json_t *details;
};

struct failure {
    struct request request;
    struct diagnosis diagnosis;
    uint64_t changes; /* of the process's pools, when it was diagnosed */
    uint64_t count;
    unsigned bystanders; /* small allocations since */
};

struct oom {
    int64_t top;

    struct retention retention;
    ms_map capacities;
    ms_table killers;              /* uint32_t, by process */
    ARRAY(struct failure) pending; /* a retry may yet succeed */
    ARRAY(struct failure) confirmed;
};

struct span {
    uint64_t address;
    uint64_t size;
};

struct segment {
    struct span span;
    size_t first_block;
    size_t block_count;
    uint64_t free_bytes;
    uint64_t largest_hole;
    bool mapped; /* a piece of an expandable segment */
};

/* Where a pool's blocks lie in its segments. */
struct layout {
    const ms_pool *pool;
    ARRAY(const ms_block *) blocks; /* by address */
    ARRAY(struct segment) segments;
    uint64_t reserved;
    uint64_t largest_hole;
    bool estimated; /* the segments were not traced, and are guessed from the blocks */
};

/* The bytes that are put down to a site or a name. */
struct share {
    const ms_site *site;
    const ms_stack *stack;
    const char *name;
    uint64_t blocks;
    uint64_t bytes;
    uint64_t pinned_bytes;
};

typedef ARRAY(struct share) share_list;

/* layout.c */
struct layout layout_of(ms_instance *self, const struct oom *oom, const ms_pool *pool,
                        uint64_t request);
/* The sites whose blocks keep free bytes from going back to the device, the worst first. */
share_list layout_pins(const struct layout *layout);
json_t *layout_json(struct layout *layout);
void layout_free(struct layout *layout);

/* holders.c */
/* Counts the block into the share under `key`, which starts as `like`. */
struct share *share_add(ms_map *shares, uint64_t key, struct share like, const ms_block *block);
/* Empties the map into a list. */
share_list shares_listed(ms_map *shares);
/* The lists below leave out segments, which are counted through their pool. */
share_list holders_by_site(const struct oom *oom, const struct request *request);
/* Other modules, other processes and what is not traced, the largest first. */
share_list holders_outside(ms_instance *self, const struct oom *oom, const struct request *request,
                           const ms_pool *pool);
json_t *shares_json(const share_list *shares, size_t limit);
void add_block_lists(json_t *details, const struct oom *oom, const struct request *request);

/* diagnose.c */
struct diagnosis diagnose(ms_instance *self, struct oom *oom, const struct request *request);

#endif
