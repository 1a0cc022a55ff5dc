/* SPDX-License-Identifier: Apache-2.0 */
/* Weighs the causes of a failure, and puts the one that wins into words. */
#include "oom.h"

#include <inttypes.h>
#include <stdlib.h>

#define BYTES(count) (ms_bytes_text(count).text)

struct evidence {
    const struct request *request;
    const ms_pool *pool; /* the one that holds the most of the device, or NULL */
    struct layout layout;
    struct capacity capacity;
    uint64_t footprint;
    uint64_t device_free; /* 0 if unknown */
    uint64_t pool_free;
    uint64_t shortfall;
    share_list holders;
    share_list pins;
    share_list outsiders;
    uint64_t outside_bytes;
    struct verdict leak; /* the largest */
    uint64_t leaked_bytes;
    bool stepped;
};

/* A pool that is carved from segments goes before the system pool that it is carved from. */
static const ms_pool *main_pool(const struct request *request)
{
    if (request->pool && request->pool->reserved_bytes)
        return request->pool;
    const ms_pool *largest[MS_LEVEL_POOL + 1] = {0};
    for (const ms_pool *pool = request->process->pools; pool; pool = pool->next) {
        uint32_t level = pool->allocator->level;
        if (pool->device == request->device && level <= MS_LEVEL_POOL && pool->allocations &&
            (!largest[level] || pool_footprint(pool) > pool_footprint(largest[level])))
            largest[level] = pool;
    }
    return largest[MS_LEVEL_POOL] ?: request->pool ?: largest[MS_LEVEL_SYSTEM];
}

static void find_leaks(struct oom *oom, struct evidence *e)
{
    for (const ms_pool *pool = e->request->process->pools; pool; pool = pool->next) {
        if (pool->device != e->request->device || pool->allocator->level > MS_LEVEL_POOL)
            continue;
        struct verdicts verdicts = retention_judge(&oom->retention, pool);
        e->stepped = verdicts.stepped;
        for (size_t i = 0; i < verdicts.list.count; i++) {
            const struct verdict *verdict = &verdicts.list.items[i];
            if (verdict->kind != VERDICT_LEAK || verdict->freed)
                continue;
            e->leaked_bytes += verdict->bytes;
            if (verdict->bytes > e->leak.bytes)
                e->leak = *verdict;
        }
        free(verdicts.list.items);
    }
}

static struct evidence gather(ms_instance *self, struct oom *oom, const struct request *request)
{
    struct evidence e = {request, main_pool(request)};
    e.capacity = capacity_of(&oom->capacities, request->process, request->device);
    e.footprint = device_footprint(request->process, request->device);
    if (e.pool) {
        e.layout = layout_of(self, oom, e.pool, request->size);
        e.pool_free = e.layout.reserved - e.pool->live_bytes;
    }
    e.pins = layout_pins(&e.layout);
    e.holders = holders_by_site(oom, request);
    e.outsiders = holders_outside(self, oom, request, e.pool);
    for (size_t i = 0; i < e.outsiders.count; i++)
        e.outside_bytes += e.outsiders.items[i].bytes;
    /* The device has just refused the request, so a figure that would cover it is out of date. */
    e.device_free = excess(e.capacity.total, e.footprint + e.capacity.untraced);
    if (request->size && e.device_free >= request->size)
        e.capacity.total = e.device_free = 0;
    uint64_t hole = e.layout.largest_hole < request->size ? e.layout.largest_hole : 0;
    e.shortfall = excess(request->size, most(e.device_free, hole));
    find_leaks(oom, &e);
    return e;
}

/*
 * Whether the request would have fitted without `bytes`. Where the free memory of the device is
 * unknown, so is the true shortfall, and a large enough share of what is held is taken to cover it.
 */
static bool would_cover(const struct evidence *e, uint64_t bytes, uint64_t large_share)
{
    if (!bytes || (e->capacity.total && e->request->size > e->capacity.total))
        return false;
    bool exact = e->capacity.total && e->request->size;
    return (e->shortfall && bytes >= e->shortfall) || (!exact && bytes >= large_share);
}

static char *blame_fragmentation(const struct evidence *e)
{
    char *pin = e->pins.count ? ms_site_text(e->pins.items->site) : NULL;
    char *text =
        ms_format("%s is fragmented, with %s free but %s %s in one piece%s%s%s",
                  e->pool->allocator->name->text, BYTES(e->pool_free),
                  e->layout.estimated ? "only about" : "only", BYTES(e->layout.largest_hole),
                  pin ? "; blocks " : "", pin ? pin : "", pin ? " pin its segments" : "");
    free(pin);
    return text;
}

static char *blame_leak(const struct evidence *e)
{
    char *place = verdict_place(&e->leak);
    char *text =
        ms_format("blocks %s have leaked %s, at %s a %s", place, BYTES(e->leak.bytes),
                  BYTES((uint64_t)(e->leak.trend.rate + 0.5)), e->stepped ? "step" : "second");
    free(place);
    return text;
}

static char *blame_outsiders(const struct evidence *e)
{
    return ms_format("%s of the device is held outside the program's pool, %s of it by %s",
                     BYTES(e->outside_bytes),
                     e->outsiders.count == 1 ? "all" : BYTES(e->outsiders.items->bytes),
                     e->outsiders.items->name);
}

