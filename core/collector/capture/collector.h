/* SPDX-License-Identifier: Apache-2.0 */
/* Inside the collector: the process that reads the rings and runs the plugins. */
#ifndef MS_CAPTURE_COLLECTOR_H
#define MS_CAPTURE_COLLECTOR_H

#include "capture/background.h"
#include "capture/bounds.h"
#include "capture/clock.h"
#include "capture/endings.h"
#include "capture/holders.h"
#include "capture/limit.h"
#include "capture/procfs.h"
#include "capture/refresh.h"
#include "capture/shards.h"
#include "capture/untraced.h"
#include "host/host.h"
#include "symbols/symbols.h"
#include "wire/protocol.h"

/* The collector's end of a ring. What the program can overwrite is never trusted. */
struct ms_ring_reader {
    struct ms_ring *ring;
    const unsigned char *data;
    ms_thread *thread;
    uint32_t mask;
    uint32_t position;
    uint32_t head;       /* as read for this round */
    uint32_t last_head;  /* as read for the round before */
    uint32_t prefetched; /* stacks have been prefetched up to here */
    uint32_t released;   /* the tail that the writer has been shown */
    uint32_t late_tid;   /* of the writer, if `thread` stands for several */
};

/* A free that has begun, and whose outcome is not yet known. */
struct ms_pending_free {
    ms_thread *thread;
    const ms_allocator *allocator;
    uint64_t address;
    uint64_t span;
};

#define MS_PENDING_HASHES 1024

struct ms_heap_entry {
    int64_t key;
    void *item;
};

/* A traced process. */
struct ms_peer {
    struct ms_collector *collector;
    ms_process *process;
    struct ms_region *region;
    struct ms_layout layout;
    const struct ms_scale *scale;
    uint64_t heap_events;
    uint64_t heap_time; /* the time that its latest heap event was given */
    struct ms_symbols_view *symbols;
    struct ms_limit *memory_limit;
    struct ms_holder_searches searches;
    MS_ARRAY(struct ms_pending_free) pending;
    /* How many of those have each hash of an address. The last entry counts the spans. */
    uint32_t pending_by_hash[MS_PENDING_HASHES + 1];

    uint32_t sequence_limit; /* this round reads the records numbered below it */
    uint32_t owned_count;
    uint32_t borrowed_count;
    size_t ready_count;
    struct ms_heap_entry *ready; /* readers with a record to deliver: a heap by sequence number */
    struct ms_ring_reader *readers;

    uint64_t most_blocks; /* that were live after a round */
    size_t stack_limits_reported;

    uint64_t start_time; /* from /proc, to tell a reused pid */
    uint32_t lost;       /* as far as it has been reported */
    bool shares_pids;    /* it is not in another pid namespace */
    bool many_stacks;
    bool gave_up;
    bool damaged;
    bool had_unjoined_children;
    bool sandboxed; /* by a seccomp filter that keeps its children from joining */
    bool dead;      /* then it is ended after one more round */
    bool drained;   /* a round has begun since it died */
    bool reaped;    /* a process of the job has waited for it */
    bool execs;     /* another program takes its place */
    pid_t group;    /* these two are as last sampled */
    uint32_t ignored_signals;
    struct ms_stop_signal stop_signal; /* the latest */
    uint64_t ended_by;   /* the earliest time by which it is known to have ended, or 0 */
    bool has_exit_time;  /* then that time is exact */
    uint64_t ending_due; /* see ms_shard_awaits_ending() */
    ms_ending ending;
    int status;
};

struct ms_collector {
    struct ms_host *host;
    ms_instance *core;
    struct ms_backlog *backlog;
    struct ms_session *session;
    int session_fd;
    ms_list probes;
    pid_t program; /* the supervisor reaps this process, and reports its status */
    struct ms_clock clock;
    struct ms_symbols *symbols;
    struct ms_peer **peers;
    size_t peer_count;
    size_t peer_capacity;
    struct ms_heap_entry *peer_heap; /* peers with a record to deliver: a heap by time */
    size_t peer_heap_capacity;

    struct ms_limit *memory_limits;
    struct ms_bounded_names names;
    struct ms_untraced_set untraced;
    struct ms_background background;
    struct ms_refresh *refresh;
    struct ms_shards *shards;          /* may be NULL */
    struct ms_settings outer_settings; /* for a process with no ancestor among the peers */

    ms_map allocators; /* by the keys of the probes */
    ms_map labels;
    ms_map sources;
    ms_key last_pool_key;
    const ms_allocator *last_allocator;
    const ms_allocator *heap; /* that of malloc, once a probe has named it */
    _Alignas(64) unsigned char record[MS_MAX_RECORD + 8];
};

