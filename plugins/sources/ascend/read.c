/* SPDX-License-Identifier: Apache-2.0 */
/* Reads NPU memory for the watch. */
#include "hook.h"

int aclrtSynchronizeStream(void *stream);
int aclrtMemcpy(void *to, size_t room, uint64_t from, size_t size, int direction);

bool ascend_synchronize(void *stream)
{
    typeof(aclrtSynchronizeStream) *synchronize =
        ASCEND_REAL(aclrtSynchronizeStream, IN_PUBLIC_ACL);
    return synchronize && synchronize(stream) == 0;
}

bool ascend_read(void *to, uint64_t from, size_t size)
{
    typeof(aclrtMemcpy) *copy = ASCEND_REAL(aclrtMemcpy, IN_PUBLIC_ACL);
    return copy && copy(to, size, from, size, ASCEND_DEVICE_TO_HOST) == 0;
}
