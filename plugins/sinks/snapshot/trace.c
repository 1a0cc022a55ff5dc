/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The viewers undo the events from the last state, so every block must lie in a segment of its own
 * stream for as long as it lives. A block that has no segment gets one of its own size.
 */
#include "trace.h"

#include <stdlib.h>
#include <sys/param.h>

#define SMALL_SEGMENT (2 << 20)

/* The data of a range. */
struct facts {
    const ms_stack *stack;
    uint64_t stream;
    uint64_t event_size;
    bool synthetic; /* a segment that was added for a block that had none */
};

static const struct facts *facts_of(const struct range *range)
{
    return range->data;
}

static void write_event(struct trace *trace, const char *action, uint64_t address,
                        const struct facts *facts, const ms_stack *stack)
{
    struct pickler *pickler = trace->pickler;
    if (!pickler || trace->skipped)
        return;
    pickle_item(pickler, &trace->event_count);
    pickle_begin_dict(pickler);
    pickle_text_field(pickler, "action", action);
    pickle_number_field(pickler, trace->current->change == FAILED_REQUEST ? "device_free" : "addr",
                        address);
    pickle_number_field(pickler, "size", facts->event_size);
    pickle_number_field(pickler, "stream", facts->stream);
    pickle_time_field(pickler, trace->current->time);
    pickle_frames_field(pickler, stack ?: facts->stack);
    pickle_end_dict(pickler);
}

static void add(struct trace *trace, struct ranges *ranges, const char *action, uint64_t begin,
                uint64_t end, struct facts facts)
{
    struct facts *copy = ms_alloc(1, sizeof *copy);
    *copy = facts;
    ranges_add(ranges, (struct range){begin, end, .data = copy});
    write_event(trace, action, begin, copy, NULL);
}

static void drop(struct ranges *ranges, const struct range *range)
{
    free((void *)range->data);
    ranges_remove(ranges, range->begin, range->end);
}

static void free_segment(struct trace *trace, const struct range *segment)
{
    write_event(trace, trace->expandable ? "segment_unmap" : "segment_free", segment->begin,
                facts_of(segment), trace->current->stack);
    drop(&trace->segments, segment);
}

static void free_blocks(struct trace *trace, uint64_t begin, uint64_t end)
{
    for (const struct range *block; (block = ranges_find(&trace->blocks, begin, end));) {
        const struct range *segment = ranges_find(&trace->segments, block->begin, block->begin + 1);
        write_event(trace, "free_requested", block->begin, facts_of(block), trace->current->stack);
        write_event(trace, "free_completed", block->begin, facts_of(block), trace->current->stack);
        drop(&trace->blocks, block);
        if (facts_of(segment)->synthetic)
            free_segment(trace, segment);
    }
}

static void free_segments(struct trace *trace, uint64_t begin, uint64_t end)
{
    for (const struct range *segment; (segment = ranges_find(&trace->segments, begin, end));) {
        if (ranges_find(&trace->blocks, segment->begin, segment->end))
            free_blocks(trace, segment->begin, segment->end);
        else
            free_segment(trace, segment);
    }
}

static void add_segment(struct trace *trace, uint64_t begin, uint64_t end, uint64_t stream,
                        bool synthetic)
{
    add(trace, &trace->segments, trace->expandable ? "segment_map" : "segment_alloc", begin, end,
        (struct facts){trace->current->stack, trace->mixes_streams ? 0 : stream, end - begin,
                       synthetic});
}

/* Makes segments cover the range, and returns their stream. */
static uint64_t cover(struct trace *trace, uint64_t begin, uint64_t end)
{
    if (!ranges_find(&trace->segments, begin, end))
        add_segment(trace, begin, end, trace->current->stream, true);
    uint64_t stream = facts_of(ranges_find(&trace->segments, begin, end))->stream;
    for (uint64_t at = begin; at < end;) {
        const struct range *next = ranges_next(&trace->segments, at);
        uint64_t until = next ? MIN(next->begin, end) : end;
        trace->expandable |= at != begin;
        if (until > at) {
            add_segment(trace, at, until, stream, false);
            at = until;
        } else if (next) {
            trace->mixes_streams |= facts_of(next)->stream != stream;
            at = next->end;
        }
    }
    return stream;
}

