/* SPDX-License-Identifier: Apache-2.0 */
/* libms_tools_ext.so: on the first call, lets a tool fill in the table of functions. */
#include <sim/mstx.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { CORE = 1, DOMAINS, MEMORY, MODULE_COUNT };
#define MAX_SLOTS 6

typedef void (*slot)(void);

static const unsigned slot_counts[MODULE_COUNT] = {[CORE] = 5, [DOMAINS] = 6, [MEMORY] = 6};
static slot slots[MODULE_COUNT][MAX_SLOTS];
static slot *tables[MODULE_COUNT][MAX_SLOTS + 1]; /* the first and last entries stay NULL */
static pthread_once_t injected = PTHREAD_ONCE_INIT;

static int get_table(int module, slot ***table, unsigned *size)
{
    if (module < CORE || module >= MODULE_COUNT)
        return 1;
    for (unsigned id = 1; id < slot_counts[module]; id++)
        tables[module][id] = &slots[module][id];
    *table = tables[module];
    *size = slot_counts[module];
    return 0;
}

static void inject(void)
{
    const char *path = getenv("MSTX_INJECTION_PATH");
    void *tool = path ? dlopen(path, RTLD_LAZY) : RTLD_DEFAULT;
    int (*init)(typeof(get_table) *) = dlsym(tool, "InitInjectionMstx");
    if (init && init(get_table) != 0)
        memset(slots, 0, sizeof(slots));
}

static slot slot_at(int module, int id)
{
    pthread_once(&injected, inject);
    return slots[module][id];
}

#define CALL(name, module, id, otherwise, ...)                                                     \
    (slot_at(module, id) ? ((typeof(name) *)slots[module][id])(__VA_ARGS__) : (otherwise))

void mstxMarkA(const char *text, void *stream)
{
    CALL(mstxMarkA, CORE, 1, (void)0, text, stream);
}

uint64_t mstxRangeStartA(const char *text, void *stream)
{
    return CALL(mstxRangeStartA, CORE, 2, 0, text, stream);
}

void mstxRangeEnd(uint64_t id)
{
    CALL(mstxRangeEnd, CORE, 3, (void)0, id);
}

void mstxGetToolId(uint64_t *id)
{
    CALL(mstxGetToolId, CORE, 4, (void)(*id = 0), id);
}

void *mstxDomainCreateA(const char *name)
{
    return CALL(mstxDomainCreateA, DOMAINS, 1, NULL, name);
}

void mstxDomainDestroy(void *domain)
{
    CALL(mstxDomainDestroy, DOMAINS, 2, (void)0, domain);
}

void mstxDomainMarkA(void *domain, const char *text, void *stream)
{
    CALL(mstxDomainMarkA, DOMAINS, 3, (void)0, domain, text, stream);
}

uint64_t mstxDomainRangeStartA(void *domain, const char *text, void *stream)
{
    return CALL(mstxDomainRangeStartA, DOMAINS, 4, 0, domain, text, stream);
}

void mstxDomainRangeEnd(void *domain, uint64_t id)
{
    CALL(mstxDomainRangeEnd, DOMAINS, 5, (void)0, domain, id);
}

void *mstxMemHeapRegister(void *domain, const mstx_heap *heap)
{
    return CALL(mstxMemHeapRegister, MEMORY, 1, NULL, domain, heap);
}

void mstxMemHeapUnregister(void *domain, void *heap)
{
    CALL(mstxMemHeapUnregister, MEMORY, 2, (void)0, domain, heap);
}

void mstxMemRegionsRegister(void *domain, const mstx_regions *regions)
{
    CALL(mstxMemRegionsRegister, MEMORY, 3, (void)0, domain, regions);
}

void mstxMemRegionsUnregister(void *domain, const mstx_references *references)
{
    CALL(mstxMemRegionsUnregister, MEMORY, 4, (void)0, domain, references);
}
