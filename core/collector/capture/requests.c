/* SPDX-License-Identifier: Apache-2.0 */
/* Answers the processes that connect: to join, or to ask for something. */
#include "capture/collector.h"
#include "capture/descriptors.h"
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

static void accept_process(struct ms_collector *collector, pid_t pid,
                           const struct ms_request *hello, int connection)
{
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
    if (!ms_descriptors_send(connection, (struct iovec){&reply, sizeof reply}, fds) &&
        errno == ETOOMANYREFS)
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

/* Returns whether it agreed. */
static bool serve_control(struct ms_collector *collector, int connection, const char *request)
{
    struct ms_peer *peer = ms_peer_find(collector, caller_of(connection).pid);
    if (!peer)
        return false;
    char *text = NULL;
    bool agreed = ms_control_handle(collector->host, peer->process, request, &text);
    ms_process_apply_settings(peer->process);
    ms_request_reply(connection, ms_process_settings(peer->process), agreed, text);
    free(text);
    return agreed;
}

/* Each process reads the word at its next event. */
static void set_control_word(struct ms_collector *collector, int connection, const char *text)
{
    uint32_t serial = atomic_load(&collector->session->control) / MS_CONTROL_SERIAL + 1;
    uint32_t command = (uint32_t)strtoul(text, NULL, 10) % MS_CONTROL_SERIAL;
    atomic_store(&collector->session->control, serial * MS_CONTROL_SERIAL | command);
    ms_shards_copy_control_word(collector);
    ms_request_reply(connection, NULL, true, NULL);
}

struct request {
    struct ms_collector *collector;
    int connection;
    bool passed_on; /* to a shard, which reads the message itself */
    struct {
        struct ms_request header;
        char text[MS_MAX_REQUEST + 1];
    } message;
};

static void route_control(struct request *request)
{
    struct ms_collector *collector = request->collector;
    const char *text = request->message.text;
    pid_t pid = caller_of(request->connection).pid;
    bool concerns_run = ms_control_concerns_run(text);
    if (!ms_shards_have(collector, pid)) {
        if (serve_control(collector, request->connection, text) && concerns_run)
            ms_shards_share_request(collector, text);
        return;
    }
    ms_refusal refusal = concerns_run ? ms_control_apply_to_run(collector->host, text) : NULL;
    if (concerns_run && !refusal)
        ms_shards_share_request(collector, text);
    if (refusal)
        ms_request_reply(request->connection, NULL, false, refusal);
    else
        request->passed_on = ms_shards_pass_request(collector, pid, request->connection);
    free(refusal);
}

static void answer(void *context)
{
    struct request *request = context;
    struct ms_collector *collector = request->collector;
    const struct ms_request *header = &request->message.header;
    const char *text = request->message.text;
    int connection = request->connection;
    if (header->type == MS_REQUEST_HELLO) {
        pid_t pid = joining_pid(connection, header);
        if (!(request->passed_on = ms_shards_pass_hello(collector, pid, header, connection)))
            accept_process(collector, pid, header, connection);
    } else if (header->type == MS_REQUEST_NO_ROOM) {
        pid_t pid = joining_pid(connection, header);
        if (!(request->passed_on = ms_shards_pass_request(collector, pid, connection)))
            report_no_room(collector, pid);
    } else if (strcmp(text, MS_REPORT_REQUEST) == 0) {
        ms_refresh_request(collector->refresh, connection);
    } else if (ms_starts_with(text, MS_WINDOW_REQUEST)) {
        set_control_word(collector, connection, text + strlen(MS_WINDOW_REQUEST));
    } else {
        route_control(request);
    }
}

void ms_request_serve(struct ms_collector *collector, int connection)
{
    struct request request = {.collector = collector, .connection = connection};
    const size_t header_size = sizeof request.message.header;
    ssize_t size = recv(connection, &request.message, header_size + MS_MAX_REQUEST, MSG_PEEK);
    if (size <= 0)
        return;
    if ((size_t)size < header_size || request.message.header.protocol != MS_PROTOCOL)
        ms_notice(collector->core, NULL, "untraced",
                  "a process with the probes of another memscope release was not traced");
    else /* The process waits for the reply, so after a plugin's crash it is served again. */
        while (!ms_host_guard(collector->host, answer, &request))
            continue;
    /* A socket that is closed with a message unread resets its peer. */
    if (!request.passed_on)
        recv(connection, NULL, 0, 0);
}
