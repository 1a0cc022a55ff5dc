/* SPDX-License-Identifier: Apache-2.0 */
/* A model of the caching allocators of PyTorch for CUDA and of torch_npu, for one device. */
#ifndef MS_ALLOCATOR_MODEL_H
#define MS_ALLOCATOR_MODEL_H

#include "setting.h"

#define BLOCK_GRAIN 512
#define SMALL_LIMIT MIB /* larger blocks come from other segments */
#define SMALL_SEGMENT (2 * MIB)
#define NPU_PADDING 32

/* Which of two equal free blocks is taken, if they lie in different segments. */
enum tie_rule {
    TIES_BY_ADDRESS, /* needs the real addresses */
    TIES_TO_OLDEST,
    TIES_TO_NEWEST,
    TIES_SHUFFLED, /* each value from here on is another order */
};

struct model_rules {
    struct setting setting;
    uint64_t padding;      /* added to each request */
    bool unaligned;        /* the allocator is too old for the setting's alignment */
    uint32_t ties;         /* a tie_rule */
    uint64_t room;         /* the most that the driver gives the pool, or NO_LIMIT */
    uint64_t device_bytes; /* 0 if unknown */
};

/* Blocks are shared only within an arena: one stream of one pool. Arenas are numbered densely. */
struct arena {
    uint16_t number;
    bool private_pool; /* of a captured graph, which keeps its segments */
};

enum block_state { BLOCK_USED, BLOCK_FREE, BLOCK_UNMAPPED };

struct model_block {
    uint64_t address;
    uint64_t size;
    uint64_t segment_address;
    uint64_t tie_rank;
    uint64_t freed_at; /* the count of searches, for garbage collection */
    struct model_block *before;
    struct model_block *after; /* the neighbours in its segment */
    struct free_list *list;
    enum block_state state;
    /* Its place in a block_set, unless it is used. */
    uint32_t priority;
    struct model_block *parent, *children[2], *previous, *next;
};

struct model {
    struct model_rules rules;
    uint64_t reserved;
    uint64_t peak_reserved;
    uint64_t retries; /* how often a request had to empty the cache */

    struct free_list **lists; /* small and large for each arena; NULL until used */
    size_t list_count;
    uint64_t idle; /* reserved in segments that no request uses */
    uint64_t segments_made;
    uint64_t large_searches;
    struct model_block *spare_blocks;
    struct block_batch *batches;
};

/* A model starts as (struct model){rules}. */
void model_close(struct model *model);

/* The size of the block that a request needs. */
uint64_t model_round(const struct model_rules *rules, uint64_t requested);

/* Returns NULL when out of memory. If the request needs a new segment, that starts at `address`. */
struct model_block *model_alloc(struct model *model, uint64_t requested, struct arena arena,
                                uint64_t address);
void model_free(struct model *model, struct model_block *block);
void model_empty_cache(struct model *model);

/*
 * These three copy a known state into the model, with no rule applied. They fail if the addresses
 * are not in the state that it needs.
 */
void model_put_segment(struct model *model, struct arena arena, bool small, uint64_t address,
                       uint64_t size);
struct model_block *model_put_block(struct model *model, struct arena arena, uint64_t address,
                                    uint64_t size);
bool model_drop_segment(struct model *model, uint64_t address, uint64_t size);
/* Adds or removes free segments that are in no list. Emptying the cache releases them. */
void model_change_idle(struct model *model, int64_t bytes);

#endif
