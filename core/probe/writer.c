/* SPDX-License-Identifier: Apache-2.0 */
/* Gives threads their rings, and waits for room in them. */
#include "probe/runtime.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/prctl.h>

#define WAIT_NS 20000000
#define WAITS_WITHOUT_HEARTBEAT 250 /* counted, not timed, so that a stopped job loses nothing */
#define OWNERS_TO_CHECK 8
#define MAX_BORROW_TRIES 200000
#define BORROW_PAUSE_NS 50000
#define WAKEUP_DIVISOR 8 /* the collector is woken when a ring is an eighth full */
#define PERMANENT_OWNER UINT32_MAX

/* Whether the thread has ended. This needs no thread destructor, after which libc still frees. */
static bool is_gone(const struct membership *member, uint32_t tid)
{
    return tid != PERMANENT_OWNER && syscall(SYS_tgkill, member->pid, tid, 0) != 0 &&
           errno == ESRCH;
}

static bool take_over(struct ms_writer *writer, uint32_t from, uint32_t to)
{
    return atomic_compare_exchange_strong(&writer->owner, &from, to);
}

static void raise_count(_Atomic uint32_t *count, uint32_t at_least)
{
    uint32_t seen = atomic_load(count);
    while (seen < at_least && !atomic_compare_exchange_weak(count, &seen, at_least))
        continue;
}

static void publish_ring_counts(const struct membership *member)
{
    raise_count(&ms_runtime.region->owned_count, atomic_load(&member->owned_count));
    raise_count(&ms_runtime.region->borrowed_count, atomic_load(&member->borrowed_count));
}

static struct ms_writer *set_up(struct membership *member, uint32_t index)
{
    struct ms_writer *writer = &ms_runtime.writers[index];
    struct ms_region *region = ms_runtime.region;
    writer->data = region->data + ms_ring_offset(&ms_runtime.layout, index);
    writer->ring = &region->rings[index];
    writer->mask = ms_ring_capacity(&ms_runtime.layout, index) - 1;
    writer->epoch = ms_runtime.last_epoch;
    writer->borrowed = index >= MS_OWNED_RINGS;
    if (writer->borrowed)
        raise_count(&member->borrowed_count, index - MS_OWNED_RINGS + 1);
    publish_ring_counts(member);
    return writer;
}

static struct ms_writer *claim(struct membership *member, uint32_t owner)
{
    uint32_t count = atomic_load(&member->owned_count);
    for (uint32_t checked = 0; checked < OWNERS_TO_CHECK && checked < count; checked++) {
        struct ms_writer *writer =
            &ms_runtime.writers[atomic_fetch_add(&member->reuse_cursor, 1) % count];
        uint32_t previous = atomic_load(&writer->owner);
        if (previous && is_gone(member, previous) && take_over(writer, previous, owner))
            return writer;
    }
    while (count < atomic_load(&ms_runtime.owned_limit)) {
        /* The second look at the limit pairs with shrink_rings(). */
        if (atomic_compare_exchange_weak(&member->owned_count, &count, count + 1) &&
            count < atomic_load(&ms_runtime.owned_limit)) {
            struct ms_writer *writer = set_up(member, count);
            atomic_store(&writer->owner, owner);
            return writer;
        }
    }
    return NULL;
}

/* For a signal handler that interrupted its thread's record, and for threads past the limit. */
static struct ms_writer *borrow(struct membership *member, uint32_t tid)
{
    uint32_t end = MS_OWNED_RINGS + ms_runtime.layout.borrowed_rings;
    for (uint32_t tries = 0; tries < MAX_BORROW_TRIES && atomic_load(&member->epoch); tries++) {
        for (uint32_t index = MS_OWNED_RINGS; index < end; index++) {
            struct ms_writer *writer = &ms_runtime.writers[index];
            if (!take_over(writer, 0, tid))
                continue;
            return writer->data ? writer : set_up(member, index);
        }
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = BORROW_PAUSE_NS}, NULL);
    }
    atomic_fetch_add(&ms_runtime.region->lost, 1);
    return NULL;
}

static void announce(struct ms_writer *writer, uint32_t tid)
{
    char name[16] = "";
    syscall(SYS_prctl, PR_GET_NAME, name, 0, 0, 0);
    ms_writer_bytes(writer, MS_RECORD_THREAD, tid, 0, name, strnlen(name, sizeof name));
    writer->announced = tid;
}

