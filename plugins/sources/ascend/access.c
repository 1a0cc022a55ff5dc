/* SPDX-License-Identifier: Apache-2.0 */
/* Copies and fills, as reads and writes. */
#include "hook.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

#define QUEUE_THREAD "acl_thread" /* the name that torch_npu gives to its task queue's thread */
#define THREAD_NAME_SIZE 16

enum { HOST_SVM = 0x2, HOST_PINNED = 0x8, HOST_MALLOC = 0x80, HOST_REGISTERED = 0x100 };

struct memory_attributes {
    uint32_t type;
    uint32_t others[31];
};

int drvMemGetAttribute(const void *address, struct memory_attributes *attributes);

static bool is_on_host(const void *address)
{
    int saved_errno = errno;
    struct memory_attributes attributes = {0};
    typeof(drvMemGetAttribute) *get = ASCEND_OPTIONAL(drvMemGetAttribute, IN_DRIVER);
    bool known = address && get && get(address, &attributes) == 0;
    errno = saved_errno;
    return known && attributes.type & (HOST_SVM | HOST_PINNED | HOST_MALLOC | HOST_REGISTERED);
}

static bool is_queue_thread(void)
{
    static THREAD_LOCAL enum { UNKNOWN, QUEUE, OTHER } role;
    if (role == UNKNOWN) {
        char name[THREAD_NAME_SIZE] = "";
        prctl(PR_GET_NAME, name);
        role = strcmp(name, QUEUE_THREAD) == 0 ? QUEUE : OTHER;
    }
    return role == QUEUE;
}

static void touch(ms_probe_event *event, uint16_t flags, ms_device device, const void *address,
                  uint64_t size)
{
    if (!address || !size)
        return;
    event->flags = flags;
    event->device = device;
    event->address = (uintptr_t)address;
    event->size = size;
    ms_probe_emit(event);
}

static void transfer(struct ascend_call call, const void *to, uint64_t written, const void *from,
                     uint64_t read, int direction)
{
    bool from_host = direction == ASCEND_HOST_TO_HOST || direction == ASCEND_HOST_TO_DEVICE;
    bool to_host = direction == ASCEND_HOST_TO_HOST || direction == ASCEND_DEVICE_TO_HOST;
    if (direction >= ASCEND_ANY_DIRECTION) {
        from_host = is_on_host(from);
        to_host = is_on_host(to);
    }
    uint16_t flags = ascend_access_level() | (is_queue_thread() ? MS_EVENT_QUEUED : 0);
    ms_device npu = from_host && to_host ? MS_CPU : ascend_current_device();
    ms_probe_event event = {.kind = MS_ACCESS, .name = call.name, .category = call.category};
    touch(&event, flags | MS_EVENT_READ, from_host ? MS_CPU : npu, from, read);
    touch(&event, flags | MS_EVENT_WRITE, to_host ? MS_CPU : npu, to, written);
}

void ascend_copy(struct ascend_call call, const void *to, const void *from, uint64_t size,
                 int direction)
{
    transfer(call, to, size, from, size, direction);
}

void ascend_copy_rows(struct ascend_call call, const void *to, uint64_t to_pitch, const void *from,
                      uint64_t from_pitch, uint64_t width, uint64_t height, int direction)
{
    if (width && height)
        transfer(call, to, to_pitch * (height - 1) + width, from, from_pitch * (height - 1) + width,
                 direction);
}

void ascend_copy_batch(struct ascend_call call, void *const *to, void *const *from,
                       const size_t *sizes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ascend_copy(call, to[i], from[i], sizes[i], ASCEND_ANY_DIRECTION);
}
