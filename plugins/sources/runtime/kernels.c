/* SPDX-License-Identifier: Apache-2.0 */
/* The runtime can name a function handle. It cannot name a stub, so registrations are watched. */
#include "kernels.h"

#include "../ascend/hook.h"

#include <string.h>

#define SLOT_BITS 17
#define SLOTS (1u << SLOT_BITS)
#define MAX_ATTEMPTS 256
#define CHOSEN_ON_DEVICE UINT64_MAX

int aclrtGetFunctionName(const void *function, uint32_t room, char *name);
int rtBinaryGetFunction(void *binary, uint64_t tiling_key, void **function);
int rtsFuncGetName(const void *function, uint32_t room, char *name);

static struct slot {
    const void *stub;
    ms_key name;
} slots[SLOTS];
static bool overflowed;

static struct slot *slot_at(const void *stub, uint32_t attempt)
{
    uint64_t hash = (uintptr_t)stub * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS);
    return &slots[(hash + attempt) % SLOTS];
}

static void remember(const void *stub, const char *name)
{
    for (uint32_t attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct slot *slot = slot_at(stub, attempt);
        const void *owner = NULL;
        if (__atomic_compare_exchange_n(&slot->stub, &owner, stub, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED) ||
            owner == stub) {
            __atomic_store_n(&slot->name, given_name(name), __ATOMIC_RELEASE);
            return;
        }
    }
    if (!__atomic_exchange_n(&overflowed, true, __ATOMIC_RELAXED))
        ms_probe_notice("runtime", "too many kernels are registered; some launches have no name");
}

ms_key given_name(const char *text)
{
    return text && *text ? ms_probe_name(text, strnlen(text, MS_MAX_TEXT)) : 0;
}

ms_key stub_name(const void *stub)
{
    for (uint32_t attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct slot *slot = slot_at(stub, attempt);
        const void *owner = __atomic_load_n(&slot->stub, __ATOMIC_RELAXED);
        if (!owner || owner == stub)
            return owner ? __atomic_load_n(&slot->name, __ATOMIC_ACQUIRE) : 0;
    }
    return 0;
}

static typeof(rtsFuncGetName) *name_getter(void)
{
    return ASCEND_QUERY(rtsFuncGetName, aclrtGetFunctionName);
}

/* Handles are reused with other names after an unload, so the runtime is asked each time. */
ms_key function_name(const void *function)
{
    ms_key key = stub_name(function);
    /* Asking about a symbol that did not fit in the table would set the runtime's last error. */
    if (key || __atomic_load_n(&overflowed, __ATOMIC_RELAXED))
        return key;
    char name[MS_MAX_TEXT];
    typeof(rtsFuncGetName) *get = name_getter();
    return get && get(function, sizeof(name), name) == 0 ? given_name(name) : 0;
}

/* The launch made the same look-up, unless the key leaves the choice of kernel to the device. */
ms_key tiled_name(void *binary, uint64_t tiling_key)
{
    if (!binary || tiling_key == CHOSEN_ON_DEVICE || !name_getter())
        return 0;
    void *function;
    typeof(rtBinaryGetFunction) *get = ASCEND_OPTIONAL(rtBinaryGetFunction, IN_RUNTIME);
    return get && get(binary, tiling_key, &function) == 0 ? function_name(function) : 0;
}

/* These report from any depth, so they are not built on ASCEND_WRAP(). */
#define REGISTRATION(call, parameters, arguments, wanted, stub, name)                              \
    ASCEND_EXPORT(call, parameters)                                                                \
    {                                                                                              \
        typeof(call) *real = ASCEND_REAL(call, IN_RUNTIME);                                        \
        int result = real ? real arguments : ACL_NOT_SUPPORTED;                                    \
        if (result == 0 && (wanted))                                                               \
            remember(stub, name);                                                                  \
        return result;                                                                             \
    }

/* clang-format off */
REGISTRATION(rtFunctionRegister,
             (void *binary, const void *stub, const char *alias, const char *name, uint32_t mode),
             (binary, stub, alias, name, mode), true, stub, name && *name ? name : alias)
REGISTRATION(rtRegisterFuncSymbol,
             (void *binary, const void *symbol, const char *name, void *reserved),
             (binary, symbol, name, reserved), true, symbol, name)
/* For a runtime too old to name its handles. */
REGISTRATION(rtBinaryGetFunctionByName, (void *binary, const char *name, void **out),
             (binary, name, out), !name_getter(), *out, name)
/* clang-format on */
