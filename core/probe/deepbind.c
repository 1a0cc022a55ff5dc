/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tells the user of libraries opened with RTLD_DEEPBIND, whose calls pass by every probe. dlopen
 * finds $ORIGIN and the search path from its return address, so the hook jumps rather than calls.
 */
#include "probe/runtime.h"

#include <dlfcn.h>

MS_PROBE_RESOLVER

/* Returns the real dlopen. */
static __attribute__((used)) void *before_dlopen(const char *file, int flags)
{
    static void *_Atomic real;
    if (!real)
        real = MS_PROBE_RESOLVE("dlopen", NULL);
    if (!real) /* loaded only as a probe's dependency, this library comes after libc */
        real = dlsym(RTLD_DEFAULT, "dlopen");
    if (file && flags & RTLD_DEEPBIND) {
        char text[256];
        const char *name = basename(file);
        static const char rest[] =
            " was opened with RTLD_DEEPBIND, so what it allocates and frees may be unseen";
        memcpy(mempcpy(text, name, strnlen(name, sizeof text - sizeof rest)), rest, sizeof rest);
        ms_probe_notice("untraced", text);
    }
    return real;
}

#if defined(__x86_64__)
#define BODY                                                                                       \
    "endbr64\n"                                                                                    \
    "push %rdi\n.cfi_adjust_cfa_offset 8\n"                                                        \
    "push %rsi\n.cfi_adjust_cfa_offset 8\n"                                                        \
    "push %rsi\n.cfi_adjust_cfa_offset 8\n" /* aligns the stack */                                 \
    "call before_dlopen\n"                                                                         \
    "pop %rsi\n.cfi_adjust_cfa_offset -8\n"                                                        \
    "pop %rsi\n.cfi_adjust_cfa_offset -8\n"                                                        \
    "pop %rdi\n.cfi_adjust_cfa_offset -8\n"                                                        \
    "jmp *%rax\n"
#else
#define BODY                                                                                       \
    "hint #34\n" /* bti c */                                                                       \
    "stp x29, x30, [sp, #-32]!\n.cfi_adjust_cfa_offset 32\n.cfi_offset x30, -24\n"                 \
    "stp x0, x1, [sp, #16]\n"                                                                      \
    "bl before_dlopen\n"                                                                           \
    "mov x16, x0\n"                                                                                \
    "ldp x0, x1, [sp, #16]\n"                                                                      \
    "ldp x29, x30, [sp], #32\n.cfi_adjust_cfa_offset -32\n.cfi_restore x30\n"                      \
    "br x16\n"
#endif

__asm__(".pushsection .text\n.globl dlopen\n.type dlopen, %function\n.p2align 4\n"
        "dlopen:\n.cfi_startproc\n" BODY ".cfi_endproc\n.size dlopen, . - dlopen\n.popsection");
