/* SPDX-License-Identifier: Apache-2.0 */
#include "report/figures.h"

#include <stdlib.h>

#define MAX_CALLS 800
#define NARROWEST_CALL 1000       /* as a fraction of the whole: about a pixel of a flame graph */
#define MAX_CALL_TEXT (128 << 10) /* bytes in all: a C++ name may take kilobytes */
#define SITES_PER_BEAT 65536
#define NO_CALLER UINT32_MAX

struct ms_path {
    const ms_stack *stack;
    const ms_frame *lead;
    uint64_t bytes;
    uint32_t caller;
    uint32_t listed_at;
};

static uint32_t *place_of(struct ms_tally *tally, const ms_stack *stack)
{
    return MS_TABLE_AT(&tally->places, stack->index, uint32_t);
}

void ms_tally_clear(struct ms_tally *tally)
{
    for (size_t at = 0; at < tally->call_count; at++)
        *place_of(tally, tally->calls[at].stack) = 0;
    tally->call_count = tally->line_count = tally->bytes = 0;
    tally->pool = NULL;
}

void ms_tally_free(struct ms_tally *tally)
{
    free(tally->calls);
    free(tally->lines);
    ms_table_free(&tally->places);
}

static void add_call(struct ms_tally *tally, size_t place, const ms_stack *stack)
{
    struct ms_path *call = &tally->calls[place];
    *call = (struct ms_path){stack, stack->frame, .caller = NO_CALLER};
    *place_of(tally, stack) = (uint32_t)place + 1;
    if (!stack->caller)
        return;
    /* The lead is this frame or the lead of its callers. */
    call->caller = *place_of(tally, stack->caller) - 1;
    ms_stack callers = {tally->calls[call->caller].lead};
    call->lead = ms_stack_lead(&(ms_stack){stack->frame, &callers});
}

const ms_frame *ms_tally_add(struct ms_tally *tally, const ms_stack *stack, uint64_t bytes)
{
    tally->bytes += bytes;
    if (!stack)
        return NULL;
    size_t first = tally->call_count;
    for (const ms_stack *at = stack; at && !*place_of(tally, at); at = at->caller)
        tally->call_count++;
    tally->calls =
        ms_grow(tally->calls, &tally->call_capacity, tally->call_count, sizeof *tally->calls);
    size_t place = tally->call_count;
    for (const ms_stack *at = stack; at && place > first; at = at->caller)
        tally->calls[--place].stack = at;
    for (; place < tally->call_count; place++)
        add_call(tally, place, tally->calls[place].stack);
    struct ms_path *call = &tally->calls[*place_of(tally, stack) - 1];
    call->bytes += bytes;
    return call->lead;
}

static const ms_stack *call_of(const ms_stack *stack, const ms_frame *frame)
{
    while (stack && stack->frame != frame)
        stack = stack->caller;
    return stack;
}

/* Keys are pointers, those of callers moved on by 4; sizes made odd; or 2. */
struct ms_line ms_tally_line(const struct ms_tally *tally, const ms_stack *stack,
                             const ms_frame *lead)
{
    stack = lead == tally->wrapper ? call_of(stack, lead) : NULL;
    for (uint32_t depth = 0; stack; stack = stack->caller, depth++)
        if (depth >= tally->wrapper_depth && !(stack->frame->flags & MS_FRAME_LIBRARY))
            return (struct ms_line){(uintptr_t)stack->frame + 4, .lead = lead, .via = stack->frame};
    return (struct ms_line){(uintptr_t)lead, .lead = lead};
}

static struct ms_line line_of(const struct ms_tally *tally, const ms_site *site,
                              const ms_frame *lead)
{
    struct ms_line line = ms_tally_line(tally, site->stack, lead);
    line.site = site;
    if (!lead)
        line.key = site->context  ? (uintptr_t)site->context
                   : site->hidden ? 2
                                  : site->size << 1 | 1;
    return line;
}

static int largest_line_first(const void *left, const void *right)
{
    const struct ms_line *a = left;
    const struct ms_line *b = right;
    return MS_ORDER(b->bytes, a->bytes) ?: MS_ORDER(a->site->index, b->site->index);
}

