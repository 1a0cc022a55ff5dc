/* SPDX-License-Identifier: Apache-2.0 */
/* The leak analyzer: its options and its events. verdict.c does the judging. */
#include "leak.h"

#include <stdlib.h>

static void on_alloc(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    retention_alloc(&((struct leak *)state)->retention, event);
}

static void on_free(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    retention_free(&((struct leak *)state)->retention, event);
}

static void on_progress(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    retention_event(&((struct leak *)state)->retention, event);
}

static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    retention_end(&((struct leak *)state)->retention, event);
}

static void open_leak(ms_instance *self, void *state)
{
    struct leak *leak = state;
    if (leak->marks.count == 2 || leak->marks.count > 3) {
        ms_fail(self, "marks takes one text or three, not %zu", leak->marks.count);
        return;
    }
    leak->retention.warmup_steps = (uint32_t)leak->warmup_steps;
    ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
    ms_subscribe(self, MS_KIND(MS_FREE), on_free);
    ms_subscribe(self, RETENTION_KINDS, on_progress);
    ms_subscribe(self, MS_KIND(MS_RESIDENT), leak_on_resident);
    ms_subscribe(self, MS_KIND(MS_SYSTEM), leak_on_system);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
    if (leak->marks.count)
        ms_subscribe(self, MS_KIND(MS_MARK), leak_on_mark);
}

/* The short helpers of a long job are not mentioned, so this looks at all processes. */
static void report_run(ms_instance *self, struct leak *leak)
{
    unsigned outcomes = leak->ended_outcomes;
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        outcomes |= leak_process(leak, process)->outcome;
    if (outcomes == LEAK_TOO_SHORT && !leak->checked_marks)
        ms_notice(self, NULL, "leak",
                  "The run is too short to judge leaks: run it for longer, or mark its steps.");
    if (leak->marks.count && !leak->checked_marks)
        ms_notice(self, NULL, "marks",
                  "Nothing was checked between marks: no process made all three, starting with "
                  "\"%s\" number %lld (counted from 0).",
                  leak->marks.items[0], (long long)leak->start_index);
}

static void report_leaks(ms_instance *self, void *state, ms_process *process)
{
    if (!process) {
        report_run(self, state);
        return;
    }
    leak_report_process(self, state, process);
    leak_report_resident(self, state, process);
}

static void forget_process(ms_instance *self, void *state, ms_process *process)
{
    (void)self;
    struct leak *leak = state;
    struct leak_process *known = leak_process(leak, process);
    leak->ended_outcomes |= known->outcome;
    free(known->unexplained);
    free(known->at_shutdown.list.items);
    *known = (struct leak_process){0};
    retention_forget(&leak->retention, process);
}

static void close_leak(ms_instance *self, void *state)
{
    struct leak *leak = state;
    for (ms_process *process = ms_processes(self); process; process = process->next)
        if (!process->end_time)
            forget_process(self, leak, process);
    retention_close(&leak->retention, self);
    ms_table_free(&leak->processes);
}

static const ms_question questions[] = {
    {MS_TOPIC_GROWTH, (const char *const[]){"leak", "growth", NULL}, "Nothing grows steadily",
     .minor_kinds = (const char *const[]){"bounded", "unfreed", NULL}},
    {0},
};

#define QUOTED(number) #number
#define TEXT_OF(number) QUOTED(number)

static const ms_option options[] = {
    {"warmup_steps", MS_OPTION_INTEGER, offsetof(struct leak, warmup_steps),
     TEXT_OF(RETENTION_WARMUP_STEPS), "steps whose blocks are no evidence of a leak", 0, INT32_MAX},
    {"suppress", MS_OPTION_LIST, offsetof(struct leak, suppress), NULL,
     "shell patterns: a site is not reported if one matches a function, file or library in its "
     "stack"},
    {"marks", MS_OPTION_LIST, offsetof(struct leak, marks), NULL,
     "also report blocks allocated between marks A and B and not freed by C: three texts, or one "
     "for three marks in a row"},
    {"start_index", MS_OPTION_INTEGER, offsetof(struct leak, start_index), "0",
     "which of the marks with A's text is A, counted from 0", 0, INT64_MAX},
    {"top", MS_OPTION_INTEGER, offsetof(struct leak, top), "20",
     "findings of each kind for a pool; one more sums up the rest", 1, 1000000},
    {0},
};

MS_PLUGIN(.name = "leak", .help = "finds the sites whose memory keeps growing", .role = MS_ANALYZER,
          .state_size = sizeof(struct leak), .options = options,
          .findings = (const char *const[]){"leak", "growth", "bounded", "unfreed", NULL},
          .open = open_leak, .close = close_leak, .report = report_leaks, .forget = forget_process,
          .questions = questions);
