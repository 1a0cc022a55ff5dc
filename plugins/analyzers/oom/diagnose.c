/* SPDX-License-Identifier: Apache-2.0 */
/* Weighs the causes of a failure, and puts the one that wins into words. */
#include "oom.h"

#include <inttypes.h>
#include <stdlib.h>

#define BYTES(count) (ms_bytes_text(count).text)

enum cause { FRAGMENTATION, LEAK, OUTSIDE_POOL, EXHAUSTED };

static const struct {
    const char *name;
    const char *remedy;
} causes[] = {
    [FRAGMENTATION] = {"fragmentation",
                       "Try expandable segments, or allocate long-lived blocks first."},
    [LEAK] = {"leak", "Release what that line keeps; a smaller batch only delays the failure."},
    [OUTSIDE_POOL] = {"outside_pool",
                      "Shrink or move that holder, or leave it room by capping the pool."},
    [EXHAUSTED] = {"exhausted",
                   "Shrink what holds the peak: a smaller batch, recomputation or sharding."},
};

struct evidence {
    const struct request *request;
    const struct moment *moment;
    block_list blocks;
    struct layout layout;
    uint64_t device_total; /* these two are 0 if unknown */
    uint64_t device_free;
    uint64_t pool_free;
    uint64_t shortfall;
    share_list holders;
    share_list pins;
    share_list outsiders;
    uint64_t outside_bytes;
};

static struct evidence gather(ms_instance *self, const struct failing_process *known,
                              const struct failure *failure)
{
    const struct request *request = &failure->request;
    const ms_device_totals *device = &failure->moment.device;
    struct evidence e = {request, &failure->moment, blocks_at(known, failure)};
    if (e.moment->pool)
        e.layout = layout_of(self, failure, &e.blocks);
    e.pool_free = e.moment->pool_reserved - e.moment->pool_bytes;
    e.pins = layout_pins(&e.layout);
    e.holders = holders_by_site(&e.blocks);
    e.outsiders = holders_outside(self, failure, &e.blocks);
    for (size_t i = 0; i < e.outsiders.count; i++)
        e.outside_bytes += e.outsiders.items[i].bytes;
    e.device_total = device->total_bytes;
    e.device_free = excess(device->total_bytes, device->used_bytes + device->untraced_bytes);
    /* The device has just refused the request, so a figure that would cover it is out of date. */
    if (request->size && e.device_free >= request->size)
        e.device_total = e.device_free = 0;
    uint64_t hole = e.layout.largest_hole < request->size ? e.layout.largest_hole : 0;
    e.shortfall = excess(request->size, most(e.device_free, hole));
    return e;
}

/*
 * Whether the request would have fitted without `bytes`. Where the free memory of the device is
 * unknown, so is the true shortfall, and a large enough share of what is held is taken to cover it.
 */
static bool would_cover(const struct evidence *e, uint64_t bytes, uint64_t large_share)
{
    if (!bytes || (e->device_total && e->request->size > e->device_total))
        return false;
    bool exact = e->device_total && e->request->size;
    return (e->shortfall && bytes >= e->shortfall) || (!exact && bytes >= large_share);
}

static char *explain_fragmentation(const struct evidence *e)
{
    char *pin = e->pins.count ? ms_site_text(e->pins.items->site) : NULL;
    char *text =
        ms_format("%s is fragmented, with %s free but %s %s in one piece%s%s%s",
                  e->moment->pool->allocator->name->text, BYTES(e->pool_free),
                  e->layout.estimated ? "only about" : "only", BYTES(e->layout.largest_hole),
                  pin ? "; blocks " : "", pin ? pin : "", pin ? " pin its segments" : "");
    free(pin);
    return text;
}

static char *explain_leak(const struct evidence *e)
{
    const struct leaks *leaks = &e->moment->leaks;
    return ms_format("blocks %s have leaked %s, at %s a %s", leaks->site->text,
                     BYTES(leaks->largest_bytes), BYTES((uint64_t)(leaks->rate + 0.5)),
                     leaks->stepped ? "step" : "second");
}

static char *explain_outsiders(const struct evidence *e)
{
    return ms_format("%s of the device is held outside the program's pool, %s of it by %s",
                     BYTES(e->outside_bytes),
                     e->outsiders.count == 1 ? "all" : BYTES(e->outsiders.items->bytes),
                     e->outsiders.items->name);
}

