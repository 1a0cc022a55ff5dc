/* SPDX-License-Identifier: Apache-2.0 */
/* The workspace allocator, for one thread and device. Its regions carry a total, not a size. */
#include "report.h"

#include <sim/acl.h>
#include <sim/torch_npu.h>

#define DOMAIN "ptaWorkspace"
#define MAX_STREAMS 16

static struct buffer {
    void *stream;
    void *address;
    size_t size;
} buffers[MAX_STREAMS], *latest;
static uint64_t reserved, allocated;

static int regrow(struct buffer *buffer, int device, size_t size)
{
    if (buffer->size) {
        aclrtFree(buffer->address);
        reserved -= buffer->size;
        buffer->size = 0;
        if (shares_domain)
            report_release(CACHING_DOMAIN, buffer->address);
        else
            report_reserved(DOMAIN, device, buffer->address, reserved);
    }
    int error = aclrtMallocAlign32(&buffer->address, size, ACL_MEM_MALLOC_HUGE_ONLY);
    if (error)
        return error;
    buffer->size = size;
    reserved += size;
    if (shares_domain)
        report_region(CACHING_DOMAIN, device, buffer->address, size);
    else
        report_reserved(DOMAIN, device, buffer->address, reserved);
    return ACL_SUCCESS;
}

void *workspace_malloc(size_t size, void *stream)
{
    int32_t device;
    struct buffer *buffer = buffers;
    while (buffer < buffers + MAX_STREAMS && buffer->address && buffer->stream != stream)
        buffer++;
    if (buffer == buffers + MAX_STREAMS || aclrtGetDevice(&device))
        return NULL;
    buffer->stream = stream;
    size = round_up(size + 32, 2 << 20);
    if (buffer->size < size && regrow(buffer, device, size))
        return NULL;
    latest = buffer;
    allocated += buffer->size;
    if (!shares_domain)
        report_region(DOMAIN, device, buffer->address, allocated);
    return buffer->address;
}

void workspace_free(void)
{
    allocated -= latest->size;
    if (!shares_domain)
        report_release(DOMAIN, latest->address);
}
