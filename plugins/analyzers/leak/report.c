/* SPDX-License-Identifier: Apache-2.0 */
/* The report of a process and of the run, with what could not be judged. */
#include "leak.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool is_heap(const ms_pool *pool)
{
    const char *name = pool->allocator->name->text;
    return !strcmp(name, "HEAP") || !strcmp(name, "MMAP") || !strcmp(name, "PYTHON");
}

static uint64_t highest_peak(const ms_process *process)
{
    uint64_t peak = 0;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        peak = most(peak, pool->peak_bytes);
    return peak;
}

static const ms_process *running_parent(ms_instance *self, const ms_process *child)
{
    for (const ms_process *at = ms_processes(self); at && at != child; at = at->next)
        if (at->pid == child->parent_pid && at->host == child->host && !at->end_time)
            return at;
    return NULL;
}

/* A program that the job ran to its end, such as a compiler. How short it was shows only later. */
static bool may_be_helper(ms_instance *self, const ms_process *process)
{
    bool may = process->ending == MS_ENDING_EXIT && !process->status && !process->forked &&
               !process->steps && !process->failed_requests;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        may &= is_heap(pool);
    while (may && (process = running_parent(self, process)))
        if (process->steps || highest_peak(process) >= MIN_PARENT_BYTES)
            return true;
    return false;
}

static bool is_part_of_job(const ms_process *helper, uint64_t run_time)
{
    return helper->end_time - helper->begin_time > run_time / HELPER_PART;
}

/* `torch.compile` keeps a bounded number of records. The fix of recompiling ends them too. */
static uint64_t compiler_records(struct leak *leak, const struct verdicts *verdicts)
{
    uint64_t bytes = 0;
    for (size_t at = 0; at < verdicts->holdings.count; at++) {
        const struct holding *held = &verdicts->holdings.items[at];
        bytes += is_bounded(held) && is_from_compiler(leak->self, held->stack) ? held->bytes : 0;
    }
    return bytes;
}

row_list judge_process(struct leak *leak, const ms_process *process, struct verdicts *all,
                       bool reports_holdings)
{
    uint64_t record_bytes = 0;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
        if (!pool->allocations)
            continue;
        struct verdicts verdicts = judge_pool(leak, pool);
        for (size_t at = 0; at < verdicts.growths.count; at++) {
            const struct growth *growth = &verdicts.growths.items[at];
            *MS_ARRAY_PUSH(all->growths) = *growth;
            all->suppressed_bytes += is_growth_suppressed(leak, growth) ? growth->held.bytes : 0;
        }
        all->too_short |= verdicts.too_short;
        all->suppressed_bytes += verdicts.suppressed_bytes;
        record_bytes += pool->device == MS_CPU ? compiler_records(leak, &verdicts) : 0;
        if (reports_holdings)
            report_holdings(leak, pool, &verdicts);
        verdicts_free(&verdicts);
        ms_progress(leak->self, "judging leaks", 0, 0);
    }
    row_list rows = rows_of(leak, all->growths.items, all->growths.count);
    for (struct row *row = rows.items; row && row < rows.items + rows.count; row++)
        if (row->saving && row->total.pool->device == MS_CPU &&
            is_from_compiler(leak->self, row->total.held.stack))
            row->saving += record_bytes;
    return rows;
}

static void report_process(struct leak *leak, ms_process *process)
{
    struct process_state *state = process_state(leak, process);
    uint64_t peak = highest_peak(process);
    state->is_helper = peak && may_be_helper(leak->self, process);
    struct verdicts all = {0};
    row_list rows = judge_process(leak, process, &all, !state->is_helper);
    bool grows = false;
    for (size_t at = 0; at < rows.count; at++)
        grows |= !is_harmless(&rows.items[at].total);
    if (!state->is_helper)
        report_rows(leak, process, &rows);
    state->outcome = (struct outcome){.found = grows && !state->is_helper,
                                      .setup_bytes = setup_gathered(leak, process)};
    uint64_t run_time = excess(process->end_time, ms_processes(leak->self)->begin_time);
    if (!state->is_helper || is_part_of_job(process, run_time))
        state->outcome.found |= report_resident(leak, process, &rows);
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        state->outcome.saw_heap |= is_heap(pool);
    if (!all.too_short || grows) {
        state->outcome.judged_peak = state->is_helper ? 0 : peak;
    } else {
        state->outcome.too_short_peak = state->is_helper ? 0 : peak;
        state->outcome.too_few_steps = state->steps.stepped;
    }
    state->is_helper &= grows;
    if (all.suppressed_bytes)
        ms_notice(leak->self, process, "suppressed", "Suppressions hid %s from the leak analyzer.",
                  BYTES(all.suppressed_bytes));
    rows_free(&rows);
    verdicts_free(&all);
}

static struct outcome combined(struct outcome a, struct outcome b)
{
    return (struct outcome){most(a.judged_peak, b.judged_peak),
                            most(a.too_short_peak, b.too_short_peak),
                            most(a.setup_bytes, b.setup_bytes),
                            a.too_few_steps || b.too_few_steps,
                            a.found || b.found,
                            a.saw_heap || b.saw_heap};
}

