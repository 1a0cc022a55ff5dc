/* SPDX-License-Identifier: Apache-2.0 */
/* The state of the caching allocator. Its lock is held for all that is declared here. */
#ifndef SIM_TORCH_NPU_BLOCKS_H
#define SIM_TORCH_NPU_BLOCKS_H

#include <sim/hal.h>
#include <sim/torch_npu.h>

#define MIB ((size_t)1 << 20)

enum block_state { FREE, USED, PENDING, UNMAPPED };

/* The blocks of a segment are neighbours in their pool's list, in address order. */
struct block {
    char *address;
    size_t size;
    enum block_state state;
    bool starts_segment;
    bool used_on_other_stream;
    size_t requested;
    struct pool *pool;
    struct block *previous, *next;
};

/* A request is served only from the pool of its device, stream, private pool and size class. */
struct pool {
    int device;
    void *stream;
    uint64_t private_pool;
    bool small;
    char *base;     /* of its expandable segment, or NULL */
    void **handles; /* of that segment's pieces */
    struct block *blocks;
    struct pool *next;
};

extern struct caching_stats stats[SIM_MAX_DEVICES];

void trace(enum caching_action action, const struct pool *pool, const void *address, size_t size);

/* Leaves the first `size` bytes in the block, and makes its next neighbour of the rest. */
void split(struct block *block, size_t size);
/* Joins a free or unmapped block with its neighbours in that state, and returns the result. */
struct block *coalesce(struct block *block);

/* A free block of at least `size` bytes in new memory, or NULL. */
struct block *add_segment(struct pool *pool, size_t size);
struct block *expand_segment(struct pool *pool, size_t size);
void release_free_memory(struct pool *pool);

#endif
