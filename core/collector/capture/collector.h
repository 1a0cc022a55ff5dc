/* SPDX-License-Identifier: Apache-2.0 */
/* Inside the collector: the process that reads the rings and runs the plugins. */
#ifndef MS_CAPTURE_COLLECTOR_H
#define MS_CAPTURE_COLLECTOR_H

#include "capture/clock.h"
#include "host/host.h"
#include "symbols/symbols.h"
#include "wire/protocol.h"

/* The collector's end of a ring. What the program can overwrite is never trusted. */
struct ms_reader {
    struct ms_ring *ring;
    const unsigned char *data;
    ms_thread *thread;
    uint32_t mask;
    uint32_t position;
    uint32_t head;      /* as read for this round */
    uint32_t last_head; /* as read for the round before */
    uint32_t foreseen;  /* how far the look ahead has come */
    uint32_t released;  /* the tail that the writer has been shown */
};

/* A release that has begun, and whose outcome is not yet known. */
struct ms_pending_free {
    ms_thread *thread;
    const ms_allocator *allocator;
    uint64_t address;
    uint64_t span;
};

#define MS_PENDING_HASHES 1024

struct ms_turn {
    int64_t key;
    void *item;
};

/* A traced process. */
struct ms_peer {
    struct ms_collector *collector;
    ms_process *process;
    struct ms_region *region;
    const struct ms_scale *scale;
    struct ms_symbols_view *symbols;
    struct ms_pending_free *pending;
    size_t pending_count;
    size_t pending_capacity;
    /* How many of those fall under each hash of an address. The last counts all spans. */
    uint32_t pending_under[MS_PENDING_HASHES + 1];

    uint32_t limit; /* this round reads the records numbered below it */
    uint32_t owned_count;
    uint32_t borrowed_count;
    size_t ready_count;
    struct ms_turn *ready; /* readers with a record to deliver: a heap by sequence number */
    struct ms_reader *readers;

    uint64_t start_ticks; /* from /proc, to tell a reused pid */
    uint32_t lost;        /* as far as it has been reported */
    bool shares_pids;     /* it is not in another pid namespace */
    bool many_stacks;
    bool gave_up;
    bool damaged;
    bool had_strays;
    bool dead;    /* then it is ended after one more round */
    bool drained; /* a round has begun since it died */
    ms_ending ending;
    int status;
};

struct ms_collector {
    struct ms_host *host;
    ms_instance *core;
    struct ms_backlog *backlog;
    struct ms_session *session;
    int session_fd;
    pid_t program; /* the supervisor reaps this process, and reports its status */
    struct ms_clock clock;
    struct ms_symbols *symbols;
    struct ms_peer **peers;
    size_t peer_count;
    size_t peer_capacity;
    struct ms_turn *turns; /* peers with a record to deliver: a heap by time */
    size_t turn_capacity;

    ms_map expected;    /* by pid: programs yet to join */
    ms_map unannounced; /* by pid: those that joined before there was word of them */

    ms_map allocators; /* by the keys of the probes */
    ms_map labels;
    ms_map sources;
    ms_key last_pool_key;
    const ms_allocator *last_allocator;
    _Alignas(64) unsigned char record[MS_MAX_RECORD + 8];
};

/* What the supervisor hands to the collector. */
struct ms_charge {
    struct ms_pipeline *pipeline;
    const char *program;
    int listener;
    int supervisor; /* a socket */
    int session_fd;
    struct ms_session *session;
    struct ms_vitals *vitals;
};

/*
 * On that socket the collector sends a NAME=VALUE for each variable that the program needs, then
 * a single NUL. The supervisor answers with these.
 */
struct ms_news {
    enum { MS_NEWS_STARTED, MS_NEWS_NOT_STARTED, MS_NEWS_ENDED } type;
    pid_t pid;
    int status; /* as from waitpid() */
};

/* ---- collector.c ---- */

/* Frames in the `probes` are left out of stacks. */
struct ms_collector *ms_collector_new(struct ms_host *host, ms_list probes);
/* Once its peers have ended. */
void ms_collector_free(struct ms_collector *collector);
/* Returns 0 or an ms_status. */
int ms_collect(const struct ms_charge *charge);

/* ---- merge.c ---- */

/* Delivers, in order, all that was published before the call. Returns the number of records. */
size_t ms_merge_round(struct ms_collector *collector);

/* ---- decode.c ---- */

/* `record` is a private copy with room for a NUL after it. False if it is malformed. */
bool ms_decode(struct ms_peer *peer, struct ms_reader *reader, struct ms_record *record);

/* ---- peers.c ---- */

/* `region` is taken over. */
struct ms_peer *ms_peer_add(struct ms_collector *collector, pid_t pid,
                            const struct ms_request *hello, struct ms_region *region);
struct ms_peer *ms_peer_find(const struct ms_collector *collector, pid_t pid);
void ms_peer_died(struct ms_peer *peer, int wait_status);
void ms_peer_report_damage(struct ms_peer *peer);
/* Looks for deaths and samples resident sets. */
void ms_peers_sample(struct ms_collector *collector);
/* After a round: reports losses, and ends those that were dead before it, or all. */
void ms_peers_settle(struct ms_collector *collector, bool all);

/* ---- expected.c ---- */

void ms_expect(struct ms_collector *collector, pid_t pid, const char *program);
void ms_expect_spawned(struct ms_collector *collector, pid_t pid, const char *program);
void ms_expect_arrived(struct ms_collector *collector, pid_t pid);
void ms_expect_no_more(struct ms_collector *collector);

/* ---- requests.c ---- */

/* Takes the next connection, or returns -1. */
int ms_request_accept(struct ms_collector *collector, int listener);
/* Answers the request that waits on the connection. */
void ms_request_serve(struct ms_collector *collector, int connection);

/* ---- shared.c ---- */

/* Shared memory that nobody can resize, outside /dev/shm. NULL on an error, with errno. */
void *ms_shared_create(const char *name, size_t size, int *fd);

/* ---- procfs.c ---- */

struct ms_proc_stat {
    pid_t parent;
    bool zombie;
    int exit_status;
    uint64_t start_ticks;
    uint64_t resident_bytes;
};

bool ms_proc_stat(pid_t pid, struct ms_proc_stat *stat);
/* As ms_command_text(). */
char *ms_proc_command(pid_t pid, bool masked);

#endif
