/* SPDX-License-Identifier: Apache-2.0 */
/* Turns operators and kernels into events. */
#include "calls.h"

#include "../ascend/ascend.h"

#include <memscope/watch.h>

#include <string.h>

static bool is_kernel(const struct atb_call *call)
{
    return call->event.kind == MS_KERNEL_BEGIN;
}

static void send_accesses(const struct atb_call *call, const struct atb_tensors *tensors,
                          uint16_t direction)
{
    ms_probe_event access = {.kind = MS_ACCESS,
                             .flags = direction | (is_kernel(call) ? MS_EVENT_KERNEL : 0),
                             .device = call->event.device,
                             .name = call->event.name,
                             .category = call->event.category};
    for (size_t i = 0; i < tensors->count; i++) {
        struct atb_tensor tensor = atb_tensor_at(tensors, i);
        if (!tensor.address || !tensor.size)
            continue;
        access.address = tensor.address;
        access.size = tensor.size;
        access.tensor = &tensor.details;
        ms_probe_emit(&access);
    }
}

static bool copy_from_device(const ms_watch_operator *op, ms_watch_range from, void *to)
{
    return ascend_synchronize(op->stream) && ascend_read(to, from.address, from.size);
}

static ms_watch_operator as_watched(const struct atb_call *call)
{
    return (ms_watch_operator){.name = call->name,
                               .path = call->path,
                               .kernel = is_kernel(call),
                               .copy = copy_from_device,
                               .stream = call->stream};
}

static void watch_after(const struct atb_call *call)
{
    ms_watch_operator op = as_watched(call);
    const struct atb_arguments *arguments = &call->arguments;
    for (size_t i = 0; i < arguments->outputs.count; i++) {
        struct atb_tensor tensor = atb_tensor_at(&arguments->outputs, i);
        uint64_t size = tensor.address ? tensor.size : 0;
        ms_watch_output(&op, (ms_watch_range){call->event.device, tensor.address, size});
    }
    ms_watch_scratch(&op, arguments->workspace, arguments->workspace_size);
    ms_watch_after(&op);
}

/* The call has begun, and none of its work is on the stream yet. */
static void before(const struct atb_call *call)
{
    if (call->with_accesses)
        send_accesses(call, &call->arguments.inputs, MS_EVENT_READ);
    if (ms_watch_active()) {
        ms_watch_operator op = as_watched(call);
        ms_watch_before(&op);
    }
}

/* All of its work is on the stream, and it is about to end. */
static void after(const struct atb_call *call)
{
    if (call->with_accesses)
        send_accesses(call, &call->arguments.outputs, MS_EVENT_WRITE);
    if (ms_watch_active())
        watch_after(call);
}

/* What follows "<number>_" at the start of `text`, or NULL. */
static const char *after_number(const char *text, const char *end, uint32_t *number)
{
    const char *at = text;
    for (*number = 0; at < end && *at >= '0' && *at <= '9'; at++)
        *number = *number * 10 + (uint32_t)(*at - '0');
    return at > text && at < end && *at == '_' ? at + 1 : NULL;
}

/* The last part is "<index>_<name>". The name that a user gave a graph may hold a slash. */
static const char *name_in(const char *path, size_t length)
{
    const char *end = path + length, *name = NULL;
    uint32_t index;
    for (const char *at = end; !name && (at = memrchr(path, '/', (size_t)(at - path)));)
        name = after_number(at + 1, end, &index);
    return name ? name : path;
}

/* The first part is "<device>_<pid>". */
static ms_device device_in(const char *path, size_t length)
{
    uint32_t user;
    bool given = after_number(path, path + length, &user) && user < ASCEND_MAX_DEVICES;
    return given ? ascend_opened_device(user) : ascend_current_device();
}

static void begin(struct atb_call *call, void *stream, const char *path, size_t length)
{
    call->open = true;
    call->stream = stream;
    call->event.device = device_in(path, length);
    call->event.category = ASCEND_KEY("ATB");
    call->event.address = call->arguments.workspace;
    call->event.size = call->arguments.workspace_size;
    call->event.text_length = length < sizeof call->path ? length : sizeof call->path - 1;
    call->event.text = memcpy(call->path, path, call->event.text_length);
    call->path[call->event.text_length] = '\0';
    const char *name = name_in(path, length);
    call->event.name = ms_probe_name(name, length - (size_t)(name - path));
    call->name = length < sizeof call->path ? call->path + (name - path) : call->path;
    ms_probe_emit(&call->event);
    before(call);
}

void atb_operator_begin(struct atb_call *call, void *stream, const void *pack, const char *path,
                        size_t length)
{
    call->with_accesses = ms_probe_wants() & MS_WANT_OP_ACCESS;
    call->arguments = atb_operator_arguments(pack);
    call->event = (ms_probe_event){.kind = MS_OP_BEGIN};
    begin(call, stream, path, length);
}

void atb_kernel_begin(struct atb_call *call, void *stream, const void *launch_param,
                      const char *path, size_t length)
{
    call->with_accesses = ms_probe_wants() & MS_WANT_KERNEL_ACCESS;
    call->arguments = atb_kernel_arguments(launch_param);
    call->event = (ms_probe_event){.kind = MS_KERNEL_BEGIN,
                                   .stream = stream ? ascend_stream_number(stream) : 0};
    begin(call, stream, path, length);
}

void atb_call_end(struct atb_call *call, int32_t status)
{
    if (!call->open)
        return;
    call->open = false;
    if (status == 0)
        after(call);
    call->event.value = is_kernel(call) ? 0 : (uint64_t)(int64_t)status;
    call->event.kind = is_kernel(call) ? MS_KERNEL_END : MS_OP_END;
    ms_probe_emit(&call->event);
}
