/* SPDX-License-Identifier: Apache-2.0 */
#include "remap.h"

#include <memscope/plugin.h>

struct heap {
    ms_table remaps_traced; /* a bool for each thread */
};

static void follow_remap(ms_instance *self, void *state, const ms_message *message)
{
    struct heap *heap = state;
    const struct remap_message *remap = message->data;
    if (message->size != sizeof *remap)
        return;
    const ms_allocator *mappings = ms_allocator_get(self, MMAP_POOL, NULL, MS_LEVEL_SYSTEM);
    bool *traced = MS_TABLE_AT(&heap->remaps_traced, message->thread->index, bool);
    if (!remap->size)
        *traced = ms_block_in(message->thread->process, mappings, remap->address);
    else if (*traced)
        ms_publish(self, &(ms_event){.kind = MS_ALLOC,
                                     .device = MS_CPU,
                                     .time = message->time,
                                     .thread = message->thread,
                                     .allocator = mappings,
                                     .address = remap->address,
                                     .size = remap->size,
                                     .stack = message->stack});
}

static void close_heap(ms_instance *self, void *state)
{
    (void)self;
    ms_table_free(&((struct heap *)state)->remaps_traced);
}

MS_PLUGIN(.name = "heap", .help = "the malloc family as pool HEAP, and anonymous mmap as pool MMAP",
          .role = MS_SOURCE, .state_size = sizeof(struct heap), .probe = "heap-probe.so",
          .receive = follow_remap, .close = close_heap);
