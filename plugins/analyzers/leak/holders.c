/* SPDX-License-Identifier: Apache-2.0 */
/* Asks a running program what holds its leaks, as the holders are often gone by its end. */
#include "leak.h"

#include <stdlib.h>

enum {
    MIN_ASKED_BYTES = 1 << 20,
    PAUSE_FACTOR = 20,     /* so many times its cost passes before a process is judged again */
    UNANSWERED_FACTOR = 2, /* a site is asked about again once it has grown so many times */
    ANSWERED_FACTOR = 16,  /* and this, if its holder is known */
    LARGE_SITE_PART = 8,   /* of its pool, for a site to be asked about at a failed request */
    LARGE_CALLER_PART = 8, /* of a leak, for another caller of its line to be asked about */
};

struct question {
    const ms_site *sites[MS_MAX_HOLDER_SITES];
    size_t count;
};

static void add_site(struct question *question, const ms_site *site)
{
    for (size_t at = 0; at < question->count; at++)
        if (question->sites[at] == site)
            return;
    if (question->count < MS_MAX_HOLDER_SITES)
        question->sites[question->count++] = site;
}

const struct holder *holder_at(struct leak *leak, const ms_site *site)
{
    return site ? holder_of_site(&process_state(leak, site->pool->process)->searches.holders, site)
                : NULL;
}

const struct holder *holder_of_row(struct leak *leak, const struct row *row)
{
    const struct holder *holder = holder_at(leak, row->total.held.site);
    for (size_t at = 0; !holder_is_known(holder) && at < row->sites.count; at++) {
        const struct holder *other = holder_at(leak, row->sites.items[at]);
        holder = !holder || holder_is_known(other) ? other : holder;
    }
    return holder;
}

const ms_name *storing_line(struct leak *leak, const struct row *row)
{
    const struct holder *holder = holder_of_row(leak, row);
    return holder ? ms_label_find(holder->labels, ms_intern(leak->self, MS_STORED_AT)) : NULL;
}

static bool is_in_python(const ms_site *site)
{
    return site->stack && site->stack->frame->flags & MS_FRAME_PYTHON;
}

/* A leak may have many small sites, so the largest stands for it. */
static const ms_site *site_to_ask(const struct row *row)
{
    const ms_site *site = row->total.held.site;
    for (size_t at = 0; site && at < row->sites.count; at++)
        if (row->sites.items[at]->live_bytes > 2 * site->live_bytes)
            site = row->sites.items[at];
    return site && site->live_blocks && is_in_python(site) ? site : NULL;
}

static bool is_worth_asking(struct leak *leak, const struct row *row)
{
    const struct process_state *state = process_state(leak, row->total.pool->process);
    const struct searches *searches = &state->searches;
    const struct growth *growth = &row->total;
    if (growth->freed || growth->held.bytes < MIN_ASKED_BYTES)
        return false;
    bool is_answered = holder_is_known(holder_of_row(leak, row));
    if (state->ended)
        return !is_answered;
    if (!growth->is_leak && !trend_is_leak((struct trend){growth->held.rule}))
        return false;
    uint64_t factor = is_answered ? ANSWERED_FACTOR : UNANSWERED_FACTOR;
    for (size_t at = 0; at < searches->asked.count; at++)
        for (size_t part = 0; part < row->sites.count; part++)
            if (searches->asked.items[at].site == row->sites.items[part] &&
                (growth->held.bytes < searches->asked.items[at].bytes * factor ||
                 (factor == ANSWERED_FACTOR && searches->asked.items[at].is_repeat)))
                return false;
    return true;
}

/* Each caller of a shared line may keep the blocks in a variable of its own. */
static void add_other_callers(struct leak *leak, const struct row *row, struct question *question)
{
    const ms_site *main = site_to_ask(row);
    for (size_t at = 0; at < row->sites.count; at++) {
        const ms_site *site = row->sites.items[at];
        if (site->live_bytes > row->total.held.bytes / LARGE_CALLER_PART &&
            have_other_callers(main, site) && !holder_is_known(holder_at(leak, site)))
            add_site(question, site);
    }
}

