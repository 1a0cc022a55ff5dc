/* SPDX-License-Identifier: Apache-2.0 */
/*
 * torch_npu refuses a request under its memory fraction before any call to the driver. If the
 * program catches that error, only an observer tells of it, so without one silence proves nothing.
 */
#include "oom.h"

#include <string.h>

static bool has_python_frame(const ms_pool *pool, const char *path_part)
{
    for (const ms_site *site = pool->sites; site; site = site->next)
        for (const ms_stack *call = site->stack; call; call = call->caller)
            if (call->frame->flags & MS_FRAME_PYTHON && call->frame->file &&
                strstr(call->frame->file->text, path_part))
                return true;
    return false;
}

/* A fraction is set from Python. Without frames of PyTorch, only a failed program counts. */
void notice_unseen_refusals(ms_instance *self, ms_process *process)
{
    if (process->ending != MS_ENDING_EXIT)
        return;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (!strcmp(pool->allocator->name->text, "PTA") &&
            has_python_frame(pool, process->status ? "" : "/torch/"))
            return ms_notice(self, process, "oom",
                             "Cannot tell whether PTA refused a request under its own limit, such "
                             "as a memory fraction. That is seen only with the torch source, in a "
                             "program that imports torch_npu");
}
