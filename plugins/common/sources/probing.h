/* SPDX-License-Identifier: Apache-2.0 */
/* Small things that several probes need. */
#ifndef MS_COMMON_PROBING_H
#define MS_COMMON_PROBING_H

#include <dlfcn.h>
#include <stddef.h>

/* Any other model may call malloc on first use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* The base of the loaded file that holds the address, or NULL. */
static inline const void *library_of(const void *address)
{
    Dl_info info;
    return address && dladdr(address, &info) ? info.dli_fbase : NULL;
}

#endif
