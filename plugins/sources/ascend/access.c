/* SPDX-License-Identifier: Apache-2.0 */
/* Copies and fills, as reads and writes. */
#include "ascend.h"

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
    uint16_t level = ascend_access_level();
    ms_device npu = direction == ASCEND_HOST_TO_HOST ? MS_CPU : ascend_current_device();
    ms_probe_event event = {.kind = MS_ACCESS, .name = call.name, .category = call.category};
    touch(&event, level | MS_EVENT_READ, direction == ASCEND_HOST_TO_DEVICE ? MS_CPU : npu, from,
          read);
    touch(&event, level | MS_EVENT_WRITE, direction == ASCEND_DEVICE_TO_HOST ? MS_CPU : npu, to,
          written);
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
