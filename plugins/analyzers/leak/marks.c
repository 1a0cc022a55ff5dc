/* SPDX-License-Identifier: Apache-2.0 */
/* The check between marks: what was allocated between A and B and is still live at C. */
#include "leak.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct kept {
    const ms_site *site;
    const ms_stack *stack;
    uint64_t blocks;
    uint64_t bytes;
};

struct check {
    struct leak *leak;
    const uint64_t *mark_ids;
    ms_map sites; /* index -> struct kept */
};

static void check_block(ms_block *block, void *context)
{
    struct check *check = context;
    if (block->id <= check->mark_ids[0] || block->id > check->mark_ids[1] || block->site->hidden ||
        ms_segment_pool(block))
        return;
    struct kept *kept = ms_map_get(&check->sites, block->site->index);
    if (!kept) {
        ms_map_put(&check->sites, block->site->index, kept = ms_alloc(1, sizeof *kept));
        *kept = (struct kept){block->site, block->stack};
    }
    kept->blocks++;
    kept->bytes += block->size;
}

static int largest_first(const void *left, const void *right)
{
    const struct kept *a = left;
    const struct kept *b = right;
    return MS_ORDER(b->bytes, a->bytes) ?: MS_ORDER(a->site->index, b->site->index);
}

static void report_kept(ms_instance *self, const struct leak *leak, const ms_pool *pool,
                        const struct kept *kept)
{
    char *place = kept->site ? ms_site_text(kept->site) : ms_format("at other sites");
    char *message = ms_format("%s blocks %s, allocated between two marks, were not freed by the "
                              "third: %s in %" PRIu64 " block%s.",
                              pool->allocator->name->text, place, BYTES(kept->bytes), kept->blocks,
                              plural(kept->blocks));
    struct details details = {0};
    detail_text(&details, "mark", leak->marks.items[0]);
    detail_text(&details, "site", place);
    report_with(self,
                (ms_finding){.kind = "leak",
                             .severity = MS_PROBLEM,
                             .message = message,
                             .pool = pool,
                             .blocks = kept->blocks,
                             .bytes = kept->bytes,
                             .stack = kept->stack,
                             .subject = kept->stack ? NULL : place},
                &details);
    free(message);
    free(place);
}

static void check_pool(ms_instance *self, struct leak *leak, const ms_pool *pool)
{
    struct check check = {leak, process_state(leak, pool->process)->mark_ids};
    ms_pool_each_block(pool, check_block, &check);
    MS_ARRAY(struct kept) list = {0};
    size_t cursor = 0;
    for (const struct kept *kept; (kept = ms_map_next(&check.sites, &cursor));)
        if (!is_suppressed(leak, kept->stack))
            *MS_ARRAY_PUSH(list) = *kept;
    MS_ARRAY_SORT(list, largest_first);
    struct kept rest = {0};
    for (size_t i = 0; i < list.count; i++) {
        if (i < (size_t)leak->top) {
            report_kept(self, leak, pool, &list.items[i]);
        } else {
            rest.blocks += list.items[i].blocks;
            rest.bytes += list.items[i].bytes;
        }
    }
    if (rest.blocks)
        report_kept(self, leak, pool, &rest);
    free(list.items);
    ms_map_free(&check.sites, free);
}

void leak_on_mark(ms_instance *self, void *state, const ms_event *event)
{
    struct leak *leak = state;
    struct process_state *process = process_state(leak, event->process);
    if (process->marks_met > 2 || !event->text ||
        strcmp(event->text, leak->marks.items[process->marks_met % leak->marks.count]) != 0)
        return;
    if (process->marks_skipped < (uint64_t)leak->start_index) {
        process->marks_skipped++;
    } else if (process->marks_met < 2) {
        process->mark_ids[process->marks_met++] =
            most(process->steps.last_id, process->slices.last_id);
    } else {
        process->marks_met++;
        leak->checked_marks = true;
        for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
            check_pool(self, leak, pool);
    }
}
