/* SPDX-License-Identifier: Apache-2.0 */
/* Sorts the replayed pools into runs, fits each pool, and reports the one that limits N. */
#include "fit.h"

#include <stdlib.h>

#define MIN_POOL_PART 100 /* of its run's largest peak; a smaller pool is left out */
#define MAX_GUESSED 0.5   /* of the predicted peak */

typedef MS_ARRAY(const struct pool_log *) log_list;

/* 0 if the text is no valid N. */
static uint64_t n_of(const char *text)
{
    char *end;
    long long n = strtoll(text, &end, 10);
    return *end || n < 1 || n > MAX_N ? 0 : (uint64_t)n;
}

void fit_check_options(ms_instance *self, const struct allocator *allocator)
{
    ms_list sizes = allocator->sizes;
    if (sizes.count < 2 || sizes.count > MAX_RUNS || sizes.count != ms_inputs(self).count)
        ms_fail(self, "fit takes two or three runs, each as N=FILE");
    for (size_t i = 0; i < sizes.count; i++) {
        if (!n_of(sizes.items[i]))
            ms_fail(self, "N must be a whole number from 1, not '%.80s'", sizes.items[i]);
        for (size_t j = 0; j < i; j++)
            if (n_of(sizes.items[i]) == n_of(sizes.items[j]))
                ms_fail(self, "two runs have the same N, %.80s", sizes.items[i]);
    }
    if (allocator->settings.count > 1)
        ms_fail(self, "fit takes one allocator setting at most");
}

static bool on_host(const struct pool_log *log)
{
    return MS_DEVICE_TYPE(log->device) == MS_DEVICE_CPU;
}

static int by_rank_and_device(const void *left, const void *right)
{
    const struct pool_log *a = *(const struct pool_log *const *)left;
    const struct pool_log *b = *(const struct pool_log *const *)right;
    int peaks = on_host(a) ? MS_ORDER(b->peak_used, a->peak_used) : 0;
    return MS_ORDER(a->rank, b->rank) ?: MS_ORDER(a->device, b->device) ?: peaks ?: MS_ORDER(a->pid, b->pid);
}

/* The host counts only in a run with no accelerator, and then each rank's largest process. */
static log_list main_pools(const struct allocator *allocator, uint32_t input)
{
    log_list logs = {0};
    uint64_t largest[2] = {0};
    for (size_t i = 0; i < allocator->runs.count; i++) {
        const struct pool_log *log = allocator->runs.items[i];
        if (log->input != input || !log->requests)
            continue;
        *MS_ARRAY_PUSH(logs) = log;
        largest[on_host(log)] = most(largest[on_host(log)], log->peak_used);
    }
    MS_ARRAY_SORT(logs, by_rank_and_device);
    size_t kept = 0;
    for (size_t i = 0; i < logs.count; i++) {
        const struct pool_log *log = logs.items[i], *last = kept ? logs.items[kept - 1] : NULL;
        if (on_host(log) == !largest[0] &&
            log->peak_used >= largest[on_host(log)] / MIN_POOL_PART &&
            (!last || last->rank != log->rank || !on_host(log)))
            logs.items[kept++] = log;
    }
    logs.count = kept;
    return logs;
}

static int largest_n_first(const void *a, const void *b)
{
    return MS_ORDER(((const struct run *)b)->n, ((const struct run *)a)->n);
}

static bool has_own_requests(const struct pool_log *log)
{
    for (size_t i = 0; i < log->history.entries.count; i++) {
        const struct entry *entry = &log->history.entries.items[i];
        if (entry->kind == ENTRY_ALLOC && !(entry->flags & ENTRY_GIVEN))
            return true;
    }
    return false;
}

static char *refuse_run(const struct run *run, const struct run *first)
{
    if (run->log->failures)
        return ms_format("%s ran out of memory, so it lacks the later requests", run->path);
    if (!has_own_requests(run->log))
        return ms_format("%s has the pool's state but none of its requests, so it shows no peak; "
                         "record the allocator's history",
                         run->path);
    if (run->log->history.thinned)
        return ms_format("%s is too long; record a few steps, or raise allocator.history",
                         run->path);
    if (MS_DEVICE_TYPE(run->log->device) != MS_DEVICE_TYPE(first->log->device))
        return ms_format("%s and %s ran on different kinds of device", first->path, run->path);
    return NULL;
}

