/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the PyTorch module that a thread is in, from its Python frames and with no hook. */
#include "probe/annotate.h"
#include "probe/unwind/python.h"

#include <memscope/caller.h>

#define SLOTS 65536
#define SLOTS_TRIED 8 /* a module that finds none free counts as part of its caller */

/* Written under the GIL, and read without it. */
static struct slot {
    uintptr_t module;
    ms_key labels; /* 0 in a free slot */
} slots[SLOTS + SLOTS_TRIED];

static uintptr_t call_code;

static struct slot *first_slot(uintptr_t module)
{
    return &slots[ms_hash_address(module) % SLOTS];
}

static uint64_t labels_of(uintptr_t module)
{
    const struct slot *first = first_slot(module);
    for (const struct slot *slot = first; slot < first + SLOTS_TRIED; slot++)
        if (MS_LOAD(slot->module) == module)
            return MS_LOAD(slot->labels);
    return 0;
}

void ms_annotate_module_call(uintptr_t code)
{
    MS_STORE(call_code, code);
}

bool ms_is_module_call(uintptr_t code)
{
    return code == MS_LOAD(call_code);
}

void ms_annotate_module(uintptr_t module, ms_key labels)
{
    struct slot *first = first_slot(module), *chosen = NULL;
    for (struct slot *slot = first; slot < first + SLOTS_TRIED; slot++)
        if (slot->module == module || (!chosen && !slot->labels))
            chosen = slot;
    if (chosen) {
        MS_STORE(chosen->module, module);
        MS_STORE(chosen->labels, labels);
    }
}

ms_key ms_probe_module_labels(void)
{
    const struct ms_interpreter *python = MS_LOAD(ms_interpreter);
    uintptr_t code = MS_LOAD(call_code);
    return python && code ? ms_python_find_self(python, code, labels_of) : 0;
}