static inline bool ms_is_shard(const struct ms_collector *collector)
{
    return ms_host_pipeline(collector->host)->shard;
}

/* What the supervisor hands to the collector. */
struct ms_collector_setup {
    struct ms_pipeline *pipeline;
    const char *program;
    const char *socket_name;
    pid_t job_session;
    int listener;   /* or a shard's channel */
    int supervisor; /* a socket; a shard has none */
    int session_fd;
    struct ms_session *session;
    struct ms_heartbeat *heartbeat;
};

/* What to do about processes that outlive the program. */
enum ms_after_program {
    MS_AFTER_FINISH, /* leave them untraced */
    MS_AFTER_WAIT,
    MS_AFTER_DETACH, /* trace them, and let the supervisor exit */
};

/*
 * On that socket the collector sends a NAME=VALUE for each variable that the program needs, then
 * a single NUL. The supervisor answers with these. One more NUL lets the supervisor exit.
 */
struct ms_program_update {
    enum { MS_PROGRAM_STARTED, MS_PROGRAM_NOT_STARTED, MS_PROGRAM_ENDED, MS_STOP_WAITING } type;
    pid_t pid;
    int status; /* as from waitpid() */
    enum ms_after_program after;
};

/* ---- collector.c ---- */

/* Frames in the `probes` are left out of stacks. */
struct ms_collector *ms_collector_new(struct ms_host *host, ms_list probes);
/* Once its peers have ended. */
void ms_collector_free(struct ms_collector *collector);
/* Returns 0 or an ms_status. */
int ms_collect(const struct ms_collector_setup *setup);

/* ---- merge.c ---- */

/* Delivers, in order, all that was published before the call. Returns the number of records. */
size_t ms_merge_round(struct ms_collector *collector);

/* ---- decode.c ---- */

/* `record` is a private copy with room for a NUL after it. False if it is malformed. */
bool ms_decode(struct ms_peer *peer, struct ms_ring_reader *reader, struct ms_record *record);

/* ---- peers.c ---- */

/* Those of the image that called exec, else of the nearest traced ancestor. */
struct ms_settings ms_peers_inherited_settings(const struct ms_collector *collector, pid_t pid);
/* Ends the earlier image of a process that joins this collector or a shard. */
void ms_peers_note_join(struct ms_collector *collector, pid_t pid, const struct ms_request *hello,
                        const struct ms_proc_stat *stat);
/* `region` is taken over. */
struct ms_peer *ms_peer_add(struct ms_collector *collector, pid_t pid,
                            const struct ms_request *hello, struct ms_region *region,
                            struct ms_layout layout);
struct ms_peer *ms_peer_find(const struct ms_collector *collector, pid_t pid);
void ms_peer_died(struct ms_peer *peer, int wait_status);
/* Of any process of the job, traced or not. */
void ms_peers_note_exit(struct ms_collector *collector, pid_t pid, int wait_status);
/* The same, of one that a traced process has waited for. */
void ms_peers_note_reaped(struct ms_collector *collector, pid_t pid, pid_t parent, int wait_status,
                          uint64_t time);
/* By a process of another collector. */
void ms_peers_note_kill(struct ms_collector *collector, pid_t pid, pid_t killer);
/* Reports the process if it has not loaded each of these files. */
void ms_peer_check_probes(struct ms_peer *peer, ms_list probes);
void ms_peer_report_damage(struct ms_peer *peer);
/* Looks for deaths and samples resident sets. */
void ms_peers_sample(struct ms_collector *collector);
/* After a round: reports losses, and ends those that were dead before it, or all. */
void ms_peers_after_round(struct ms_collector *collector, bool all);

/* ---- requests.c ---- */

/* Takes the next connection, or returns -1. */
int ms_request_accept(struct ms_collector *collector, int listener);
/* Answers the request that waits on the connection. */
void ms_request_serve(struct ms_collector *collector, int connection);
/* With `settings`, the process takes them as its own. They and `text` may be NULL. */
void ms_request_reply(int connection, const struct ms_settings *settings, bool agreed,
                      const char *text);

/* ---- shared.c ---- */

/* Of the file, or with -1 for this process and its forks. NULL on an error, with errno. */
void *ms_shared_map(size_t size, int fd);
/* Shared memory that nobody can resize, outside /dev/shm. NULL on an error, with errno. */
void *ms_shared_create(const char *name, size_t size, int *fd);

#endif