/* Where the check fails, the vendor's usual rules are the best that there is. */
static char *choose_rules(ms_instance *self, const struct allocator *allocator, struct fit *fit)
{
    const struct pool_log *log = fit->scaling.runs->log;
    bool on_npu = vendor_of(log) == VENDOR_NPU;
    fit->check = check_log(self, log);
    if (fit->check.refusal) {
        fit->check.setting = recorded_setting(log) ?: "default";
        fit->check.rules =
            (struct model_rules){.setting.vendor = vendor_of(log),
                                 .padding = on_npu && has_true_sizes(log) ? NPU_PADDING : 0};
    }
    fit->setting = allocator->settings.count ? allocator->settings.items[0] : fit->check.setting;
    char *rejection = rules_for(&fit->check, fit->setting, &fit->rules);
    fit->rules.device_bytes = fit->capacity;
    return rejection;
}

static char *fit_pool(ms_instance *self, const struct allocator *allocator, struct fit *fit)
{
    struct scaling *scaling = &fit->scaling;
    qsort(scaling->runs, scaling->run_count, sizeof *scaling->runs, largest_n_first);
    char *refusal = NULL;
    for (size_t i = 0; i < scaling->run_count && !refusal; i++)
        refusal = refuse_run(&scaling->runs[i], scaling->runs);
    if (refusal)
        return refusal;
    scaling_find(self, scaling);
    if (scaling->refusal)
        return ms_format("%s", scaling->refusal);
    fit->capacity = allocator->capacity ?: scaling->runs->log->device_bytes;
    if (!fit->capacity)
        return ms_format("the runs do not tell the size of the device; give --capacity");
    fit->modelled = !on_host(scaling->runs->log);
    if (fit->modelled && (refusal = choose_rules(self, allocator, fit)))
        return refusal;
    fit_solve(self, fit, (uint64_t)allocator->predict);
    double guessed =
        (double)fit->largest.by_quality[GROWTH_GUESSED] / (double)most(fit->largest.peak_used, 1);
    if (guessed > MAX_GUESSED)
        return ms_format("the runs differ in more than N: %.0f%% of the peak would be blocks that "
                         "only %s has. Record the same steps in each",
                         100 * guessed, scaling->runs->path);
    return NULL;
}

static bool is_tighter(const struct fit *a, const struct fit *b)
{
    if (a->largest.n != b->largest.n)
        return a->largest.n < b->largest.n;
    return a->largest.peak_used > b->largest.peak_used;
}

void fit_report(ms_instance *self, const struct allocator *allocator)
{
    ms_list paths = ms_inputs(self);
    log_list pools[MAX_RUNS] = {0};
    char *refusal = NULL;
    for (uint32_t run = 0; run < paths.count && !refusal; run++) {
        pools[run] = main_pools(allocator, run);
        if (!pools[run].count)
            refusal = ms_format("%s has no tensors of its own", paths.items[run]);
        else if (pools[run].count != pools->count)
            refusal = ms_format("%s uses %zu devices, but %s uses %zu", paths.items[0],
                                pools->count, paths.items[run], pools[run].count);
    }
    struct fit tightest = {0};
    for (size_t pool = 0; pool < pools->count && !refusal; pool++) {
        struct fit fit = {.scaling.run_count = paths.count};
        for (size_t run = 0; run < paths.count; run++)
            fit.scaling.runs[run] = (struct run){
                pools[run].items[pool], n_of(allocator->sizes.items[run]), paths.items[run]};
        refusal = fit_pool(self, allocator, &fit);
        bool keep = !refusal && (!pool || is_tighter(&fit, &tightest));
        fit_free(keep ? &tightest : &fit);
        tightest = keep ? fit : tightest;
    }
    if (refusal)
        ms_fail(self, "%s", refusal);
    else
        fit_publish(self, &tightest, pools->count, allocator->print);
    fit_free(&tightest);
    free(refusal);
    for (size_t run = 0; run < MAX_RUNS; run++)
        free(pools[run].items);
}
