/* SPDX-License-Identifier: Apache-2.0 */
#include "ledger/lines.h"

#include "ledger/ledger.h"

#include <stdlib.h>
#include <string.h>

#define SITES_BETWEEN_PROGRESS 65536
#define SAME_CALLERS UINT32_MAX

/* A line's key is an aligned pointer plus one of these tags, or a size made odd, or HIDDEN_KEY. */
enum { HIDDEN_KEY = 2, CALLER_TAG = 4, PART_TAG = 6 };

static const ms_stack *lead_call(const ms_pool *pool, const ms_stack *stack)
{
    struct ms_interned *interned = &ms_pool_state(pool)->ledger->interned;
    return ms_stack_lead_call(interned, ms_stack_of_site(interned, stack));
}

static struct ms_line leading_line(const ms_pool *pool, const ms_stack *stack,
                                   struct ms_wrapper wrapper)
{
    const ms_stack *call = lead_call(pool, stack);
    const ms_frame *lead = call->frame;
    for (uint32_t depth = 0; call && lead == wrapper.frame; call = call->caller, depth++)
        if (depth >= wrapper.depth && !(call->frame->flags & MS_FRAME_LIBRARY))
            return (struct ms_line){(uintptr_t)call->frame + CALLER_TAG, .lead = lead,
                                    .via = call->frame};
    return (struct ms_line){(uintptr_t)lead, .lead = lead};
}

/* One line of a library serves training and evaluation alike, so the phase is part of its name. */
static struct ms_line with_phase(struct ms_line line, const ms_pool *pool, const ms_stack *stack)
{
    ms_instance *core = ms_pool_state(pool)->ledger->core;
    ms_purpose purpose = ms_stack_purpose(core, stack);
    line.stage = purpose.stage;
    line.pass = purpose.stage ? NULL : purpose.pass;
    if (line.stage || line.pass)
        line.key ^= ms_scatter(ms_intern(core, line.stage ?: line.pass)->index) << 3;
    return line;
}

/* The part of `line` that the stack belongs to, or the line itself if it calls no library. */
static struct ms_line part_of(struct ms_line line, const ms_pool *pool, const ms_stack *stack)
{
    for (const ms_stack *call = stack; call && call->frame != line.lead; call = call->caller)
        if (ms_frame_is_library_line(call->frame)) {
            line.inside = call->frame;
            line.key = (uintptr_t)call->frame + PART_TAG;
            return with_phase(line, pool, stack);
        }
    return line;
}

static struct ms_line line_of_stack(const ms_pool *pool, const ms_stack *stack,
                                    struct ms_wrapper wrapper)
{
    struct ms_line line = leading_line(pool, stack, wrapper);
    if (ms_frame_is_library_line(line.lead))
        return with_phase(line, pool, stack);
    if (!wrapper.part_count || line.key != wrapper.whole)
        return line;
    struct ms_line part = part_of(line, pool, stack);
    for (uint32_t at = 0; at < wrapper.part_count; at++)
        if (wrapper.parts[at] == part.key)
            return part;
    return line;
}

static struct ms_line line_of_site(const ms_site *site, struct ms_wrapper wrapper)
{
    uint64_t key = site->context  ? (uintptr_t)site->context
                   : site->hidden ? HIDDEN_KEY
                                  : site->size << 1 | 1;
    struct ms_line line =
        site->stack ? line_of_stack(site->pool, site->stack, wrapper) : (struct ms_line){key};
    line.site = site;
    return line;
}

static int largest_first(const void *left, const void *right)
{
    const struct ms_line *a = left;
    const struct ms_line *b = right;
    return MS_ORDER(b->bytes, a->bytes) ?: MS_ORDER(a->site->index, b->site->index);
}

