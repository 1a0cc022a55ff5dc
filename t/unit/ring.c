/* SPDX-License-Identifier: Apache-2.0 */
/* The real writer and the real merge, as threads over one mapping, for ThreadSanitizer to watch. */
#include "capture/collector.h"
#include "probe/runtime.h"
#include "unit.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { THREADS = 12, RECORDS = 20000, MAX_LENGTH = 300 };

struct runtime ms_runtime;
__thread struct thread ms_this_thread;

static struct membership member;
static struct ms_session session;
static struct ms_writer writers[MS_RINGS];

static pthread_barrier_t all_have_rings;
static _Atomic unsigned finished;
/* Like the address of a block, it passes between threads: the latest turn that was published. */
static uint64_t turn;
static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    uint64_t records[THREADS];
    uint64_t turn;
    uint64_t faults;
} seen;

bool ms_session_join(void)
{
    return true;
}

void ms_session_leave(void)
{
    abort();
}

void ms_peer_report_damage(struct ms_peer *peer)
{
    peer->damaged = true;
}

static size_t fill(unsigned char *bytes, uint64_t key)
{
    size_t length = unit_random(&(uint64_t){key}) % MAX_LENGTH;
    memset(bytes, (unsigned char)key, length);
    return length;
}

/* The key is the thread and its count of records; the stack is the turn, or 0. */
bool ms_symbols_are_many(const struct ms_symbols_view *view)
{
    return view;
}

void ms_symbols_prefetch(const struct ms_symbols_view *view, uint64_t key)
{
    (void)view, (void)key;
}

void ms_backlog_apply(struct ms_backlog *backlog)
{
    (void)backlog;
}

bool ms_decode(struct ms_peer *peer, struct ms_ring_reader *reader, struct ms_record *header)
{
    (void)peer, (void)reader;
    const struct ms_bytes_record *record = (const void *)header;
    if (header->type == MS_RECORD_THREAD)
        return true;
    unsigned char bytes[MAX_LENGTH];
    seen.faults += record->length != fill(bytes, record->key) ||
                   memcmp(record->bytes, bytes, record->length) != 0;
    seen.faults += record->key / THREADS != seen.records[record->key % THREADS]++;
    seen.faults += record->stack && record->stack != ++seen.turn;
    return true;
}

/* As a signal handler would, a `nested` record finds the thread's ring in use and borrows one. */
static void send_record(uint64_t key, uint64_t own_turn, bool nested)
{
    unsigned char bytes[MAX_LENGTH];
    struct ms_writer *outer = nested ? writer_enter() : NULL;
    struct ms_writer *writer = writer_enter();
    ms_writer_bytes(writer, MS_RECORD_MESSAGE, key, own_turn, bytes, fill(bytes, key));
    writer_leave(writer);
    if (outer)
        writer_leave(outer);
}

static void *write_records(void *number)
{
    writer_leave(writer_enter());
    pthread_barrier_wait(&all_have_rings);
    for (uint64_t count = 0; count < RECORDS; count++) {
        bool takes_turn = count % 4 == 0;
        if (takes_turn)
            pthread_mutex_lock(&turn_lock);
        send_record(count * THREADS + (uintptr_t)number, takes_turn ? ++turn : 0, count % 7 == 0);
        if (takes_turn)
            pthread_mutex_unlock(&turn_lock);
    }
    finished++;
    return NULL;
}

static void merge_until_finished(struct ms_peer *peer)
{
    static struct ms_ledger ledger;
    static struct ms_backlog backlog;
    static ms_instance core = {.ledger = &ledger};
    static struct ms_collector collector = {.core = &core, .backlog = &backlog, .peer_count = 1};
    collector.peers = &peer;
    peer->collector = &collector;
    peer->scale = &collector.clock.monotonic;
    ms_clock_start(&collector.clock);
    for (bool last = false; !last; session.heartbeat++) {
        last = finished == THREADS;
        if (!ms_merge_round(&collector))
            sched_yield();
    }
}

static void records_arrive_once_whole_and_in_causal_order(void)
{
    static struct ms_heap_entry ready[MS_RINGS];
    static struct ms_ring_reader readers[MS_RINGS];
    struct ms_layout layout = MS_FULL_LAYOUT;
    struct ms_region *region = mmap(NULL, ms_region_size(&layout), PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    region->sequence = UINT32_MAX - RECORDS; /* it wraps on the way */
    member = (struct membership){.epoch = 1, .pid = (uint32_t)getpid()};
    ms_runtime = (struct runtime){&member,
                                  region,
                                  &session,
                                  writers,
                                  .last_epoch = 1,
                                  .layout = layout,
                                  .owned_limit = layout.owned_rings};
    struct ms_peer peer = {.region = region, .layout = layout, .ready = ready, .readers = readers};

    pthread_t threads[THREADS];
    pthread_barrier_init(&all_have_rings, NULL, THREADS);
    for (uintptr_t number = 0; number < THREADS; number++)
        pthread_create(&threads[number], NULL, write_records, (void *)number);
    merge_until_finished(&peer);
    for (size_t number = 0; number < THREADS; number++) {
        pthread_join(threads[number], NULL);
        CU_ASSERT_EQUAL(seen.records[number], RECORDS);
    }
    CU_ASSERT_EQUAL(seen.turn, THREADS * RECORDS / 4);
    CU_ASSERT_EQUAL(seen.faults, 0);
    CU_ASSERT(!peer.damaged && !region->lost && !region->gave_up);
    CU_ASSERT(region->owned_count == THREADS && region->borrowed_count > 0);
}

UNIT_MAIN("ring", UNIT(records_arrive_once_whole_and_in_causal_order))