void ms_tally_peak(struct ms_tally *tally, const ms_pool *pool)
{
    if (tally->pool == pool)
        return;
    ms_tally_clear(tally);
    tally->pool = pool;
    ms_map places = {0};
    size_t visited = 0;
    for (const ms_site *site = pool->sites; site; site = site->next) {
        if (visited++ % SITES_PER_BEAT == 0)
            ms_progress(tally->core, "summing up peaks", 0, 0);
        uint64_t bytes = ms_site_peak_bytes(site);
        if (!bytes)
            continue;
        struct ms_line line = line_of(tally, site, ms_tally_add(tally, site->stack, bytes));
        uintptr_t place = (uintptr_t)ms_map_get(&places, line.key);
        if (!place) {
            place = ++tally->line_count;
            tally->lines =
                ms_grow(tally->lines, &tally->line_capacity, place, sizeof *tally->lines);
            tally->lines[place - 1] = line;
            ms_map_put(&places, line.key, (void *)place);
        }
        tally->lines[place - 1].bytes += bytes;
    }
    ms_map_free(&places, NULL);
    if (tally->line_count)
        qsort(tally->lines, tally->line_count, sizeof *tally->lines, largest_line_first);
}

static uint32_t shared_frames(const ms_stack *a, const ms_stack *b)
{
    uint32_t count = 0;
    for (; a && b && a->frame == b->frame; a = a->caller, b = b->caller)
        count++;
    return a || b ? count : UINT32_MAX;
}

static void set_wrapper(struct ms_tally *tally, const ms_frame *wrapper, uint32_t depth)
{
    tally->wrapper = wrapper;
    tally->wrapper_depth = depth;
    tally->pool = NULL;
}

void ms_tally_find_wrapper(struct ms_tally *tally, const ms_pool *pool)
{
    ms_tally_peak(tally, pool);
    size_t line_count = tally->line_count;
    if (!line_count || !tally->lines->lead || tally->lines->bytes <= tally->bytes / 2)
        return;
    const ms_frame *lead = tally->lines->lead;
    const ms_stack *first = call_of(tally->lines->site->stack, lead);
    uint32_t depth = UINT32_MAX;
    for (size_t at = 0; at < tally->call_count; at++) {
        const ms_stack *call = tally->calls[at].stack;
        uint32_t shared = call->frame == lead ? shared_frames(first, call) : UINT32_MAX;
        depth = shared < depth ? shared : depth;
    }
    if (depth == UINT32_MAX)
        return;
    set_wrapper(tally, lead, depth);
    /* Paths that differ only within libraries are one line to the user. */
    ms_tally_peak(tally, pool);
    if (tally->line_count == line_count)
        set_wrapper(tally, NULL, 0);
}

uint64_t ms_tally_bytes(const struct ms_tally *tally, uint64_t key)
{
    for (size_t at = 0; at < tally->line_count; at++)
        if (tally->lines[at].key == key)
            return tally->lines[at].bytes;
    return 0;
}

char *ms_line_text(const struct ms_line *line)
{
    char *text = line->lead ? ms_frame_text(line->lead) : ms_format("blocks");
    char *rest = line->via    ? ms_frame_text(line->via)
                 : line->lead ? NULL
                              : ms_site_text(line->site);
    if (rest)
        ms_append(&text, line->via ? " via " : " ", "%s", rest);
    free(rest);
    return text;
}

/* A caller weighs at least as much as its callee and lies before it, so it stays before it. */
static int heaviest_call_first(const void *left, const void *right)
{
    const struct ms_path *a = *(struct ms_path *const *)left;
    const struct ms_path *b = *(struct ms_path *const *)right;
    return MS_ORDER(b->bytes, a->bytes) ?: MS_ORDER(a, b);
}

json_t *ms_tally_calls_json(struct ms_tally *tally)
{
    struct ms_path **heavy = ms_alloc(tally->call_count + 1, sizeof(void *));
    size_t count = 0;
    for (size_t at = tally->call_count; at--;) {
        struct ms_path *call = &tally->calls[at];
        if (call->caller != NO_CALLER)
            tally->calls[call->caller].bytes += call->bytes;
        if (call->bytes > tally->bytes / NARROWEST_CALL)
            heavy[count++] = call;
    }
    qsort(heavy, count, sizeof(void *), heaviest_call_first);
    json_t *list = json_array();
    for (size_t at = 0, text = 0; at < count && at < MAX_CALLS && text < MAX_CALL_TEXT; at++) {
        struct ms_path *call = heavy[at];
        json_t *frame = ms_json_text(ms_frame_text(call->stack->frame));
        text += json_string_length(frame);
        call->listed_at = (uint32_t)at;
        json_t *caller = call->caller == NO_CALLER
                             ? json_null()
                             : json_integer(tally->calls[call->caller].listed_at);
        json_array_append_new(list, json_pack("{so so so sb}", "frame", frame, "bytes",
                                              ms_json_count(call->bytes), "caller", caller, "own",
                                              !(call->stack->frame->flags & MS_FRAME_LIBRARY)));
    }
    free(heavy);
    tally->pool = NULL;
    return list;
}
