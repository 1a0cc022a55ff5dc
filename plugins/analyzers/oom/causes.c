/* SPDX-License-Identifier: Apache-2.0 */
/* Weighs the causes of a failure, and gives the advice that fits the one that wins. */
#include "oom.h"

#include <stdlib.h>

enum {
    HUGE_REQUEST_FACTOR = 64,    /* times all that is held */
    LARGE_PART = 4,              /* of what is held: enough to be named as the cause */
    USUAL_CACHE_PART = 20,       /* of a full device: any pool loses that much to holes */
    STEPLESS_LEAK_PART = 8,      /* without steps, a smaller leak is the cause only if it is old */
    OLD_LEAK_SECONDS = 600,      /* longer than a server takes to load and to capture its graphs */
    SMALL_LEAK_BYTES = 64 << 20, /* on the host */
};

/*
 * Whether the request would have fitted without `bytes`. Where the free memory of the device is
 * unknown, so is the true shortfall, and a large enough share of what is held is taken to cover it.
 */
static bool would_cover(const struct evidence *e, uint64_t bytes, uint64_t large_share)
{
    if (!bytes || (e->device_total && e->request->size > e->device_total))
        return false;
    return (e->shortfall && bytes >= e->shortfall) || (!e->exact && bytes >= large_share);
}

static bool leak_is_cause(ms_instance *self, const struct evidence *e)
{
    const struct leaks *leaks = &e->moment->leaks;
    bool has_fixed_size =
        has_use(self, leaks->stack, "graphs") || has_use(self, leaks->stack, "model@");
    bool may_be_start_up = !leaks->stepped &&
                           (has_fixed_size || leaks->bytes < e->footprint / STEPLESS_LEAK_PART) &&
                           (double)leaks->largest_bytes < leaks->rate * OLD_LEAK_SECONDS;
    /* A kill comes with no size, and may have nothing to do with memory. */
    bool is_too_small = !e->request->size && e->request->device == MS_CPU &&
                        !e->request->process->oom_killed && leaks->bytes < SMALL_LEAK_BYTES;
    return !may_be_start_up && !is_too_small &&
           would_cover(e, leaks->bytes, e->footprint / LARGE_PART) && !growth_is_one_pass(self, e);
}

/* "; BEFORE blocks at f (a.c:3) AFTER" for the first share, or nothing. The caller frees it. */
static char *clause_about(const share_list *shares, const char *before, const char *after)
{
    char *place = shares->count ? ms_site_text(shares->items->site) : NULL;
    char *text = place ? ms_format("%s%s%s", before, place, after) : ms_format("%s", "");
    free(place);
    return text;
}

static const char *pool_name(const struct evidence *e)
{
    return e->moment->pool ? e->moment->pool->allocator->name->text : "the pool";
}

static struct diagnosis explain_fragmentation(const struct evidence *e)
{
    char *pins = clause_about(&e->pins, "; blocks ", " pin its segments");
    char *reason =
        ms_format("%s is fragmented, with %s free but %s %s in one piece%s", pool_name(e),
                  BYTES(e->pool_free), e->layout.estimated ? "only about" : "only",
                  BYTES(e->layout.largest_hole), pins);
    free(pins);
    return (struct diagnosis){
        FRAGMENTATION, reason,
        ms_format("Allocate long-lived blocks first, or free those blocks sooner.")};
}

/* A pool serves a request only from segments of the same stream and of the same graph. */
static struct diagnosis explain_unusable_holes(const struct evidence *e)
{
    char *makers = clause_about(&e->cache_makers, ", most of it in segments made ", "");
    char *reason = ms_format("%s caches %s that this request cannot use%s", pool_name(e),
                             BYTES(e->pool_free), makers);
    free(makers);
    return (struct diagnosis){
        FRAGMENTATION, reason,
        ms_format("Such bytes belong to another stream or to a graph's pool, or wait for a stream. "
                  "Allocate on one stream, or keep long-lived blocks out of those segments.")};
}

static struct diagnosis explain_private_pools(const struct evidence *e)
{
    char *makers = clause_about(&e->cache_makers, ", most of it in segments made ", "");
    char *reason = ms_format("%s keeps %s unused in the private pools of graphs%s", pool_name(e),
                             BYTES(e->layout.private_free), makers);
    free(makers);
    return (struct diagnosis){
        FRAGMENTATION, reason,
        ms_format("Let the graphs share one pool, or capture fewer of them.")};
}

