/* SPDX-License-Identifier: Apache-2.0 */
/* The copies and fills that a library asks of the runtime directly, with no ACL call above. */
#include "../ascend/hook.h"

struct rows {
    void *to;
    void *from;
    uint64_t to_pitch;
    uint64_t from_pitch;
    uint64_t width;
    uint64_t height;
    int kind;
};

static void copy_rows(struct ascend_call call, const struct rows *rows)
{
    ascend_copy_rows(call, rows->to, rows->to_pitch, rows->from, rows->from_pitch, rows->width,
                     rows->height, rows->kind);
}

#define ACCESS(name, parameters, arguments, report, ...)                                           \
    RT_HOOK(name, parameters, arguments, , ASCEND_ACCESS(name, "RUNTIME", report, __VA_ARGS__))

/* clang-format off */
#define COPY void *to, uint64_t room, const void *from, uint64_t size, int kind
#define COPY_ARGUMENTS to, room, from, size, kind
#define COPY_CALL(name, parameters, arguments)                                                     \
    ACCESS(name, parameters, arguments, ascend_copy, to, from, size, kind)
COPY_CALL(rtMemcpy, (COPY), (COPY_ARGUMENTS))
COPY_CALL(rtMemcpyEx, (COPY), (COPY_ARGUMENTS))
COPY_CALL(rtMemcpyAsync, (COPY, void *stream), (COPY_ARGUMENTS, stream))
COPY_CALL(rtMemcpyAsyncWithoutCheckKind, (COPY, void *stream), (COPY_ARGUMENTS, stream))
COPY_CALL(rtMemcpyHostTask, (COPY, void *stream), (COPY_ARGUMENTS, stream))
COPY_CALL(rtMemcpyAsyncEx, (COPY, void *stream, void *config), (COPY_ARGUMENTS, stream, config))
COPY_CALL(rtMemcpyAsyncWithCfg, (COPY, void *stream, uint32_t qos), (COPY_ARGUMENTS, stream, qos))
COPY_CALL(rtMemcpyAsyncWithCfgV2, (COPY, void *stream, void *config),
          (COPY_ARGUMENTS, stream, config))
COPY_CALL(rtsMemcpy, (COPY, void *config), (COPY_ARGUMENTS, config))
COPY_CALL(rtsMemcpyAsync, (COPY, void *config, void *stream), (COPY_ARGUMENTS, config, stream))

#define ROWS void *to, uint64_t to_pitch, const void *from, uint64_t from_pitch, uint64_t width, \
             uint64_t height, int kind
#define ROWS_ARGUMENTS to, to_pitch, from, from_pitch, width, height, kind
ACCESS(rtMemcpy2d, (ROWS), (ROWS_ARGUMENTS), ascend_copy_rows, ROWS_ARGUMENTS)
ACCESS(rtMemcpy2dAsync, (ROWS, void *stream), (ROWS_ARGUMENTS, stream),
       ascend_copy_rows, ROWS_ARGUMENTS)
ACCESS(rtsMemcpy2D, (struct rows *rows, void *config), (rows, config), copy_rows, rows)
ACCESS(rtsMemcpy2DAsync, (struct rows *rows, void *config, void *stream), (rows, config, stream),
       copy_rows, rows)

#define BATCH void **from, size_t *sizes, size_t count, void *sides, size_t *firsts, \
              size_t side_count, size_t *failed
#define BATCH_ARGUMENTS from, sizes, count, sides, firsts, side_count, failed
ACCESS(rtsMemcpyBatch, (void **to, BATCH), (to, BATCH_ARGUMENTS),
       ascend_copy_batch, to, from, sizes, count)
ACCESS(rtsMemcpyBatchAsync, (void **to, size_t *rooms, BATCH, void *stream),
       (to, rooms, BATCH_ARGUMENTS, stream), ascend_copy_batch, to, from, sizes, count)

#define FILL void *to, uint64_t room, uint32_t value, uint64_t size
#define FILL_CALL(name, parameters, arguments)                                                     \
    ACCESS(name, parameters, arguments, ascend_copy, to, NULL, size, ASCEND_ANY_DIRECTION)
FILL_CALL(rtMemset, (FILL), (to, room, value, size))
FILL_CALL(rtsMemset, (FILL), (to, room, value, size))
FILL_CALL(rtMemsetAsync, (FILL, void *stream), (to, room, value, size, stream))
FILL_CALL(rtsMemsetAsync, (FILL, void *stream), (to, room, value, size, stream))
ACCESS(rtMemsetD32, (FILL), (to, room, value, size),
       ascend_copy, to, NULL, size * sizeof(value), ASCEND_ANY_DIRECTION)
ACCESS(rtMemsetD32Async, (FILL, void *stream), (to, room, value, size, stream),
       ascend_copy, to, NULL, size * sizeof(value), ASCEND_ANY_DIRECTION)
/* clang-format on */