static char *blame_holders(const struct evidence *e)
{
    if (!e->holders.count)
        return ms_format("no traced block is live");
    char *place = ms_site_text(e->holders.items->site);
    char *text = ms_format("%s is taken, the largest part (%s) by blocks %s", BYTES(e->footprint),
                           BYTES(e->holders.items->bytes), place);
    free(place);
    if (!e->shortfall || e->pool_free < e->shortfall)
        return text;
    char *longer = ms_format("%s, while %s caches %s unused", text, e->pool->allocator->name->text,
                             BYTES(e->pool_free));
    free(text);
    return longer;
}

/* Returns the explanation. Where several causes would do, the one with the most bytes wins. */
static char *find_cause(const struct evidence *e, const char **cause)
{
    uint64_t size = e->request->size;
    uint64_t held = most(e->capacity.total, e->footprint + e->capacity.untraced);
    bool leaks = would_cover(e, e->leaked_bytes, e->footprint / 4);
    bool fragmented = size && e->pool_free >= size && e->layout.largest_hole < size;
    bool crowded =
        size && e->outside_bytes >= held / 4 && would_cover(e, e->outside_bytes, held / 2);
    if (fragmented && !(leaks && e->leaked_bytes > e->pool_free)) {
        *cause = "fragmentation";
        return blame_fragmentation(e);
    }
    if (leaks && !(crowded && e->outside_bytes > e->leaked_bytes)) {
        *cause = "leak";
        return blame_leak(e);
    }
    *cause = crowded ? "outside_pool" : "exhausted";
    return crowded ? blame_outsiders(e) : blame_holders(e);
}

static char *describe_failure(const struct evidence *e)
{
    const struct request *request = e->request;
    char *step =
        request->step ? ms_format(" in step %" PRIu32, request->step) : ms_format("%s", "");
    char *text;
    if (request->size) {
        char *frame = request->stack ? ms_frame_text(ms_stack_lead(request->stack)) : NULL;
        text = ms_format("A request%s%s for %s failed on %s%s, %s%s short", frame ? " at " : "",
                         frame ? frame : "", BYTES(request->size),
                         ms_device_text(request->device).text, step,
                         e->capacity.total ? "" : "up to ", BYTES(e->shortfall));
        free(frame);
    } else if (request->thread || request->pool) {
        text = ms_format("A request failed on %s%s", ms_device_text(request->device).text, step);
    } else if (request->killer) {
        text = ms_format("The process was killed by process %" PRIu32 " of the job%s",
                         request->killer, step);
    } else {
        uint64_t resident = request->process->resident_bytes;
        text = ms_format("The process was killed by SIGKILL%s%s%s%s, perhaps for want of memory",
                         step, resident ? " with " : "", resident ? BYTES(resident) : "",
                         resident ? " resident" : "");
    }
    free(step);
    return text;
}

static void set_number(json_t *details, const char *key, uint64_t value)
{
    json_object_set_new(details, key, json_integer((json_int_t)least(value, INT64_MAX)));
}

static void add_leak(json_t *details, const struct evidence *e)
{
    char *place = verdict_place(&e->leak);
    json_object_set_new(details, "leak_site", json_string(place));
    free(place);
    set_number(details, "leaked_bytes", e->leaked_bytes);
    json_object_set_new(details, e->stepped ? "bytes_per_step" : "bytes_per_second",
                        json_real(e->leak.trend.rate));
}

static json_t *details_of(const struct oom *oom, struct evidence *e)
{
    const struct request *request = e->request;
    size_t top = (size_t)oom->top;
    json_t *details = json_object();
    set_number(details, "request_bytes", request->size);
    set_number(details, "largest_free_bytes",
               e->layout.segments.count || e->pool_free ? e->layout.largest_hole : e->device_free);
    set_number(details, "shortfall_bytes", e->shortfall);
    set_number(details, "step", request->step);
    set_number(details, "allocated_bytes", e->pool ? e->pool->live_bytes : 0);
    set_number(details, "reserved_bytes", e->layout.reserved);
    if (e->capacity.total) {
        set_number(details, "device_total_bytes", e->capacity.total);
        set_number(details, "device_free_bytes", e->device_free);
    }
    if (!request->size && request->process->resident_bytes)
        set_number(details, "resident_bytes", request->process->resident_bytes);
    if (request->call)
        json_object_set_new(details, "call", json_string(request->call->text));
    if (e->leaked_bytes)
        add_leak(details, e);
    json_object_set_new(details, "top_holders", shares_json(&e->holders, top));
    json_object_set_new(details, "outside_holders", shares_json(&e->outsiders, top));
    json_object_set_new(details, "pinning_sites", shares_json(&e->pins, top));
    add_block_lists(details, oom, request);
    set_number(details, "segment_count", e->layout.segments.count);
    set_number(details, "segments_estimated", e->layout.estimated);
    json_object_set_new(details, "segments", layout_json(&e->layout));
    return details;
}

struct diagnosis diagnose(ms_instance *self, struct oom *oom, const struct request *request)
{
    struct evidence e = gather(self, oom, request);
    struct diagnosis diagnosis = {.pool = e.pool, .stack = request->stack};
    char *failure = describe_failure(&e);
    char *reason = find_cause(&e, &diagnosis.cause);
    diagnosis.message = ms_format("%s: %s.", failure, reason);
    diagnosis.details = details_of(oom, &e);
    /* A kill has no stack of its own, so it shows where the memory went. */
    if (!request->size && !request->stack && e.holders.count)
        diagnosis.stack = e.leaked_bytes >= e.footprint / 4 ? e.leak.stack : e.holders.items->stack;
    free(failure);
    free(reason);
    free(e.holders.items);
    free(e.pins.items);
    free(e.outsiders.items);
    layout_free(&e.layout);
    ms_progress(self, "diagnosing a failed request", 0, 0);
    return diagnosis;
}
