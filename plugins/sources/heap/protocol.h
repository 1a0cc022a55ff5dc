/* SPDX-License-Identifier: Apache-2.0 */
/* What the heap source and its probe agree on. */
#ifndef MS_HEAP_PROTOCOL_H
#define MS_HEAP_PROTOCOL_H

#include <stdint.h>

#define MMAP_POOL "MMAP"

/* The option `sample`, in bytes. */
#define SAMPLE_VARIABLE "MEMSCOPE_HEAP_SAMPLE"
#define DEFAULT_SAMPLE_INTERVAL 65536
#define MIN_SAMPLE_INTERVAL 1024 /* above the size of Python's small objects */
#define MAX_SAMPLE_INTERVAL (1 << 30)

/* Only the collector knows what a range of addresses holds, so these calls are passed to it. */
enum mapping_call {
    MAPPING_BEFORE_REMAP, /* with the old address */
    MAPPING_REMAPPED,     /* with the new one */
    MAPPING_NOT_REMAPPED, /* with the old one again; sent only after a reservation */
    MAPPING_RESERVED,     /* anonymous memory is mapped with PROT_NONE */
    MAPPING_UNMAPPED,     /* or mapped anew; sent only after a reservation */
    MAPPING_PROTECTED,    /* mprotect() has set PROT_NONE */
    MAPPING_UNPROTECTED,  /* it has set anything else; sent only after a reservation */
};

struct mapping_message {
    uint64_t call;
    uint64_t address;
    uint64_t size;
};

#endif
