/* SPDX-License-Identifier: Apache-2.0 */
/* A best-fit caching allocator, with PyTorch's segment sizes and its rule for splitting. */
#include "report.h"

#include <sim/acl.h>
#include <sim/hal.h>
#include <sim/torch_npu.h>

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#define DOMAIN "ptaCaching"
#define MIB ((size_t)1 << 20)
#define GRAIN 512
#define PADDING 32

/* All blocks form one list, in which those of a segment are neighbours in address order. */
struct block {
    char *address;
    size_t size;
    int device;
    bool starts_segment;
    bool small;
    bool used;
    struct block *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *blocks;
static uint64_t reserved[SIM_MAX_DEVICES];

static void insert(struct block **place, struct block block)
{
    block.next = *place;
    *place = malloc(sizeof(block));
    if (!*place)
        abort();
    **place = block;
}

static void unlink_block(struct block **place)
{
    struct block *block = *place;
    *place = block->next;
    free(block);
}

static struct block *best_fit(int device, size_t size)
{
    struct block *best = NULL;
    for (struct block *block = blocks; block; block = block->next)
        if (!block->used && block->device == device && block->small == (size <= MIB) &&
            block->size >= size && (!best || block->size <= best->size))
            best = block;
    return best;
}

static struct block *add_segment(int device, size_t request)
{
    size_t size = request <= MIB       ? 2 * MIB
                  : request < 10 * MIB ? 20 * MIB
                                       : round_up(request, 2 * MIB);
    void *address;
    if (aclrtMallocAlign32(&address, size, ACL_MEM_MALLOC_HUGE_FIRST))
        return NULL;
    reserved[device] += size;
    insert(&blocks, (struct block){address, size, device, true, request <= MIB});
    return blocks;
}

/* Nothing is reported: the tool learns the new total with the next event. */
static void release_free_segments(void)
{
    for (struct block **place = &blocks; *place;) {
        struct block *block = *place;
        if (block->used || !block->starts_segment ||
            (block->next && !block->next->starts_segment)) {
            place = &block->next;
            continue;
        }
        aclrtFree(block->address);
        reserved[block->device] -= block->size;
        unlink_block(place);
    }
}

static void *hand_out(struct block *block, size_t size)
{
    size_t rest = block->size - size;
    if (block->small ? rest >= GRAIN : rest > MIB) {
        insert(&block->next,
               (struct block){block->address + size, rest, block->device, false, block->small});
        block->size = size;
    }
    block->used = true;
    report_reserved(DOMAIN, block->device, block->address, reserved[block->device]);
    report_region(DOMAIN, block->device, block->address, block->size);
    return block->address;
}

void *caching_malloc(size_t size)
{
    int32_t device;
    if (aclrtGetDevice(&device))
        return NULL;
    size = round_up(size + PADDING, GRAIN);
    pthread_mutex_lock(&lock);
    struct block *block = best_fit(device, size);
    if (!block)
        block = add_segment(device, size);
    if (!block) {
        release_free_segments();
        block = add_segment(device, size);
    }
    void *address = block ? hand_out(block, size) : NULL;
    pthread_mutex_unlock(&lock);
    return address;
}

static void absorb_next(struct block *block)
{
    if (block && !block->used && block->next && !block->next->used &&
        !block->next->starts_segment) {
        block->size += block->next->size;
        unlink_block(&block->next);
    }
}

void caching_free(void *address)
{
    pthread_mutex_lock(&lock);
    struct block *block = blocks, *before = NULL;
    for (; block && block->address != address; block = block->next)
        before = block;
    if (!block || !block->used)
        abort();
    block->used = false;
    report_reserved(DOMAIN, block->device, address, reserved[block->device]);
    report_release(DOMAIN, address);
    absorb_next(block);
    absorb_next(before);
    pthread_mutex_unlock(&lock);
}

void caching_empty(void)
{
    pthread_mutex_lock(&lock);
    release_free_segments();
    pthread_mutex_unlock(&lock);
}
