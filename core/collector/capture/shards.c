/* SPDX-License-Identifier: Apache-2.0 */
/* The first collector's side of its shards: which process goes to which, and their results. */
#include "capture/collector.h"
#include "capture/contact.h"
#include "capture/descriptors.h"
#include "capture/procfs.h"
#include "capture/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

/* A rank whose host work never pauses takes about a tenth of a collector. */
#define RANKS_FOR_ONE_COLLECTOR 8
#define MAX_MESSAGE_BYTES 16384
/* A launcher may tell of a process's end this long after the process is gone. */
#define KEEP_ENDED_MEMBER (4 * MS_NS_PER_SECOND)

struct shard {
    unsigned number; /* 0 stands for the first collector */
    int channel;     /* -1 once the shard is lost */
    struct ms_session *session;
    size_t ranks;
};

/* A process that a shard traces. */
struct member {
    struct shard *shard;
    pid_t pid;
    pid_t parent;
    uint64_t start_time; /* tells a reused pid */
    uint64_t seen_time;
};

struct ms_shards {
    pid_t supervisor;
    int socket;
    bool may_start_more;
    uint64_t announced_ranks;     /* of this host, by the launcher */
    MS_ARRAY(struct shard *) all; /* by number */
    ms_map by_rank;
    ms_map members; /* by pid */
};

uint64_t ms_collectors_wanted(uint64_t jobs, uint64_t cores, uint64_t ranks)
{
    if (jobs)
        return jobs;
    return ranks <= RANKS_FOR_ONE_COLLECTOR || cores <= ranks ? 1 : MIN(ranks, cores - ranks);
}

static struct shard *add_shard(struct ms_shards *shards, int channel, struct ms_session *session)
{
    struct shard *shard = ms_alloc(1, sizeof *shard);
    *shard = (struct shard){(unsigned)shards->all.count, channel, session};
    return *MS_ARRAY_PUSH(shards->all) = shard;
}

/* A send that times out is repeated, with a heartbeat. */
static bool open_channel(int ends[2])
{
    struct timeval tick = {.tv_usec = MS_WATCHDOG_TICK_MS * 1000L};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &tick, sizeof tick);
    return true;
}

struct ms_shards *ms_shards_new(const struct ms_collector_setup *setup)
{
    const struct ms_pipeline *pipeline = setup->pipeline;
    int ends[2];
    if (pipeline->shard || !pipeline->output ||
        ms_collectors_wanted(pipeline->jobs, ms_core_count(), RANKS_FOR_ONE_COLLECTOR + 1) == 1 ||
        !open_channel(ends))
        return NULL;
    pid_t supervisor = fork();
    if (supervisor == 0) {
        close(ends[0]);
        ms_supervise_shards(*setup, ends[1]);
    }
    close(ends[1]);
    struct ms_shards *shards = ms_alloc(1, sizeof *shards);
    *shards = (struct ms_shards){supervisor, ends[0], .may_start_more = supervisor > 0};
    add_shard(shards, -1, NULL);
    return shards;
}

/* ---- Talking to them ---- */

int ms_shards_fd(const struct ms_collector *collector)
{
    return collector->shards ? collector->shards->socket : -1;
}

bool ms_shards_read(struct ms_collector *collector)
{
    char text[MAX_MESSAGE_BYTES];
    struct pollfd socket = {collector->shards->socket, POLLIN};
    for (ssize_t size; (size = recv(socket.fd, text, sizeof text, MSG_DONTWAIT)) > 0;)
        if (size > 1 || *text)
            (void)!write(STDERR_FILENO, text, (size_t)size);
        else if (collector->refresh)
            ms_refresh_note_failed_request(collector->refresh);
    return poll(&socket, 1, 0) <= 0 || !(socket.revents & POLLHUP);
}

/* The shard supervisor ends a shard that hangs, so no wait for one lasts for ever. */
static void keep_waiting(struct ms_collector *collector)
{
    ms_heartbeat_tick(ms_host_heartbeat(collector->host));
    if (!ms_host_final_results(collector->host)->frozen)
        ms_shards_read(collector);
}

static bool tell(struct ms_collector *collector, struct shard *shard,
                 struct ms_shard_message message, int connection)
{
    struct iovec bytes = {&message, sizeof message};
    while (shard->channel >= 0 &&
           !ms_descriptors_send(shard->channel, bytes, (int[]){connection, -1})) {
        if (errno == ETOOMANYREFS)
            return false;
        if (errno != EAGAIN && errno != EINTR) {
            close(shard->channel);
            shard->channel = -1;
        }
        keep_waiting(collector);
    }
    return shard->channel >= 0;
}

