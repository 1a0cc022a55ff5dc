/* SPDX-License-Identifier: Apache-2.0 */
/* Joins the capture, and talks to the collector. */
#include "probe/runtime.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#define JOIN_PAUSE_NS 100000 /* while another thread joins */

static struct membership not_yet_mapped;
struct runtime ms_runtime = {.membership = &not_yet_mapped};
THREAD_LOCAL struct thread ms_this_thread;

/* Kept from the first join, as the program may clear its environment before it forks. */
static struct sockaddr_un collector_address;
static socklen_t collector_address_size;

static bool is_own_user(long connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return syscall(SYS_getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.uid == (uid_t)syscall(SYS_geteuid);
}

static long connect_to_collector(void)
{
    long connection = syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return -1;
    struct timeval timeout = {.tv_sec = MS_REPLY_SECONDS};
    syscall(SYS_setsockopt, connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    syscall(SYS_setsockopt, connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    long failed;
    while (
        (failed = syscall(SYS_connect, connection, &collector_address, collector_address_size)) &&
        errno == EINTR)
        continue;
    if (!failed && is_own_user(connection))
        return connection;
    syscall(SYS_close, connection);
    return -1;
}

/* Returns the size of the reply, or -1. */
static long exchange(struct ms_request *request, const char *text, struct msghdr *reply)
{
    long connection = connect_to_collector();
    if (connection < 0)
        return -1;
    request->protocol = MS_PROTOCOL;
    struct iovec parts[] = {{request, sizeof *request}, {(char *)text, strlen(text)}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = MS_COUNT(parts)};
    long size = syscall(SYS_sendmsg, connection, &message, MSG_NOSIGNAL);
    if (size >= 0)
        while ((size = syscall(SYS_recvmsg, connection, reply, MSG_CMSG_CLOEXEC)) < 0 &&
               errno == EINTR)
            continue;
    syscall(SYS_close, connection);
    return size < (long)sizeof(struct ms_reply) ? -1 : size;
}

/* Takes over the two descriptors. */
static bool map_shared_memory(const int fds[2], const struct ms_layout *layout)
{
    struct runtime *runtime = &ms_runtime;
    ms_unmap(runtime->session, sizeof *runtime->session);
    ms_unmap(runtime->region, runtime->region_size);
    for (uint32_t at = 0; runtime->writers && at < MS_RINGS; at++) {
        ms_stack_release(runtime->writers[at].scratch);
        ms_unmap(runtime->writers[at].scratch, MS_STACK_SCRATCH);
    }
    ms_unmap(runtime->writers, MS_RINGS * sizeof *runtime->writers);

    runtime->layout = *layout;
    runtime->owned_limit = layout->owned_rings;
    runtime->region_size = ms_region_size(layout);
    runtime->session = ms_map_memory(sizeof *runtime->session, PROT_READ, MAP_SHARED, fds[0]);
    runtime->region =
        ms_map_memory(runtime->region_size, PROT_READ | PROT_WRITE, MAP_SHARED, fds[1]);
    runtime->writers = ms_map_pages(MS_RINGS * sizeof *runtime->writers);
    if (runtime->region)
        syscall(SYS_madvise, runtime->region, runtime->region_size, MADV_DONTDUMP);
    syscall(SYS_close, fds[0]);
    syscall(SYS_close, fds[1]);
    return runtime->session && runtime->region && runtime->writers;
}

/* The collector has accepted this process, and would take its silence for a complete trace. */
static bool report_no_room(struct ms_request *request)
{
    ms_unmap(ms_runtime.region, ms_runtime.region_size);
    ms_runtime.region = NULL;
    request->type = MS_REQUEST_NO_ROOM;
    exchange(request, "", &(struct msghdr){0});
    return false;
}

static void count_unjoined_child(void)
{
    if (ms_runtime.region) /* still the parent's */
        atomic_fetch_add(&ms_runtime.region->unjoined_children, 1);
}

static bool say_hello(struct membership *member)
{
    if (!collector_address_size) {
        const char *name = ms_probe_getenv(MS_SOCKET_VARIABLE);
        if (!name)
            return false;
        collector_address_size = ms_socket_address(&collector_address, name);
    }
    /* Static, as the thread's stack may be tiny. Only one thread joins. */
    static struct ms_request hello;
    static struct ms_reply reply;
    hello.type = MS_REQUEST_HELLO;
    uint32_t own_pid = (uint32_t)syscall(SYS_getpid);
    hello.pid = member->pid ? member->pid : own_pid;
    hello.for_parent = hello.pid != own_pid;
    hello.forked = ms_runtime.last_epoch != 0;
    /* A forked child joins inside any malloc, when its environment may lie in a freed block. */
    if (!ms_runtime.rank_is_given && !hello.forked)
        ms_runtime.rank = ms_rank_from_launcher();
    hello.rank = ms_runtime.rank;
    hello.counter = MS_OWN_COUNTER;
    hello.settings = ms_runtime.settings;

    int fds[2];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fds)];
    struct msghdr message = {.msg_iov = &(struct iovec){&reply, sizeof reply},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (exchange(&hello, "", &message) < 0) {
        count_unjoined_child();
        return false;
    }
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (!rights)
        return report_no_room(&hello);
    memcpy(fds, CMSG_DATA(rights), sizeof fds);
    if (rights->cmsg_len != CMSG_LEN(sizeof fds)) {
        /* The program had room for one more descriptor at most. */
        if (rights->cmsg_len == CMSG_LEN(sizeof fds[0]))
            syscall(SYS_close, fds[0]);
        return report_no_room(&hello);
    }
    member->pid = hello.pid;
    member->collector_pid = reply.collector_pid;
    ms_runtime.settings = reply.settings;
    ms_runtime.use_counter = reply.use_counter;
    return map_shared_memory(fds, &reply.layout) || report_no_room(&hello);
}

static void forget_parent(void)
{
    memset(membership(), 0, sizeof(struct membership));
    if (!ms_runtime.calls_forbidden)
        membership()->pid = (uint32_t)syscall(SYS_getpid);
}

static struct membership *map_membership(void)
{
    struct membership *member = &not_yet_mapped;
    struct membership *page = ms_map_pages(sizeof *page);
    if (!page)
        return NULL;
    /* Unlike a fork handler, this also covers clone() and _Fork(). */
    syscall(SYS_madvise, page, sizeof *page, MADV_WIPEONFORK);
    if (atomic_compare_exchange_strong(&ms_runtime.membership, &member, page))
        return page;
    ms_unmap(page, sizeof *page);
    return member;
}

static void join(struct membership *member)
{
    /* A handler that allocated now would wait for this very thread. */
    uint64_t all = UINT64_MAX, before;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    uint32_t phase = PHASE_NEW;
    if (atomic_compare_exchange_strong(&member->phase, &phase, PHASE_JOINING)) {
        bool joined = say_hello(member);
        if (joined) {
            ms_stack_reset();
            atomic_store(&ms_runtime.region->exit_status, MS_REGION_REPORTS_EXIT);
            atomic_store(&member->epoch, ++ms_runtime.last_epoch);
            ms_window_update();
        }
        atomic_store(&member->phase, joined ? PHASE_JOINED : PHASE_OFF);
    }
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof all);
}

bool ms_session_join(void)
{
    struct membership *member = membership();
    if (atomic_load(&member->phase) >= PHASE_JOINED)
        return atomic_load(&member->phase) == PHASE_JOINED;
    if (ms_this_thread.joining)
        return false;

    int saved_errno = errno;
    uint32_t phase = PHASE_NEW;
    if (!ms_seccomp_lets_join()) {
        if (atomic_compare_exchange_strong(&member->phase, &phase, PHASE_OFF)) {
            ms_runtime.calls_forbidden = true;
            count_unjoined_child();
        }
    } else if (member != &not_yet_mapped || (member = map_membership())) {
        ms_this_thread.joining = true;
        join(member);
        ms_this_thread.joining = false;
        while (atomic_load(&member->phase) == PHASE_JOINING)
            syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = JOIN_PAUSE_NS}, NULL);
    }
    errno = saved_errno;
    return member && atomic_load(&member->phase) == PHASE_JOINED;
}

