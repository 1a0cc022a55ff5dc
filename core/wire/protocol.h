/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What passes between the probe runtime and the collector. Both come from one build, so none of
 * it is stable. The layout is the same on x86-64 and aarch64.
 *
 * A process connects to the collector's socket, says hello and receives two memory files: the
 * session page and a region of its own with its rings. It maps them and closes every descriptor.
 */
#ifndef MS_WIRE_PROTOCOL_H
#define MS_WIRE_PROTOCOL_H

#include "wire/layout.h"
#include "wire/seccomp.h"
#include "wire/settings.h"

#include <memscope/probe.h>

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#define MS_PROTOCOL 0x6d730003u
#define MS_SOCKET_VARIABLE "MEMSCOPE_SOCKET"
#define MS_SOCKET_PREFIX "memscope-"
#define MS_MAX_REQUEST 16384
/* The supervisor ends a stuck collector well before this, unless it is gone itself. */
#define MS_REPLY_SECONDS 90

/* Wakes the collector with no descriptor. It is ignored by default, in case the pid is reused. */
#define MS_WAKEUP_SIGNAL SIGURG

/* The name is abstract: it leaves no file behind. */
static inline socklen_t ms_socket_address(struct sockaddr_un *address, const char *name)
{
    size_t length = strlen(name) < sizeof address->sun_path ? strlen(name) : 0;
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

/* ---- Time ---- */

enum ms_counter { MS_COUNTER_NONE, MS_COUNTER_X86, MS_COUNTER_ARM };

#if defined(__x86_64__)
#define MS_OWN_COUNTER MS_COUNTER_X86
static inline uint64_t ms_counter_read(void)
{
    return __builtin_ia32_rdtsc();
}
#elif defined(__aarch64__)
#define MS_OWN_COUNTER MS_COUNTER_ARM
static inline uint64_t ms_counter_read(void)
{
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}
#else
#error "memscope runs on x86-64 and aarch64"
#endif

/* ---- The socket: one request and one reply for each connection ---- */

enum ms_request_type { MS_REQUEST_HELLO, MS_REQUEST_CONTROL, MS_REQUEST_NO_ROOM };

/* The control requests that any process of the job's user may make. */
#define MS_REPORT_REQUEST "report"   /* gives the path of a new summary */
#define MS_WINDOW_REQUEST "window\n" /* a control word follows, in decimal */

struct ms_request {
    uint32_t protocol;
    uint32_t type;
    uint32_t pid; /* as the process sees it */
    int32_t rank;
    uint32_t counter;    /* the ms_counter that it can read */
    uint32_t forked;     /* then `settings` are those that it inherited */
    uint32_t for_parent; /* a vfork child joins for the process whose memory it runs in */
    struct ms_settings settings;
    /* A control request's text follows. */
};

struct ms_reply {
    uint32_t agreed;
    uint32_t use_counter;   /* else ticks are nanoseconds of CLOCK_MONOTONIC */
    uint32_t collector_pid; /* 0 if the process cannot signal the collector */
    uint32_t has_settings;  /* in a control reply; a late one has none */
    struct ms_layout layout;
    struct ms_settings settings;
    /* A control reply's text follows. */
};

/* ---- Shared memory ---- */

/* Processes map this read-only. */
struct ms_session {
    _Atomic uint32_t heartbeat;             /* incremented by the supervisor and the collector */
    _Atomic uint32_t closed;                /* nobody reads the rings any more */
    _Atomic uint32_t asleep;                /* the collector needs the wakeup signal */
    uint32_t outer_filters;                 /* of seccomp: how many the collector runs under */
    uint32_t of_shard;                      /* it is not the first collector's */
    _Atomic uint64_t work_time;             /* of a shard: when one of its processes last worked */
    _Alignas(128) _Atomic uint32_t control; /* the latest control word; read at every event */
};

/* ---- Records ---- */

enum ms_record_type {
    MS_RECORD_ALLOC = 1,
    MS_RECORD_FREE,
    MS_RECORD_FREE_BEGIN,
    MS_RECORD_FREE_END,
    MS_RECORD_EVENT,
    MS_RECORD_POOL,
    MS_RECORD_CHILD,
    /* These are an ms_bytes_record. */
    MS_RECORD_NAME,        /* key: its own */
    MS_RECORD_THREAD,      /* key: the tid that writes from here on; bytes: its name */
    MS_RECORD_DEFINE,      /* for the symbols */
    MS_RECORD_MESSAGE,     /* key: the source's name */
    MS_RECORD_ATTACHED,    /* bytes: the source's name */
    MS_RECORD_EXEC,        /* key: a pid; bytes: the program that it is about to become */
    MS_RECORD_EXEC_FAILED, /* key: a pid */
    MS_RECORD_SPAWNED,     /* key: a pid; bytes: its program */
    MS_RECORD_RENAMED,     /* key: a tid; bytes: its new name */
    MS_RECORD_SANDBOXED,   /* a seccomp filter forbids joining; key: 0 if it ends tracing too */
    MS_RECORD_HOLDER,      /* bytes: an ms_holder_answer */
    MS_RECORD_CONTROL,     /* key: the control word that the process obeys from here on */
    MS_RECORD_STOP_SIGNAL, /* key: its number << 32, and the first argument of kill() */
};

/* One that asks a process to end. */
static inline bool ms_is_stop_signal(int number)
{
    return number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT;
}

struct ms_record {
    uint16_t size; /* a multiple of 8, with this header */
    uint16_t type;
    uint32_t sequence;
    uint64_t ticks;
};

struct ms_alloc_record {
    struct ms_record header;
    uint64_t address;
    ms_key pool;
    uint64_t size;
    ms_key stack;
    ms_key labels;
    uint64_t device;
};

/* MS_RECORD_FREE ends before `span`. */
struct ms_free_record {
    struct ms_record header;
    uint64_t address;
    ms_key pool;
    uint64_t span;
};

struct ms_outcome_record {
    struct ms_record header;
    uint64_t address;
    uint64_t released;
};

struct ms_event_record {
    struct ms_record header;
    uint16_t kind;
    uint16_t flags;
    ms_device device;
    uint32_t text_length; /* UINT32_MAX: no text */
    uint32_t rank;        /* UINT32_MAX: no tensor */
    uint64_t address, size, value, id, stream;
    ms_key pool, stack, name, category, labels, dtype, format;
    int64_t shape[]; /* then the text */
};

struct ms_pool_record {
    struct ms_record header;
    ms_key name; /* also the key of the pool */
    ms_key family;
    uint64_t level;
};

/* A child has been waited for. */
struct ms_child_record {
    struct ms_record header;
    uint32_t pid;
    int32_t status; /* as from waitpid() */
};

struct ms_bytes_record {
    struct ms_record header;
    uint64_t key;
    ms_key stack;
    uint64_t length;
    unsigned char bytes[];
};

#endif
