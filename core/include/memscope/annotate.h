/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Lets a C or C++ program start and stop the capture, mark its steps and label its memory.
 *
 * There is nothing to link, and outside memscope every call does nothing. Any thread may call
 * these, and no pointer is kept. The header stands alone, so it can be copied into a project.
 */
#ifndef MEMSCOPE_ANNOTATE_H
#define MEMSCOPE_ANNOTATE_H

/* What memscope preloads. Later releases add fields at the end only. */
struct memscope_annotations {
    void (*start)(void);
    void (*stop)(void);
    void (*step)(void);
    void (*label)(const void *address, const char *text);
    void (*scope_begin)(const char *text);
    void (*scope_end)(void);
};

/* In assembly, as the linker sets a weak C symbol to null in a program built without -fPIE. */
static __inline__ const struct memscope_annotations *memscope_runtime(void)
{
    const struct memscope_annotations *table = 0;
#if defined(__x86_64__)
    __asm__(".weak ms_annotations\n\tmovq ms_annotations@GOTPCREL(%%rip), %0" : "=r"(table));
#elif defined(__aarch64__)
    __asm__(".weak ms_annotations\n\tadrp %0, :got:ms_annotations\n\t"
            "ldr %0, [%0, :got_lo12:ms_annotations]"
            : "=r"(table));
#endif
    return table;
}

/* Opens the capture window of this process. Run it with `--collect-mode deferred`. */
static __inline__ void memscope_start(void)
{
    if (memscope_runtime())
        memscope_runtime()->start();
}

/* Closes the window, and returns once the sinks have written what they hold. */
static __inline__ void memscope_stop(void)
{
    if (memscope_runtime())
        memscope_runtime()->stop();
}

/* Ends a step. The next one begins at once. */
static __inline__ void memscope_step(void)
{
    if (memscope_runtime())
        memscope_runtime()->step();
}

/* Names the owner of the live block that holds `address`. */
static __inline__ void memscope_label(const void *address, const char *text)
{
    if (memscope_runtime())
        memscope_runtime()->label(address, text);
}

/* Names the owner of all that this thread allocates until the matching end. Scopes nest. */
static __inline__ void memscope_scope_begin(const char *text)
{
    if (memscope_runtime())
        memscope_runtime()->scope_begin(text);
}

static __inline__ void memscope_scope_end(void)
{
    if (memscope_runtime())
        memscope_runtime()->scope_end();
}

#endif