bool ms_session_is_first(void)
{
    return atomic_load(&membership()->epoch) == 1;
}

bool ms_session_forbids_calls(void)
{
    return ms_runtime.calls_forbidden;
}

bool ms_session_is_limited(void)
{
    return atomic_load_explicit(&ms_runtime.owned_limit, memory_order_relaxed) < MS_OWNED_RINGS;
}

void ms_session_leave(void)
{
    struct membership *member = membership();
    atomic_store(&member->phase, PHASE_OFF);
    if (atomic_exchange(&member->epoch, 0))
        atomic_store(&ms_runtime.region->exit_status, 0);
    ms_window_update();
}

bool ms_probe_request(const char *request, char *reply, size_t reply_size)
{
    struct ms_request header = {.type = MS_REQUEST_CONTROL};
    struct ms_reply answer = {0};
    size_t room = reply_size ? reply_size - 1 : 0;
    struct iovec parts[] = {{&answer, sizeof answer}, {reply, room}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = MS_COUNT(parts)};
    int saved_errno = errno;
    bool fits = strlen(request) < MS_MAX_REQUEST;
    bool reachable = fits && ms_session_join() && ms_seccomp_lets_join();
    long size = reachable ? exchange(&header, request, &message) : -1;
    errno = saved_errno;
    if (size < 0) {
        const char *cause = fits ? "the collector cannot be reached" : "the request is too long";
        size = (long)(sizeof answer + strnlen(cause, room));
        if (room)
            memcpy(reply, cause, strnlen(cause, room));
    } else if (answer.has_settings) {
        ms_runtime.settings = answer.settings;
        ms_window_update();
    }
    if (reply_size)
        reply[(size_t)size - sizeof answer] = '\0';
    return answer.agreed;
}

__attribute__((constructor)) static void start_runtime(void)
{
    ms_runtime.constructed = true;
    ms_probe_mute();
    /* For kernels before 4.14 and emulators, which do not wipe on fork. */
    pthread_atfork(NULL, NULL, forget_parent);
    pthread_atfork(NULL, NULL, ms_holders_forget_parent);
    ms_probe_unmute();
    ms_session_join();
}
