/* SPDX-License-Identifier: Apache-2.0 */
/*
 * ATB asks atb::Probe whether to dump tensors, and then calls a Save function that copies them to
 * the host. These hooks say yes and take the place of the Save functions, so they are handed the
 * path, the stream and the tensors, and nothing is copied.
 */
#include "calls.h"

#include "../ascend/atb.h"

#include <memscope/watch.h>

#include <string.h>

#define ATB_RT_FAIL 4 /* what ATB makes of an exception */
#define WANT_CALLS (MS_WANT_OPS | MS_WANT_KERNELS)

/* One call of Runner::Execute. */
struct frame {
    struct frame *outer;
    bool announced; /* its own "before" has passed: what ATB asks from now on is about kernels */
    int32_t status;
    struct atb_call op;
    struct atb_call kernel;
};

static THREAD_LOCAL struct frame *innermost;

/* ---- Deferring to a tool that dumps tensors ---- */

#define SAVE_BEFORE "_ZN3atb5Probe18IsSaveTensorBeforeEv"

/* Such a tool defines atb::Probe too, and is preloaded either before this probe or after it. */
static bool has_other_dump_tool(void)
{
    static const char *const in_atb[] = {IN_ATB, NULL};
    const void *atb = library_of(MS_PROBE_SEARCH("_ZNK3atb6Runner12IsSaveTensorEv", in_atb));
    const void *next = library_of(MS_PROBE_SEARCH(SAVE_BEFORE, in_atb));
    const void *first = library_of(dlsym(RTLD_DEFAULT, SAVE_BEFORE));
    return first != library_of(has_other_dump_tool) || (atb && next && next != atb);
}

enum role { UNDECIDED, TRACING, FORWARDING };

static __attribute__((noinline)) enum role decide_role(enum role *role)
{
    ms_probe_mute();
    bool has_other_tool = has_other_dump_tool();
    ms_probe_unmute();
    enum role decided = ms_probe_may_want() && !has_other_tool ? TRACING : FORWARDING;
    if (__atomic_exchange_n(role, decided, __ATOMIC_RELAXED) != UNDECIDED)
        return decided;
    ms_probe_attached("atb");
    if (has_other_tool)
        ms_probe_notice("atb", "another tool, such as msprobe, is dumping ATB's tensors: "
                               "operators and kernels are not shown");
    return decided;
}

static inline bool is_tracing(void)
{
    static enum role role;
    enum role known = __atomic_load_n(&role, __ATOMIC_RELAXED);
    return (known ? known : decide_role(&role)) == TRACING;
}

/* ---- Operators and kernels ---- */

static void leave(struct frame *frame)
{
    atb_call_end(&frame->kernel, ATB_RT_FAIL); /* a launch that failed has no "after" */
    atb_call_end(&frame->op, frame->status);
    innermost = frame->outer;
}

ATB_EXPORT(int32_t, execute, ATB_EXECUTE, (void *runner, void *pack))
{
    typeof(execute) *real = ATB_REAL(execute, ATB_EXECUTE);
    if (!real)
        return ATB_INTERNAL_ERROR;
    if (!is_tracing())
        return real(runner, pack);
    struct frame frame __attribute__((cleanup(leave)));
    frame.outer = innermost;
    frame.announced = frame.op.open = frame.kernel.open = false;
    frame.status = ATB_RT_FAIL;
    innermost = &frame;
    frame.status = real(runner, pack);
    return frame.status;
}

/* In both ABIs, a std::string begins with a pointer to its text. */
typedef const char *const *cxx_string;

/* The length of a path without "/before", or 0 if it ends otherwise. */
static size_t length_before(const char *path)
{
    const size_t suffix = strlen("/before");
    size_t length = strlen(path);
    return length > suffix && !memcmp(path + length - suffix, "/before", suffix) ? length - suffix
                                                                                 : 0;
}

