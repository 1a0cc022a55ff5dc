/* SPDX-License-Identifier: Apache-2.0 */
/*
 * For a probe of a library whose threads work on behalf of a waiting caller, as autograd's do. The
 * rules of <memscope/probe.h> hold here.
 */
#ifndef MEMSCOPE_CALLER_H
#define MEMSCOPE_CALLER_H

#include <memscope/probe.h>

typedef struct ms_probe_caller {
    ms_key stack; /* from ms_probe_stack() on the waiting thread; 0 for no caller */
    ms_key task;  /* from ms_probe_name(), or 0: becomes a frame between the two stacks */
} ms_probe_caller;

/* Captures the calling thread's stack. Returns 0 if there is none. */
MS_API ms_key ms_probe_stack(void);

/* Puts the caller under this thread's later stacks. Returns the one that it replaces. */
MS_API ms_probe_caller ms_probe_set_caller(ms_probe_caller caller);

/* The labels for a tensor of the PyTorch module that this thread is in, or 0. */
MS_API ms_key ms_probe_module_labels(void);

#endif
