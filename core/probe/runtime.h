/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Inside the probe runtime. It makes system calls directly, because the program may have
 * interposed libc's wrappers, and because those are cancellation points.
 */
#ifndef MS_PROBE_RUNTIME_H
#define MS_PROBE_RUNTIME_H

#include "probe/stack.h"
#include "probe/unwind/memory.h"
#include "wire/protocol.h"
#include "wire/stack_format.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HOOK __attribute__((visibility("default")))
#define INTERNAL __attribute__((visibility("hidden")))

#define PREFETCH_DISTANCE 768 /* bytes ahead in a ring */

enum phase { PHASE_NEW, PHASE_JOINING, PHASE_JOINED, PHASE_OFF };

/* This process's part in the capture. A fork wipes it, so the child joins on its first event. */
struct membership {
    _Atomic uint32_t epoch; /* 0 unless joined; differs from that of every ancestor */
    _Atomic uint32_t phase;
    _Atomic uint32_t wants;
    _Atomic uint32_t depths; /* of stacks now, as MS_DEPTHS() */
    uint32_t pid;            /* in a child of fork(), known before it joins */
    uint32_t collector_pid;

    _Alignas(64) _Atomic uint32_t owned_count;
    _Atomic uint32_t borrowed_count;
    _Atomic uint32_t reuse_cursor;

    _Atomic uint32_t step_origin;
    _Atomic uint32_t step; /* the one under way, or 0 */
    _Atomic uint32_t step_counts[MS_STEP_RANGE + 1];
};

/* What a forked child inherits. */
struct runtime {
    struct membership *_Atomic membership;
    struct ms_region *region;
    const struct ms_session *session;
    struct ms_writer *writers;
    bool use_counter;
    bool constructed;
    _Atomic bool rank_is_given; /* by ms_probe_rank() */
    _Atomic int32_t rank;
    uint32_t last_epoch;
    struct ms_layout layout;
    _Atomic uint32_t owned_limit; /* these two fall below the layout's if the rings shrink */
    _Atomic size_t region_size;
    bool calls_forbidden; /* by a seccomp filter: the probe must make no system call */
    struct ms_settings settings;
};

struct ms_writer {
    _Alignas(128) unsigned char *data;
    struct ms_ring *ring;
    uint32_t mask;
    uint32_t head;
    uint32_t limit; /* up to here there is room, and no need to wake the collector */
    uint32_t epoch;
    uint64_t ticks;
    void *scratch;
    _Atomic uint32_t owner; /* a tid, or 0 */
    uint32_t announced;     /* the tid that the collector has for this ring */
    bool borrowed;
};

struct thread {
    struct ms_writer *writer;
    uint32_t ready; /* ~epoch while `writer` is this process's and not in use */
    uint32_t epoch; /* that of `writer` */
    uint32_t muted;
    bool joining;
    bool exited; /* see exit.c */
};

extern INTERNAL struct runtime ms_runtime;
extern INTERNAL THREAD_LOCAL struct thread ms_this_thread;

static inline struct membership *membership(void)
{
    return atomic_load_explicit(&ms_runtime.membership, memory_order_acquire);
}

static inline uint32_t configured_depths(void)
{
    return MS_DEPTHS(ms_runtime.settings.native_depth, ms_runtime.settings.python_depth);
}

static inline ms_key name_key(const char *text)
{
    return text ? ms_probe_name(text, strlen(text)) : 0;
}

/* ---- session.c ---- */

/* Joins if need be. False if the process is not traced. */
bool ms_session_join(void);
void ms_session_leave(void);

static inline bool ms_is_vfork_child(void)
{
    return membership()->pid && membership()->pid != (uint32_t)syscall(SYS_getpid);
}

/* ---- environment.c ---- */

/* -1 if no variable gives one. */
int32_t ms_rank_from_launcher(void);
/* A worker may set its own rank. Asked when work begins, so a launcher is not taken for one. */
void ms_rank_review(void);

/* -1 unless the text is all digits. */
int32_t ms_parse_count(const char *text);

/* ---- exit.c ---- */

/* The thread runs on, so an exit noted in it was that of a vfork child, or did not happen. */
void ms_exit_take_back(void);

/* ---- seccomp.c ---- */

struct sock_fprog;

/* Whether it is safe to connect to the collector. */
bool ms_seccomp_lets_join(void);
/* NULL stands for the strict mode. If this is true and the filter is installed, call the next. */
bool ms_seccomp_before_install(const struct sock_fprog *filter);
void ms_seccomp_installed_harmless(void);
/* The environment for a new program. `copy` has room for the length that the first gives. */
size_t ms_seccomp_environment_length(char *const envp[]);
char *const *ms_seccomp_environment(char *const envp[], char **copy, size_t length);

/* Whether the job has installed a filter beyond those that memscope runs under. */
bool ms_seccomp_has_more_filters(void);

/* ---- seccomp_filter.c ---- */

/* Whether each of the calls succeeds or only fails. A NULL filter stands for the strict mode. */
bool ms_seccomp_allows(const struct sock_fprog *filter, const uint32_t *calls, size_t count);

