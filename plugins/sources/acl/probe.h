/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of the acl probe share. */
#ifndef MS_ACL_PROBE_H
#define MS_ACL_PROBE_H

#include "../ascend/hook.h"
#include "protocol.h"

extern ms_probe_pool device_pool, host_pool;

#define HAL_OUT_OF_MEMORY 6

/* The thread's last request to the driver, if that had no room; else `device` is 0. */
struct refusal {
    ms_device device;
    uint64_t size;
};

extern __thread struct refusal refused __attribute__((tls_model("initial-exec")));

/* For the few driver calls that name no device: the one that the process last took memory on. */
ms_device latest_device(void);

#endif
