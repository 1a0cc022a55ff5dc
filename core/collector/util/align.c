/* SPDX-License-Identifier: Apache-2.0 */
/* Myers' greedy search for a shortest edit script, restarted whenever it has gone far enough. */
#include <memscope/align.h>
#include <memscope/util.h>

#include <stdlib.h>
#include <string.h>

#define WORK_BUDGET (1 << 28) /* comparisons, at which the reach starts to shrink */
#define MIN_REACH 128
#define MAX_REACH 2048
#define UNREACHED (-1)

/* A path ends after x of the base and x - diagonal of the other. */
struct search {
    const uint32_t *base;
    const uint32_t *other;
    ptrdiff_t base_count;
    ptrdiff_t other_count;
    ptrdiff_t *furthest; /* x, for each number of edits and diagonal */
    const ms_pair_filter *filter;
    size_t base_done; /* items that earlier scripts took */
    size_t other_done;
};

struct end {
    ptrdiff_t edits;
    ptrdiff_t diagonal;
};

size_t ms_align_reach(size_t total_count)
{
    size_t reach = WORK_BUDGET / (total_count + 1);
    return reach < MIN_REACH ? MIN_REACH : reach > MAX_REACH ? MAX_REACH : reach;
}

static ptrdiff_t *furthest(const struct search *search, ptrdiff_t edits, ptrdiff_t diagonal)
{
    return &search->furthest[edits * (edits + 1) / 2 + (diagonal + edits) / 2];
}

/* The x that the best last edit leads to, and which edit that is. */
static inline ptrdiff_t after_edit(const struct search *search, struct end end,
                                   enum ms_pairing *edit)
{
    ptrdiff_t by_base = UNREACHED, by_other = UNREACHED;
    if (end.diagonal > -end.edits)
        by_base = *furthest(search, end.edits - 1, end.diagonal - 1);
    if (end.diagonal < end.edits)
        by_other = *furthest(search, end.edits - 1, end.diagonal + 1);
    by_base = by_base != UNREACHED && by_base < search->base_count ? by_base + 1 : UNREACHED;
    by_other = by_other - end.diagonal <= search->other_count ? by_other : UNREACHED;
    *edit = by_base > by_other ? MS_IN_BASE : MS_IN_OTHER;
    return by_base > by_other ? by_base : by_other;
}

static inline bool accepted(const struct search *search, ptrdiff_t x, ptrdiff_t y)
{
    const ms_pair_filter *filter = search->filter;
    return !filter || filter->accepts(filter->context, search->base_done + (size_t)x,
                                      search->other_done + (size_t)y);
}

static ptrdiff_t after_matches(const struct search *search, ptrdiff_t x, ptrdiff_t diagonal)
{
    while (x != UNREACHED && x < search->base_count && x - diagonal < search->other_count &&
           search->base[x] == search->other[x - diagonal] && accepted(search, x, x - diagonal))
        x++;
    return x;
}

/* The path that has come furthest. Of equals, the one nearest the diagonal of the two ends. */
static struct end best_end(const struct search *search, ptrdiff_t edits)
{
    ptrdiff_t last = search->base_count - search->other_count, best = 0, most = -1;
    for (ptrdiff_t diagonal = -edits; diagonal <= edits; diagonal += 2) {
        ptrdiff_t x = *furthest(search, edits, diagonal), covered = 2 * x - diagonal;
        if (x != UNREACHED &&
            (covered > most || (covered == most && labs(diagonal - last) < labs(best - last)))) {
            most = covered;
            best = diagonal;
        }
    }
    return (struct end){edits, best};
}

static struct end explore(const struct search *search, ptrdiff_t reach)
{
    for (struct end end = {0}; end.edits <= reach; end.edits++) {
        for (end.diagonal = -end.edits; end.diagonal <= end.edits; end.diagonal += 2) {
            enum ms_pairing edit;
            ptrdiff_t x = end.edits ? after_edit(search, end, &edit) : 0;
            x = *furthest(search, end.edits, end.diagonal) = after_matches(search, x, end.diagonal);
            if (x == search->base_count && x - end.diagonal == search->other_count)
                return end;
        }
    }
    return best_end(search, reach);
}

/* Writes the path's edits among `lines`, which all say MS_IN_BOTH. Returns how many it spans. */
static size_t trace_back(const struct search *search, struct end end, uint8_t *lines)
{
    /* A path has a line for each item of the base and for each edit that takes from the other. */
    ptrdiff_t count = *furthest(search, end.edits, end.diagonal) + (end.edits - end.diagonal) / 2;
    while (end.edits) {
        enum ms_pairing edit;
        ptrdiff_t x = after_edit(search, end, &edit);
        lines[x + (end.edits - end.diagonal) / 2 - 1] = (uint8_t)edit;
        end = (struct end){end.edits - 1, end.diagonal + (edit == MS_IN_BASE ? -1 : 1)};
    }
    return (size_t)count;
}

uint8_t *ms_align(const uint32_t *base, size_t base_count, const uint32_t *other,
                  size_t other_count, const ms_pair_filter *filter, size_t *line_count)
{
    size_t reach = ms_align_reach(base_count + other_count), count = 0;
    struct search search = {base,
                            other,
                            (ptrdiff_t)base_count,
                            (ptrdiff_t)other_count,
                            ms_alloc((reach + 1) * (reach + 2) / 2, sizeof(ptrdiff_t)),
                            filter};
    uint8_t *lines = ms_alloc(base_count + other_count + 1, 1);
    while (search.base_count && search.other_count) {
        struct end end = explore(&search, (ptrdiff_t)reach);
        ptrdiff_t x = *furthest(&search, end.edits, end.diagonal);
        count += trace_back(&search, end, lines + count);
        search.base_done += (size_t)x;
        search.other_done += (size_t)(x - end.diagonal);
        search.base += x;
        search.base_count -= x;
        search.other += x - end.diagonal;
        search.other_count -= x - end.diagonal;
    }
    size_t rest = (size_t)(search.base_count + search.other_count);
    memset(lines + count, search.base_count ? MS_IN_BASE : MS_IN_OTHER, rest);
    *line_count = count + rest;
    free(search.furthest);
    return lines;
}
