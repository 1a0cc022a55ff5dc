/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Makes one row of the growths that have one cause: those of one line, also in several pools of a
 * device, or in the steps and in a phase; those whose blocks were freed by turns, or that one
 * variable holds; what `torch.compile` keeps on the host; and the tensors of a kept autograd graph.
 */
#include "leak.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

struct part {
    const struct growth *growth;
    char *place;
    char *line;
    size_t leader; /* the position of an earlier part of its row, or its own */
    bool in_forward;
    bool in_graph;
};

typedef MS_ARRAY(struct part) part_list;

void growth_add(struct growth *total, const struct growth *part)
{
    holding_add(&total->held, &part->held);
    total->rate += total->per_step == part->per_step ? part->rate : 0;
    for (size_t at = 0; at < MAX_PEAKS; at++)
        total->kept[at] += part->kept[at];
    for (size_t at = 0; at < CURVE_POINTS && total->curve_end == part->curve_end; at++)
        total->curve[at] += part->curve[at];
}

static char *place_of(const struct growth *growth)
{
    if (!growth->held.site)
        return ms_format("that a pool keeps as its cache");
    if (!growth->largest_size) {
        char *place = ms_site_text(growth->held.site);
        if (growth->scattered)
            ms_append(&place, " ", "and at many other lines");
        return place;
    }
    return ms_format("of sizes %s to %s", BYTES(growth->smallest_size),
                     BYTES(growth->largest_size));
}

/* A comprehension or a lambda has a frame of its own, but lies on the line of its caller. */
static char *line_of(const struct growth *growth)
{
    const ms_stack *stack = growth->held.site ? growth->held.site->stack : NULL;
    const ms_frame *lead = ms_stack_lead(stack);
    if (!stack || growth->scattered)
        return place_of(growth);
    while (stack->caller && stack->frame != lead)
        stack = stack->caller;
    while (stack->caller && stack->frame->function && stack->frame->function->text[0] == '<' &&
           stack->caller->frame->file == lead->file && stack->caller->frame->line == lead->line)
        stack = stack->caller;
    return ms_line_text(growth->pool, stack);
}

/* 0 if its bytes may be added to those of other pools on its device. */
static uint32_t pool_order(const struct growth *growth)
{
    bool adds = growth->held.site && growth->held.site->stack &&
                growth->pool->allocator->level <= MS_LEVEL_POOL;
    return adds ? 0 : growth->pool->index + 1;
}

/* Parts that compare equal are of one line, and their bytes may be added. */
static int by_line(const struct part *a, const struct part *b)
{
    const struct growth *x = a->growth;
    const struct growth *y = b->growth;
    return MS_ORDER(x->pool->device, y->pool->device) ?:
        MS_ORDER(pool_order(x), pool_order(y)) ?: strcmp(a->line, b->line);
}

static int by_line_and_pool(const void *left, const void *right)
{
    const struct part *a = left;
    const struct part *b = right;
    return by_line(a, b) ?: MS_ORDER(a->growth->pool->index, b->growth->pool->index) ?: MS_ORDER(a->growth, b->growth);
}

static void part_free(struct part *part)
{
    free(part->place);
    free(part->line);
}

/* Gives each line a leader, and drops the estimates that are too small to trust. */
static void join_lines(part_list *parts)
{
    MS_ARRAY_SORT(*parts, by_line_and_pool);
    size_t count = 0;
    for (size_t first = 0, end = 0; first < parts->count; first = end) {
        uint64_t estimated = 0, earlier = 0;
        for (; end < parts->count && !by_line(&parts->items[first], &parts->items[end]); end++) {
            const struct growth *growth = parts->items[end].growth;
            estimated += growth->held.estimated ? growth->held.bytes : 0;
            earlier += growth->held.estimated ? growth->earlier_bytes : 0;
        }
        /* What a line set up once does not make the few samples after it trustworthy. */
        bool is_small =
            estimated < MIN_ESTIMATE_BYTES || excess(estimated, earlier) < MIN_ESTIMATE_BYTES / 2;
        for (size_t leader = count, at = first; at < end; at++) {
            struct part part = parts->items[at];
            if (part.growth->held.estimated && is_small)
                part_free(&part);
            else
                parts->items[count++] = (struct part){part.growth, part.place, part.line, leader};
        }
    }
    parts->count = count;
}

