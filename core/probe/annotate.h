/* SPDX-License-Identifier: Apache-2.0 */
/* What the Python package calls through ctypes, beside <memscope/probe.h>. */
#ifndef MS_PROBE_ANNOTATE_H
#define MS_PROBE_ANNOTATE_H

#include <memscope/annotate.h>
#include <memscope/probe.h>

MS_API const struct memscope_annotations ms_annotations;

MS_API void ms_annotate_start(void);
MS_API void ms_annotate_stop(void);
MS_API void ms_annotate_label(const void *address, const char *text);
/* Each pair is an address and the key of its labels. `count` counts both. */
MS_API void ms_annotate_pairs(const uint64_t *pairs, size_t count);
MS_API void ms_annotate_scope_begin(const char *category, const char *name);
MS_API void ms_annotate_scope_end(void);
MS_API uint64_t ms_annotate_range_begin(const char *text);
MS_API void ms_annotate_range_end(uint64_t id);
/* `total` is 0 where the device's size is unknown. */
MS_API void ms_annotate_snapshot(ms_device device, const char *name, const char *text,
                                 uint64_t total, uint64_t free_bytes);

/* These are in modules.c. `code` is of a function whose first argument is the called module. */
MS_API void ms_annotate_module_call(uintptr_t code);
/* `labels` is 0 for a module that is gone. */
MS_API void ms_annotate_module(uintptr_t module, ms_key labels);
bool ms_is_module_call(uintptr_t code);

/* These are in python_calls.c, and need the GIL. `argument` is what sys.getprofile() will give. */
MS_API bool ms_python_calls_wanted(void);
/* Calls in `folder` are left out. False if this Python's frames cannot be read. */
MS_API bool ms_python_calls_start(uintptr_t argument, const char *folder);
/* Adds the calling thread. `frame` is that of a call that is just beginning, or 0. */
MS_API void ms_python_calls_follow(uintptr_t argument, uintptr_t frame);
MS_API void ms_python_calls_stop(void);

/* These are in watch.c. `range` is as MS_WATCH_VARIABLE. */
MS_API void ms_watch_configure(const char *range);
/* `samples` is negative for no limit. False if MS_MAX_WATCHES are in use. */
MS_API bool ms_watch_add(ms_device device, uint64_t address, uint64_t size, const char *name,
                         int64_t samples);
MS_API void ms_watch_remove(uint64_t address);

#endif
