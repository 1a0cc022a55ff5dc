/* SPDX-License-Identifier: Apache-2.0 */
#include "sampler.h"
#include "protocol.h"

#include <pthread.h>
#include <string.h>

/* A shell or another small helper then costs nothing, and gets no pool from one chance sample. */
#define SKIPPED_FIRST_BYTES (256 * 1024)

static _Atomic uint64_t skipped;

uint32_t configured_interval(void)
{
    const char *digits = ms_probe_getenv(SAMPLE_VARIABLE);
    if (!digits)
        return DEFAULT_SAMPLE_INTERVAL;
    /* Not strtoul(): the first allocation may come before libc or a sanitizer is ready. */
    uint32_t interval = 0;
    for (; *digits >= '0' && *digits <= '9'; digits++)
        interval = interval * 10 + (uint32_t)(*digits - '0');
    return interval;
}

static uint64_t new_seed(void)
{
    static _Atomic uint64_t count;
    /* Addresses differ from run to run. */
    return (uintptr_t)&count + (atomic_fetch_add(&count, 1) << ADDRESS_BITS);
}

static void skip_again(void)
{
    skipped = 0;
}

__attribute__((constructor)) static void skip_in_children(void)
{
    ms_probe_mute();
    pthread_atfork(NULL, NULL, skip_again);
    ms_probe_unmute();
}

static bool is_skipped(uint64_t weight)
{
    return atomic_load_explicit(&skipped, memory_order_relaxed) < SKIPPED_FIRST_BYTES &&
           atomic_fetch_add(&skipped, weight) + weight <= SKIPPED_FIRST_BYTES;
}

static void report(const struct sampler *sampler, const void *block, uint64_t weight, size_t size)
{
    static const char estimated[] = MS_ESTIMATED "=true";
    static atomic_bool told;
    if (!address_set_add(sampler->reported, block)) {
        if (!atomic_exchange(&told, true))
            ms_probe_notice("untraced", "heap blocks were missed: the program was at its limit of "
                                        "address space");
        return;
    }
    bool exact = size >= sampler->interval;
    ms_probe_emit(
        &(ms_probe_event){.kind = MS_ALLOC,
                          .flags = MS_EVENT_SAMPLED,
                          .device = MS_CPU,
                          .pool = sampler->pool,
                          .address = (uintptr_t)block,
                          .size = weight,
                          .value = exact ? 0 : size,
                          .labels = exact ? 0 : ms_probe_name(estimated, strlen(estimated))});
}

void sampler_alloc(const struct sampler *sampler, struct countdown *countdown, const void *block,
                   size_t size)
{
    uint64_t weight = size;
    if (size < sampler->interval) {
        if (!countdown->to_sample)
            countdown_start(countdown, sampler->interval, new_seed());
        weight = (uint64_t)countdown_take(countdown, size, sampler->interval) * sampler->interval;
        if (!weight || is_skipped(weight))
            return;
    }
    /* A process that is no longer traced may forbid the system calls that a report needs. */
    if (block && !ms_probe_muted() && ms_probe_wants())
        report(sampler, block, weight, size);
}