/* ---- holders/question.c ---- */

void ms_holders_notice(const ms_probe_pool *pool, bool is_awaited);
/* In the child of a fork, which has none of the parent's searches. */
void ms_holders_forget_parent(void);

/* Call it after a record has been written, and outside the ring. `pool` may be NULL. */
static inline void notice_question(const ms_probe_pool *pool, bool is_awaited)
{
    if (unlikely(atomic_load_explicit(&ms_runtime.region->question.state, memory_order_relaxed) ==
                 MS_QUESTION_ASKED))
        ms_holders_notice(pool, is_awaited);
}

/* ---- python_exit.c ---- */

/* NULL unless this is a Python whose shutdown is yet to be reported. */
extern INTERNAL int (*_Atomic ms_python_finalizing)(void);
void ms_python_report_shutdown(void);

static inline void notice_python_shutdown(void)
{
    int (*finalizing)(void) = atomic_load_explicit(&ms_python_finalizing, memory_order_relaxed);
    if (unlikely(finalizing) && finalizing())
        ms_python_report_shutdown();
}

/* ---- window.c ---- */

void ms_window_update(void);

/* ---- control.c ---- */

void ms_control_apply(struct ms_writer *writer);
void ms_control_enter_and_apply(void);

/* Only once the process has joined. */
static inline bool has_new_control(void)
{
    return unlikely(atomic_load_explicit(&ms_runtime.session->control, memory_order_relaxed) !=
                    ms_runtime.settings.control);
}

/* ---- writer.c ---- */

struct ms_writer *ms_writer_find(void);
bool ms_writer_wait(struct ms_writer *writer, uint32_t size);
/* Wakes the collector, and waits until it has read the ring. Returns what is left of `most_ns`. */
uint64_t ms_writer_flush(struct ms_writer *writer, uint64_t most_ns);
/* A record of the ms_bytes_record form. False if it was not written. */
bool ms_writer_bytes(struct ms_writer *writer, uint16_t type, uint64_t key, ms_key stack,
                     const void *bytes, size_t length);

/* The same, outside writer_enter() and with no stack. */
bool ms_send_bytes(uint16_t type, uint64_t key, const void *bytes, size_t length);

/* The ring to write to until writer_leave(), or NULL. */
static inline struct ms_writer *writer_enter(void)
{
    uint32_t epoch = atomic_load_explicit(&membership()->epoch, memory_order_relaxed);
    if (unlikely(ms_this_thread.ready != ~epoch))
        return ms_writer_find();
    ms_this_thread.ready = 0;
    atomic_signal_fence(memory_order_seq_cst);
    return ms_this_thread.writer;
}

static inline void writer_leave(struct ms_writer *writer)
{
    if (unlikely(writer->borrowed)) {
        atomic_store_explicit(&writer->owner, 0, memory_order_release);
        return;
    }
    atomic_signal_fence(memory_order_seq_cst);
    ms_this_thread.ready = ~writer->epoch;
}

static inline void prefetch_to_write(const void *line)
{
#if defined(__x86_64__)
    __asm__("prefetchw (%0)" : : "r"(line)); /* compilers emit it only for a chosen processor */
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Room for a record, or NULL once the process continues untraced. */
static inline void *writer_reserve(struct ms_writer *writer, uint32_t size)
{
    if (unlikely((int32_t)(writer->limit - writer->head - size) < 0) &&
        !ms_writer_wait(writer, size))
        return NULL;
    unsigned char *record = writer->data + (writer->head & writer->mask);
    /* The collector's core holds these lines, and taking a number waits for all earlier stores. */
    for (uint32_t line = 0; line < size; line += 64)
        prefetch_to_write(record + PREFETCH_DISTANCE + line);
    return record;
}

static inline uint64_t read_ticks(void)
{
    if (likely(ms_runtime.use_counter))
        return ms_counter_read();
    struct timespec now;
    /* A sanitizer allocates while it starts, when its hook of clock_gettime() would crash. */
    if (likely(ms_runtime.constructed))
        clock_gettime(CLOCK_MONOTONIC, &now);
    else
        syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline void writer_read_clock(struct ms_writer *writer)
{
    writer->ticks = read_ticks();
}

/* Publishes the reserved record with the time last read. merge.c explains the ordering. */
static inline void writer_publish(struct ms_writer *writer, struct ms_record *record, uint16_t type,
                                  uint32_t size)
{
    uint32_t sequence =
        atomic_fetch_add_explicit(&ms_runtime.region->sequence, 1, memory_order_release);
    *record = (struct ms_record){(uint16_t)size, type, sequence, writer->ticks};
    writer->head += size;
    atomic_store_explicit(&writer->ring->head, writer->head, memory_order_release);
}

static inline void writer_commit(struct ms_writer *writer, struct ms_record *record, uint16_t type,
                                 uint32_t size)
{
    writer_read_clock(writer);
    writer_publish(writer, record, type, size);
}

static inline uint32_t padded(size_t size)
{
    return ((uint32_t)size + 7) & ~7u;
}

#endif
