/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The runtime for a probe: the half of a source that is preloaded into the program.
 *
 * Any thread may call these at any time: before main, in a signal handler, after fork. They keep
 * errno, take no lock, never call malloc, and keep no pointer that they are given. With no
 * collector they do nothing. ms_probe_resolve() and ms_probe_request() state their own limits.
 * One exception: in a Python process, an allocation, failure or step may start a thread for
 * <memscope/holders.h>. That never happens for a pool that is `in_handlers`.
 */
#ifndef MEMSCOPE_PROBE_H
#define MEMSCOPE_PROBE_H

#include <memscope/types.h>

/* Stands for a string, in this process and those it forks. 0 is none. */
typedef uint64_t ms_key;

/* Sends the text once. For text that repeats, such as an operator's name; keep the key. */
MS_API ms_key ms_probe_name(const char *text, size_t length);

/* Define one as a static variable that is not const: {.name = "HEAP"}. See ms_allocator. */
typedef struct ms_probe_pool {
    const char *name;
    const char *family;
    uint32_t level;
    ms_key key;       /* the runtime's */
    bool in_handlers; /* signal handlers allocate from it, so a stack needs more care */
} ms_probe_pool;

/* Call after the real allocation. `labels` is 0, or the key of `key=value` lines. */
MS_API void ms_probe_alloc(ms_probe_pool *pool, ms_device device, uint64_t address, uint64_t size,
                           ms_key labels);

/* Call before the real release, so that it is ordered before any reuse of the address. */
MS_API void ms_probe_free(ms_probe_pool *pool, uint64_t address);

/* These two enclose a release that can fail. A non-zero `span` is as MS_EVENT_SPAN. */
MS_API void ms_probe_free_begin(ms_probe_pool *pool, uint64_t address, uint64_t span);
MS_API void ms_probe_free_end(uint64_t address, bool released);

typedef struct ms_probe_tensor {
    ms_key dtype;
    ms_key format;
    const int64_t *shape;
    uint32_t rank;
} ms_probe_tensor;

/* The probe's form of ms_event. ms_kind lists the fields; `value` stands for all of its aliases. */
typedef struct ms_probe_event {
    uint16_t kind;
    uint16_t flags;
    ms_device device;
    ms_probe_pool *pool;
    uint64_t address;
    uint64_t size;
    uint64_t value;
    uint64_t id;
    uint64_t stream;
    ms_key name;
    ms_key category;
    ms_key labels;
    const char *text;
    size_t text_length;
    const ms_probe_tensor *tensor;
} ms_probe_event;

/* Sends any event. MS_ALLOC and MS_OOM get the caller's stack. */
MS_API void ms_probe_emit(const ms_probe_event *event);

/* Hands up to MS_MAX_TEXT bytes, in order with all else, to `receive` of the plugin named. */
MS_API void ms_probe_send(ms_key source, const void *data, size_t size, bool with_stack);

/* As getenv(), but also right in a call that comes before libc has set `environ`. */
MS_API const char *ms_probe_getenv(const char *name);

/* Says that the source has found its library. The page names the sources that never do. */
MS_API void ms_probe_attached(const char *source);

/* Tells the user what this probe cannot see. */
MS_API void ms_probe_notice(const char *topic, const char *text);

enum ms_want {
    MS_WANT_MEMORY = 1 << 0, /* the process is traced; memory is reported in and out of a window */
    MS_WANT_OPS = 1 << 1,
    MS_WANT_KERNELS = 1 << 2, /* launches too */
    MS_WANT_OP_ACCESS = 1 << 3,
    MS_WANT_KERNEL_ACCESS = 1 << 4,
    MS_WANT_COSTLY_OPS = 1 << 5, /* the user asked for operators by `level` or `access` */
};

/* What is wanted now, to skip work. The collector filters again, and pairs begins with ends. */
MS_API uint32_t ms_probe_wants(void);
/* What is wanted whenever the capture window is open. */
MS_API uint32_t ms_probe_may_want(void);

/* Once an origin has marked a step, the marks of lower ones are ignored. */
typedef enum ms_step_origin {
    MS_STEP_GUESSED = 1, /* an optimizer's step */
    MS_STEP_CALLED,      /* the program's own calls */
    MS_STEP_RANGE,       /* ranges that the program names as steps */
} ms_step_origin;

typedef enum ms_step_edge {
    MS_STEP_OPEN,  /* the next step begins */
    MS_STEP_CLOSE, /* it ends */
    MS_STEP_NEXT,  /* a step ends, and implies the next */
    MS_STEP_FIRST, /* MS_STEP_NEXT is to be expected, so step 1 is under way */
} ms_step_edge;

MS_API void ms_probe_step(ms_step_origin origin, ms_step_edge edge);

/* The process's rank in its job, from a framework. It overrides the environment's. */
MS_API void ms_probe_rank(int32_t rank);

/* The program's start and stop. */
MS_API void ms_probe_capture(bool on);

/*
 * Asks the collector, which has by then seen all earlier events, and waits for it. `request` is a
 * verb and `key=value` lines. Returns whether it agreed; `reply` holds its answer or the cause.
 * It holds a descriptor while it waits.
 */
MS_API bool ms_probe_request(const char *request, char *reply, size_t reply_size);

/*
 * Between these, which nest, the thread's heap and mmap calls are not reported: for a probe's own
 * calls into libc, and for memory that it reports under another pool. Each returns whether it
 * was the outermost.
 */
MS_API bool ms_probe_mute(void);
MS_API bool ms_probe_unmute(void);
MS_API bool ms_probe_muted(void);

/*
 * The definition of `symbol` that the program would reach without the calling probe:
 * the next in the global scope, else that of the first of `libraries` (NULL-ended sonames, or
 * NULL) that is loaded. Returns NULL if there is none yet, so keep only a hit. It calls the
 * dynamic linker. Use it as MS_PROBE_RESOLVE(), which needs <dlfcn.h> and _GNU_SOURCE.
 */
MS_API void *ms_probe_resolve(void *(*next)(const char *symbol), const char *symbol,
                              const char *const *libraries);

/*
 * The same, and then in any other loaded library: a wheel may carry one under a name of its own,
 * and its calls reach the probe all the same. A miss is slow. Use it as MS_PROBE_SEARCH().
 */
MS_API void *ms_probe_search(void *(*next)(const char *symbol), const char *symbol,
                             const char *const *libraries);

/* RTLD_NEXT depends on who calls dlsym, so each probe has this once, at file scope. */
#define MS_PROBE_RESOLVER                                                                          \
    __attribute__((unused)) static void *ms_probe_next(const char *symbol)                         \
    {                                                                                              \
        void *volatile found = dlsym(RTLD_NEXT, symbol); /* volatile: no tail call */              \
        return found;                                                                              \
    }

#define MS_PROBE_RESOLVE(symbol, libraries) ms_probe_resolve(ms_probe_next, (symbol), (libraries))
#define MS_PROBE_SEARCH(symbol, libraries) ms_probe_search(ms_probe_next, (symbol), (libraries))

#endif
