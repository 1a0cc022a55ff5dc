/* SPDX-License-Identifier: Apache-2.0 */
/* The mstx client calls, as libms_tools_ext.so exports them. Handles are opaque pointers. */
#ifndef SIM_MSTX_H
#define SIM_MSTX_H

#include <stddef.h>
#include <stdint.h>

typedef struct mstx_range {
    uint32_t device;
    const void *address;
    uint64_t size;
} mstx_range;

typedef struct mstx_heap {
    int usage;
    int type;
    const mstx_range *range;
} mstx_heap;

typedef struct mstx_regions {
    void *heap;
    int type;
    size_t count;
    const mstx_range *ranges;
    void **handles; /* filled in by the tool */
} mstx_regions;

typedef struct mstx_reference {
    enum { MSTX_BY_ADDRESS, MSTX_BY_HANDLE } kind;
    const void *value;
} mstx_reference;

typedef struct mstx_references {
    size_t count;
    const mstx_reference *items;
} mstx_references;

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

void mstxMarkA(const char *text, void *stream);
uint64_t mstxRangeStartA(const char *text, void *stream);
void mstxRangeEnd(uint64_t id);
void mstxGetToolId(uint64_t *id);

void *mstxDomainCreateA(const char *name);
void mstxDomainDestroy(void *domain);
void mstxDomainMarkA(void *domain, const char *text, void *stream);
uint64_t mstxDomainRangeStartA(void *domain, const char *text, void *stream);
void mstxDomainRangeEnd(void *domain, uint64_t id);

void *mstxMemHeapRegister(void *domain, const mstx_heap *heap);
void mstxMemHeapUnregister(void *domain, void *heap);
void mstxMemRegionsRegister(void *domain, const mstx_regions *regions);
void mstxMemRegionsUnregister(void *domain, const mstx_references *references);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
