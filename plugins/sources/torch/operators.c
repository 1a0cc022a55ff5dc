/* SPDX-License-Identifier: Apache-2.0 */
/* Turns an operator's call into its begin, its accesses and its end, and shows it to the watch. */
#include "observer.h"

#include <string.h>

/* The operator that is open on a thread. */
struct call {
    ms_probe_event event;
    const struct torch_schema *schema;
    uint32_t wants;
    uint16_t access;   /* what is being done to the tensors now visited */
    bool lacks_memory; /* an argument has no memory of its own */
    bool watched;
    ms_watch_operator watch;
};

static THREAD_LOCAL struct call open_call;

static bool synchronize_npu(bool check_error)
{
    __auto_type real = TORCH_FUNCTION(synchronize_npu, "_ZN7c10_npu20npuSynchronizeDeviceEb");
    return real && real(check_error);
}

static bool copy_from_cuda(void *to, uint64_t from, size_t size)
{
    int (*synchronize)(void) = TORCH_FUNCTION(*synchronize, "cuCtxSynchronize");
    int (*copy)(void *, uint64_t, size_t) = TORCH_FUNCTION(*copy, "cuMemcpyDtoH_v2");
    return synchronize && copy && synchronize() == 0 && copy(to, from, size) == 0;
}

/* torch_npu queues its launches on the host, so it has to do the waiting itself. */
static bool copy_from_device(const ms_watch_operator *op, ms_watch_range from, void *to)
{
    (void)op;
    if (MS_DEVICE_TYPE(from.device) == MS_DEVICE_CUDA)
        return copy_from_cuda(to, from.address, from.size);
    return synchronize_npu(false) && ascend_read(to, from.address, from.size);
}

static void note_argument(const struct torch_tensor *tensor, void *context)
{
    struct call *call = context;
    call->lacks_memory |= !tensor->extent.address;
    if (MS_DEVICE_TYPE(call->event.device) <= MS_DEVICE_CPU)
        call->event.device = tensor->extent.device;
}

static void report_access(const struct torch_tensor *tensor, void *context)
{
    struct call *call = context;
    if (!tensor->extent.device)
        return;
    if (call->watched && call->access & MS_EVENT_WRITE)
        ms_watch_output(&call->watch, tensor->extent);
    if (!(call->wants & MS_WANT_OP_ACCESS))
        return;
    ms_probe_event access = call->event; /* a copy is quicker than zeroing a new one */
    access.kind = MS_ACCESS;
    access.flags = call->access;
    access.device = tensor->extent.device;
    access.address = tensor->extent.address;
    access.size = tensor->bytes;
    access.tensor = &tensor->facts;
    ms_probe_emit(&access);
}

/* An interpreter passes its whole stack, of which the operator's values are the top. */
static struct torch_values own_values(struct torch_values values, const char *uses)
{
    size_t count = uses ? strlen(uses) : values.count;
    if (count > values.count) /* it threw */
        return (struct torch_values){0};
    return (struct torch_values){values.items + (values.count - count), count};
}

static void report_accesses(struct call *call, struct torch_values values, const char *uses,
                            int default_use)
{
    if (!call->watched && !(call->wants & MS_WANT_OP_ACCESS))
        return;
    for (size_t i = 0; i < values.count; i++) {
        int use = uses ? uses[i] : default_use;
        if (use == USE_NONE)
            continue;
        call->access =
            (use != USE_WRITE ? MS_EVENT_READ : 0) | (use != USE_READ ? MS_EVENT_WRITE : 0);
        torch_each_tensor(&values.items[i], report_access, call);
    }
}

static ms_key key_of(struct torch_schema *schema)
{
    if (!schema->key)
        schema->key = ms_probe_name(schema->name, strlen(schema->name));
    return schema->key;
}

bool torch_operator_begin(struct torch_schema *schema, struct torch_values arguments)
{
    struct call *call = &open_call;
    uint32_t wants = ms_probe_wants();
    call->wants = wants & MS_WANT_COSTLY_OPS ? wants & (MS_WANT_OPS | MS_WANT_OP_ACCESS) : 0;
    call->watched = ms_watch_active();
    if (!call->wants && !call->watched)
        return false;

    call->schema = schema;
    call->lacks_memory = false;
    call->event.kind = MS_OP_BEGIN;
    call->event.device = 0;
    call->event.name = key_of(schema);
    call->event.category = ASCEND_KEY("ATEN");
    arguments = own_values(arguments, schema->arguments);
    for (size_t i = 0; i < arguments.count; i++)
        torch_each_tensor(&arguments.items[i], note_argument, call);
    /* A wrapper such as DTensor leaves the work to operators on the tensors inside it. */
    if (call->lacks_memory)
        return false;

    if (call->wants)
        ms_probe_emit(&call->event);
    if (call->watched) {
        call->watch = (ms_watch_operator){.name = schema->name, .copy = copy_from_device};
        ms_watch_before(&call->watch);
    }
    report_accesses(call, arguments, schema->arguments, USE_READ);
    return true;
}

void torch_operator_end(struct torch_values results)
{
    struct call *call = &open_call;
    const char *uses = call->schema->results;
    report_accesses(call, own_values(results, uses), uses, USE_WRITE);
    if (call->watched)
        ms_watch_after(&call->watch);
    call->event.kind = MS_OP_END;
    if (call->wants)
        ms_probe_emit(&call->event);
}
