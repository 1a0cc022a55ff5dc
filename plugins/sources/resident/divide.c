/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The kernel's three totals are exact, and the other figures are read while the process runs. So
 * each part takes its bytes out of a total, the most exact first, and the parts always add up.
 */
#include "measure.h"

static uint64_t take(uint64_t *total, uint64_t wanted)
{
    uint64_t taken = least(*total, wanted);
    *total -= taken;
    return taken;
}

struct resident_figures divide(const struct measurement *m, struct inheritance inherited)
{
    struct resident_figures figures = {.of = {[FIGURE_TRACED] = m->traced,
                                              [FIGURE_LIBRARIES] = m->libraries,
                                              [FIGURE_REUSED] = m->reused}};
    uint64_t *part = figures.of;
    struct totals left = m->totals;

    if (m->forked)
        part[PART_INHERITED] = take(&left.anonymous, excess(left.anonymous, m->writable.exclusive));
    uint64_t in_heaps = m->small_blocks + m->heap_blocks.anonymous;
    part[PART_BLOCKS] =
        take(&left.anonymous, in_heaps + m->other_blocks.anonymous + m->python_objects);
    part[PART_MAPPINGS] = take(&left.anonymous, m->small_mappings + m->mappings.anonymous);
    part[PART_COPIED] = take(&left.anonymous, excess(inherited.anonymous, part[PART_INHERITED]));
    if (m->traces_malloc)
        part[PART_MALLOC_FREE] =
            take(&left.anonymous, excess(m->heaps.anonymous, inherited.heaps + in_heaps));
    /* A child's count of arenas includes its parent's, and its count of objects does not. */
    if (!m->forked)
        part[PART_PYTHON_FREE] = take(&left.anonymous, excess(m->python_arenas, m->python_objects));
    part[PART_UNEXPLAINED] = left.anonymous;

    part[PART_PROFILER] = take(&left.shared, m->profiler.backed);
    part[PART_BLOCKS] += take(&left.shared, m->other_blocks.backed);
    part[PART_MAPPINGS] += take(&left.shared, m->mappings.backed);
    part[PART_SHARED] = left.shared;

    part[PART_FILES] = take(&left.file, m->files.backed);
    part[PART_CODE] = left.file;
    return figures;
}