static bool await_readiness(struct ms_collector *collector, int channel)
{
    while (poll(&(struct pollfd){channel, POLLIN}, 1, MS_WATCHDOG_TICK_MS) <= 0)
        keep_waiting(collector);
    return recv(channel, &(char){0}, 1, 0) == 1;
}

static void announce_count(struct ms_collector *collector)
{
    const struct ms_shards *shards = collector->shards;
    struct ms_shard_message message = {MS_SHARD_COUNT, .value = (int)shards->all.count};
    ms_host_set_collector_count(collector->host, (uint32_t)shards->all.count);
    for (size_t at = 1; at < shards->all.count; at++)
        tell(collector, shards->all.items[at], message, -1);
}

static struct shard *start_shard(struct ms_collector *collector)
{
    struct ms_shards *shards = collector->shards;
    int ends[2], session_fd;
    if (!open_channel(ends))
        return NULL;
    struct ms_shard_start start = {(unsigned)shards->all.count};
    snprintf(start.run_folder, sizeof start.run_folder, "%s",
             ms_host_folder(collector->host)->path);
    struct ms_session *session = ms_shared_create("memscope-session", sizeof *session, &session_fd);
    bool asked =
        session && ms_descriptors_send(shards->socket, (struct iovec){&start, sizeof start},
                                       (int[]){ends[1], session_fd});
    close(ends[1]);
    if (session)
        close(session_fd);
    if (asked && await_readiness(collector, ends[0]))
        return add_shard(shards, ends[0], session);
    close(ends[0]);
    if (session)
        munmap(session, sizeof *session);
    return NULL;
}

/* ---- Which collector takes a process ---- */

static struct shard *add_collector(struct ms_collector *collector)
{
    const ms_instance *plugin = ms_host_unshardable_plugin(collector->host);
    struct shard *shard = plugin ? NULL : start_shard(collector);
    collector->shards->may_start_more = shard;
    if (plugin && ms_host_pipeline(collector->host)->jobs)
        ms_notice(collector->core, NULL, "jobs",
                  "-j started no more collectors, as the plugin %s needs the events of all ranks",
                  plugin->stage->name);
    if (!shard)
        return NULL;
    ms_shards_copy_control_word(collector);
    announce_count(collector);
    ms_host_note_shard(collector->host, shard->number);
    return shard;
}

static uint64_t ranks_of_host(struct ms_shards *shards, pid_t rank_pid)
{
    static const char *const variables[] = {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                            "MPI_LOCALNRANKS"};
    for (size_t at = 0; at < MS_COUNT(variables) && !shards->announced_ranks; at++)
        shards->announced_ranks = ms_proc_variable(rank_pid, variables[at]);
    return MAX(shards->announced_ranks, shards->by_rank.count + 1);
}

static bool is_lost(const struct shard *shard)
{
    return shard->number && shard->channel < 0;
}

/* The first stays with the first collector: it may be a launcher that has the rank of its host. */
static struct shard *choose_for_new_rank(struct ms_collector *collector, pid_t pid)
{
    struct ms_shards *shards = collector->shards;
    struct shard *least = shards->all.items[0];
    if (pid == collector->program || !least->ranks)
        return least;
    uint64_t wanted = ms_collectors_wanted(ms_host_pipeline(collector->host)->jobs, ms_core_count(),
                                           ranks_of_host(shards, pid));
    if (shards->may_start_more && shards->all.count < wanted)
        add_collector(collector);
    for (size_t at = 1; at < shards->all.count; at++)
        if (!is_lost(shards->all.items[at]) && shards->all.items[at]->ranks < least->ranks)
            least = shards->all.items[at];
    return least;
}

/* A rank that is started again goes where it was. */
static struct shard *shard_of_rank(struct ms_collector *collector, pid_t pid, int32_t rank)
{
    struct shard *shard = ms_map_get(&collector->shards->by_rank, (uint64_t)rank + 1);
    if (!shard) {
        shard = choose_for_new_rank(collector, pid);
        shard->ranks++;
        ms_map_put(&collector->shards->by_rank, (uint64_t)rank + 1, shard);
    }
    return shard;
}