/* `positions` are by key, from 1. */
static void add_line(struct ms_peak_lines *peak, ms_map *positions, struct ms_line line,
                     uint64_t bytes)
{
    uintptr_t position = (uintptr_t)ms_map_get(positions, line.key);
    if (!position) {
        *MS_ARRAY_PUSH(peak->lines) = line;
        ms_map_put(positions, line.key, (void *)(position = peak->lines.count));
    }
    peak->lines.items[position - 1].bytes += bytes;
}

static void add_site(struct ms_peak_lines *peak, ms_map *positions, const ms_site *site,
                     uint64_t bytes)
{
    add_line(peak, positions, line_of_site(site, peak->wrapper), bytes);
}

struct ms_peak_lines *ms_lines_under(const ms_pool *pool, const struct ms_step_end *end,
                                     struct ms_wrapper wrapper)
{
    struct ms_peak_lines *peak = ms_alloc(1, sizeof *peak);
    *peak = (struct ms_peak_lines){.wrapper = wrapper, .peak_serial = pool->peak_serial};
    ms_map positions = {0};
    size_t visited = 0;
    for (size_t at = 0; end && at < end->sites.count; at++)
        add_site(peak, &positions, end->sites.items[at].site, end->sites.items[at].bytes);
    for (const ms_site *site = pool->sites; site && !end; site = site->next) {
        if (++visited % SITES_BETWEEN_PROGRESS == 0)
            ms_progress(ms_pool_state(pool)->ledger->core, "summing up peaks", 0, 0);
        if (ms_site_peak_bytes(site))
            add_site(peak, &positions, site, ms_site_peak_bytes(site));
    }
    ms_map_free(&positions, NULL);
    MS_ARRAY_SORT(peak->lines, largest_first);
    return peak;
}

struct ms_peak_lines *ms_live_lines(const ms_pool *pool)
{
    struct ms_peak_lines *live = ms_alloc(1, sizeof *live);
    live->wrapper = ms_peak_lines(pool)->wrapper;
    ms_map positions = {0};
    for (const ms_site *site = pool->sites; site; site = site->next)
        if (site->live_bytes)
            add_site(live, &positions, site, site->live_bytes);
    ms_map_free(&positions, NULL);
    MS_ARRAY_SORT(live->lines, largest_first);
    return live;
}

static uint32_t shared_frames(const ms_stack *a, const ms_stack *b)
{
    uint32_t count = 0;
    for (; a != b && a && b && a->frame == b->frame; a = a->caller, b = b->caller)
        count++;
    return a == b ? SAME_CALLERS : count;
}

/* Only a line that holds most of the peak is split. `line` may be NULL. */
static bool is_worth_splitting(const ms_pool *pool, const struct ms_line *line)
{
    return line && line->lead && line->bytes > pool->peak_bytes / 2;
}

static struct ms_wrapper find_wrapper(const ms_pool *pool, const struct ms_line *largest)
{
    if (!is_worth_splitting(pool, largest))
        return (struct ms_wrapper){0};
    const ms_stack *first = lead_call(pool, largest->site->stack);
    uint32_t depth = SAME_CALLERS;
    for (const ms_site *site = pool->sites; site; site = site->next) {
        const ms_stack *call =
            site->stack && ms_site_peak_bytes(site) ? lead_call(pool, site->stack) : first;
        uint32_t shared = call->frame == first->frame ? shared_frames(first, call) : SAME_CALLERS;
        depth = shared < depth ? shared : depth;
    }
    return (struct ms_wrapper){depth == SAME_CALLERS ? NULL : first->frame, depth};
}

/* Takes over `plain`. */
static struct ms_peak_lines *split_by_caller(const ms_pool *pool, struct ms_peak_lines *plain)
{
    struct ms_wrapper wrapper = find_wrapper(pool, plain->lines.items);
    if (!wrapper.frame)
        return plain;
    /* Paths that differ only within libraries are one line to the user. */
    struct ms_peak_lines *split = ms_lines_under(pool, NULL, wrapper);
    bool better = split->lines.count > plain->lines.count;
    ms_peak_lines_free(better ? plain : split);
    return better ? split : plain;
}

