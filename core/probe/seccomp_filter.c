/* SPDX-License-Identifier: Apache-2.0 */
/* Runs a seccomp filter's program, to learn what it would do to a system call. */
#include "probe/runtime.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

#define MAX_FILTER_STEPS 20000

struct evaluation {
    const struct sock_fprog *filter;
    uint32_t call;
    uint32_t steps;
};

/* The filter's accumulator. Most arguments of a call are not known in advance. */
struct value {
    uint32_t bits;
    bool known;
};

static struct value load(uint32_t call, uint32_t offset)
{
    if (offset == offsetof(struct seccomp_data, nr))
        return (struct value){call, true};
    if (offset == offsetof(struct seccomp_data, arch))
        return (struct value){OWN_ARCHITECTURE, true};
    uint32_t argument_byte = offset - (uint32_t)offsetof(struct seccomp_data, args);
    if (call == SYS_socket && argument_byte < sizeof(uint64_t))
        return (struct value){argument_byte ? 0 : AF_UNIX, true};
    return (struct value){0};
}

static bool jumps(const struct sock_filter *jump, uint32_t bits)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return bits == jump->k;
    case BPF_JGT:
        return bits > jump->k;
    case BPF_JGE:
        return bits >= jump->k;
    default:
        return bits & jump->k;
    }
}

static bool is_harmless(uint32_t result)
{
    uint32_t action = result & ~(uint32_t)SECCOMP_RET_DATA;
    /* Error number 0 would make a call that did nothing look like a success. */
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
           (action == SECCOMP_RET_ERRNO && result != action);
}

/* Follows both branches of a test whose outcome is not known. */
static bool ends_harmlessly(struct evaluation *run, size_t at, struct value value)
{
    while (at < run->filter->len && run->steps++ < MAX_FILTER_STEPS) {
        const struct sock_filter *step = &run->filter->filter[at++];
        if (BPF_CLASS(step->code) == BPF_RET)
            return step->code == (BPF_RET | BPF_K) && is_harmless(step->k);
        if (step->code == (BPF_LD | BPF_W | BPF_ABS))
            value = load(run->call, step->k);
        else if (step->code == (BPF_ALU | BPF_AND | BPF_K))
            value.bits &= step->k;
        else if (step->code == (BPF_JMP | BPF_JA))
            at += step->k;
        else if (BPF_CLASS(step->code) != BPF_JMP)
            value.known = false;
        else if (value.known && BPF_SRC(step->code) == BPF_K)
            at += jumps(step, value.bits) ? step->jt : step->jf;
        else if (ends_harmlessly(run, at + step->jt, value))
            at += step->jf;
        else
            return false;
    }
    return false;
}

bool ms_seccomp_allows(const struct sock_fprog *filter, const uint32_t *calls, size_t count)
{
    for (size_t at = 0; at < count; at++)
        if (!filter ||
            !ends_harmlessly(&(struct evaluation){filter, calls[at], 0}, 0, (struct value){0}))
            return false;
    return true;
}
