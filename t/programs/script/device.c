/* SPDX-License-Identifier: Apache-2.0 */
/* Commands for devices, streams, kernels, copies and fills. */
#include "script.h"

#include <sim/rt.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const copy_kinds[] = {"h2h", "h2d", "d2h", "d2d", "default", NULL};
/* The entry points of a launch, in the order of their names. */
enum way { HOST_ARGS, ACL, RTS, STUB, TILING_KEY, NO_TILING_KEY, CPU };
static const char *const ways[] = {"host_args", "acl", "rts", "stub", "key", "no_key", "cpu", NULL};

static void *binary;
static uint64_t arguments[16];

static int init(char **words)
{
    return aclInit(NULL);
}

static int finalize(char **words)
{
    return aclFinalize();
}

static int set_device(char **words)
{
    return aclrtSetDevice(script_device = (int32_t)number(words[0], 0));
}

static int create_context(char **words)
{
    void *context;
    return aclrtCreateContext(&context, script_device);
}

static int print_last_error(char **words)
{
    printf("%d\n", aclrtPeekAtLastError(0));
    return 0;
}

static int print_memory(char **words)
{
    size_t available = 0, total = 0;
    int error = aclrtGetMemInfo(ACL_HBM_MEM, &available, &total);
    printf("%zu %zu\n", available, total);
    return error;
}

static int create_stream(char **words)
{
    return aclrtCreateStream(&variable(words[0])->pointer);
}

static int print_stream_id(char **words)
{
    int32_t id = -1;
    int error = aclrtStreamGetId(value_of(words[0]).pointer, &id);
    printf("%d\n", id);
    return error;
}

static int synchronize(char **words)
{
    return aclrtSynchronizeStream(value_of(words[0]).pointer);
}

static int find_kernel(const char *name, void **function)
{
    const char *path = binary ? NULL : getenv("ACL_SCRIPT_KERNELS");
    int error = binary ? 0 : aclrtBinaryLoadFromFile(path ? path : "kernels.o", NULL, &binary);
    return error ? error : aclrtBinaryGetFunction(binary, name, function);
}

static int unload(char **words)
{
    int error = aclrtBinaryUnLoad(binary);
    binary = NULL;
    return error;
}

static int launch_by(char **words, uint32_t blocks, enum way way)
{
    void *function, *stream = value_of(words[1]).pointer;
    int error = find_kernel(words[0], &function);
    if (error)
        return error;
    if (way == HOST_ARGS)
        return aclrtLaunchKernelWithHostArgs(function, blocks, stream, NULL, arguments,
                                             sizeof(arguments), NULL, 0);
    if (way == ACL)
        return aclrtLaunchKernel(function, blocks, arguments, sizeof(arguments), stream);
    if (way == RTS)
        return rtsLaunchKernelWithHostArgs(function, blocks, stream, NULL, arguments,
                                           sizeof(arguments), NULL, 0);
    if (way == CPU)
        return rtCpuKernelLaunchWithFlag("libcpu.so", words[0], blocks, arguments, NULL, stream, 0);
    if (way == TILING_KEY || way == NO_TILING_KEY)
        return rtKernelLaunchWithHandleV2(binary, way == TILING_KEY ? strlen(words[0]) : UINT64_MAX,
                                          blocks, arguments, NULL, stream, NULL);
    error = rtFunctionRegister(binary, words[0], "stub", words[0], 0);
    return error ? error
                 : rtKernelLaunch(words[0], blocks, arguments, sizeof(arguments), NULL, stream);
}

static int launch(char **words)
{
    return launch_by(words, 1, HOST_ARGS);
}

static int launch_with(char **words)
{
    return launch_by(words + 1, 1, choice(words[0], ways));
}

static int launch_nothing(char **words)
{
    return launch_by(words, 0, HOST_ARGS);
}

struct copy {
    struct value to;
    struct value from;
    size_t size;
    int kind;
};