static char *explain_holders(const struct evidence *e)
{
    if (!e->holders.count)
        return ms_format("no traced block is live");
    char *place = ms_site_text(e->holders.items->site);
    char *text = ms_format("%s is taken, the largest part (%s) by blocks %s",
                           BYTES(e->moment->footprint), BYTES(e->holders.items->bytes), place);
    free(place);
    if (!e->shortfall || e->pool_free < e->shortfall)
        return text;
    char *longer = ms_format("%s, while %s caches %s unused", text,
                             e->moment->pool->allocator->name->text, BYTES(e->pool_free));
    free(text);
    return longer;
}

/* Returns the explanation. Where several causes would do, the one with the most bytes wins. */
static char *find_cause(const struct evidence *e, enum cause *cause)
{
    uint64_t size = e->request->size;
    uint64_t held =
        most(e->device_total, e->moment->device.used_bytes + e->moment->device.untraced_bytes);
    bool leaks = would_cover(e, e->moment->leaks.bytes, e->moment->footprint / 4);
    bool fragmented = size && e->pool_free >= size && e->layout.largest_hole < size;
    bool crowded =
        size && e->outside_bytes >= held / 4 && would_cover(e, e->outside_bytes, held / 2);
    if (fragmented && !(leaks && e->moment->leaks.bytes > e->pool_free)) {
        *cause = FRAGMENTATION;
        return explain_fragmentation(e);
    }
    if (leaks && !(crowded && e->outside_bytes > e->moment->leaks.bytes)) {
        *cause = LEAK;
        return explain_leak(e);
    }
    *cause = crowded ? OUTSIDE_POOL : EXHAUSTED;
    return crowded ? explain_outsiders(e) : explain_holders(e);
}

static char *describe_failure(const struct evidence *e)
{
    const struct request *request = e->request;
    char *step =
        request->step ? ms_format(" in step %" PRIu32, request->step) : ms_format("%s", "");
    char *text;
    if (request->size) {
        char *line = request->stack ? ms_line_text(e->moment->pool, request->stack) : NULL;
        text = ms_format("A request%s%s for %s failed on %s%s, %s%s short", line ? " at " : "",
                         line ?: "", BYTES(request->size), ms_device_text(request->device).text,
                         step, e->device_total ? "" : "up to ", BYTES(e->shortfall));
        free(line);
    } else if (request->thread || request->pool) {
        text = ms_format("A request failed on %s%s", ms_device_text(request->device).text, step);
    } else if (request->process->killer_pid) {
        text = ms_format("The process was killed by process %" PRIu32 " of the job%s",
                         request->process->killer_pid, step);
    } else if (request->process->oom_killed) {
        const ms_process *process = request->process;
        text = ms_format("The process was killed by the kernel's OOM killer%s", step);
        if (process->memory_limit_bytes)
            ms_append(&text, ", ", "at %s of %s",
                      process->limited_by_container ? "the container's limit"
                                                    : "the machine's memory",
                      BYTES(process->memory_limit_bytes));
        if (process->resident_bytes)
            ms_append(&text, ", ", "with %s resident", BYTES(process->resident_bytes));
    } else {
        uint64_t resident = request->process->resident_bytes;
        text = ms_format("The process was killed by SIGKILL%s%s%s%s, perhaps for want of memory",
                         step, resident ? " with " : "", resident ? BYTES(resident) : "",
                         resident ? " resident" : "");
    }
    free(step);
    return text;
}

static void add_figures(struct details *details, const struct evidence *e)
{
    const struct request *request = e->request;
    const struct leaks *leaks = &e->moment->leaks;
    detail_integer(details, "request_bytes", least(request->size, INT64_MAX));
    detail_integer(details, "largest_free_bytes",
                   e->layout.segments.count || e->pool_free ? e->layout.largest_hole
                                                            : e->device_free);
    detail_integer(details, "shortfall_bytes", least(e->shortfall, INT64_MAX));
    detail_integer(details, "step", request->step);
    detail_integer(details, "allocated_bytes", e->moment->pool_bytes);
    detail_integer(details, "reserved_bytes", e->moment->pool_reserved);
    if (e->device_total) {
        detail_integer(details, "device_total_bytes", e->device_total);
        detail_integer(details, "device_free_bytes", e->device_free);
    }
    if (!request->size && request->process->resident_bytes)
        detail_integer(details, "resident_bytes", request->process->resident_bytes);
    if (request->call)
        detail_text(details, "call", request->call->text);
    if (leaks->bytes) {
        detail_text(details, "leak_site", leaks->site->text);
        detail_integer(details, "leaked_bytes", leaks->bytes);
        detail_real(details, leaks->stepped ? "bytes_per_step" : "bytes_per_second", leaks->rate);
    }
    detail_integer(details, "segment_count", e->layout.segments.count);
    detail_integer(details, "segments_estimated", e->layout.estimated);
}