static size_t leader_of(const part_list *parts, size_t at)
{
    while (parts->items[at].leader != at)
        at = parts->items[at].leader;
    return at;
}

static void join(part_list *parts, size_t one, size_t other)
{
    size_t a = leader_of(parts, one);
    size_t b = leader_of(parts, other);
    parts->items[most(a, b)].leader = least(a, b);
}

static const struct holder *holder_of_part(struct leak *leak, const struct part *part)
{
    return holder_at(leak, part->growth->held.site);
}

/* The garbage collector also frees by turns, whichever variables held the objects. */
static void join_freed_by_turns(struct leak *leak, part_list *parts)
{
    ms_map by_site = {0};
    for (size_t at = 0; at < parts->count; at++)
        if (parts->items[at].growth->held.site)
            ms_map_put(&by_site, (uintptr_t)parts->items[at].growth->held.site, &parts->items[at]);
    for (size_t at = 0; at < parts->count; at++) {
        const struct growth *growth = parts->items[at].growth;
        const struct site_state *site =
            growth->held.site ? site_state(&leak->sites, growth->held.site) : NULL;
        const struct part *other = site && site->votes >= MIN_FREE_VOTES
                                       ? ms_map_get(&by_site, (uintptr_t)site->freed_after)
                                       : NULL;
        if (!other || other->growth->per_step != growth->per_step ||
            other->growth->pool != growth->pool)
            continue;
        if (!are_stored_apart(leak->self, holder_of_part(leak, &parts->items[at]),
                              holder_of_part(leak, other)))
            join(parts, at, (size_t)(other - parts->items));
    }
    ms_map_free(&by_site, NULL);
}

/* A line may serve several callers that each keep its blocks. Each of those needs its own edit. */
static void split_by_holder(struct leak *leak, part_list *parts)
{
    for (size_t first = 0, end = 0; first < parts->count; first = end) {
        const struct holder *main = NULL;
        uint64_t main_bytes = 0;
        for (; end < parts->count && parts->items[end].leader == first; end++) {
            const struct holder *holder = holder_of_part(leak, &parts->items[end]);
            uint64_t bytes = parts->items[end].growth->held.bytes;
            if (holder_is_known(holder) && bytes > main_bytes) {
                main = holder;
                main_bytes = bytes;
            }
        }
        size_t leader = SIZE_MAX;
        for (size_t at = first; main && at < end; at++) {
            bool leaves =
                are_stored_apart(leak->self, main, holder_of_part(leak, &parts->items[at]));
            leader = leaves ? leader : least(leader, at);
            parts->items[at].leader = leaves ? at : leader;
        }
    }
}

static void join_by_holder(struct leak *leak, part_list *parts)
{
    for (size_t at = 0; at < parts->count; at++) {
        const struct part *part = &parts->items[at];
        const struct holder *holder = holder_of_part(leak, part);
        for (size_t earlier = 0; holder && earlier < at; earlier++) {
            const struct part *other = &parts->items[earlier];
            if (other->growth->pool->device == part->growth->pool->device &&
                are_one_variable(leak->self, holder, holder_of_part(leak, other)))
                join(parts, at, earlier);
        }
    }
}

/* A graph's code is generated at its first call, so one compilation allocates at several lines. */
static void join_compilations(struct leak *leak, part_list *parts)
{
    size_t first = SIZE_MAX;
    for (size_t at = 0; at < parts->count; at++) {
        const struct growth *growth = parts->items[at].growth;
        if (growth->pool->device != MS_CPU || !is_from_compiler(leak->self, growth->held.stack))
            continue;
        first = least(first, at);
        join(parts, at, first);
    }
}

static bool are_near(uint64_t a, uint64_t b, uint64_t scale)
{
    return difference_of(a, b) <= TIMING_ERROR + scale / TIMING_ERROR_PART;
}