static struct member *member_of(const struct ms_collector *collector, pid_t pid)
{
    return collector->shards ? ms_map_get(&collector->shards->members, (uint64_t)pid) : NULL;
}

/* That of its own image before an exec, or of the nearest traced ancestor, unless it is a new rank.
 */
static struct shard *shard_of_process(struct ms_collector *collector, pid_t joining,
                                      const struct ms_request *hello)
{
    struct ms_proc_stat stat;
    const struct ms_peer *peer = NULL;
    pid_t pid = joining;
    for (int generation = 0; generation < MS_MAX_ANCESTORS && !peer && ms_proc_stat(pid, &stat);
         generation++, pid = stat.parent) {
        const struct member *member = member_of(collector, pid);
        if (member && member->start_time == stat.start_time)
            return member->shard;
        peer = ms_peer_find(collector, pid);
    }
    bool is_known = ms_map_get(&collector->shards->by_rank, (uint64_t)hello->rank + 1);
    /* An orphan is known only by its rank. */
    bool inherits =
        peer ? hello->forked || peer->process->rank == hello->rank : hello->forked && !is_known;
    if (hello->rank < 0 || inherits)
        return NULL;
    struct shard *shard = shard_of_rank(collector, joining, hello->rank);
    return joining == collector->program ? NULL : shard;
}

bool ms_shards_pass_hello(struct ms_collector *collector, pid_t pid, const struct ms_request *hello,
                          int connection)
{
    struct ms_shards *shards = collector->shards;
    if (!shards)
        return false;
    struct shard *shard = shard_of_process(collector, pid, hello);
    free(ms_map_remove(&shards->members, (uint64_t)pid));
    struct ms_proc_stat stat;
    if (!shard || !shard->number || !ms_proc_stat(pid, &stat))
        return false;
    struct ms_shard_message message = {MS_SHARD_CONNECTION, pid,
                                       .settings = ms_peers_inherited_settings(collector, pid)};
    if (!member_of(collector, stat.parent))
        ms_peers_note_join(collector, pid, hello, &stat);
    if (!tell(collector, shard, message, connection))
        return false;
    struct member *member = ms_alloc(1, sizeof *member);
    *member =
        (struct member){shard, pid, stat.parent, stat.start_time, collector->clock.monotonic.ticks};
    ms_map_put(&shards->members, (uint64_t)pid, member);
    ms_background_track(&collector->background, pid);
    return true;
}

bool ms_shards_have(const struct ms_collector *collector, pid_t pid)
{
    return member_of(collector, pid);
}

bool ms_shards_pass_request(struct ms_collector *collector, pid_t pid, int connection)
{
    const struct member *member = member_of(collector, pid);
    return member && tell(collector, member->shard, (struct ms_shard_message){MS_SHARD_CONNECTION},
                          connection);
}

void ms_shards_forget_ended(struct ms_collector *collector)
{
    if (!collector->shards)
        return;
    ms_map *members = &collector->shards->members, kept = {0};
    uint64_t now = collector->clock.monotonic.ticks;
    size_t cursor = 0;
    for (struct member *member; (member = ms_map_next(members, &cursor));) {
        if (kill(member->pid, 0) == 0 || errno == EPERM)
            member->seen_time = now;
        if (now - member->seen_time < KEEP_ENDED_MEMBER)
            ms_map_put(&kept, (uint64_t)member->pid, member);
        else
            free(member);
    }
    ms_map_free(members, NULL);
    *members = kept;
}

/* ---- What only the first collector sees ---- */

void ms_shards_note_exit(struct ms_collector *collector, pid_t pid, pid_t parent, int wait_status)
{
    const struct member *member = member_of(collector, pid);
    if (member)
        tell(collector, member->shard,
             (struct ms_shard_message){MS_SHARD_EXIT, pid, parent, wait_status}, -1);
}

/* As ms_process_note_kill(), which has marked the processes of the first collector. */
static bool is_killed(const struct ms_collector *collector, const struct member *member,
                      pid_t target, pid_t killer)
{
    pid_t pid = member->pid;
    for (int generation = 0; generation < MS_MAX_ANCESTORS && member && pid != target; generation++)
        member = member_of(collector, pid = member->parent);
    const struct ms_peer *launcher = ms_peer_find(collector, pid);
    return pid == target || (launcher && launcher->process->killer_pid == (uint32_t)killer);
}