void trace_add(const struct record *record, void *context)
{
    struct trace *trace = context;
    trace->current = record;
    uint64_t begin = record->address, end = begin + record->size;
    if (record->change == FAILED_REQUEST) {
        write_event(trace, "oom", begin,
                    &(struct facts){record->stack, record->stream, record->size}, NULL);
    } else if (record->change == SEGMENT_ALLOC || record->change == SEGMENT_FREE) {
        free_segments(trace, begin, end);
        if (record->change == SEGMENT_ALLOC)
            add_segment(trace, begin, end, record->stream, false);
    } else if (record->change == BLOCK_ALLOC) {
        free_blocks(trace, begin, end);
        uint64_t size = trace->block_sizes ? record->size : record->requested_size;
        add(trace, &trace->blocks, "alloc", begin, end,
            (struct facts){record->stack, cover(trace, begin, end), size});
    } else {
        const struct range *block = ranges_find(&trace->blocks, begin, begin + 1);
        if (block && block->begin == begin)
            free_blocks(trace, begin, begin + 1);
    }
    trace->skipped -= trace->skipped > 0;
}

static void write_block(struct pickler *pickler, size_t *count, uint64_t begin, uint64_t end,
                        const struct facts *live)
{
    if (begin == end)
        return;
    pickle_item(pickler, count);
    pickle_begin_dict(pickler);
    pickle_number_field(pickler, "address", begin);
    pickle_number_field(pickler, "size", end - begin);
    pickle_number_field(pickler, "requested_size", live ? live->event_size : 0);
    pickle_text_field(pickler, "state", live ? "active_allocated" : "inactive");
    pickle_frames_field(pickler, live ? live->stack : NULL);
    pickle_end_dict(pickler);
}

static void write_segment(struct trace *trace, uint32_t device, const struct range *first,
                          uint64_t end)
{
    struct pickler *pickler = trace->pickler;
    pickle_begin_dict(pickler);
    pickle_number_field(pickler, "total_size", end - first->begin);
    pickle_number_field(pickler, "device", device);
    pickle_number_field(pickler, "address", first->begin);
    pickle_number_field(pickler, "stream", facts_of(first)->stream);
    pickle_text_field(pickler, "segment_type",
                      facts_of(first)->event_size <= SMALL_SEGMENT ? "small" : "large");
    pickle_text(pickler, "segment_pool_id");
    pickle_integer(pickler, 0);
    pickle_integer(pickler, 0);
    pickle_opcode(pickler, OP_TUPLE2);
    pickle_text(pickler, "is_expandable");
    pickle_opcode(pickler, trace->expandable ? OP_NEWTRUE : OP_NEWFALSE);
    pickle_frames_field(pickler, facts_of(first)->stack);

    pickle_text(pickler, "blocks");
    size_t count = 0;
    uint64_t at = first->begin, allocated = 0, requested = 0;
    for (const struct range *block; (block = ranges_next(&trace->blocks, at)) && block->begin < end;
         at = block->end) {
        write_block(pickler, &count, at, block->begin, NULL);
        write_block(pickler, &count, block->begin, block->end, facts_of(block));
        allocated += block->end - block->begin;
        requested += facts_of(block)->event_size;
    }
    write_block(pickler, &count, at, end, NULL);
    pickle_end_list(pickler, count);
    pickle_number_field(pickler, "allocated_size", allocated);
    pickle_number_field(pickler, "active_size", allocated);
    pickle_number_field(pickler, "requested_size", requested);
    pickle_end_dict(pickler);
}

void trace_write_segments(struct trace *trace, uint32_t device, size_t *count)
{
    uint64_t end = 0;
    for (const struct range *first; (first = ranges_next(&trace->segments, end));) {
        end = first->end;
        /* Mapped pages that adjoin are one segment. */
        for (const struct range *next; trace->expandable &&
                                       (next = ranges_find(&trace->segments, end, end + 1)) &&
                                       facts_of(next)->stream == facts_of(first)->stream;)
            end = next->end;
        pickle_item(trace->pickler, count);
        write_segment(trace, device, first, end);
    }
}

void trace_clear(struct trace *trace)
{
    for (const struct range *range; (range = ranges_find(&trace->blocks, 0, UINT64_MAX));)
        drop(&trace->blocks, range);
    for (const struct range *range; (range = ranges_find(&trace->segments, 0, UINT64_MAX));)
        drop(&trace->segments, range);
    ranges_free(&trace->blocks);
    ranges_free(&trace->segments);
}