/* Samples do not show when a site gains, so there the start and the library must agree. */
static bool gain_together(const struct growth *a, const struct growth *b)
{
    if (a->pool != b->pool || !a->held.site || !b->held.site || !a->gains || !b->gains ||
        a->per_step != b->per_step || a->phase_start != b->phase_start)
        return false;
    if (a->pool->sampled)
        return a->native && b->native && a->native->module == b->native->module &&
               are_near(a->first_gain, b->first_gain, a->per_step ? a->curve_end : MAX_SLICES);
    return are_near(a->gains, b->gains, a->gains) &&
           are_near(a->first_gain, b->first_gain, a->gains);
}

/*
 * A graph keeps its inputs and its loss beside the results of a forward pass. It shows as several
 * sites that gain together, where a list of a module's outputs shows as one.
 */
static void join_graphs(part_list *parts)
{
    for (struct part *part = parts->items; part && part < parts->items + parts->count; part++) {
        const struct growth *growth = part->growth;
        part->in_forward = growth->held.site && is_in_forward_pass(growth->held.site->stack);
        size_t sites = 0;
        for (size_t at = 0; part->in_forward && !part->in_graph && at < parts->count; at++)
            if (gain_together(growth, parts->items[at].growth))
                sites += parts->items[at].growth->held.sites;
        for (size_t at = 0; sites >= MIN_GRAPH_SITES && at < parts->count; at++)
            if (gain_together(growth, parts->items[at].growth)) {
                parts->items[at].in_graph = true;
                join(parts, at, (size_t)(part - parts->items));
            }
    }
}

static int by_leader(const void *left, const void *right)
{
    return MS_ORDER(((const struct part *)left)->leader, ((const struct part *)right)->leader)
               ?: by_line_and_pool(left, right);
}

/* What a line holds, and its largest part. */
struct line {
    const struct part *part;
    uint64_t bytes;
    bool names_graph;
};

/* A graph is named by its forward pass, and not by the loader of its inputs. */
static int main_line_first(const void *left, const void *right)
{
    const struct line *a = left;
    const struct line *b = right;
    return MS_ORDER(b->names_graph, a->names_graph) ?: MS_ORDER(b->bytes, a->bytes) ?: MS_ORDER(a->part, b->part);
}

/* Names the row's lines, and returns the part that stands for it. */
static const struct part *name_lines(struct row *row, const struct part *parts, size_t count)
{
    MS_ARRAY(struct line) lines = {0};
    struct line *line = NULL;
    for (const struct part *part = parts; part < parts + count; part++) {
        if (!line || by_line(line->part, part))
            *(line = MS_ARRAY_PUSH(lines)) = (struct line){part};
        line->part = part->growth->held.bytes > line->part->growth->held.bytes ? part : line->part;
        line->bytes += part->growth->held.bytes;
    }
    const struct line *largest = lines.items;
    for (line = lines.items; line < lines.items + lines.count; line++)
        largest = line->bytes > largest->bytes ? line : largest;
    /* The nodes of a graph lie in the heap, and matter less than its tensors. */
    for (line = lines.items; line < lines.items + lines.count; line++)
        line->names_graph = line->part->in_graph && line->part->in_forward &&
                            line->part->growth->pool == largest->part->growth->pool;
    MS_ARRAY_SORT(lines, main_line_first);
    const struct part *main = lines.items->part;
    row->place = ms_format("%s", main->place);
    row->other_places = (uint32_t)lines.count - 1;
    if (lines.count > 1) {
        json_t *list = json_array();
        for (line = lines.items; line < lines.items + lines.count; line++)
            json_array_append_new(list, json_pack("{ss sI}", "name", line->part->place, "bytes",
                                                  (json_int_t)line->bytes));
        row->parts = json_dumps(list, JSON_COMPACT);
        json_decref(list);
        if (lines.items[1].bytes >= lines.items->bytes / NAMED_PART)
            row->second_place = ms_format("%s", lines.items[1].part->place);
    }
    free(lines.items);
    return main;
}