static void on_operator(void *stream, const void *pack, const char *path)
{
    struct frame *frame = innermost;
    size_t length = frame && !frame->announced ? length_before(path) : 0;
    if (!length)
        return;
    frame->announced = true;
    if (ms_probe_wants() & MS_WANT_OPS || ms_watch_active())
        atb_operator_begin(&frame->op, stream, pack, path, length);
}

static void on_kernel(void *stream, const void *launch_param, const char *path)
{
    struct frame *frame = innermost;
    if (!frame)
        return;
    size_t length = length_before(path);
    atb_call_end(&frame->kernel, length ? ATB_RT_FAIL : 0);
    if (length && ms_probe_wants() & MS_WANT_KERNELS)
        atb_kernel_begin(&frame->kernel, stream, launch_param, path, length);
}

/* ATB builds several strings for each true answer, so it is given only if an event follows. */
static bool wants_callback(void)
{
    const struct frame *frame = innermost;
    return frame && (frame->kernel.open || (!frame->announced && ms_watch_active()) ||
                     ms_probe_wants() & (frame->announced ? MS_WANT_KERNELS : WANT_CALLS));
}

/* ---- What ATB calls ---- */

#define PREDICATE(name, symbol, parameters, arguments, answer)                                     \
    ATB_EXPORT(bool, name, symbol, parameters)                                                     \
    {                                                                                              \
        if (is_tracing())                                                                          \
            return answer;                                                                         \
        typeof(name) *real = ATB_REAL(name, symbol);                                               \
        return real && real arguments;                                                             \
    }

#define SAVE(name, symbol, parameters, arguments, handler)                                         \
    ATB_EXPORT(void, name, symbol, parameters)                                                     \
    {                                                                                              \
        if (is_tracing()) {                                                                        \
            handler(stream, object, *path);                                                        \
            return;                                                                                \
        }                                                                                          \
        typeof(name) *real = ATB_REAL(name, symbol);                                               \
        if (real)                                                                                  \
            real arguments;                                                                        \
    }

#define SAVE_PACK "_ZN3atb9StoreUtil15SaveVariantPackEPvRKNS_17RunnerVariantPackERK"
#define SAVED void *stream, const void *object, cxx_string path

/* clang-format off */
PREDICATE(is_in_range, "_ZN3atb5Probe21IsExecuteCountInRangeEm", (uint64_t count), (count),
          wants_callback())
PREDICATE(saves_before, SAVE_BEFORE, (void), (), true)
PREDICATE(saves_after, "_ZN3atb5Probe17IsSaveTensorAfterEv", (void), (),
          innermost && innermost->kernel.open)
/* Paths are built at Setup, which may come long before the capture window opens. */
PREDICATE(builds_paths, "_ZN3atb5Probe16IsSaveTensorDescEv", (void), (),
          ms_probe_may_want() & WANT_CALLS || ms_watch_wanted())

/* ATB asks once whether an operator is of interest, so the answer must be yes from the start. */
#define WITH_STRINGS(abi, string)                                                                  \
    PREDICATE(needs_saving_##abi,                                                                  \
              "_ZN3atb5Probe16IsTensorNeedSaveERKSt6vectorIlSaIlEERK" string,                      \
              (const void *ids, cxx_string name), (ids, name), true)                               \
    SAVE(save_pack_##abi, SAVE_PACK string, (SAVED), (stream, object, path), on_operator)          \
    SAVE(save_pack_with_ir_##abi, SAVE_PACK string "PKN3Mki11OperationIrE",                        \
         (SAVED, const void *ir), (stream, object, path, ir), on_operator)                         \
    SAVE(save_launch_##abi,                                                                        \
         "_ZN3atb9StoreUtil15SaveLaunchParamEPvRKN3Mki11LaunchParamERK" string,                    \
         (SAVED), (stream, object, path), on_kernel)

WITH_STRINGS(0, "Ss")
WITH_STRINGS(1, "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE")
/* clang-format on */
