/* SPDX-License-Identifier: Apache-2.0 */
/* Runs independent simulations on the cores that memscope may use. */
#ifndef MS_ALLOCATOR_PARALLEL_H
#define MS_ALLOCATOR_PARALLEL_H

#include <memscope/plugin.h>

/* `self` is NULL on any thread but the plugin's own, as only that one may call the host. */
typedef void parallel_task(ms_instance *self, void *context, size_t index);

/* Calls `task` for each index below `count`, and returns when all have ended. */
void run_in_parallel(ms_instance *self, parallel_task *task, void *context, size_t count);

#endif