struct ms_writer *ms_writer_find(void)
{
    if (!ms_session_join())
        return NULL;
    int saved_errno = errno;
    struct membership *member = membership();
    struct thread *thread = &ms_this_thread;
    struct ms_writer *writer = NULL;
    /* A vfork child claims on behalf of the thread whose memory it runs in. */
    bool vforked = ms_is_vfork_child();
    uint32_t tid = vforked ? member->pid : (uint32_t)syscall(SYS_gettid);
    if (thread->epoch != ms_runtime.last_epoch) {
        thread->epoch = ms_runtime.last_epoch;
        thread->ready = 0;
        atomic_signal_fence(memory_order_seq_cst);
        writer = thread->writer = claim(member, vforked ? PERMANENT_OWNER : tid);
    }
    if (!writer)
        writer = borrow(member, tid);
    if (writer && writer->announced != tid)
        announce(writer, tid);
    errno = saved_errno;
    return writer;
}

static void wake_collector(const struct membership *member)
{
    if (member->collector_pid && atomic_load(&ms_runtime.session->asleep))
        syscall(SYS_kill, member->collector_pid, MS_WAKEUP_SIGNAL);
}

static void wait_for_reader(struct membership *member, struct ms_writer *writer, uint32_t tail)
{
    /* The program may have overwritten what tells the collector of this ring. */
    atomic_store(&writer->ring->head, writer->head);
    publish_ring_counts(member);
    atomic_store(&writer->ring->waiting, 1);
    syscall(SYS_futex, &writer->ring->tail, FUTEX_WAIT, tail,
            &(struct timespec){.tv_nsec = WAIT_NS}, NULL, 0);
}

static bool wait_for_room(struct membership *member, struct ms_writer *writer, uint32_t size)
{
    const struct ms_session *session = ms_runtime.session;
    uint32_t capacity = writer->mask + 1;
    uint32_t heartbeat = 0;
    for (uint32_t waits = 0; waits < WAITS_WITHOUT_HEARTBEAT; waits++) {
        if (atomic_load(&session->closed) || !atomic_load(&member->epoch) ||
            atomic_load(&ms_runtime.region->ended) == MS_REGION_ENDED)
            return false;
        uint32_t tail = atomic_load_explicit(&writer->ring->tail, memory_order_acquire);
        uint32_t used = writer->head - tail;
        if (used >= capacity / WAKEUP_DIVISOR)
            wake_collector(member);
        if (used <= capacity - size) {
            uint32_t room = capacity - used;
            uint32_t stride = capacity / WAKEUP_DIVISOR + size;
            writer->limit = writer->head + (room < stride ? room : stride);
            return true;
        }
        errno = 0;
        wait_for_reader(member, writer, tail);
        waits -= errno == EINTR;
        if (heartbeat != atomic_load(&session->heartbeat)) {
            heartbeat = atomic_load(&session->heartbeat);
            waits = 0;
        }
    }
    atomic_store(&ms_runtime.region->gave_up, 1);
    return false;
}

bool ms_writer_wait(struct ms_writer *writer, uint32_t size)
{
    int saved_errno = errno;
    bool ready = wait_for_room(membership(), writer, size);
    if (!ready)
        ms_session_leave();
    errno = saved_errno;
    return ready;
}

uint64_t ms_writer_flush(struct ms_writer *writer, uint64_t most_ns)
{
    int saved_errno = errno;
    struct membership *member = membership();
    uint64_t waits = most_ns / WAIT_NS;
    wake_collector(member);
    for (uint32_t tail; waits && (tail = atomic_load(&writer->ring->tail)) != writer->head;
         waits--) {
        wait_for_reader(member, writer, tail);
        wake_collector(member);
    }
    errno = saved_errno;
    return waits * WAIT_NS;
}

bool ms_writer_bytes(struct ms_writer *writer, uint16_t type, uint64_t key, ms_key stack,
                     const void *bytes, size_t length)
{
    uint32_t size = padded(sizeof(struct ms_bytes_record) + length);
    struct ms_bytes_record *record = writer_reserve(writer, size);
    if (!record)
        return false;
    record->key = key;
    record->stack = stack;
    record->length = length;
    if (length)
        memcpy(record->bytes, bytes, length);
    writer_commit(writer, &record->header, type, size);
    return true;
}

bool ms_send_bytes(uint16_t type, uint64_t key, const void *bytes, size_t length)
{
    struct ms_writer *writer = writer_enter();
    if (!writer)
        return false;
    bool sent = ms_writer_bytes(writer, type, key, 0, bytes, length);
    writer_leave(writer);
    return sent;
}

void ms_writer_define(struct ms_writer *writer, const void *data, size_t size)
{
    if (size <= MS_MAX_DEFINITION)
        ms_writer_bytes(writer, MS_RECORD_DEFINE, 0, 0, data, size);
}

uint32_t ms_writer_new_stack_depths(void)
{
    return atomic_load_explicit(&ms_runtime.region->new_stack_depths, memory_order_relaxed);
}
