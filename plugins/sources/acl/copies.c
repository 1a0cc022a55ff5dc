/* SPDX-License-Identifier: Apache-2.0 */
/* ACL's copies and fills. An asynchronous one is reported when it is queued. */
#include "probe.h"

/* A descriptor lies on the device, so the collector's half remembers what was put in it. */
static void describe_copy(int result, uint64_t descriptor, uint64_t to, uint64_t from, size_t size)
{
    struct acl_message message = {ACL_DESCRIBE, .handle = descriptor, .address = to, .source = from,
                                  .size = size};
    if (result == 0)
        send_message(message, false);
}

static void run_described_copy(int result, uint64_t descriptor)
{
    if (result == 0 && ascend_wants_accesses())
        send_message((struct acl_message){ACL_COPY, ascend_current_device(), .handle = descriptor,
                                          .flags = ascend_access_level()},
                     false);
}

#define ACCESS(name, parameters, arguments, report, ...)                                           \
    ACL_HOOK(name, parameters, arguments, , ASCEND_ACCESS(name, "ACL", report, __VA_ARGS__))

/* clang-format off */
#define COPY void *to, size_t room, const void *from, size_t size, int kind
#define COPY_ARGUMENTS to, room, from, size, kind
ACCESS(aclrtMemcpy, (COPY), (COPY_ARGUMENTS), ascend_copy, to, from, size, kind)
ACCESS(aclrtMemcpyAsync, (COPY, void *stream), (COPY_ARGUMENTS, stream),
       ascend_copy, to, from, size, kind)
ACCESS(aclrtMemcpyAsyncWithCondition, (COPY, void *stream), (COPY_ARGUMENTS, stream),
       ascend_copy, to, from, size, kind)

#define ROWS void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, \
             size_t height, int kind
#define ROWS_ARGUMENTS to, to_pitch, from, from_pitch, width, height, kind
ACCESS(aclrtMemcpy2d, (ROWS), (ROWS_ARGUMENTS), ascend_copy_rows, ROWS_ARGUMENTS)
ACCESS(aclrtMemcpy2dAsync, (ROWS, void *stream), (ROWS_ARGUMENTS, stream),
       ascend_copy_rows, ROWS_ARGUMENTS)

#define BATCH void **to, size_t *rooms, void **from, size_t *sizes, size_t count, void *sides, \
              size_t *firsts, size_t side_count
#define BATCH_ARGUMENTS to, rooms, from, sizes, count, sides, firsts, side_count
ACCESS(aclrtMemcpyBatch, (BATCH, size_t *failed), (BATCH_ARGUMENTS, failed),
       ascend_copy_batch, to, from, sizes, count)
ACCESS(aclrtMemcpyBatchAsync, (BATCH, size_t *failed, void *stream),
       (BATCH_ARGUMENTS, failed, stream), ascend_copy_batch, to, from, sizes, count)
ACCESS(aclrtMemcpyBatchV2, (BATCH), (BATCH_ARGUMENTS), ascend_copy_batch, to, from, sizes, count)
ACCESS(aclrtMemcpyBatchAsyncV2, (BATCH, void *stream), (BATCH_ARGUMENTS, stream),
       ascend_copy_batch, to, from, sizes, count)

ACL_HOOK(aclrtSetMemcpyDesc,
         (uint64_t descriptor, int kind, uint64_t from, uint64_t to, size_t size, void *config),
         (descriptor, kind, from, to, size, config), ,
         describe_copy(result, descriptor, to, from, size))
ACL_HOOK(aclrtMemcpyAsyncWithDesc, (uint64_t descriptor, int kind, void *stream),
         (descriptor, kind, stream), , run_described_copy(result, descriptor))

/* A symbol lies in a kernel's binary, not in a block, so only the other side is reported. */
#define FROM_SYMBOL void *to, size_t room, const void *symbol, size_t size, size_t offset, int kind
ACCESS(aclrtMemcpyFromSymbol, (FROM_SYMBOL), (to, room, symbol, size, offset, kind),
       ascend_copy, to, NULL, size, kind)
ACCESS(aclrtMemcpyFromSymbolAsync, (FROM_SYMBOL, void *stream),
       (to, room, symbol, size, offset, kind, stream), ascend_copy, to, NULL, size, kind)
#define TO_SYMBOL const void *symbol, const void *from, size_t size, size_t offset, int kind
ACCESS(aclrtMemcpyToSymbol, (TO_SYMBOL), (symbol, from, size, offset, kind),
       ascend_copy, NULL, from, size, kind)
ACCESS(aclrtMemcpyToSymbolAsync, (TO_SYMBOL, void *stream),
       (symbol, from, size, offset, kind, stream), ascend_copy, NULL, from, size, kind)

#define FILL void *to, size_t room, uint32_t value, size_t count
ACCESS(aclrtMemset, (FILL), (to, room, value, count),
       ascend_copy, to, NULL, count, ASCEND_ANY_DIRECTION)
ACCESS(aclrtMemsetAsync, (FILL, void *stream), (to, room, value, count, stream),
       ascend_copy, to, NULL, count, ASCEND_ANY_DIRECTION)
ACCESS(aclrtMemsetD32, (FILL), (to, room, value, count),
       ascend_copy, to, NULL, count * sizeof(value), ASCEND_ANY_DIRECTION)
ACCESS(aclrtMemsetD32Async, (FILL, void *stream), (to, room, value, count, stream),
       ascend_copy, to, NULL, count * sizeof(value), ASCEND_ANY_DIRECTION)
/* clang-format on */