void ms_shards_note_kill(struct ms_collector *collector, pid_t pid, pid_t killer)
{
    size_t cursor = 0;
    for (const struct member *member;
         collector->shards && (member = ms_map_next(&collector->shards->members, &cursor));)
        if (is_killed(collector, member, pid, killer))
            tell(collector, member->shard,
                 (struct ms_shard_message){MS_SHARD_KILL, member->pid, killer}, -1);
}

void ms_shards_copy_control_word(struct ms_collector *collector)
{
    for (size_t at = 1; collector->shards && at < collector->shards->all.count; at++)
        atomic_store(&collector->shards->all.items[at]->session->control,
                     atomic_load(&collector->session->control));
}

uint64_t ms_shards_work_time(const struct ms_collector *collector, pid_t pid)
{
    const struct member *member = member_of(collector, pid);
    return member ? atomic_load(&member->shard->session->work_time) : 0;
}

/* ---- Their results ---- */

/* Returns the connection on which the answer will come, or -1. */
static int ask_for_results(struct ms_collector *collector, struct shard *shard)
{
    int ends[2];
    if (!open_channel(ends))
        return -1;
    ms_contact_send(ends[0], MS_REPORT_REQUEST);
    tell(collector, shard, (struct ms_shard_message){MS_SHARD_CONNECTION}, ends[1]);
    close(ends[1]);
    return ends[0];
}

ms_refusal ms_shards_merge_running(struct ms_collector *collector)
{
    const struct ms_shards *shards = collector->shards;
    if (!shards || shards->all.count == 1)
        return NULL;
    int *connections = ms_alloc(shards->all.count, sizeof *connections);
    for (size_t at = 1; at < shards->all.count; at++)
        connections[at] = ask_for_results(collector, shards->all.items[at]);
    MS_ARRAY(unsigned) answered = {0};
    ms_refusal refusal = NULL;
    for (unsigned at = 1; at < shards->all.count && !refusal; at++) {
        char *text = NULL;
        enum ms_answer answer = ms_contact_receive(connections[at], &text);
        if (answer == MS_AGREED)
            *MS_ARRAY_PUSH(answered) = at;
        if (answer == MS_REFUSED)
            refusal = text;
        else
            free(text);
    }
    if (!refusal) {
        ms_host_merge_shards(collector->host, answered.items, answered.count, false);
        ms_host_check_shards(collector->host);
    }
    free(answered.items);
    free(connections);
    return refusal;
}

/* Returns whether all went well. One that is stuck in the kernel may keep the socket open. */
static bool await_shards(struct ms_collector *collector)
{
    struct ms_shards *shards = collector->shards;
    int status = 0;
    bool exited = false;
    while (!(exited && WIFEXITED(status)) && ms_shards_read(collector)) {
        ms_heartbeat_tick(ms_host_heartbeat(collector->host));
        poll(&(struct pollfd){shards->socket, POLLIN}, 1, MS_WATCHDOG_TICK_MS);
        exited = exited || waitpid(shards->supervisor, &status, WNOHANG) > 0;
    }
    if (!exited && shards->supervisor > 0)
        waitpid(shards->supervisor, &status, 0);
    ms_shards_read(collector);
    return !WIFEXITED(status) || !WEXITSTATUS(status);
}

void ms_shards_finish(struct ms_collector *collector)
{
    struct ms_shards *shards = collector->shards;
    if (!shards)
        return;
    size_t count = shards->all.count - 1;
    unsigned *numbers = ms_alloc(count + 1, sizeof *numbers);
    for (unsigned at = 0; at < count; at++)
        shutdown(shards->all.items[numbers[at] = at + 1]->channel, SHUT_WR);
    shutdown(shards->socket, SHUT_WR);
    if (count)
        ms_host_save_results(collector->host);
    bool succeeded = await_shards(collector);
    if (count)
        ms_host_merge_shards(collector->host, numbers, count, !succeeded);
    free(numbers);
}

void ms_shards_free(struct ms_shards *shards)
{
    if (!shards)
        return;
    for (size_t at = 0; at < shards->all.count; at++) {
        struct shard *shard = shards->all.items[at];
        if (shard->channel >= 0)
            close(shard->channel);
        if (shard->session)
            munmap(shard->session, sizeof *shard->session);
        free(shard);
    }
    close(shards->socket);
    free(shards->all.items);
    ms_map_free(&shards->by_rank, NULL);
    ms_map_free(&shards->members, free);
    free(shards);
}
