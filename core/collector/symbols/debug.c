/* SPDX-License-Identifier: Apache-2.0 */
/* libdw's own look-ups scan a whole unit each time, and need a table that clang does not write. */
#include "symbols/debug.h"
#include "symbols/names.h"
#include "util/util.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define MAX_NESTING 64
#define SPARE_ADDRESS_SPACE ((size_t)32 << 20)

struct range {
    uint64_t low, high;
    Dwarf_Die die;
};

typedef MS_ARRAY(struct range) range_array;

struct ms_debug {
    Dwarf *dwarf;
    range_array units;
    ms_map functions; /* a unit's address in memory to its range_array */
};

static void add_ranges(range_array *ranges, Dwarf_Die *code)
{
    Dwarf_Addr base, low, high;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(code, at, &base, &low, &high)) > 0;) {
        /* The linker moves the code that it discards to address 0. */
        if (low != 0 && low < high)
            *MS_ARRAY_PUSH(*ranges) = (struct range){low, high, *code};
    }
}

static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return MS_ORDER(a->low, b->low);
}

static int compare_address_to_range(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct range *range = item;
    return (address >= range->high) - (address < range->low);
}

static Dwarf_Die *find_die(const range_array *ranges, uint64_t address)
{
    if (!ranges->count)
        return NULL;
    struct range *range =
        bsearch(&address, ranges->items, ranges->count, sizeof *range, compare_address_to_range);
    return range ? &range->die : NULL;
}

static void free_ranges(void *ranges)
{
    free(((range_array *)ranges)->items);
    free(ranges);
}

/* libdw ends the process if it runs out of memory. Close to `ulimit -v`, frames get no lines. */
static bool has_spare_memory(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return true;
    void *spare = mmap(NULL, SPARE_ADDRESS_SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return spare != MAP_FAILED && munmap(spare, SPARE_ADDRESS_SPACE) == 0;
}

struct ms_debug *ms_debug_open(Elf *image)
{
    Dwarf *dwarf = has_spare_memory() ? dwarf_begin_elf(image, DWARF_C_READ, NULL) : NULL;
    if (!dwarf)
        return NULL;
    struct ms_debug *debug = ms_alloc(1, sizeof *debug);
    debug->dwarf = dwarf;
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        add_ranges(&debug->units, &die);
    MS_ARRAY_SORT(debug->units, compare_ranges);
    return debug;
}

void ms_debug_free(struct ms_debug *debug)
{
    if (!debug)
        return;
    ms_map_free(&debug->functions, free_ranges);
    free(debug->units.items);
    dwarf_end(debug->dwarf);
    free(debug);
}

/* Lambdas and the methods of local classes are described inside other functions. */
static bool may_hold_functions(int tag, bool nested)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block ||
           (nested && (tag == DW_TAG_class_type || tag == DW_TAG_structure_type));
}

static void add_functions(range_array *functions, Dwarf_Die *parent, unsigned depth)
{
    Dwarf_Die die;
    if (depth == MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_ranges(functions, &die);
        if (may_hold_functions(tag, depth > 0))
            add_functions(functions, &die, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static const range_array *functions_of(struct ms_debug *debug, Dwarf_Die *unit)
{
    range_array *functions = ms_map_get(&debug->functions, (uintptr_t)unit->addr);
    if (!functions) {
        functions = ms_alloc(1, sizeof *functions);
        add_functions(functions, unit, 0);
        MS_ARRAY_SORT(*functions, compare_ranges);
        ms_map_put(&debug->functions, (uintptr_t)unit->addr, functions);
    }
    return functions;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}

static const char *function_name(Dwarf_Die *die)
{
    const char *mangled = text_of(die, DW_AT_linkage_name);
    return mangled && ms_is_mangled(mangled) ? mangled : text_of(die, DW_AT_name);
}

/* Moves `scope` to the call inlined into it at the address, if there is one. */
static bool enter_inlined(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;
    for (int status = dwarf_child(scope, &die); status == 0;) {
        int tag = dwarf_tag(&die);
        bool inside = (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
                      dwarf_haspc(&die, address) > 0;
        if (inside)
            *scope = die;
        if (inside && tag == DW_TAG_inlined_subroutine)
            return true;
        status = inside ? dwarf_child(scope, &die) : dwarf_siblingof(&die, &die);
    }
    return false;
}

static void set_call_position(struct ms_position *position, Dwarf_Die *unit, Dwarf_Die *call)
{
    Dwarf_Files *files;
    if (dwarf_getsrcfiles(unit, &files, NULL) == 0)
        position->file = dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL);
    position->line = (uint32_t)number_of(call, DW_AT_call_line);
}

size_t ms_debug_find(struct ms_debug *debug, uint64_t address,
                     struct ms_position positions[MS_MAX_INLINED])
{
    Dwarf_Die *unit = debug ? find_die(&debug->units, address) : NULL;
    if (!unit || !has_spare_memory())
        return 0;
    const char *folder = text_of(unit, DW_AT_comp_dir);
    struct ms_position *last = positions;
    *last = (struct ms_position){.folder = folder};
    Dwarf_Die *function = find_die(functions_of(debug, unit), address);
    if (function) {
        Dwarf_Die scope = *function;
        last->function = function_name(&scope);
        while (last < positions + MS_MAX_INLINED - 1 && enter_inlined(&scope, address)) {
            set_call_position(last, unit, &scope);
            *++last = (struct ms_position){function_name(&scope), folder};
        }
    }
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    int number;
    if (line && dwarf_lineno(line, &number) == 0) {
        last->file = dwarf_linesrc(line, NULL, NULL);
        last->line = (uint32_t)number;
    }
    return (size_t)(last - positions) + 1;
}
