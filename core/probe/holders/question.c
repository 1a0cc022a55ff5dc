/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Takes the collector's question and starts a thread for it. That thread waits for the GIL as any
 * other would, so it sees the objects only where the cycle collector could. No thread of the
 * program ever waits for it without a time limit.
 */
#include "probe/runtime.h"
#include "search.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

IF_PYTHON int Py_IsInitialized(void);
IF_PYTHON int Py_AddPendingCall(int (*function)(void *), void *argument);
IF_PYTHON int PyGILState_Check(void);
IF_PYTHON void *PyThreadState_New(uintptr_t interpreter);
IF_PYTHON void PyThreadState_Clear(void *thread);
IF_PYTHON void PyThreadState_DeleteCurrent(void);
IF_PYTHON void PyEval_RestoreThread(void *thread);

#define STACK_BYTES ((size_t)1 << 20)
/* For the thread's stack and malloc arena, and for the search, with room left for the program. */
#define ADDRESS_SPACE_BYTES ((size_t)384 << 20)
#define START_WAIT_NS 100000000
#define EXIT_WAIT_NS 2000000000 /* for a collector that is behind */
#define ANSWER_WAIT_NS (MAX_PAUSE_NS + START_WAIT_NS)
#define ANSWER_WAITS 32 /* share that time, as a signal or another search may end one early */

enum { STARTING, STARTED, FINISHED };

static _Atomic uint32_t progress;
static _Atomic uint32_t running_searches; /* until the collector has been told of their end */
static struct ms_holder_question taken;

static void wake_waiters(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

static void set_progress(uint32_t reached)
{
    atomic_store(&progress, reached);
    wake_waiters(&progress);
}

static void wait_while(_Atomic uint32_t *word, uint32_t value, long nanoseconds)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &(struct timespec){.tv_nsec = nanoseconds},
            NULL, 0);
}

static void send_answer(size_t group, const struct ms_holder_answer *answer)
{
    ms_send_bytes(MS_RECORD_HOLDER, group, answer, answer ? sizeof *answer : 0);
}

static void count_search_as_ended(void)
{
    atomic_fetch_sub(&running_searches, 1);
    wake_waiters(&running_searches);
}

/* The answers are sent with the GIL held, so they come before the program's next frees. */
static void *answer_question(void *unused)
{
    ms_probe_mute();
    syscall(SYS_prctl, PR_SET_NAME, "memscope", 0, 0, 0);
    void *thread =
        ms_interpreter->finalizing() ? NULL : PyThreadState_New(PyInterpreterState_Main());
    set_progress(STARTED);
    if (thread) {
        PyEval_RestoreThread(thread);
        struct search search;
        struct ms_holder_answer answer;
        bool is_complete = search_run(&search, &taken);
        for (size_t group = 0; group < MS_HOLDER_GROUPS; group++)
            if (describe_holder(&search, group, is_complete, &answer))
                send_answer(group, &answer);
        search_free(&search);
        PyThreadState_Clear(thread);
        PyThreadState_DeleteCurrent();
    }
    set_progress(FINISHED);
    send_answer(MS_SEARCH_ENDED, NULL);
    count_search_as_ended();
    return unused;
}

static bool has_address_space(void)
{
    void *room = ms_map_memory(ADDRESS_SPACE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    ms_unmap(room, ADDRESS_SPACE_BYTES);
    return room;
}

/* The thread takes none of the program's signals. */
static bool start_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    ms_probe_mute();
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = !pthread_create(&thread, &attributes, answer_question, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    ms_probe_unmute();
    return started;
}

static bool change_state(uint32_t to)
{
    uint32_t asked = MS_QUESTION_ASKED;
    return atomic_compare_exchange_strong(&ms_runtime.region->question.state, &asked, to);
}

static void take_question(bool is_awaited)
{
    if (ms_is_vfork_child())
        return;
    /* First, so that a thread that finds the question taken also finds the search. */
    atomic_fetch_add(&running_searches, 1);
    if (!change_state(MS_QUESTION_TAKEN)) {
        count_search_as_ended();
        return;
    }
    memcpy(taken.targets, ms_runtime.region->question.targets, sizeof taken.targets);
    atomic_store(&progress, STARTING);
    if (!has_address_space() || !start_thread()) {
        send_answer(MS_SEARCH_ENDED, NULL);
        count_search_as_ended();
        return;
    }
    /* Python must not shut down before it knows of the thread. */
    wait_while(&progress, STARTING, START_WAIT_NS);
    if (is_awaited && !PyGILState_Check())
        wait_while(&progress, STARTED, ANSWER_WAIT_NS);
}

static atomic_bool is_pending;

/* A seccomp filter that the job has installed may forbid new threads. */
static bool can_answer(void)
{
    return MS_LOAD(ms_interpreter) && ms_interpreter->permanent && PyThreadState_New &&
           Py_IsInitialized() && !ms_interpreter->finalizing() && !ms_seccomp_has_more_filters();
}

static int take_pending_question(void *unused)
{
    (void)unused;
    atomic_store(&is_pending, false);
    if (atomic_load(&membership()->epoch) && can_answer())
        take_question(false);
    return 0;
}

void ms_holders_notice(const ms_probe_pool *pool, bool is_awaited)
{
    int saved_errno = errno;
    if (!can_answer())
        change_state(MS_QUESTION_REFUSED);
    else if (!pool || !pool->in_handlers)
        take_question(is_awaited);
    /* libc may call malloc with its locks held, so the interpreter starts the thread later. */
    else if (!strcmp(pool->name, "HEAP") && !atomic_exchange(&is_pending, true) &&
             Py_AddPendingCall(take_pending_question, NULL))
        atomic_store(&is_pending, false);
    errno = saved_errno;
}

void ms_holders_forget_parent(void)
{
    atomic_store(&running_searches, 0);
}

/* Waits until the collector has read it, and returns what is left of `most_ns`. */
static uint64_t signal_collector(enum ms_holder_signal signal, uint64_t most_ns)
{
    struct ms_writer *writer = writer_enter();
    if (!writer)
        return 0;
    bool is_sent = ms_writer_bytes(writer, MS_RECORD_HOLDER, signal, 0, NULL, 0);
    uint64_t left_ns = is_sent ? ms_writer_flush(writer, most_ns) : 0;
    writer_leave(writer);
    return left_ns;
}

/* Also if another thread has taken it. */
static void answer_open_question(void)
{
    notice_question(NULL, false);
    uint32_t count;
    for (int waits = ANSWER_WAITS; waits && (count = atomic_load(&running_searches)); waits--)
        wait_while(&running_searches, count, ANSWER_WAIT_NS / ANSWER_WAITS);
}

/* The Python package calls this without the GIL, while the program's globals are still there. */
HOOK void ms_holders_before_exit(void);

void ms_holders_before_exit(void)
{
    if (!ms_probe_wants())
        return;
    /* One question is open at a time, and a collector that is behind may still ask an older one. */
    uint64_t left_ns = signal_collector(MS_EXIT_BEGINS, EXIT_WAIT_NS);
    answer_open_question();
    signal_collector(MS_ABOUT_TO_EXIT, left_ns);
    answer_open_question();
}
