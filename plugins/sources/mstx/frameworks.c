/* SPDX-License-Identifier: Apache-2.0 */
/* What the collector works out for the frameworks' pools from the driver's blocks. */
#include "frameworks.h"
#include "../../common/sources/labels.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CLIENT_LIBRARY "lib64/libms_tools_ext.so"

static bool is_named(const ms_pool *pool, const char *name)
{
    return strcmp(pool->allocator->name->text, name) == 0;
}

/* ACL gives the module APP to a block that the program, and not a part of CANN, asks for. */
static bool is_programs_block(ms_instance *self, const ms_block *block)
{
    const ms_name *module = ms_label_find(block->labels, ms_intern(self, "module"));
    return module && strcmp(module->text, "APP") == 0;
}

/* ---- MindSpore ---- */

struct total {
    ms_instance *self;
    uint64_t bytes;
};

static void add_programs_block(ms_block *block, void *context)
{
    struct total *total = context;
    total->bytes += is_programs_block(total->self, block) ? block->size : 0;
}

/* Its own total leaves out the pieces that it keeps unmapped, and it never states its limit. */
void publish_mindspore_failure(ms_instance *self, const ms_message *message)
{
    const struct mstx_message *call = message->data;
    struct total held = {self};
    for (const ms_pool *pool = message->thread->process->pools; pool; pool = pool->next)
        if (pool->device == call->device && is_named(pool, "HAL"))
            ms_pool_each_block(pool, add_programs_block, &held);
    ms_event event = {.kind = MS_POOL_SIZE,
                      .device = call->device,
                      .time = message->time,
                      .thread = message->thread,
                      .allocator = ms_allocator_get(self, MINDSPORE_POOL, NULL, MS_LEVEL_POOL),
                      .size = held.bytes};
    ms_event failure = event;
    if (held.bytes)
        ms_publish(self, &event);
    failure.kind = MS_OOM;
    failure.size = call->size;
    failure.stack = message->stack;
    failure.name = ms_intern(self, "AllocTensorMem");
    failure.labels = with_label(self, NULL, MS_FINAL, "1");
    if (held.bytes && call->change == MSTX_LIMIT_REACHED) {
        char *limit = ms_format("%" PRIu64, held.bytes);
        failure.labels = with_label(self, failure.labels, MS_LIMIT_BYTES, limit);
        free(limit);
    }
    ms_publish(self, &failure);
}

/* ---- torch_npu ---- */

bool is_torch_npu_segment(ms_instance *self, const ms_block *block)
{
    if (!is_named(block->site->pool, "HAL") || !is_programs_block(self, block))
        return false;
    for (const ms_stack *call = block->stack; call; call = call->caller)
        if (call->frame->module && !strcmp(basename(call->frame->module->text), "libtorch_npu.so"))
            return true;
    return false;
}

static bool client_library_is_missing(void)
{
    const char *home = getenv("ASCEND_HOME_PATH");
    char *path = home ? ms_format("%s/" CLIENT_LIBRARY, home) : NULL;
    bool missing = path && access(path, F_OK) != 0;
    free(path);
    return missing;
}

void explain_missing_pool(ms_instance *self, ms_process *process)
{
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (pool->allocations && (is_named(pool, "PTA") || is_named(pool, WORKSPACE_POOL)))
            return;
    const char *reason =
        getenv("PYTORCH_NO_NPU_MEMORY_CACHING") ? "PYTORCH_NO_NPU_MEMORY_CACHING is set"
        : client_library_is_missing()
            ? "$ASCEND_HOME_PATH/" CLIENT_LIBRARY " is missing; install CANN's toolkit"
            : "it is older than release 7.0 (2.1.0.post12, 2.3.1.post6, 2.4.0.post4, 2.5.1), or "
              "the program found no $ASCEND_HOME_PATH/" CLIENT_LIBRARY;
    ms_notice(self, process, "torch_npu",
              "torch_npu reported no tensors, so there is no pool PTA and only its segments are "
              "shown: %s",
              reason);
}