static struct diagnosis explain_holes(const struct evidence *e)
{
    if (e->layout.private_free > e->pool_free / 2)
        return explain_private_pools(e);
    return e->layout.largest_hole < e->request->size ? explain_fragmentation(e)
                                                     : explain_unusable_holes(e);
}

static struct diagnosis explain_cache(const struct evidence *e)
{
    char *makers = clause_about(&e->cache_makers, ", most of them made ", "");
    char *reason = ms_format("%s keeps %s in empty segments%s", pool_name(e),
                             BYTES(e->layout.wholly_free), makers);
    free(makers);
    return (struct diagnosis){
        CACHED, reason,
        ms_format("Empty the pool's cache before this request, as with empty_cache().")};
}

static struct diagnosis explain_leak(const struct evidence *e)
{
    const struct leaks *leaks = &e->moment->leaks;
    char *reason = ms_format("Blocks %s have %s %s", leaks->site->text,
                             leaks->in_phase ? "grown to" : "leaked", BYTES(leaks->largest_bytes));
    if (leaks->rate > 0)
        ms_append(&reason, ", ", "at %s a %s", BYTES((uint64_t)(leaks->rate + 0.5)),
                  leaks->stepped ? "step" : "second");
    return (struct diagnosis){
        LEAK, reason,
        ms_format(
            "Release what that line keeps. Making other things smaller only delays the failure.")};
}

static struct diagnosis explain_outsiders(const struct evidence *e)
{
    return (struct diagnosis){
        OUTSIDE_POOL,
        ms_format("%s of the device is held outside the program's pool, %s of it by %s",
                  BYTES(e->outside_bytes),
                  e->outsiders.count == 1 ? "all" : BYTES(e->outsiders.items->bytes),
                  e->outsiders.items->name),
        ms_format("Reduce that memory, or move it to another device.")};
}

static struct diagnosis explain_limit(const struct evidence *e)
{
    bool device_is_short = e->device_total && e->device_free < e->request->size;
    char *reason = ms_format("%s holds %s", pool_name(e), BYTES(e->moment->pool_reserved));
    if (e->request->limit_bytes)
        ms_append(&reason, " ", "and has a limit of %s", BYTES(e->request->limit_bytes));
    else
        ms_append(&reason, ", ", "and the allocator refused more without asking the device");
    return (struct diagnosis){
        LIMIT, reason,
        device_is_short
            ? ms_format("A higher limit is not enough, as the device is %s short too. Shrink the "
                        "largest holders or this request.",
                        BYTES(e->request->size - e->device_free))
            : ms_format("Raise the pool's limit, such as its memory fraction, by %s%s.",
                        e->exact ? "" : "up to ", BYTES(e->shortfall))};
}

static struct diagnosis explain_left_over(const struct evidence *e)
{
    return (struct diagnosis){
        EXHAUSTED,
        ms_format("%s of an attempt that failed just before is still held",
                  BYTES(e->left_over_bytes)),
        ms_format("An exception's traceback keeps the variables of the failed call. Retry after "
                  "the `except` block, not inside it.")};
}

static struct diagnosis explain_kv_cache(const struct evidence *e)
{
    const struct kv_cache *cache = &e->kv_cache;
    char *place = ms_site_text(cache->site);
    char *reason = ms_format("%s is taken, %s of it by the KV cache %s", BYTES(e->footprint),
                             BYTES(cache->bytes), place);
    free(place);
    if (cache->largest_later.bytes > e->shortfall) {
        place = ms_site_text(cache->largest_later.site);
        ms_append(&reason, ". ", "That left too little room for what came later, such as %s %s",
                  BYTES(cache->largest_later.bytes), place);
        free(place);
    }
    return (struct diagnosis){EXHAUSTED, reason,
                              ms_format("Make the KV cache smaller: keep fewer or shorter "
                                        "sequences, or in vLLM lower gpu_memory_utilization.")};
}

