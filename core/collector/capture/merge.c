/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Merges the rings of a process by sequence number, and processes by time.
 *
 * A round reads a process's counter, then the heads of its rings, and delivers what is numbered
 * below the counter. If A was published before B took its number, and B is below the counter, then
 * A is visible to the round: the writer's release on the counter pairs with the acquire here. So a
 * gap in the numbers can only be a record on which nothing delivered depends. It is never waited
 * for, and a thread that stops or dies in mid-record delays no other.
 */
#include "capture/collector.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A copy of fixed size also reads bytes past the record, which the writer may be changing. */
#ifdef __SANITIZE_THREAD__
#define SHORT_RECORD sizeof(struct ms_record)
#else
#define SHORT_RECORD 64
#endif

/* In bytes ahead of the record that is being read. */
enum { STACK_PREFETCH_DISTANCE = 768, RING_PREFETCH_DISTANCE = 1536 };

static inline void sift_down(struct ms_heap_entry *heap, size_t count, size_t at)
{
    struct ms_heap_entry moved = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].key < heap[child].key;
        if (moved.key <= heap[child].key)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static void make_heap(struct ms_heap_entry *heap, size_t count)
{
    for (size_t at = count / 2; at--;)
        sift_down(heap, count, at);
}

static inline const struct ms_record *next_record(const struct ms_ring_reader *reader)
{
    return (const struct ms_record *)(reader->data + (reader->position & reader->mask));
}

/* Whether the reader has a record for this round. Its key is then how far below the limit. */
static inline bool is_ready(const struct ms_peer *peer, const struct ms_ring_reader *reader,
                            int64_t *key)
{
    if (reader->position == reader->head)
        return false;
    *key = (int32_t)(next_record(reader)->sequence - peer->sequence_limit);
    /* What the last round saw is below the limit, unless the counter was overwritten. */
    return ms_likely(*key < 0) || (int32_t)(reader->last_head - reader->position) > 0;
}