static void add_leaks(struct leak *leak, const ms_process *process, struct question *question)
{
    struct searches *searches = &process_state(leak, process)->searches;
    struct verdicts all = {0};
    row_list rows = judge_process(leak, process, &all, false);
    const struct row *asked[MS_MAX_HOLDER_SITES];
    size_t asked_count = 0;
    for (const struct row *row = rows.items; row && row < rows.items + rows.count; row++) {
        const ms_site *site = site_to_ask(row);
        if (!site || asked_count == MS_MAX_HOLDER_SITES || !is_worth_asking(leak, row))
            continue;
        add_site(question, site);
        asked[asked_count++] = row;
        *MS_ARRAY_PUSH(searches->asked) = (struct asked_site){
            site, row->total.held.bytes, holder_is_known(holder_of_row(leak, row))};
    }
    for (size_t at = 0; at < asked_count; at++)
        add_other_callers(leak, asked[at], question);
    rows_free(&rows);
    verdicts_free(&all);
}

/* They share the collector's time. */
static uint64_t python_processes(struct leak *leak)
{
    uint64_t count = 0;
    for (const ms_process *process = ms_processes(leak->self); process; process = process->next)
        count += !process->end_time && process_state(leak, process)->searches.is_python;
    return count;
}

static void consider(struct leak *leak, const ms_process *process)
{
    struct process_state *state = process_state(leak, process);
    struct searches *searches = &state->searches;
    uint64_t bytes = 0;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
        bytes += pool->live_bytes;
        searches->is_python |= pool->sites && is_in_python(pool->sites);
    }
    searches->lowest_bytes = least(searches->lowest_bytes, bytes);
    if (!searches->is_python || state->shut_down ||
        bytes < searches->lowest_bytes + MIN_ASKED_BYTES ||
        clock_ns(CLOCK_MONOTONIC) < searches->due || !ms_may_find_holders(process, false))
        return;
    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct question question = {0};
    add_leaks(leak, process, &question);
    ms_find_holders(question.sites, question.count, false);
    searches->lowest_bytes = bytes;
    uint64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
    searches->due = clock_ns(CLOCK_MONOTONIC) + cost * PAUSE_FACTOR * python_processes(leak);
}

/* Some growth is plain only once the run is known to end, so it is judged as if it had. */
static void before_exit(struct leak *leak, const ms_process *process)
{
    struct process_state *state = process_state(leak, process);
    if (state->ended || !ms_may_find_holders(process, true))
        return;
    struct question question = {0};
    state->ended = true;
    add_leaks(leak, process, &question);
    state->ended = false;
    ms_find_holders(question.sites, question.count, true);
}

static void on_progress(ms_instance *self, void *state, const ms_event *event)
{
    if (event->process && event->kind == MS_FLUSH) {
        before_exit(state, event->process);
        return;
    }
    if (event->process) {
        consider(state, event->process);
        return;
    }
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        if (!process->end_time)
            consider(state, process);
}

static const ms_site *largest_site_left(const ms_pool *pool, const struct question *question)
{
    const ms_site *largest = NULL;
    for (const ms_site *site = pool->sites; site; site = site->next) {
        bool is_left = site->stack && site->live_bytes > pool->live_bytes / LARGE_SITE_PART;
        for (size_t at = 0; at < question->count; at++)
            is_left &= question->sites[at] != site;
        if (is_left && (!largest || site->live_bytes > largest->live_bytes))
            largest = site;
    }
    return largest;
}

/* A pool that the driver refuses will empty its cache and try again, so it has not failed yet. */
static void on_oom(ms_instance *self, void *state, const ms_event *event)
{
    const ms_pool *pool = ms_main_pool(self, event->process, event->device);
    if (!pool || !ms_may_find_holders(event->process, true) ||
        (pool->allocator->level == MS_LEVEL_POOL && pool != event->pool &&
         !ms_label_find(event->labels, ms_intern(self, MS_FINAL))))
        return;
    struct question question = {0};
    add_leaks(state, event->process, &question);
    for (const ms_site *site;
         question.count < MS_MAX_HOLDER_SITES && (site = largest_site_left(pool, &question));)
        add_site(&question, site);
    ms_find_holders(question.sites, question.count, true);
}

static void on_label(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    holders_add(&process_state(state, event->process)->searches.holders, event);
}

void holders_open(struct leak *leak)
{
    ms_subscribe(leak->self, MS_KIND(MS_LABEL), on_label);
    if (!leak->holders || !ms_is_live(leak->self))
        return;
    ms_subscribe(leak->self, MS_KIND(MS_STEP_END) | MS_KIND(MS_RESIDENT) | MS_KIND(MS_FLUSH),
                 on_progress);
    ms_subscribe(leak->self, MS_KIND(MS_OOM), on_oom);
}

void holders_forget(struct leak *leak, const ms_process *process)
{
    struct searches *searches = &process_state(leak, process)->searches;
    free(searches->holders.items);
    free(searches->asked.items);
}