/* Freeing what is held would then change little. */
static bool request_is_too_large(const struct evidence *e)
{
    uint64_t size = e->request->size;
    return e->exact ? size > e->footprint && e->footprint < e->device_total / LARGE_PART
                    : size / HUGE_REQUEST_FACTOR > e->footprint;
}

static char *remedy_for_exhaustion(ms_instance *self, const struct evidence *e)
{
    const ms_name *module = ms_label_find(e->request->labels, ms_intern(self, "module"));
    if (module == ms_intern(self, "RUNTIME"))
        return ms_format("The runtime itself needed this memory. Leave it room: cap the pool, or "
                         "make streams and load kernels earlier.");
    if (e->batch_bytes > e->shortfall && e->batch_bytes >= e->footprint / LARGE_PART)
        return ms_format("Activations need %s: use a smaller batch, or recompute them.",
                         BYTES(e->batch_bytes));
    if (e->model_bytes >= e->footprint / 2 && e->model_bytes > e->request->size)
        return ms_format("Weights, gradients and optimizer state take %s, whatever the batch: "
                         "shard or offload them, or use a lower precision.",
                         BYTES(e->model_bytes));
    if (e->request->size > e->footprint && e->exact)
        return ms_format("Make this request smaller by at least %s.", BYTES(e->shortfall));
    if (request_is_too_large(e))
        return ms_format("Make this request smaller.");
    return ms_format("Shrink or free the largest holders%s.",
                     e->request->size ? ", or make this request smaller" : "");
}

static struct diagnosis explain_exhaustion(ms_instance *self, const struct evidence *e)
{
    char *reason;
    if (request_is_too_large(e)) {
        reason =
            ms_format("the request alone is too large, as only %s is taken", BYTES(e->footprint));
    } else if (!e->holders.count) {
        reason = ms_format("no traced block is live");
    } else {
        struct share largest = largest_line(self, &e->holders);
        reason = ms_format("%s is taken, the largest part (%s) by blocks %s", BYTES(e->footprint),
                           BYTES(largest.bytes), largest.name);
    }
    if (e->shortfall && e->pool_free >= e->shortfall)
        ms_append(&reason, ", ", "while %s caches %s unused", pool_name(e), BYTES(e->pool_free));
    return (struct diagnosis){EXHAUSTED, reason, remedy_for_exhaustion(self, e)};
}

/* Remainders are no holes: no order of allocating and freeing would avoid them. */
static bool holes_are_cause(const struct evidence *e)
{
    uint64_t holes = excess(e->pool_free, e->layout.remainders);
    if (!e->request->size || holes < e->request->size)
        return false;
    /* The pieces of a request say too little of its size to tell whether the holes would do. */
    if (e->request->is_piece)
        return holes >= e->footprint / LARGE_PART;
    return !e->exact || holes >= e->footprint / USUAL_CACHE_PART;
}

/* Where several causes would do, the one with the most bytes wins. */
struct diagnosis find_cause(ms_instance *self, const struct evidence *e)
{
    const struct moment *moment = e->moment;
    uint64_t size = e->request->size;
    uint64_t held =
        most(e->device_total, moment->device.used_bytes + moment->device.untraced_bytes);
    uint64_t leaked = leak_is_cause(self, e) ? moment->leaks.bytes : 0;
    bool held_outside = size && !e->at_limit && e->request->device != MS_CPU &&
                        e->outside_bytes >= held / LARGE_PART &&
                        would_cover(e, e->outside_bytes, held / 2);
    if (leaked <= e->pool_free && fits_after_emptying_cache(e))
        return explain_cache(e);
    if (leaked <= e->pool_free && holes_are_cause(e))
        return explain_holes(e);
    if (e->left_over_bytes > leaked &&
        would_cover(e, e->left_over_bytes, e->footprint / LARGE_PART))
        return explain_left_over(e);
    if (leaked && !(held_outside && e->outside_bytes > leaked))
        return explain_leak(e);
    if (held_outside)
        return explain_outsiders(e);
    bool only_limit_refused =
        e->at_limit && (!e->device_total || e->request->limit_bytes < e->device_total);
    if (only_limit_refused)
        return explain_limit(e);
    return e->kv_cache.bytes > e->batch_bytes ? explain_kv_cache(e) : explain_exhaustion(self, e);
}
