/* SPDX-License-Identifier: Apache-2.0 */
/* How a probe finds the vendor's functions, and wraps them. */
#ifndef MS_ASCEND_HOOK_H
#define MS_ASCEND_HOOK_H

#include "ascend.h"

#include <dlfcn.h>

#define ACL_NOT_SUPPORTED 207000
#define ACL_OUT_OF_MEMORY 207001
#define HAL_NOT_SUPPORTED 0xfffe

/* Where to look first when CANN is not in the global scope, as under Python. */
#define IN_DRIVER "libascend_hal.so"
#define IN_RUNTIME "libruntime.so"
#define IN_PUBLIC_ACL "libacl_rt.so", "libascendcl.so"
#define IN_ACL "libacl_rt_impl.so", "libascendcl_impl.so", "libruntime.so"

MS_PROBE_RESOLVER

/* A probe that is built with -DASCEND_SOURCE='"name"' reports its source as attached on a hit. */
#ifndef ASCEND_SOURCE
#define ASCEND_SOURCE NULL
#endif

/* The slow half of ascend_resolve(). */
MS_API __attribute__((cold)) void *ascend_look_up(void **kept, const char *symbol,
                                                  const char *const *libraries,
                                                  void *(*next)(const char *symbol),
                                                  const char *source);

static inline void *ascend_resolve(void **kept, const char *symbol, const char *const *libraries)
{
    void *found = __atomic_load_n(kept, __ATOMIC_RELAXED);
    return found ? found : ascend_look_up(kept, symbol, libraries, ms_probe_next, ASCEND_SOURCE);
}

/* The vendor's `symbol`, typed as the function `like`, or NULL. A miss is tried again. */
#define VENDOR_FUNCTION(like, symbol, ...)                                                         \
    __extension__({                                                                                \
        static void *kept_;                                                                        \
        static const char *const libraries_[] = {__VA_ARGS__, NULL};                               \
        (typeof(like) *)ascend_resolve(&kept_, symbol, libraries_);                                \
    })

/* The same for the declared C function `name`. */
#define ASCEND_REAL(name, ...) VENDOR_FUNCTION(name, #name, __VA_ARGS__)

/* The same, once its library is known to be loaded: a miss is final, and costs nothing again. */
#define ASCEND_OPTIONAL(name, ...)                                                                 \
    __extension__({                                                                                \
        static bool absent_;                                                                       \
        typeof(name) *found_ = NULL;                                                               \
        if (!__atomic_load_n(&absent_, __ATOMIC_RELAXED) &&                                        \
            !(found_ = ASCEND_REAL(name, __VA_ARGS__)))                                            \
            __atomic_store_n(&absent_, true, __ATOMIC_RELAXED);                                    \
        found_;                                                                                    \
    })

/*
 * A question that both layers answer alike. The runtime's call is the cheaper, and is there with no
 * ACL loaded; only ACL's is documented, and promised to be in every release.
 */
#define ASCEND_QUERY(in_runtime, in_acl)                                                           \
    (ASCEND_OPTIONAL(in_runtime, IN_RUNTIME) ?: ASCEND_OPTIONAL(in_acl, IN_PUBLIC_ACL))

/* Starts the definition of a hook. */
#define ASCEND_EXPORT(name, parameters)                                                            \
    MS_API int name parameters;                                                                    \
    int name parameters

/*
 * Defines a hook of a call that other hooks may lie above or beneath. The outermost runs `before`
 * and `after`, which sees `result`. `missing` is the answer when the vendor lacks the call. Any
 * call can fail because the runtime needed memory, and its result need not say so.
 */
#define ASCEND_WRAP(name, parameters, arguments, before, after, missing, ...)                      \
    ASCEND_EXPORT(name, parameters)                                                                \
    {                                                                                              \
        typeof(name) *real = ASCEND_REAL(name, __VA_ARGS__);                                       \
        if (!real)                                                                                 \
            return missing;                                                                        \
        if (ascend_thread.depth)                                                                   \
            return real arguments;                                                                 \
        ascend_thread.refusal.report = NULL;                                                       \
        before;                                                                                    \
        ascend_thread.depth++;                                                                     \
        int result = real arguments;                                                               \
        ascend_thread.depth--;                                                                     \
        after;                                                                                     \
        if (result != 0 && ascend_thread.refusal.report)                                           \
            ascend_thread.refusal.report(#name);                                                   \
        return result;                                                                             \
    }

/*
 * ACL is hooked at its Impl layer, which a look-up by handle cannot bypass. The public names must
 * stay the vendor's: MindSpore finds CANN by the address of aclrtMalloc.
 */
#define ACL_HOOK(name, parameters, arguments, before, after)                                       \
    ASCEND_WRAP(name##Impl, parameters, arguments, before, after, ACL_NOT_SUPPORTED, IN_ACL)

#define RT_HOOK(name, parameters, arguments, before, after)                                        \
    ASCEND_WRAP(name, parameters, arguments, before, after, ACL_NOT_SUPPORTED, IN_RUNTIME)

/* The `after` of a copy or fill: `report` is given the call, and then the other arguments. */
#define ASCEND_ACCESS(name, category, report, ...)                                                 \
    if (result == 0 && ascend_wants_accesses())                                                    \
    report((struct ascend_call){ASCEND_KEY(#name), ASCEND_KEY(category)}, __VA_ARGS__)

#endif
