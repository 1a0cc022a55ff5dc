/* SPDX-License-Identifier: Apache-2.0 */
/* The collector's half of the heap source: its option, and the effects of mremap and mprotect. */
#include "../../common/ranges.h"
#include "protocol.h"

#include <memscope/plugin.h>
#include <memscope/shards.h>

#include <inttypes.h>
#include <stdlib.h>

/* What a thread's latest mremap() was called on. */
struct remap {
    bool is_block;
    bool is_reservation;
};

struct heap {
    uint64_t sample;

    const ms_allocator *mappings;
    ms_table remaps;       /* struct remap for each thread */
    ms_table reservations; /* struct ranges for each process: anonymous, with PROT_NONE */
};

static struct ranges *reservations_of(struct heap *heap, const ms_process *process)
{
    return MS_TABLE_AT(&heap->reservations, process->index, struct ranges);
}

static void publish(ms_instance *self, const struct heap *heap, const ms_message *message,
                    ms_kind kind, struct range range)
{
    ms_publish(self, &(ms_event){.kind = kind,
                                 .flags = kind == MS_FREE ? MS_EVENT_SPAN : 0,
                                 .device = MS_CPU,
                                 .time = message->time,
                                 .thread = message->thread,
                                 .allocator = heap->mappings,
                                 .address = range.begin,
                                 .size = range.end - range.begin,
                                 .stack = message->stack});
}

/* Where the adjacent blocks at the start of the range end. That is its start if there are none. */
static uint64_t end_of_blocks(const struct heap *heap, ms_process *process, struct range range)
{
    while (range.begin < range.end) {
        const ms_block *block = ms_block_in(process, heap->mappings, range.begin);
        if (!block || !block->size)
            return range.begin;
        range.begin = block->address + block->size;
    }
    return range.end;
}

/* The range's blocks become reservations again, up to the first address that is not traced. */
static void decommit(ms_instance *self, struct heap *heap, const ms_message *message,
                     struct range range)
{
    ms_process *process = message->thread->process;
    struct ranges *reservations = reservations_of(heap, process);
    while (range.begin < range.end) {
        struct range blocks = {range.begin, end_of_blocks(heap, process, range)};
        if (blocks.begin < blocks.end) {
            publish(self, heap, message, MS_FREE, blocks);
            ranges_add(reservations, blocks);
        }
        const struct range *reserved = ranges_find(reservations, blocks.end, blocks.end + 1);
        if (!reserved)
            return;
        range.begin = reserved->end;
    }
}

static void follow_mapping(ms_instance *self, void *state, const ms_message *message)
{
    struct heap *heap = state;
    const struct mapping_message *mapping = message->data;
    if (message->size != sizeof *mapping || mapping->address + mapping->size <= mapping->address)
        return;
    ms_process *process = message->thread->process;
    struct ranges *reservations = reservations_of(heap, process);
    struct range range = {mapping->address, mapping->address + mapping->size};
    struct remap *remap = MS_TABLE_AT(&heap->remaps, message->thread->index, struct remap);
    switch (mapping->call) {
    case MAPPING_BEFORE_REMAP:
        remap->is_block = ms_block_in(process, heap->mappings, range.begin);
        remap->is_reservation =
            ranges_remove(reservations, range.begin, range.end) == mapping->size;
        break;
    case MAPPING_REMAPPED:
        ranges_remove(reservations, range.begin, range.end);
        if (remap->is_block)
            publish(self, heap, message, MS_ALLOC, range);
        else if (remap->is_reservation)
            ranges_add(reservations, range);
        break;
    case MAPPING_NOT_REMAPPED:
        if (remap->is_reservation)
            ranges_add(reservations, range);
        break;
    case MAPPING_RESERVED:
        ranges_add(reservations, range);
        break;
    case MAPPING_UNMAPPED:
        ranges_remove(reservations, range.begin, range.end);
        break;
    case MAPPING_PROTECTED:
        decommit(self, heap, message, range);
        break;
    case MAPPING_UNPROTECTED:
        for (struct range committed; ranges_take(reservations, range, &committed);)
            publish(self, heap, message, MS_ALLOC, committed);
        break;
    default:
        break;
    }
}

static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    ranges_free(reservations_of(state, event->process));
}

static void open_heap(ms_instance *self, void *state)
{
    struct heap *heap = state;
    if (heap->sample &&
        (heap->sample < MIN_SAMPLE_INTERVAL || heap->sample > MAX_SAMPLE_INTERVAL)) {
        ms_fail(self, "sample must be 0, or from %s to %s", ms_bytes_text(MIN_SAMPLE_INTERVAL).text,
                ms_bytes_text(MAX_SAMPLE_INTERVAL).text);
        return;
    }
    char *interval = ms_format("%" PRIu64, heap->sample);
    ms_program_setenv(self, SAMPLE_VARIABLE, interval);
    free(interval);
    heap->mappings = ms_allocator_get(self, MMAP_POOL, NULL, MS_LEVEL_SYSTEM);
    ms_table_bind(self, &heap->remaps, MS_PER_THREAD, sizeof(struct remap));
    ms_allow_shards(self, NULL, NULL);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
}

static void close_heap(ms_instance *self, void *state)
{
    struct heap *heap = state;
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        ranges_free(reservations_of(heap, process));
    ms_table_free(&heap->reservations);
    ms_table_free(&heap->remaps);
}

static const ms_option options[] = {
    {"sample", MS_OPTION_BYTES, offsetof(struct heap, sample), "0",
     "trace one small block in this many bytes, and every block of this size or more; 0 traces "
     "every block of malloc"},
    {0},
};

MS_PLUGIN(.name = "heap",
          .help = "the malloc family as pool HEAP, Python's small objects as pool PYTHON, and "
                  "anonymous mmap as pool MMAP",
          .role = MS_SOURCE, .flags = MS_PLUGIN_ALLOWS_FOLDING, .state_size = sizeof(struct heap),
          .options = options, .probe = "heap-probe.so", .open = open_heap,
          .receive = follow_mapping, .close = close_heap);
