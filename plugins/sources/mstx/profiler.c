/* SPDX-License-Identifier: Apache-2.0 */
#include "profiler.h"

#include <memscope/probe.h>

#include <dlfcn.h>
#include <stdatomic.h>

#define MAX_DOMAINS 256

static struct {
    void (*mark)(const char *text, void *stream);
    uint64_t (*begin_range)(const char *text, void *stream);
    void (*end_range)(uint64_t id);
    void *(*create_domain)(const char *name);
    void (*mark_in)(void *domain, const char *text, void *stream);
    uint64_t (*begin_range_in)(void *domain, const char *text, void *stream);
    void (*end_range_in)(void *domain, uint64_t id);
    slot unused;
} profiler;

static struct domain {
    _Atomic uintptr_t ours; /* 0 in an unused entry */
    void *_Atomic theirs;
} domains[MAX_DOMAINS];

static int get_profiler_table(int module, slot ***table, unsigned *size)
{
#define SLOT(name) ((slot *)&profiler.name)
    static slot *core[] = {NULL,         SLOT(mark), SLOT(begin_range), SLOT(end_range),
                           SLOT(unused), NULL};
    static slot *in_domains[] = {NULL,          SLOT(create_domain),  SLOT(unused),
                                 SLOT(mark_in), SLOT(begin_range_in), SLOT(end_range_in),
                                 NULL};
#undef SLOT
    if (module != MODULE_CORE && module != MODULE_DOMAINS)
        return 1;
    *table = module == MODULE_CORE ? core : in_domains;
    *size = (module == MODULE_CORE ? MS_COUNT(core) : MS_COUNT(in_domains)) - 1;
    return 0;
}

void profiler_connect(void)
{
    /* The handle is kept, so that the functions stay loaded. */
    void *library = profiler.mark ? NULL : dlopen("libprofapi.so", RTLD_LAZY | RTLD_NOLOAD);
    int (*inject)(get_table *) = library ? dlsym(library, "InitInjectionMstx") : NULL;
    if (inject)
        inject(get_profiler_table);
}

/* The entry of `domain`, else an unused one, else NULL. */
static struct domain *entry_of(uintptr_t domain)
{
    for (struct domain *entry = domains; entry < domains + MAX_DOMAINS; entry++)
        if (entry->ours == domain || !entry->ours)
            return entry;
    return NULL;
}

static void *their_domain(uintptr_t domain)
{
    const struct domain *entry = domain ? entry_of(domain) : NULL;
    return entry && entry->ours == domain ? entry->theirs : NULL;
}

void profiler_create_domain(uintptr_t domain, const char *name)
{
    void *theirs = profiler.create_domain ? profiler.create_domain(name) : NULL;
    for (struct domain *entry; theirs && (entry = entry_of(domain));) {
        uintptr_t found = 0;
        if (atomic_compare_exchange_strong(&entry->ours, &found, domain) || found == domain) {
            entry->theirs = theirs;
            return;
        }
    }
}

void profiler_mark(uintptr_t domain, const char *text, void *stream)
{
    void *theirs = their_domain(domain);
    if (theirs && profiler.mark_in)
        profiler.mark_in(theirs, text, stream);
    else if (profiler.mark)
        profiler.mark(text, stream);
}

uint64_t profiler_begin_range(uintptr_t domain, const char *text, void *stream)
{
    void *theirs = their_domain(domain);
    if (theirs && profiler.begin_range_in)
        return profiler.begin_range_in(theirs, text, stream);
    return profiler.begin_range ? profiler.begin_range(text, stream) : 0;
}

void profiler_end_range(uintptr_t domain, uint64_t id)
{
    void *theirs = their_domain(domain);
    if (theirs && profiler.end_range_in)
        profiler.end_range_in(theirs, id);
    else if (profiler.end_range)
        profiler.end_range(id);
}
