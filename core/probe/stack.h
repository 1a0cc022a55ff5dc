/* SPDX-License-Identifier: Apache-2.0 */
/* Between the probe runtime and its stack capture. The rules of <memscope/probe.h> hold here. */
#ifndef MS_PROBE_STACK_H
#define MS_PROBE_STACK_H

#include <memscope/caller.h>

/* One thread's ring. A signal handler that interrupts its use gets another. */
struct ms_writer;

#define MS_MAX_DEFINITION 32768
#define MS_STACK_SCRATCH (256 * 1024)

/* Publishes bytes that reach ms_symbols_define(), before any later record of any thread. */
void ms_writer_define(struct ms_writer *writer, const void *data, size_t size);

/* How deep a stack may be that the collector does not know yet: MS_DEPTHS(), or 0. */
uint32_t ms_writer_new_stack_depths(void);

/*
 * Walks the calling thread's stack, defines what the collector has not yet been told, and returns
 * the key for ms_symbols_stack(), or 0. `scratch` is MS_STACK_SCRATCH bytes that stay with the
 * writer, zeroed at first and backed only where touched; a writer outlives its thread.
 */
ms_key ms_stack_capture(struct ms_writer *writer, void *scratch, uint32_t native_depth,
                        uint32_t python_depth, bool maybe_in_handler);

/* Frees what a scratch area refers to. It may be NULL. */
void ms_stack_release(void *scratch);

/* The process is joining, for the first time or after a fork: the collector knows nothing of it. */
void ms_stack_reset(void);

/* Whether this process has joined, and is no forked child. It makes no system call. */
bool ms_session_is_first(void);
/* Whether a seccomp filter has ended the tracing, here and in all children. */
bool ms_session_forbids_calls(void);
/* Whether a resource limit has made the rings shrink. */
bool ms_session_is_limited(void);

#endif