/* Takes `list`. The detail's text is to be freed. */
static void add_list(struct details *details, const char *key, json_t *list)
{
    detail_json(details, key, json_dumps(list, JSON_COMPACT));
    json_decref(list);
}

static void add_lists(struct details *details, struct evidence *e, size_t top)
{
    add_list(details, "top_holders", shares_json(&e->holders, top));
    add_list(details, "outside_holders", shares_json(&e->outsiders, top));
    add_list(details, "pinning_sites", shares_json(&e->pins, top));
    add_list(details, "largest_blocks", ranked_blocks_json(&e->blocks, top, true));
    add_list(details, "newest_blocks", ranked_blocks_json(&e->blocks, top, false));
    add_list(details, "segments", layout_json(&e->layout));
}

static char *segments_title(const struct layout *layout)
{
    size_t count = layout->segments.count;
    char *part = count > MAX_SEGMENTS ? ms_format("%d emptiest of the ", MAX_SEGMENTS) : NULL;
    char *title = ms_format(
        "The %spool's %s segment%s%s", part ?: "", ms_count_text(count).text, plural(count),
        layout->estimated ? ", estimated from the addresses of its blocks" : "");
    free(part);
    return title;
}

/* A kill has no stack of its own, so it shows where the memory went. */
static const ms_stack *stack_of(const struct evidence *e)
{
    if (e->request->size || e->request->stack || !e->holders.count)
        return e->request->stack;
    const struct leaks *leaks = &e->moment->leaks;
    return leaks->bytes >= e->moment->footprint / 4 ? leaks->stack : e->holders.items->stack;
}

void report_failure(ms_instance *self, const struct failing_process *known,
                    const struct failure *failure, size_t top)
{
    struct evidence e = gather(self, known, failure);
    const struct request *request = e.request;
    bool killed = !request->size && !request->thread && !request->pool;
    bool intended = killed && request->process->killer_pid;
    /* Advice on the traced blocks cannot help where they are a small part of the process. */
    bool explained = !killed || request->device != MS_CPU ||
                     e.moment->footprint >= request->process->resident_bytes / 4;
    enum cause cause;
    char *message = describe_failure(&e);
    char *reason = find_cause(&e, &cause);
    ms_append(&message, ": ", "%s.", reason);
    char *title = segments_title(&e.layout);
    const ms_chart charts[] = {
        {"request_bytes", MS_CHART_FIGURE, "requested"},
        {"shortfall_bytes", MS_CHART_FIGURE, e.device_total ? "short" : "short, at most"},
        {"largest_free_bytes", MS_CHART_FIGURE, "largest free piece"},
        {"allocated_bytes", MS_CHART_FIGURE, "allocated in the pool"},
        {"reserved_bytes", MS_CHART_FIGURE, "reserved by the pool"},
        {"device_total_bytes", MS_CHART_FIGURE, "size of the device"},
        {"segments", MS_CHART_SEGMENTS, title},
        {cause == FRAGMENTATION ? "pinning_sites" : NULL, MS_CHART_TREE,
         "Free bytes that each line pins", "pinned_bytes"},
        {"top_holders", MS_CHART_TREE, "Largest holders at that moment"},
        {"outside_holders", MS_CHART_TREE, "Held outside the pool"},
    };
    struct details details = {0};
    detail_text(&details, "cause", causes[cause].name);
    detail_integer(&details, "failures", failure->count);
    if (intended)
        detail_integer(&details, "intended", 1);
    add_figures(&details, &e);
    size_t first_list = details.count;
    add_lists(&details, &e, top);
    report_with(self,
                (ms_finding){.kind = "oom",
                             .severity = intended ? MS_INFO : MS_PROBLEM,
                             .message = message,
                             .process = request->process,
                             .pool = e.moment->pool,
                             .device = request->device,
                             .blocks = request->size != 0,
                             .bytes = request->size,
                             .stack = stack_of(&e),
                             .time = request->time,
                             .subject = causes[cause].name,
                             .remedy = explained && !intended ? causes[cause].remedy : NULL,
                             .charts = charts,
                             .chart_count = intended ? 0 : MS_COUNT(charts)},
                &details);
    for (size_t i = first_list; i < details.count; i++)
        free((char *)details.items[i].text);
    free(title);
    free(message);
    free(reason);
    free(e.holders.items);
    free(e.pins.items);
    free(e.outsiders.items);
    free(e.blocks.items);
    layout_free(&e.layout);
    ms_progress(self, "diagnosing a failed request", 0, 0);
}
