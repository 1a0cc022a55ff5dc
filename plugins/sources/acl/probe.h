/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of the acl probe share. */
#ifndef MS_ACL_PROBE_H
#define MS_ACL_PROBE_H

#include "../ascend/hook.h"
#include "protocol.h"

extern ms_probe_pool device_pool, host_pool;

/* What the driver last refused this thread, if `device` is not 0. The caller may yet fall back. */
struct refusal {
    ms_device device;
    uint64_t size;
};

extern __thread struct refusal refused __attribute__((tls_model("initial-exec")));

/* For the few driver calls that name no device: the one that the process last took memory on. */
ms_device latest_device(void);

#endif
