/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Prevents a use after free that ATB has only when a tool accepts its heap. An operator's pack
 * keeps pointing to the MstxMemRegister of an earlier call, and a call with no workspace uses it.
 */
#include "../ascend/atb.h"

#define REGISTER_IN_PACK 13840
#define MAX_NESTING 16

/* The thread's live registers. They nest when one operator calls another with its own workspace. */
static THREAD_LOCAL struct {
    void *items[MAX_NESTING];
    size_t count;
} live;

/* Nothing is written to a pack until a live register has been seen at that offset. */
static bool offset_is_proven;

static bool is_live(const void *candidate)
{
    for (size_t i = 0; i < live.count; i++)
        if (live.items[i] == candidate)
            return true;
    return false;
}

#define REGISTER_HEAP "_ZN3atb15MstxMemRegister16MstxHeapRegisterEPvm"
ATB_EXPORT(int32_t, register_heap, REGISTER_HEAP, (void *self, void *workspace, uint64_t size))
{
    typeof(register_heap) *real = ATB_REAL(register_heap, REGISTER_HEAP);
    int32_t status = real ? real(self, workspace, size) : ATB_INTERNAL_ERROR;
    if (status == 0 && live.count < MAX_NESTING)
        live.items[live.count++] = self;
    return status;
}

#define DESTROY_REGISTER "_ZN3atb15MstxMemRegisterD1Ev"
ATB_EXPORT(void, destroy_register, DESTROY_REGISTER, (void *self))
{
    typeof(destroy_register) *real = ATB_REAL(destroy_register, DESTROY_REGISTER);
    if (live.count && live.items[live.count - 1] == self)
        live.count--;
    if (real)
        real(self);
}

ATB_EXPORT(int32_t, guarded_execute, ATB_EXECUTE, (void *runner, char *pack))
{
    typeof(guarded_execute) *real = ATB_REAL(guarded_execute, ATB_EXECUTE);
    void **held = (void **)(pack + REGISTER_IN_PACK);
    if (__atomic_load_n(&offset_is_proven, __ATOMIC_RELAXED)) {
        if (!is_live(*held))
            *held = NULL;
    } else if (live.count && is_live(*held)) {
        __atomic_store_n(&offset_is_proven, true, __ATOMIC_RELAXED);
    }
    return real ? real(runner, pack) : ATB_INTERNAL_ERROR;
}
