/* SPDX-License-Identifier: Apache-2.0 */
/* An analyzer that goes wrong in the chosen way at the chosen point. */
#include "../programs/host/marked.h"

#include <memscope/shards.h>

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum fault { SEGFAULT, ABORT, OVERFLOW, HANG, EXIT, KILL, STOP };
enum point { OPEN, EVENT, PROCESS_END, FINISH, CLOSE, PROCESS_BEGIN, REQUEST, THREAD_NAME };

struct faulty {
    int fault;
    int point;
    int64_t after;
    bool shards;
};

static int recurse(const volatile char *outer)
{
    volatile char frame[1024] = {*outer};
    return frame[0] ? recurse(frame) + frame[1] : 0;
}

static void go_wrong(const struct faulty *faulty, int point)
{
    static const int signals[] = {[SEGFAULT] = SIGSEGV, [KILL] = SIGKILL, [STOP] = SIGSTOP};
    if (point != faulty->point)
        return;
    if (faulty->fault == ABORT)
        abort();
    if (faulty->fault == EXIT)
        _exit(0);
    if (faulty->fault == OVERFLOW)
        _exit(recurse("x"));
    while (faulty->fault == HANG)
        pause();
    raise(signals[faulty->fault]);
}

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct faulty *faulty = state;
    if (event->kind == MS_PROCESS_END)
        go_wrong(faulty, PROCESS_END);
    else if (event->kind == MS_PROCESS_BEGIN)
        go_wrong(faulty, PROCESS_BEGIN);
    else if (event->kind == MS_FLUSH && event->flags & MS_EVENT_AWAITED)
        go_wrong(faulty, REQUEST);
    else if (event->kind == MS_THREAD_NAME)
        go_wrong(faulty, THREAD_NAME);
    else if (event->size == MARKED_SIZE && faulty->after-- == 0)
        go_wrong(faulty, EVENT);
}

static void open_faulty(ms_instance *self, void *state)
{
    go_wrong(state, OPEN);
    if (((const struct faulty *)state)->shards)
        ms_allow_shards(self, NULL, NULL);
    ms_subscribe(self,
                 MS_KIND(MS_ALLOC) | MS_KIND(MS_PROCESS_BEGIN) | MS_KIND(MS_PROCESS_END) |
                     MS_KIND(MS_FLUSH) | MS_KIND(MS_THREAD_NAME),
                 on_event);
}

static void finish_faulty(ms_instance *self, void *state)
{
    (void)self;
    go_wrong(state, FINISH);
}

static void close_faulty(ms_instance *self, void *state)
{
    (void)self;
    go_wrong(state, CLOSE);
}

static const char *const faults[] = {"segfault", "abort", "overflow", "hang",
                                     "exit",     "kill",  "stop",     NULL};
static const char *const points[] = {"open",          "event",   "process_end", "finish", "close",
                                     "process_begin", "request", "thread_name", NULL};

static const ms_option options[] = {
    {"fault", MS_OPTION_CHOICE, offsetof(struct faulty, fault), "segfault", "How",
     .choices = faults},
    {"point", MS_OPTION_CHOICE, offsetof(struct faulty, point), "event", "Where",
     .choices = points},
    {"after", MS_OPTION_INTEGER, offsetof(struct faulty, after), "500", "Marked blocks to let by"},
    {"shards", MS_OPTION_BOOL, offsetof(struct faulty, shards), "false", "Whether it allows them"},
    {0},
};

MS_PLUGIN(.name = "faulty", .help = "Goes wrong", .role = MS_ANALYZER,
          .state_size = sizeof(struct faulty), .options = options, .open = open_faulty,
          .finish = finish_faulty, .close = close_faulty);
