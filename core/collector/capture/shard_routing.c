/* SPDX-License-Identifier: Apache-2.0 */
/* Decides which collector traces each process, and remembers those that the shards have. */
#include "capture/shard_set.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

/* A launcher may tell of a process's end this long after the process is gone. */
#define KEEP_ENDED_MEMBER (4 * MS_NS_PER_SECOND)

/* A process that a shard traces. */
struct member {
    struct shard *shard;
    pid_t pid;
    pid_t parent;
    uint64_t start_time; /* tells a reused pid */
    uint64_t seen_time;
};

/* ---- Which collector takes a process ---- */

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
    uint64_t wanted =
        ms_collectors_wanted(ms_host_pipeline(collector->host), ranks_of_host(shards, pid));
    if (shards->all.count < wanted)
        ms_shards_add(collector);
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

/* All descendants of a shard's process stay in that shard. NULL is the first collector too. */
static struct shard *shard_of_process(struct ms_collector *collector, pid_t joining,
                                      const struct ms_request *hello, bool *is_orphan)
{
    /* Most jobs have no ranks, and need no search through /proc. */
    if (hello->rank < 0 && collector->shards->all.count == 1)
        return NULL;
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
    *is_orphan = !peer;
    bool is_known = ms_map_get(&collector->shards->by_rank, (uint64_t)hello->rank + 1);
    /* An orphan is known only by its rank. */
    bool inherits =
        peer ? hello->forked || peer->process->rank == hello->rank : hello->forked && !is_known;
    if (hello->rank < 0 || inherits)
        return NULL;
    struct shard *shard = shard_of_rank(collector, joining, hello->rank);
    return joining == collector->program ? NULL : shard;
}

/* Any shard may have seen its parent start it, and would take it for untraced. */
static void announce_orphan(struct ms_collector *collector, const struct shard *taker, pid_t pid,
                            pid_t parent)
{
    for (size_t at = 1; at < collector->shards->all.count; at++)
        if (collector->shards->all.items[at] != taker)
            ms_shards_tell(collector, collector->shards->all.items[at],
                           (struct ms_shard_message){MS_SHARD_JOINED, pid, parent}, -1);
}

bool ms_shards_pass_hello(struct ms_collector *collector, pid_t pid, const struct ms_request *hello,
                          int connection)
{
    struct ms_shards *shards = collector->shards;
    if (!shards)
        return false;
    bool is_orphan = false;
    struct shard *shard = shard_of_process(collector, pid, hello, &is_orphan);
    free(ms_map_remove(&shards->members, (uint64_t)pid));
    struct ms_proc_stat stat;
    if (is_orphan && !hello->forked && ms_proc_stat(pid, &stat))
        announce_orphan(collector, shard, pid, stat.parent);
    if (!shard || !shard->number || !ms_proc_stat(pid, &stat))
        return false;
    struct ms_shard_message message = {MS_SHARD_CONNECTION, pid,
                                       .settings = ms_peers_inherited_settings(collector, pid)};
    if (!member_of(collector, stat.parent))
        ms_peers_note_join(collector, pid, hello, &stat);
    if (!ms_shards_tell(collector, shard, message, connection))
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
    return member && ms_shards_tell(collector, member->shard,
                                    (struct ms_shard_message){MS_SHARD_CONNECTION}, connection);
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

/* ---- What the processes of other collectors do ---- */

void ms_shards_note_exit(struct ms_collector *collector, pid_t pid, pid_t parent, int wait_status,
                         uint64_t time)
{
    ms_shards_read(collector); /* a kill must come before the exit */
    const struct member *member = member_of(collector, pid);
    if (member)
        ms_shards_tell(
            collector, member->shard,
            (struct ms_shard_message){MS_SHARD_EXIT, pid, parent, wait_status, .time = time}, -1);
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
            ms_shards_tell(collector, member->shard,
                           (struct ms_shard_message){MS_SHARD_KILL, member->pid, killer}, -1);
}

void ms_shards_note_gone(struct ms_collector *collector, uint64_t time)
{
    size_t cursor = 0;
    for (const struct member *member;
         collector->shards && (member = ms_map_next(&collector->shards->members, &cursor));)
        if (ms_is_gone(member->pid, member->start_time))
            ms_shards_tell(collector, member->shard,
                           (struct ms_shard_message){MS_SHARD_GONE, member->pid, .time = time}, -1);
}

uint64_t ms_shards_work_time(const struct ms_collector *collector, pid_t pid)
{
    const struct member *member = member_of(collector, pid);
    return member ? atomic_load(&member->shard->session->work_time) : 0;
}
