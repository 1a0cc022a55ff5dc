/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Streams and private pools of a torch_npu that has no trace hook. Its allocator takes a block for
 * the thread's current stream, so asking for that stream at the block's report gives the same one.
 */
#include "devices.h"

#include <stdio.h>
#include <string.h>

#define CURRENT_DEVICE (-1)

static current_stream_function *get_current_stream;

/* PyTorch allows a process one capture at a time. */
static struct {
    _Atomic uint64_t stream;
    _Atomic ms_key labels; /* 0 if there is none */
} capture;

static uint64_t current_stream(void)
{
    return get_current_stream(CURRENT_DEVICE).id;
}

static void trace_request(uint64_t address)
{
    uint64_t stream = current_stream();
    ms_key labels = capture.stream == stream ? capture.labels : 0;
    caching_trace = (struct caching_trace){
        .allocated = stream || labels ? address : 0, .stream = stream, .labels = labels};
}

void ms_torch_follow_streams(current_stream_function *function)
{
    get_current_stream = function;
    caching_pta.trace_request = trace_request;
}

void ms_torch_begin_capture(const char *pool)
{
    char text[LABELS_SIZE];
    snprintf(text, sizeof(text), MS_PRIVATE_POOL "=%s", pool);
    capture.stream = current_stream();
    capture.labels = ms_probe_name(text, strlen(text));
}

void ms_torch_end_capture(void)
{
    capture.labels = 0;
}
