/* SPDX-License-Identifier: Apache-2.0 */
/* Fills in the table of each mstx client in the program, and reports marks, ranges and steps. */
#include "../../common/sources/cann_names.h"
#include "probe.h"
#include "profiler.h"

#include <string.h>

#define TOOL_ID 0x1003 /* that of the vendor's memory tool, which clients test for */

/* The id that a client gets holds both this probe's id and, in its upper half, the profiler's. */
#define PROFILER_ID_SHIFT 32

static uint64_t range_count, open_step;

static void emit_text(ms_kind kind, const char *text, uint64_t id)
{
    ms_probe_emit(&(ms_probe_event){.kind = kind,
                                    .id = id,
                                    .text = text,
                                    .text_length = text ? strnlen(text, MS_MAX_TEXT) : 0});
}

static void mark_in(uintptr_t domain, const char *text, void *stream)
{
    emit_text(MS_MARK, text, 0);
    profiler_mark(domain, text, stream);
}

static uint64_t begin_range_in(uintptr_t domain, const char *text, void *stream)
{
    uint64_t id = __atomic_fetch_add(&range_count, 1, __ATOMIC_RELAXED) % UINT32_MAX + 1;
    if (text && strcmp(text, STEP_RANGE) == 0) {
        __atomic_store_n(&open_step, id, __ATOMIC_RELAXED);
        ms_probe_step(MS_STEP_RANGE, MS_STEP_OPEN);
    }
    emit_text(MS_RANGE_BEGIN, text, id);
    return id | profiler_begin_range(domain, text, stream) << PROFILER_ID_SHIFT;
}

static void end_range_in(uintptr_t domain, uint64_t both_ids)
{
    uint64_t id = (uint32_t)both_ids;
    if (!id)
        return;
    if (both_ids >> PROFILER_ID_SHIFT)
        profiler_end_range(domain, both_ids >> PROFILER_ID_SHIFT);
    emit_text(MS_RANGE_END, NULL, id);
    if (__atomic_compare_exchange_n(&open_step, &id, 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        ms_probe_step(MS_STEP_RANGE, MS_STEP_CLOSE);
}

static void mark(const char *text, void *stream)
{
    mark_in(0, text, stream);
}

static uint64_t begin_range(const char *text, void *stream)
{
    return begin_range_in(0, text, stream);
}

static void end_range(uint64_t id)
{
    end_range_in(0, id);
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

/* Called once by each library that has mstx compiled in. */
MS_API int InitInjectionMstx(get_table *get);
int InitInjectionMstx(get_table *get)
{
    ms_probe_attached("mstx");
    profiler_connect();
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
