/* SPDX-License-Identifier: Apache-2.0 */
/* Answers the processes that connect: to join, or to ask for something. */
#include "capture/collector.h"
#include "capture/procfs.h"
#include "control/control.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

static struct ucred caller_of(int connection)
{
    struct ucred caller = {.uid = (uid_t)-1};
    socklen_t size = sizeof caller;
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &caller, &size);
    return caller;
}

int ms_request_accept(struct ms_collector *collector, int listener)
{
    for (int connection;
         (connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;) {
        if (caller_of(connection).uid == geteuid())
            return connection;
        ms_notice(collector->core, NULL, "untraced",
                  "a process of another user was not let into the capture");
        close(connection);
    }
    return -1;
}

static pid_t joining_pid(int connection, const struct ms_request *hello)
{
    pid_t pid = caller_of(connection).pid;
    struct ms_proc_stat caller;
    if (!hello->for_parent)
        return pid;
    return ms_proc_stat(pid, &caller) ? caller.parent : (pid_t)hello->pid;
}

static void report_no_room(struct ms_collector *collector, pid_t pid)
{
    const struct ms_peer *peer = ms_peer_find(collector, pid);
    if (peer)
        ms_untraced_add(collector, peer->process,
                        "was not traced: it is at its limit of address space or of open files");
}

/* Except for root, descriptors in flight count against the limit until their process wakes. */
static bool send_descriptors(int connection, const struct msghdr *message)
{
    enum { MAX_WAIT_MS = 1000 };
    for (int waited_ms = 0; waited_ms < MAX_WAIT_MS; waited_ms++) {
        if (sendmsg(connection, message, MSG_NOSIGNAL) >= 0 || errno != ETOOMANYREFS)
            return true;
        usleep(1000);
    }
    return false;
}

static uint64_t limit_of(pid_t pid, __rlimit_resource_t resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    prlimit(pid, resource, NULL, &limit);
    return limit.rlim_cur;
}

/* The collector makes the file, and both processes map it. */
static struct ms_layout layout_for(pid_t pid)
{
    uint64_t of_process = limit_of(pid, RLIMIT_AS), own = limit_of(0, RLIMIT_AS);
    return ms_layout_fit(MIN(of_process, own), limit_of(0, RLIMIT_FSIZE));
}

static void accept_process(struct ms_collector *collector, int connection,
                           const struct ms_request *hello)
{
    pid_t pid = joining_pid(connection, hello);
    int fds[2] = {collector->session_fd};
    struct ms_layout layout = layout_for(pid);
    struct ms_region *region = ms_shared_create("memscope-rings", ms_region_size(&layout), &fds[1]);
    if (!region) {
        char *cause = ms_format("process %d was not traced: no memory for its buffers: %s", pid,
                                strerror(errno));
        ms_untraced_forget(collector, pid);
        ms_publish(collector->core, &(ms_event){.kind = MS_LOSS, .text = cause});
        free(cause);
        return;
    }
    struct ms_peer *peer = ms_peer_add(collector, pid, hello, region, layout);
    if (!hello->forked)
        ms_peer_check_probes(peer, collector->probes);
    struct ms_reply reply = {.agreed = true,
                             .use_counter = peer->scale == &collector->clock.counter,
                             .collector_pid = peer->shares_pids ? (uint32_t)getpid() : 0,
                             .layout = layout,
                             .settings = *ms_process_settings(peer->process)};

    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fds)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&reply, sizeof reply},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, sizeof fds);
    if (!send_descriptors(connection, &message))
        ms_publish(collector->core,
                   &(ms_event){.kind = MS_LOSS,
                               .process = peer->process,
                               .text = "a process was not traced: `ulimit -n` is too low"});
    close(fds[1]);
}

void ms_request_reply(int connection, const struct ms_settings *settings, bool agreed,
                      const char *text)
{
    struct ms_reply reply = {.agreed = agreed, .has_settings = settings != NULL};
    if (settings)
        reply.settings = *settings;
    struct iovec parts[] = {{&reply, sizeof reply},
                            {(char *)text, text ? strnlen(text, MS_MAX_REQUEST) : 0}};
    sendmsg(connection, &(struct msghdr){.msg_iov = parts, .msg_iovlen = MS_COUNT(parts)},
            MSG_NOSIGNAL);
}

static void serve_control(struct ms_collector *collector, int connection, const char *request)
{
    struct ms_peer *peer = ms_peer_find(collector, caller_of(connection).pid);
    if (!peer)
        return;
    char *text = NULL;
    bool agreed = ms_control_handle(collector->host, peer->process, request, &text);
    ms_process_apply_settings(peer->process);
    ms_request_reply(connection, ms_process_settings(peer->process), agreed, text);
    free(text);
}

/* Each process reads the word at its next event. */
static void set_control_word(struct ms_collector *collector, int connection, const char *text)
{
    uint32_t serial = atomic_load(&collector->session->control) / MS_CONTROL_SERIAL + 1;
    uint32_t command = (uint32_t)strtoul(text, NULL, 10) % MS_CONTROL_SERIAL;
    atomic_store(&collector->session->control, serial * MS_CONTROL_SERIAL | command);
    ms_request_reply(connection, NULL, true, NULL);
}

struct request {
    struct ms_collector *collector;
    int connection;
    struct {
        struct ms_request header;
        char text[MS_MAX_REQUEST + 1];
    } message;
};

static void answer(void *context)
{
    const struct request *request = context;
    const struct ms_request *header = &request->message.header;
    if (header->type == MS_REQUEST_HELLO)
        accept_process(request->collector, request->connection, header);
    else if (header->type == MS_REQUEST_NO_ROOM)
        report_no_room(request->collector, joining_pid(request->connection, header));
    else if (strcmp(request->message.text, MS_REPORT_REQUEST) == 0)
        ms_refresh_request(request->collector->refresh, request->connection);
    else if (ms_starts_with(request->message.text, MS_WINDOW_REQUEST))
        set_control_word(request->collector, request->connection,
                         request->message.text + strlen(MS_WINDOW_REQUEST));
    else
        serve_control(request->collector, request->connection, request->message.text);
}

void ms_request_serve(struct ms_collector *collector, int connection)
{
    struct request request = {.collector = collector, .connection = connection};
    const size_t header_size = sizeof request.message.header;
    ssize_t size = recv(connection, &request.message, header_size + MS_MAX_REQUEST, 0);
    if (size <= 0)
        return;
    if ((size_t)size < header_size || request.message.header.protocol != MS_PROTOCOL) {
        ms_notice(collector->core, NULL, "untraced",
                  "a process with the probes of another memscope release was not traced");
        return;
    }
    /* The process waits for the reply, so after a plugin's crash the request is served again. */
    while (!ms_host_guard(collector->host, answer, &request))
        continue;
}
