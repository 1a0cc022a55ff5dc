/* SPDX-License-Identifier: Apache-2.0 */
/* Streams, and the tasks submitted to them. */
#include "runtime.h"

#include <stdlib.h>

#define TASK_IDS 65535
#define MAX_GRAPH_TASKS 64

/* Its tasks lie on a stream of its own, and are reported when it first runs. */
struct graph {
    struct stream stream;
    struct sim_task tasks[MAX_GRAPH_TASKS];
    size_t count;
    bool reported;
};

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
    struct stream *stream = take_object_memory() ? malloc(sizeof(*stream)) : NULL;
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
    const struct stream *found = stream_of(stream);
    if (!found)
        return ACL_ERROR_RT_CONTEXT_NULL;
    sim_device_wait(found->device);
    return ACL_SUCCESS;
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

static struct sim_task next_task(struct stream *stream, uint32_t type, const char *name)
{
    static uint32_t serial = 100000;
    uint32_t count = __atomic_fetch_add(&stream->next_task, 1, __ATOMIC_RELAXED);
    last_task = count % TASK_IDS;
    last_stream = stream->id;
    uint32_t id = sim_chip() == 15 ? __atomic_fetch_add(&serial, 1, __ATOMIC_RELAXED)
                                   : count / TASK_IDS << 16 | last_task;
    return (struct sim_task){stream->device, stream->id, id, type, name};
}

static void submit(struct stream *stream, uint32_t type, const char *name)
{
    struct sim_task task = next_task(stream, type, name);
    sim_report_task(&task, false);
    sim_device_run(&task);
}

int submit_kernel(void *stream_handle, const char *name)
{
    struct stream *stream = stream_of(stream_handle);
    if (!stream)
        return ACL_ERROR_RT_CONTEXT_NULL;
    struct graph *graph = stream->capturing;
    if (!graph)
        submit(stream, TASK_KERNEL, name);
    else if (graph->count < MAX_GRAPH_TASKS)
        graph->tasks[graph->count++] = next_task(&graph->stream, TASK_KERNEL, name);
    else
        return fail(ACL_ERROR_RT_PARAM_INVALID);
    return ACL_SUCCESS;
}

int rtStreamBeginCapture(void *handle, int mode)
{
    struct stream *stream = handle;
    stream->capturing = calloc(1, sizeof(struct graph));
    if (!stream->capturing)
        return fail(ACL_ERROR_RT_MEMORY_ALLOCATION);
    stream->capturing->stream =
        (struct stream){stream->device, __atomic_add_fetch(&created, 1, __ATOMIC_RELAXED)};
    return ACL_SUCCESS;
}

int rtStreamEndCapture(void *handle, void **graph)
{
    struct stream *stream = handle;
    *graph = stream->capturing;
    stream->capturing = NULL;
    return ACL_SUCCESS;
}

int rtStreamGetCaptureInfo(void *handle, int *status, void **graph)
{
    const struct stream *stream = stream_of(handle);
    if (!stream)
        return ACL_ERROR_RT_CONTEXT_NULL;
    *graph = stream->capturing;
    *status = stream->capturing != NULL;
    return ACL_SUCCESS;
}

int rtModelExecute(void *handle, void *stream_handle, uint32_t flag)
{
    struct graph *graph = handle;
    struct stream *stream = stream_of(stream_handle);
    if (!stream)
        return ACL_ERROR_RT_CONTEXT_NULL;
    for (size_t i = 0; !graph->reported && i < graph->count; i++)
        sim_report_task(&graph->tasks[i], true);
    graph->reported = true;
    submit(stream, TASK_GRAPH, NULL);
    for (size_t i = 0; i < graph->count; i++)
        sim_device_run(&graph->tasks[i]);
    return ACL_SUCCESS;
}
