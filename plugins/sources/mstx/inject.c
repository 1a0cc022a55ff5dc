/* SPDX-License-Identifier: Apache-2.0 */
/* Fills in the table of each mstx client in the program, and reports marks, ranges and steps. */
#include "probe.h"

#include <string.h>

#define TOOL_ID 0x1003 /* that of the vendor's memory tool, which clients test for */
#define STEP_RANGE "step start"

enum { MODULE_CORE = 1, MODULE_DOMAINS, MODULE_MEMORY };

typedef void (*slot)(void);
typedef int get_table(int module, slot ***table, unsigned *size);

static uint64_t last_range, open_step;

static void emit_text(ms_kind kind, const char *text, uint64_t id)
{
    ms_probe_emit(&(ms_probe_event){.kind = kind,
                                    .id = id,
                                    .text = text,
                                    .text_length = text ? strnlen(text, MS_MAX_TEXT) : 0});
}

static void mark(const char *text)
{
    emit_text(MS_MARK, text, 0);
}

static uint64_t begin_range(const char *text)
{
    uint64_t id = __atomic_add_fetch(&last_range, 1, __ATOMIC_RELAXED);
    if (text && strcmp(text, STEP_RANGE) == 0) {
        __atomic_store_n(&open_step, id, __ATOMIC_RELAXED);
        ms_probe_step(MS_STEP_RANGE, MS_STEP_OPEN);
    }
    emit_text(MS_RANGE_BEGIN, text, id);
    return id;
}

static void end_range(uint64_t id)
{
    if (!id)
        return;
    emit_text(MS_RANGE_END, NULL, id);
    if (__atomic_compare_exchange_n(&open_step, &id, 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        ms_probe_step(MS_STEP_RANGE, MS_STEP_CLOSE);
}

static void get_tool_id(uint64_t *id)
{
    if (id)
        *id = TOOL_ID;
}

/* A domain holds nothing, and another library may still be using its name. */
static void destroy_domain(uintptr_t domain)
{
    (void)domain;
}

static void mark_in(uintptr_t domain, const char *text)
{
    (void)domain;
    mark(text);
}

static uint64_t begin_range_in(uintptr_t domain, const char *text)
{
    (void)domain;
    return begin_range(text);
}

static void end_range_in(uintptr_t domain, uint64_t id)
{
    (void)domain;
    end_range(id);
}

/* Slots count from 1. An older client has fewer of them, or lacks the module. */
static void install(get_table *get, int module, const slot *functions)
{
    slot **table = NULL;
    unsigned size = 0;
    if (get(module, &table, &size) != 0 || !table)
        return;
    for (unsigned id = 1; id < size && functions[id - 1]; id++)
        if (table[id])
            *table[id] = functions[id - 1];
}

/* Called once by each library that has mstx compiled in. Marks and ranges ignore their stream. */
MS_API int InitInjectionMstx(get_table *get);
int InitInjectionMstx(get_table *get)
{
    ms_probe_attached("mstx");
    install(get, MODULE_CORE,
            (slot[]){(slot)mark, (slot)begin_range, (slot)end_range, (slot)get_tool_id, NULL});
    install(get, MODULE_DOMAINS,
            (slot[]){(slot)create_domain, (slot)destroy_domain, (slot)mark_in, (slot)begin_range_in,
                     (slot)end_range_in, NULL});
    install(get, MODULE_MEMORY,
            (slot[]){(slot)register_heap, (slot)unregister_heap, (slot)register_regions,
                     (slot)unregister_regions, NULL});
    return 0;
}
