/* SPDX-License-Identifier: Apache-2.0 */
/* Works out the size of a block from its request, by the rules of PyTorch's allocator. */
#include "snapshot.h"

#include <sys/param.h>

static uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static uint64_t rounded_request(const struct rounding *rounding, uint64_t request)
{
    uint64_t size = MAX(request + rounding->padding, 1);
    int power = 63 - __builtin_clzll(size), octave = power - __builtin_ctzll(MAX_SMALL);
    uint64_t divisions =
        rounding->divisions[MIN((size_t)MAX(octave, 0), MS_COUNT(rounding->divisions) - 1)];
    bool divided = divisions > 1 && divisions < size / MIN_BLOCK;
    return round_up(size, divided ? (UINT64_C(1) << power) / divisions : MIN_BLOCK);
}

/*
 * An event has only the request. A large block also keeps the free space after it, if that is too
 * small to be a large block itself. The next block is then larger than that, so one look finds it.
 */
uint64_t block_size(const struct snapshot *snapshot, const struct device *device, uint64_t address,
                    uint64_t request)
{
    if (snapshot->rounding.none)
        return request;
    uint64_t size = rounded_request(&snapshot->rounding, request), end = address + size;
    const struct range *segment =
        size > MAX_SMALL ? ranges_find(&device->segments, address, address + 1) : NULL;
    if (!segment || segment_entry(segment)->action >= ACTION_SEGMENT_MAP || end >= segment->end)
        return size;
    uint64_t max_split = snapshot->rounding.max_split_size;
    if (segment->end - end <= MAX_SMALL || (max_split && size >= max_split))
        return segment->end - address;
    const ms_block *next =
        ms_block_in(snapshot->thread->process, snapshot->pool_allocator, end + MAX_SMALL);
    return next && next->address > end ? next->address - address : size;
}
