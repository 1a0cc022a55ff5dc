/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the probes for Ascend share. The state is in one library, libmemscope-ascend.so, so that
 * they agree on it. Its functions keep errno and the runtime's last error.
 */
#ifndef MS_ASCEND_H
#define MS_ASCEND_H

#include "../../common/sources/probing.h"

#include <memscope/probe.h>

#define ASCEND_MAX_DEVICES 64

/* ---- Devices. All output uses the driver's numbers, on which all processes agree. ---- */

#define ASCEND_NPU(logical) MS_DEVICE(MS_DEVICE_NPU, logical)

/* For the number by which the program knows a device that it has opened. It may ask the runtime. */
MS_API ms_device ascend_opened_device(uint32_t user);
/* For a number that may be wrong, or come before the runtime has started. */
MS_API ms_device ascend_named_device(uint32_t user);
/* The thread's device, or 0. It asks the runtime, so it is not for hooks beneath the runtime. */
MS_API ms_device ascend_current_device(void);
/* CUDA's numbers are positions in a list too. One that lists UUIDs keeps the program's. */
MS_API ms_device cuda_named_device(uint32_t user);
/* For a stream that is known to be valid. NULL is the default stream, and needs a context. */
MS_API uint32_t ascend_stream_number(void *stream);

/* ---- Calls that cross several layers ---- */

/* A request for which the driver had no room. The runtime may yet succeed in another way. */
struct ascend_refusal {
    void (*report)(const char *call); /* NULL if there is none; clears the refusal */
    ms_device device;
    uint32_t module;
    uint64_t size;
};

struct ascend_thread {
    uint32_t depth;       /* hooked calls in progress; only the outermost reports */
    const char *kernel;   /* the name that the launch call in progress was given, or NULL */
    bool launch_reported; /* see ascend_claim_launch() */
    struct ascend_refusal refusal; /* during the outermost call */
    uint64_t failures;             /* calls that have failed for lack of memory */
};

MS_API THREAD_LOCAL struct ascend_thread ascend_thread;

/*
 * For a probe that learns of a launch from inside the launch call, and sends MS_LAUNCH itself:
 * the runtime source then sends none for the call in progress on this thread. Returns the name
 * that the call was given, or NULL.
 */
static inline const char *ascend_claim_launch(void)
{
    ascend_thread.launch_reported = true;
    return ascend_thread.kernel;
}

/* While set, a launch that is captured into a graph will be reported when the graph first runs. */
MS_API bool ascend_has_task_records;

/* ---- Names ---- */

/* The key of a string literal. */
#define ASCEND_KEY(literal)                                                                        \
    __extension__({                                                                                \
        static ms_key kept_;                                                                       \
        ms_key key_ = __atomic_load_n(&kept_, __ATOMIC_ACQUIRE);                                   \
        if (!key_)                                                                                 \
            __atomic_store_n(&kept_, key_ = ms_probe_name(literal, sizeof(literal) - 1),           \
                             __ATOMIC_RELEASE);                                                    \
        key_;                                                                                      \
    })

/* ---- Copies and fills ---- */

/* A call that touches memory: its name, and the library that it belongs to. */
struct ascend_call {
    ms_key name;
    ms_key category;
};

/* ACL and the runtime agree on the first four. With any other, the addresses decide. */
enum {
    ASCEND_HOST_TO_HOST,
    ASCEND_HOST_TO_DEVICE,
    ASCEND_DEVICE_TO_HOST,
    ASCEND_DEVICE_TO_DEVICE,
    ASCEND_ANY_DIRECTION,
};

static inline bool ascend_wants_accesses(void)
{
    /* The watch makes copies of its own, with the thread muted. */
    return ms_probe_wants() & (MS_WANT_OP_ACCESS | MS_WANT_KERNEL_ACCESS) && !ms_probe_muted();
}

/* A copy is neither an operator nor a kernel, so it is shown at whichever level is wanted. */
static inline uint16_t ascend_access_level(void)
{
    return ms_probe_wants() & MS_WANT_OP_ACCESS ? 0 : MS_EVENT_KERNEL;
}

/* A read of `from` and a write of `to`. Either may be NULL. */
MS_API void ascend_copy(struct ascend_call call, const void *to, const void *from, uint64_t size,
                        int direction);
/* Each side is reported as the one range that holds all its rows. */
MS_API void ascend_copy_rows(struct ascend_call call, const void *to, uint64_t to_pitch,
                             const void *from, uint64_t from_pitch, uint64_t width, uint64_t height,
                             int direction);
MS_API void ascend_copy_batch(struct ascend_call call, void *const *to, void *const *from,
                              const size_t *sizes, size_t count);

/* ---- For the watch. These are ordinary ACL calls, so a failure sets the last error. ---- */

/* Both return false if the program has not loaded ACL, or the call fails. */
MS_API bool ascend_synchronize(void *stream);
MS_API bool ascend_read(void *to, uint64_t from, size_t size);

#endif