/* Takes over `whole`. Small parts stay with the user's line, so that it is not scattered. */
static struct ms_peak_lines *split_by_library(const ms_pool *pool, struct ms_peak_lines *whole)
{
    const struct ms_line *largest = whole->lines.items;
    if (!is_worth_splitting(pool, largest))
        return whole;
    struct ms_wrapper wrapper = whole->wrapper;
    struct ms_peak_lines parts = {0};
    ms_map positions = {0};
    for (const ms_site *site = pool->sites; site; site = site->next) {
        struct ms_line line =
            ms_site_peak_bytes(site) ? line_of_site(site, wrapper) : (struct ms_line){0};
        if (line.key == largest->key)
            add_line(&parts, &positions, part_of(line, pool, site->stack),
                     ms_site_peak_bytes(site));
    }
    wrapper.whole = largest->key;
    for (const struct ms_line *part = parts.lines.items;
         part && part < parts.lines.items + parts.lines.count; part++)
        if (part->inside && part->bytes > pool->peak_bytes / MS_MAX_LINE_PARTS &&
            wrapper.part_count < MS_MAX_LINE_PARTS)
            wrapper.parts[wrapper.part_count++] = part->key;
    ms_map_free(&positions, NULL);
    free(parts.lines.items);
    if (!wrapper.part_count)
        return whole;
    ms_peak_lines_free(whole);
    return ms_lines_under(pool, NULL, wrapper);
}

const struct ms_peak_lines *ms_peak_lines(const ms_pool *pool)
{
    struct ms_peak_lines **known = &ms_pool_state(pool)->peak_lines;
    if (*known && (*known)->peak_serial == pool->peak_serial)
        return *known;
    ms_peak_lines_free(*known);
    *known = ms_lines_under(pool, NULL, (struct ms_wrapper){0});
    return *known = split_by_library(pool, split_by_caller(pool, *known));
}

void ms_peak_lines_free(struct ms_peak_lines *peak)
{
    if (peak)
        free(peak->lines.items);
    free(peak);
}

uint64_t ms_peak_lines_bytes(const struct ms_peak_lines *peak, uint64_t key)
{
    for (size_t at = 0; at < peak->lines.count; at++)
        if (peak->lines.items[at].key == key)
            return peak->lines.items[at].bytes;
    return 0;
}

static void append_frame(char **text, const ms_frame *frame)
{
    char *name = frame ? ms_frame_text(frame) : NULL;
    if (name)
        ms_append(text, " via ", "%s", name);
    free(name);
}

char *ms_line_name(const struct ms_line *line)
{
    char *text = NULL;
    if (!line->lead) {
        char *phrase = line->site ? ms_site_text(line->site) : ms_format("with no stack");
        text = ms_format("blocks %s", phrase);
        free(phrase);
        return text;
    }
    append_frame(&text, line->inside ?: line->lead);
    if (line->stage)
        ms_append(&text, " ", "in %s", line->stage);
    if (line->pass)
        ms_append(&text, " ", "in the %s %s", line->pass,
                  strcmp(line->pass, "optimizer") ? "pass" : "step");
    append_frame(&text, line->inside ? line->lead : NULL);
    append_frame(&text, line->via);
    return text;
}

char *ms_line_text(const ms_pool *pool, const ms_stack *stack)
{
    struct ms_line line = pool ? line_of_stack(pool, stack, ms_peak_lines(pool)->wrapper)
                               : (struct ms_line){.lead = ms_stack_lead(stack)};
    return ms_line_name(&line);
}

char *ms_site_text(const ms_site *site)
{
    if (site->hidden)
        return ms_format("from outside the capture window");
    if (site->context)
        return ms_format("in %s", site->context->text);
    if (!site->stack)
        return site->size ? ms_format("of size %s", ms_bytes_text(site->size).text)
                          : ms_format("of other sizes");
    char *line = ms_line_text(site->pool, site->stack);
    char *text = ms_format("at %s", line);
    free(line);
    return text;
}