static struct copy parse_copy(char **words)
{
    struct copy copy = {value_of(words[0]), value_of(words[1])};
    copy.size = number(words[2], copy.to.size < copy.from.size ? copy.to.size : copy.from.size);
    copy.kind = optional(words, 3) ? choice(words[3], copy_kinds) : ACL_MEMCPY_DEVICE_TO_DEVICE;
    return copy;
}

static int copy(char **words)
{
    struct copy c = parse_copy(words);
    return aclrtMemcpy(c.to.pointer, c.to.size, c.from.pointer, c.size, c.kind);
}

static int copy_async(char **words)
{
    struct copy c = parse_copy(words);
    return aclrtMemcpyAsync(c.to.pointer, c.to.size, c.from.pointer, c.size, c.kind, NULL);
}

static int rt_copy(char **words)
{
    struct copy c = parse_copy(words);
    return rtMemcpy(c.to.pointer, c.to.size, c.from.pointer, c.size, c.kind);
}

/* Three rows of SIZE bytes, twice that apart in the target and packed in the source. */
static int copy_rows(char **words)
{
    struct copy c = parse_copy(words);
    return aclrtMemcpy2d(c.to.pointer, 2 * c.size, c.from.pointer, c.size, c.size, 3, c.kind);
}

/* From the host to the device, as two halves. */
static int copy_batch(char **words)
{
    struct copy c = parse_copy(words);
    size_t half = c.size / 2, sizes[] = {half, half}, first = 0, failed;
    void *to[] = {c.to.pointer, (char *)c.to.pointer + half};
    void *from[] = {c.from.pointer, (char *)c.from.pointer + half};
    aclrtMemcpyBatchAttr sides = {.dstId = script_device, .dstType = ACL_MEM_LOCATION_TYPE_DEVICE};
    return aclrtMemcpyBatch(to, sizes, from, sizes, 2, &sides, &first, 1, &failed);
}

/* Within the device, by a descriptor in a block of its own. */
static int copy_described(char **words)
{
    struct copy c = parse_copy(words);
    const int kind = ACL_MEMCPY_INNER_DEVICE_TO_DEVICE;
    void *descriptor, *stream;
    int error = aclrtCreateStream(&stream);
    if (!error)
        error = aclrtMalloc(&descriptor, 256, ACL_MEM_MALLOC_NORMAL_ONLY);
    if (!error)
        error = aclrtSetMemcpyDesc(descriptor, kind, c.from.pointer, c.to.pointer, c.size, NULL);
    if (!error)
        error = aclrtMemcpyAsyncWithDesc(descriptor, kind, stream);
    return error ? error : aclrtSynchronizeStream(stream);
}

static int fill(char **words)
{
    struct value to = value_of(words[0]);
    return aclrtMemset(to.pointer, to.size, (int32_t)number(optional(words, 2), 0),
                       number(words[1], to.size));
}

static int fill_words(char **words)
{
    struct value to = value_of(words[0]);
    return aclrtMemsetD32(to.pointer, to.size, 1, number(words[1], 0));
}

static int rt_fill(char **words)
{
    struct value to = value_of(words[0]);
    return rtMemset(to.pointer, to.size, 0, number(words[1], to.size));
}

const struct command device_commands[] = {
    {"init", 0, init},
    {"finalize", 0, finalize},
    {"device", 1, set_device},
    {"context", 0, create_context},
    {"last_error", 0, print_last_error},
    {"meminfo", 0, print_memory},
    {"stream", 1, create_stream},
    {"stream_id", 0, print_stream_id},
    {"sync", 0, synchronize},
    {"launch", 1, launch},
    {"launch_with", 2, launch_with},
    {"bad_launch", 1, launch_nothing},
    {"unload", 0, unload},
    {"copy", 2, copy},
    {"copy_async", 2, copy_async},
    {"rt_copy", 2, rt_copy},
    {"copy_rows", 3, copy_rows},
    {"copy_batch", 2, copy_batch},
    {"copy_described", 2, copy_described},
    {"fill", 1, fill},
    {"fill_words", 2, fill_words},
    {"rt_fill", 1, rt_fill},
    {NULL},
};
