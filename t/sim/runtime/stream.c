/* SPDX-License-Identifier: Apache-2.0 */
/* Streams, and the tasks submitted to them. */
#include "runtime.h"

#include <stdlib.h>

#define TASK_IDS 65535

static struct stream default_streams[SIM_MAX_DEVICES];
static int32_t created;
static __thread uint32_t last_task, last_stream;

__attribute__((constructor)) static void number_default_streams(void)
{
    for (uint32_t device = 0; device < SIM_MAX_DEVICES; device++)
        default_streams[device].device = device;
}

struct stream *stream_of(void *handle)
{
    uint32_t device;
    if (handle)
        return handle;
    return sim_current_device(&device) ? NULL : &default_streams[device];
}

int rtStreamCreate(void **out, int32_t priority)
{
    const struct stream *model = stream_of(NULL);
    if (!model)
        return ACL_ERROR_RT_CONTEXT_NULL;
    struct stream *stream = malloc(sizeof(*stream));
    if (!stream)
        return fail(ACL_ERROR_RT_MEMORY_ALLOCATION);
    *stream = (struct stream){model->device, __atomic_add_fetch(&created, 1, __ATOMIC_RELAXED)};
    *out = stream;
    return ACL_SUCCESS;
}

int rtStreamDestroy(void *stream)
{
    free(stream);
    return ACL_SUCCESS;
}

int rtStreamSynchronize(void *stream)
{
    return stream_of(stream) ? ACL_SUCCESS : ACL_ERROR_RT_CONTEXT_NULL;
}

int rtGetStreamId(void *stream, int32_t *id)
{
    const struct stream *found = stream_of(stream);
    if (!found)
        return ACL_ERROR_RT_CONTEXT_NULL;
    *id = found->id;
    return ACL_SUCCESS;
}

int rtGetTaskIdAndStreamID(uint32_t *task, uint32_t *stream)
{
    *task = last_task;
    *stream = last_stream;
    return ACL_SUCCESS;
}

int submit_kernel(void *stream_handle, const char *name)
{
    struct stream *stream = stream_of(stream_handle);
    if (!stream)
        return ACL_ERROR_RT_CONTEXT_NULL;
    last_task = __atomic_fetch_add(&stream->next_task, 1, __ATOMIC_RELAXED) % TASK_IDS;
    last_stream = stream->id;
    return ACL_SUCCESS;
}
