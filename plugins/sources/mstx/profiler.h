/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An mstx client serves one tool. msprof and torch_npu.profiler would have been that tool, through
 * libprofapi.so, so this probe becomes a client of theirs and passes marks and ranges on.
 */
#ifndef MS_MSTX_PROFILER_H
#define MS_MSTX_PROFILER_H

#include <stdint.h>

enum { MODULE_CORE = 1, MODULE_DOMAINS, MODULE_MEMORY };

typedef void (*slot)(void);
typedef int get_table(int module, slot ***table, unsigned *size);

/* Once for each client. Does nothing until libprofapi.so is loaded. */
void profiler_connect(void);

/* `domain` is this probe's handle, and 0 the default domain. */
void profiler_create_domain(uintptr_t domain, const char *name);
void profiler_mark(uintptr_t domain, const char *text, void *stream);
/* Returns the profiler's id, or 0. */
uint64_t profiler_begin_range(uintptr_t domain, const char *text, void *stream);
void profiler_end_range(uintptr_t domain, uint64_t id);

#endif