/* Of all processes so far, ended or not. */
static struct outcome outcome_of_run(struct leak *leak)
{
    struct outcome run = leak->ended;
    for (const ms_process *process = ms_processes(leak->self); process; process = process->next)
        run = combined(run, process_state(leak, process)->outcome);
    return run;
}

/* Returns how many helpers ran for long enough to be part of the job. */
static size_t judge_helpers(struct leak *leak, bool reports)
{
    uint64_t begin = UINT64_MAX;
    uint64_t end = 0;
    for (const ms_process *process = ms_processes(leak->self); process; process = process->next) {
        const struct process_state *state = process_state(leak, process);
        begin = least(begin, process->begin_time);
        end = most(end,
                   process->end_time ?: most(state->steps.boundary_time, state->slices.last_time));
    }
    size_t long_ones = 0;
    for (size_t at = 0; at < leak->helpers.count; at++) {
        const struct helper *helper = &leak->helpers.items[at];
        bool is_long = is_part_of_job(helper->process, end - begin);
        if (is_long && reports)
            report_rows(leak, helper->process, &helper->rows);
        long_ones += is_long;
    }
    return long_ones;
}

void leak_transfer(ms_instance *self, void *state, ms_archive *archive)
{
    (void)self;
    struct leak *leak = state;
    size_t long_helpers = ms_archive_loads(archive) ? 0 : judge_helpers(leak, false);
    size_t short_helpers = leak->folded_helpers + leak->helpers.count - long_helpers;
    struct outcome outcome = ms_archive_loads(archive) ? (struct outcome){0} : outcome_of_run(leak);
    outcome.found |= long_helpers > 0;
    bool checked_marks = leak->checked_marks;
    MS_TRANSFER(archive, short_helpers);
    MS_TRANSFER(archive, outcome);
    MS_TRANSFER(archive, checked_marks);
    if (!ms_archive_loads(archive))
        return;
    leak->folded_helpers += short_helpers;
    leak->ended = combined(leak->ended, outcome);
    leak->checked_marks |= checked_marks;
}

/*
 * A notice with the analyzer's name as its topic takes the place of the all-clear. One without a
 * process also keeps fail_on from passing.
 */
static void report_run(struct leak *leak)
{
    ms_instance *self = leak->self;
    struct outcome run = outcome_of_run(leak);
    uint64_t resident = 0;
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        resident = most(resident, process->resident_bytes);
    size_t long_helpers = judge_helpers(leak, true);
    size_t left_out = leak->folded_helpers + leak->helpers.count - long_helpers;
    run.found |= long_helpers > 0;
    if (left_out)
        ms_notice(self, NULL, "helpers",
                  "Heap growth in %zu short helper process%s is left out. To judge one, run it "
                  "under memscope alone.",
                  left_out, left_out == 1 ? "" : "es");
    bool too_short = run.too_short_peak > run.judged_peak && !run.found && !leak->checked_marks;
    if (run.too_few_steps)
        ms_notice(self, too_short ? NULL : ms_processes(self), "leak",
                  "The run is too short to judge leaks: that takes %d captured steps after %" PRId64
                  " of warm-up.",
                  MIN_STEP_GAINS, leak->warmup_steps);
    else if (too_short)
        ms_notice(self, NULL, "leak",
                  "The run is too short to judge leaks: run it for longer, or mark its steps.");
    else if (run.judged_peak && !run.found && !run.saw_heap &&
             (!resident || resident > SMALL_PROCESS_BYTES))
        ms_notice(self, ms_processes(self), "leak",
                  "No traced pool grows steadily, but the heap was not watched. To judge it too, "
                  "run the job with the default pipeline.");
    else if (run.setup_bytes && !run.found)
        ms_notice(self, ms_processes(self), "leak",
                  "Nothing grows steadily from the first step on. One line gathered %s before it, "
                  "which may be data or a leak. To judge that part, run it alone.",
                  BYTES(run.setup_bytes));
    if (leak->marks.count && !leak->checked_marks)
        ms_notice(self, NULL, "marks",
                  "Nothing was checked between marks: no process made all three, starting with "
                  "\"%s\" number %lld (counted from 0).",
                  leak->marks.items[0], (long long)leak->start_index);
}

void leak_report(ms_instance *self, void *state, ms_process *process)
{
    if (!process) {
        report_run(state);
        return;
    }
    report_process(state, process);
    /* The run only gets longer, so a helper that is short now will never be reported. */
    if (process_state(state, process)->is_helper && process->end_time &&
        is_part_of_job(process, process->end_time - ms_processes(self)->begin_time))
        ms_process_keep(process);
}

void leak_forget(ms_instance *self, void *state, ms_process *process)
{
    (void)self;
    struct leak *leak = state;
    if (process_state(leak, process)->is_helper && process->folded) {
        leak->folded_helpers++;
    } else if (process_state(leak, process)->is_helper) {
        struct verdicts all = {0};
        *MS_ARRAY_PUSH(leak->helpers) =
            (struct helper){process, judge_process(leak, process, &all, false)};
        verdicts_free(&all);
    }
    leak->ended = combined(leak->ended, process_state(leak, process)->outcome);
    holders_forget(leak, process);
    retention_forget(leak, process);
}