static void add_pool(struct leak *leak, struct row *row, const ms_pool *pool,
                     const struct part *parts, size_t count)
{
    struct growth sum = {0};
    for (size_t at = 0; at < count; at++)
        if (parts[at].growth->pool == pool)
            growth_add(&sum, parts[at].growth);
    if (!sum.held.sites)
        return;
    struct peaks peaks = peaks_now(leak, pool);
    if (pool == row->total.pool)
        kept_by_other_callers(leak, row, &peaks, sum.kept);
    /* What a start-up needs is no fault that could be ended. */
    bool has_fix = row->total.held.site && row->total.held.rule != RULE_STARTUP;
    row->saving += has_fix ? saving_of(sum.kept, &peaks) : 0;
    free(peaks.items);
    if (pool == row->total.pool || sum.held.bytes >= row->total.held.bytes / NAMED_PART)
        ms_append(&row->pools, " and ", "%s", pool->allocator->name->text);
}

static struct row row_of(struct leak *leak, const struct part *parts, size_t count)
{
    struct row row = {0};
    const struct part *main = name_lines(&row, parts, count);
    row.total = *main->growth;
    const struct growth *largest_leak = NULL;
    uint64_t leaked = 0;
    for (const struct part *part = parts; part < parts + count; part++) {
        if (part->growth->held.site)
            *MS_ARRAY_PUSH(row.sites) = part->growth->held.site;
        if (part != main)
            growth_add(&row.total, part->growth);
        leaked += part->growth->is_leak ? part->growth->held.bytes : 0;
        if (part->growth->is_leak &&
            (!largest_leak || part->growth->held.bytes > largest_leak->held.bytes))
            largest_leak = part->growth;
    }
    if (!row.total.is_leak && largest_leak && leaked >= row.total.held.bytes / LEAKING_PART) {
        row.total.is_leak = true;
        row.total.held.rule = largest_leak->held.rule;
    }
    for (const ms_pool *pool = row.total.pool->process->pools; pool; pool = pool->next)
        add_pool(leak, &row, pool, parts, count);
    return row;
}

static int largest_first(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return MS_ORDER(b->total.held.bytes, a->total.held.bytes) ?: strcmp(a->place, b->place) ?: MS_ORDER(a->total.pool->index, b->total.pool->index);
}

/* Segments that grow because their tensors do are no second finding. */
static bool is_explained(const struct growth *growth, const struct growth *growths, size_t count)
{
    for (size_t at = 0; at < count && !growth->held.site; at++)
        if (growths[at].pool->allocator->level == MS_LEVEL_POOL &&
            growths[at].pool->device == growth->pool->device)
            return true;
    return false;
}

row_list rows_of(struct leak *leak, const struct growth *growths, size_t count)
{
    part_list parts = {0};
    for (size_t at = 0; at < count; at++)
        if (!is_explained(&growths[at], growths, count) &&
            !is_growth_suppressed(leak, &growths[at]))
            *MS_ARRAY_PUSH(parts) =
                (struct part){&growths[at], place_of(&growths[at]), line_of(&growths[at])};
    join_lines(&parts);
    split_by_holder(leak, &parts);
    join_freed_by_turns(leak, &parts);
    join_by_holder(leak, &parts);
    join_compilations(leak, &parts);
    join_graphs(&parts);
    for (size_t at = 0; at < parts.count; at++)
        parts.items[at].leader = leader_of(&parts, at);
    MS_ARRAY_SORT(parts, by_leader);
    row_list rows = {0};
    for (size_t first = 0, end = 0; first < parts.count; first = end) {
        while (end < parts.count && parts.items[end].leader == parts.items[first].leader)
            end++;
        *MS_ARRAY_PUSH(rows) = row_of(leak, parts.items + first, end - first);
    }
    for (size_t at = 0; at < parts.count; at++)
        part_free(&parts.items[at]);
    free(parts.items);
    MS_ARRAY_SORT(rows, largest_first);
    return rows;
}

void rows_free(row_list *rows)
{
    for (size_t at = 0; at < rows->count; at++) {
        free(rows->items[at].place);
        free(rows->items[at].second_place);
        free(rows->items[at].pools);
        free(rows->items[at].parts);
        free(rows->items[at].sites.items);
    }
    free(rows->items);
}
