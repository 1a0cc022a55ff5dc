/* SPDX-License-Identifier: Apache-2.0 */
/* What the walker needs to know of x86-64 and aarch64. Registers go by their DWARF numbers. */
#ifndef MS_UNWIND_ARCH_H
#define MS_UNWIND_ARCH_H

#include <stdbool.h>
#include <stdint.h>

#define MS_INLINE static inline __attribute__((always_inline))
/* Any other model may call malloc on first use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* The registers that are enough to unwind nearly every frame. */
struct ms_cursor {
    uintptr_t pc, sp, fp;
};

#if defined(__x86_64__)

enum { MS_REG_FP = 6, MS_REG_SP = 7, MS_REG_RETURN = 16, MS_REG_COUNT = 17 };
#define MS_CODE_ALIGNMENT_BITS 0
#define MS_CALL_PUSHES_RETURN true
#define MS_SAVED_REGISTERS (1U << 3 | 1U << 6 | 1U << 7 | 0xfU << 12)

MS_INLINE struct ms_cursor ms_cursor_here(void)
{
    struct ms_cursor here;
    __asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
                     : "=a"(here.pc), "=c"(here.sp), "=d"(here.fp));
    return here;
}

/* Stores MS_SAVED_REGISTERS and returns the program counter. */
MS_INLINE uintptr_t ms_registers_here(uintptr_t (*values)[MS_REG_COUNT])
{
    uintptr_t pc;
    __asm__ volatile("mov %%rbx, 24(%2); mov %%rbp, 48(%2); mov %%rsp, 56(%2);"
                     "mov %%r12, 96(%2); mov %%r13, 104(%2); mov %%r14, 112(%2);"
                     "mov %%r15, 120(%2); lea 0(%%rip), %0"
                     : "=a"(pc), "=m"(*values)
                     : "c"(values));
    return pc;
}

MS_INLINE uintptr_t ms_strip_signature(uintptr_t address)
{
    return address;
}

MS_INLINE uintptr_t ms_thread_pointer(void)
{
    uintptr_t pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

#elif defined(__aarch64__)

enum { MS_REG_FP = 29, MS_REG_RETURN = 30, MS_REG_SP = 31, MS_REG_COUNT = 32 };
#define MS_CODE_ALIGNMENT_BITS 2
#define MS_CALL_PUSHES_RETURN false
#define MS_SAVED_REGISTERS (0x7ffU << 19 | 1U << 31)

/* Clobbering the link register makes the function save it first, as it would for a call. */
MS_INLINE struct ms_cursor ms_cursor_here(void)
{
    struct ms_cursor here;
    __asm__ volatile("mov %2, x29; mov %1, sp; adr %0, . + 4"
                     : "=r"(here.pc), "=r"(here.sp), "=r"(here.fp)
                     :
                     : "x30");
    return here;
}

MS_INLINE uintptr_t ms_registers_here(uintptr_t (*values)[MS_REG_COUNT])
{
    uintptr_t pc;
    __asm__ volatile("stp x19, x20, [%2, 152]; stp x21, x22, [%2, 168]; stp x23, x24, [%2, 184];"
                     "stp x25, x26, [%2, 200]; stp x27, x28, [%2, 216]; str x29, [%2, 232];"
                     "mov x30, sp; str x30, [%2, 248]; adr %0, . + 4"
                     : "=r"(pc), "=m"(*values)
                     : "r"(values)
                     : "x30");
    return pc;
}

/* XPACLRI, which a processor without pointer authentication runs as a no-op. */
MS_INLINE uintptr_t ms_strip_signature(uintptr_t address)
{
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint 7" : "+r"(link));
    return link;
}

MS_INLINE uintptr_t ms_thread_pointer(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

#else
#error "memscope runs on x86-64 and aarch64"
#endif

/* One step of a 64-bit hash. */
MS_INLINE uint64_t ms_mix(uint64_t hash, uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product + (uint64_t)(product >> 64);
}

#endif