/* Gives the bytes that have been read back to the writer. */
static void release(struct ms_ring_reader *reader)
{
    struct ms_ring *ring = reader->ring;
    reader->released = reader->position;
    atomic_store(&ring->tail, reader->position);
    if (atomic_load(&ring->waiting) && atomic_exchange(&ring->waiting, 0))
        syscall(SYS_futex, &ring->tail, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* With many stacks, finding one by its key misses the cache, so that is started early. */
static inline void prefetch_stacks(const struct ms_peer *peer, struct ms_ring_reader *reader)
{
    if ((int32_t)(reader->prefetched - reader->position) < 0)
        reader->prefetched = reader->position;
    while (reader->prefetched - reader->position < STACK_PREFETCH_DISTANCE &&
           (int32_t)(reader->head - reader->prefetched) > 0) {
        const struct ms_alloc_record *record =
            (const void *)(reader->data + (reader->prefetched & reader->mask));
        if (record->header.type == MS_RECORD_ALLOC)
            ms_symbols_prefetch(peer->symbols, record->stack);
        reader->prefetched += record->header.size & ~7u ?: STACK_PREFETCH_DISTANCE;
    }
}

static inline void deliver_next(struct ms_peer *peer, struct ms_ring_reader *reader)
{
    const struct ms_record *shared = next_record(reader);
    struct ms_record *copy = (struct ms_record *)peer->collector->record;
    __builtin_prefetch((const char *)shared + RING_PREFETCH_DISTANCE);
    if (peer->many_stacks)
        prefetch_stacks(peer, reader);
    memcpy(copy, shared, SHORT_RECORD);
    uint32_t size = copy->size;
    bool whole = size >= sizeof *copy && size % 8 == 0 && size <= MS_MAX_RECORD &&
                 size <= reader->head - reader->position;
    if (whole && size > SHORT_RECORD)
        memcpy((char *)copy + SHORT_RECORD, (const char *)shared + SHORT_RECORD,
               size - SHORT_RECORD);
    reader->position = ms_likely(whole) ? reader->position + size : reader->head;
    if (ms_unlikely(!whole || !ms_decode(peer, reader, copy)))
        ms_peer_report_damage(peer);
    if (ms_unlikely(reader->position - reader->released > reader->mask / 4))
        release(reader);
}

static void open_reader(struct ms_peer *peer, uint32_t index)
{
    struct ms_ring_reader *reader = &peer->readers[index];
    if (!reader->ring)
        *reader = (struct ms_ring_reader){.ring = &peer->region->rings[index],
                                          .data = peer->region->data +
                                                  ms_ring_offset(&peer->layout, index),
                                          .mask = ms_ring_capacity(&peer->layout, index) - 1};
    reader->last_head = reader->head;
    uint32_t head = atomic_load_explicit(&reader->ring->head, memory_order_acquire);
    /* A head that makes no sense is corrected by the writer's next record. */
    if (head % 8 == 0 &&
        head - reader->head <= reader->mask + 1 - (reader->head - reader->position))
        reader->head = head;
    else
        ms_peer_report_damage(peer);

    struct ms_heap_entry entry = {.item = reader};
    if (is_ready(peer, reader, &entry.key))
        peer->ready[peer->ready_count++] = entry;
    else if (atomic_load(&reader->ring->tail) != reader->position)
        release(reader);
}

static void update_ring_count(uint32_t *known, _Atomic uint32_t *shared, uint32_t most)
{
    uint32_t count = atomic_load(shared);
    if (count > *known && count <= most)
        *known = count;
}

static void open_round(struct ms_peer *peer)
{
    struct ms_region *region = peer->region;
    peer->drained = peer->dead;
    peer->ready_count = 0;
    peer->many_stacks = ms_symbols_are_many(peer->symbols);
    peer->sequence_limit = atomic_load_explicit(&region->sequence, memory_order_acquire);
    update_ring_count(&peer->owned_count, &region->owned_count, peer->layout.owned_rings);
    update_ring_count(&peer->borrowed_count, &region->borrowed_count, peer->layout.borrowed_rings);
    for (uint32_t index = 0; index < peer->owned_count; index++)
        open_reader(peer, index);
    for (uint32_t index = 0; index < peer->borrowed_count; index++)
        open_reader(peer, MS_OWNED_RINGS + index);
    make_heap(peer->ready, peer->ready_count);
}

static int64_t next_time(const struct ms_peer *peer)
{
    return (int64_t)ms_scale_time(peer->scale, next_record(peer->ready[0].item)->ticks);
}

/* Delivers at least one record, and goes on while they are not later than `until`. */
static size_t drain(struct ms_peer *peer, int64_t until)
{
    size_t delivered = 0;
    struct ms_heap_entry *heap = peer->ready;
    do {
        struct ms_ring_reader *reader = heap[0].item;
        deliver_next(peer, reader);
        delivered++;
        if (ms_unlikely(!is_ready(peer, reader, &heap[0].key))) {
            release(reader);
            heap[0] = heap[--peer->ready_count];
        }
        if (peer->ready_count > 1)
            sift_down(heap, peer->ready_count, 0);
    } while (peer->ready_count && (until == INT64_MAX || next_time(peer) <= until));
    return delivered;
}

size_t ms_merge_round(struct ms_collector *collector)
{
    struct ms_heap_entry *peer_heap = collector->peer_heap =
        ms_grow(collector->peer_heap, &collector->peer_heap_capacity, collector->peer_count,
                sizeof *peer_heap);
    size_t count = 0;
    for (size_t at = 0; at < collector->peer_count; at++) {
        open_round(collector->peers[at]);
        if (collector->peers[at]->ready_count)
            peer_heap[count++].item = collector->peers[at];
    }
    uint64_t now = ms_clock_anchor(&collector->clock);
    for (size_t at = 0; at < count; at++)
        peer_heap[at].key = next_time(peer_heap[at].item);
    make_heap(peer_heap, count);

    size_t delivered = 0;
    while (count) {
        struct ms_peer *peer = peer_heap[0].item;
        int64_t until = count > 1 ? peer_heap[1].key : INT64_MAX;
        delivered += drain(peer, count > 2 && peer_heap[2].key < until ? peer_heap[2].key : until);
        if (peer->ready_count)
            peer_heap[0].key = next_time(peer);
        else
            peer_heap[0] = peer_heap[--count];
        sift_down(peer_heap, count, 0);
    }
    ms_backlog_clear(collector->backlog);
    /* What the collector itself publishes next is not earlier than this. */
    if (!delivered && now > collector->core->ledger->now)
        collector->core->ledger->now = now;
    return delivered;
}
