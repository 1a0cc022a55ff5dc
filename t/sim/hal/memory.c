/* SPDX-License-Identifier: Apache-2.0 */
/* halMemAlloc() and halMemFree(). The block freed last is reused first, whichever thread asks. */
#include "memory.h"

#define SMALLEST_CLASS 9
#define LARGEST_CLASS 44
#define CHUNK ((size_t)16 << 20)
#define BUCKET_BITS 16

struct block {
    void *address;
    uint64_t size; /* 0 while it is free */
    uint32_t device;
    uint32_t size_class;
    bool huge;
    struct block *next_in_bucket;
    struct block *next_free;
    struct block *older;
};

struct arena {
    char *next;
    size_t left;
};

static struct block *buckets[1 << BUCKET_BITS];
static struct block *all_blocks;
static struct block *free_lists[LARGEST_CLASS + 1];
static struct arena records, contents;

static struct block **bucket_of(const void *address)
{
    return &buckets[(uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

static void *carve(struct arena *arena, size_t size)
{
    if (size >= CHUNK)
        return pages_take(size);
    if (size > arena->left) {
        char *chunk = pages_take(CHUNK);
        if (!chunk)
            return NULL;
        *arena = (struct arena){chunk, CHUNK};
    }
    arena->left -= size;
    arena->next += size;
    return arena->next - size;
}

static struct block *take_block(uint64_t size)
{
    if (size > UINT64_C(1) << LARGEST_CLASS)
        return NULL;
    uint32_t size_class = 64 - __builtin_clzll((size - 1) | ((1 << SMALLEST_CLASS) - 1));
    struct block *block = free_lists[size_class];
    if (block) {
        free_lists[size_class] = block->next_free;
        return block;
    }
    void *address = carve(&contents, (size_t)1 << size_class);
    block = address ? carve(&records, sizeof(*block)) : NULL;
    if (!block)
        return NULL;
    struct block **bucket = bucket_of(address);
    *block = (struct block){.address = address, .size_class = size_class, .older = all_blocks};
    all_blocks = block;
    block->next_in_bucket = *bucket;
    return *bucket = block;
}

int halMemAllocInner(void **address, uint64_t size, uint64_t flag)
{
    if (!address || !size)
        return HAL_INVALID;
    uint32_t kind = flag >> 10 & 15;
    uint32_t device = kind == HAL_KIND_HOST || kind == HAL_KIND_HOST_UVA ? ON_HOST : flag & 0x3ff;
    bool huge = flag & (HAL_HUGE | HAL_GIANT);
    hal_lock();
    int result = capacity_charge(device, size, huge);
    if (result != HAL_OK)
        return hal_unlock(result);
    struct block *block = take_block(size);
    if (!block) {
        capacity_refund(device, size, huge);
        return hal_unlock(HAL_OUT_OF_MEMORY);
    }
    block->size = size;
    block->device = device;
    block->huge = huge;
    *address = block->address;
    return hal_unlock(HAL_OK);
}

static void give_block(struct block *block)
{
    capacity_refund(block->device, block->size, block->huge);
    block->size = 0;
    block->next_free = free_lists[block->size_class];
    free_lists[block->size_class] = block;
}

int halMemFreeInner(void *address)
{
    hal_lock();
    struct block *block = *bucket_of(address);
    while (block && block->address != address)
        block = block->next_in_bucket;
    if (!block || !block->size)
        return hal_unlock(HAL_INVALID);
    give_block(block);
    return hal_unlock(HAL_OK);
}

int halDeviceClose(uint32_t device, const void *how)
{
    hal_lock();
    for (struct block *block = all_blocks; block; block = block->older)
        if (block->size && block->device == device)
            give_block(block);
    physicals_close(device);
    return hal_unlock(HAL_OK);
}

int drvMemGetAttribute(const void *address, uint32_t *type)
{
    enum { PINNED = 0x8, ON_DEVICE = 0x10, USER_MALLOC = 0x80 };
    hal_lock();
    *type = is_reserved(address) ? ON_DEVICE : USER_MALLOC;
    for (const struct block *block = all_blocks; block; block = block->older)
        if ((uintptr_t)address - (uintptr_t)block->address < block->size)
            *type = block->device == ON_HOST ? PINNED : ON_DEVICE;
    return hal_unlock(HAL_OK);
}

int halMemAlloc(void **address, uint64_t size, uint64_t flag)
{
    return halMemAllocInner(address, size, flag);
}

int halMemFree(void *address)
{
    return halMemFreeInner(address);
}
