/* SPDX-License-Identifier: Apache-2.0 */
/* Commands that call mstx. */
#include "script.h"

#include <sim/mstx.h>

static uint64_t open_step;

/* "-" is the default domain. */
static void *domain(const char *name)
{
    return name[0] == '-' ? NULL : mstxDomainCreateA(name);
}

static int mark(char **words)
{
    if (words[1])
        mstxDomainMarkA(domain(words[1]), words[0], NULL);
    else
        mstxMarkA(words[0], NULL);
    return 0;
}

static int range(char **words)
{
    variable(words[0])->size = words[2] ? mstxDomainRangeStartA(domain(words[2]), words[1], NULL)
                                        : mstxRangeStartA(words[1], NULL);
    return 0;
}

static int range_end(char **words)
{
    if (words[1])
        mstxDomainRangeEnd(domain(words[1]), value_of(words[0]).size);
    else
        mstxRangeEnd(value_of(words[0]).size);
    return 0;
}

static int step_end(char **words)
{
    if (open_step)
        mstxRangeEnd(open_step);
    open_step = 0;
    return 0;
}

static int step(char **words)
{
    step_end(words);
    open_step = mstxRangeStartA("step start", NULL);
    return 0;
}

static int heap(char **words)
{
    struct value *made = variable(words[0]);
    mstx_range extent = {script_device, value_of(words[2]).pointer, number(words[3], 0)};
    made->pointer = mstxMemHeapRegister(domain(words[1]), &(mstx_heap){.range = &extent});
    return 0;
}

static int heap_end(char **words)
{
    mstxMemHeapUnregister(domain(words[1]), value_of(words[0]).pointer);
    return 0;
}

static int region(char **words)
{
    mstx_range extent = {script_device, value_of(words[2]).pointer, number(words[3], 0)};
    mstx_regions batch = {value_of(words[4]).pointer, 0, 1, &extent, &variable(words[0])->pointer};
    mstxMemRegionsRegister(domain(words[1]), &batch);
    return 0;
}

static int release_region(char **words, int kind)
{
    mstx_reference reference = {kind, value_of(words[0]).pointer};
    mstxMemRegionsUnregister(domain(words[1]), &(mstx_references){1, &reference});
    return 0;
}

static int region_end(char **words)
{
    return release_region(words, MSTX_BY_HANDLE);
}

static int region_end_at(char **words)
{
    return release_region(words, MSTX_BY_ADDRESS);
}

const struct command mstx_commands[] = {
    {"step", 0, step},
    {"step_end", 0, step_end},
    {"mark", 1, mark},
    {"range", 2, range},
    {"range_end", 1, range_end},
    {"heap", 4, heap},
    {"heap_end", 2, heap_end},
    {"region", 4, region},
    {"region_end", 2, region_end},
    {"region_end_at", 2, region_end_at},
    {NULL},
};
