/* SPDX-License-Identifier: Apache-2.0 */
/* What the two halves of the acl source agree on. */
#ifndef MS_ACL_PROTOCOL_H
#define MS_ACL_PROTOCOL_H

#include "../../common/sources/cann_names.h"

#include <memscope/types.h>

/* One call, halMemFree(), releases a block of any of these. */
#define POOL_FAMILY "HAL"
#define POOL_DEVICE "HAL"
#define POOL_HOST "HOST_PINNED"
#define POOL_STREAM "STREAM_POOL"

#define POOL_IMPORTED "IMPORTED"
#define POOL_ALIAS "ALIAS"
#define POOL_IPC "IPC"
#define POOL_REGISTERED "HOST_REGISTERED"

/* The calls that depend on earlier ones, each sent once it has succeeded. */
enum acl_change {
    ACL_CREATE,     /* handle, size, device, module, page_type */
    ACL_IMPORT,     /* handle, device */
    ACL_RETAIN,     /* handle */
    ACL_RELEASE,    /* handle */
    ACL_MAP,        /* handle, address, size */
    ACL_UNMAP,      /* address */
    ACL_OPEN,       /* address, size, device */
    ACL_CLOSE,      /* address */
    ACL_REGISTER,   /* address, size, device */
    ACL_UNREGISTER, /* address */
    ACL_DESCRIBE,   /* handle (a copy descriptor), address (the target), source, size */
    ACL_COPY,       /* handle, device, flags */
    ACL_REFUSED,    /* sequence: that of the first piece which the failed request had created */
    ACL_RESET,      /* device */
};

struct acl_message {
    uint32_t change;
    ms_device device;
    uint32_t module;
    uint32_t page_type;
    uint64_t handle;
    uint64_t address;
    uint64_t size;
    uint64_t source;
    uint64_t flags; /* of the events */
    /*
     * Rises in the process. An acquisition takes it after the call and a release before, so a
     * release that arrives after its handle or address was used again has the lower one.
     */
    uint64_t sequence;
};

#endif
