/* SPDX-License-Identifier: Apache-2.0 */
/* Helpers for the core alone. */
#ifndef MS_UTIL_UTIL_H
#define MS_UTIL_UTIL_H

#include <memscope/util.h>

#include <sched.h>
#include <stdarg.h>
#include <time.h>

#define MS_NS_PER_SECOND UINT64_C(1000000000)
#define MS_NS_PER_MS UINT64_C(1000000)
#define MS_CACHE_LINE 64

/* The exit statuses of memscope itself. */
enum ms_status {
    MS_STATUS_FINDING = 23,
    MS_STATUS_FAILED = 125,
    MS_STATUS_CANNOT_RUN = 126,
    MS_STATUS_NOT_FOUND = 127,
    MS_STATUS_SIGNAL_BASE = 128, /* plus the signal that ended a program, as in shells */
};

#define ms_likely(condition) __builtin_expect(!!(condition), 1)
#define ms_unlikely(condition) __builtin_expect(!!(condition), 0)

/* Spreads a key over the high bits. */
static inline uint64_t ms_scatter(uint64_t key)
{
    key *= UINT64_C(0x9e3779b97f4a7c15);
    return (key ^ key >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

uint64_t ms_hash_bytes(const void *bytes, size_t size);
/* To hash several texts, pass the hash so far as `seed`. */
uint64_t ms_hash_text(const char *text, uint64_t seed);

static inline uint64_t ms_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * MS_NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* Those on which this process may run. */
static inline uint64_t ms_core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) ? 1 : (uint64_t)CPU_COUNT(&cores);
}

/* Returns `memory`, or ends the process with a message if it is NULL. */
void *ms_checked(void *memory) __attribute__((returns_nonnull));

/* ms_alloc() for a hash table. A large one gets huge pages, as most accesses miss the TLB. */
void *ms_alloc_table(size_t count, size_t size) __attribute__((returns_nonnull));

/* Copies as much as fits, and returns `to`. */
static inline void *ms_struct_copy(void *to, size_t room, const void *from, size_t size)
{
    return __builtin_memcpy(to, from, size < room ? size : room);
}

static inline void ms_prefetch_bytes(const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += MS_CACHE_LINE)
        __builtin_prefetch((const char *)bytes + at);
    __builtin_prefetch((const char *)bytes + size - 1);
}

void ms_map_prefetch(const ms_map *map, uint64_t key);

struct ms_sorted_search {
    const ms_sorted *map;
    uint64_t key;
    uint32_t value; /* the result */
    uint32_t group;
    const struct ms_sorted_leaf *leaf;
};

/* ms_sorted_floor() of many keys, in rounds, so that their cache misses overlap. */
void ms_sorted_floors(struct ms_sorted_search *searches, size_t count);

char *ms_vformat(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* How many of the first bytes are UTF-8 with no NUL. */
size_t ms_utf8_span(const char *bytes, size_t length);

/* Replaces control characters in place, so that the text cannot control a terminal. */
char *ms_printable(char *text);

/* One line on standard error, after "memscope: ". */
void ms_error(const char *format, ...) MS_PRINTF(1);

static inline bool ms_device_is_accelerator(ms_device device)
{
    return MS_DEVICE_TYPE(device) > MS_DEVICE_CPU;
}

/* The name of an ms_device_type, or NULL past the last. */
const char *ms_device_type_name(uint32_t type);

#endif
