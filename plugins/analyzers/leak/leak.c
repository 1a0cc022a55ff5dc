/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The leak analyzer: its options. retention.c follows the events, verdict.c and phases.c judge,
 * rows.c joins what has one cause, and findings.c puts it into words.
 */
#include "leak.h"

#include <stdlib.h>

static void open_leak(ms_instance *self, void *state)
{
    struct leak *leak = state;
    if (leak->marks.count == 2 || leak->marks.count > 3) {
        ms_fail(self, "marks takes one text or three, not %zu", leak->marks.count);
        return;
    }
    leak->self = self;
    ms_table_bind(self, &leak->sites.states, MS_PER_SITE, sizeof(struct site_state));
    ms_allow_shards(self, leak_transfer, NULL);
    retention_open(leak);
    holders_open(leak);
    ms_subscribe(self, MS_KIND(MS_RESIDENT), leak_on_resident);
    if (leak->marks.count)
        ms_subscribe(self, MS_KIND(MS_MARK), leak_on_mark);
}

static void close_leak(ms_instance *self, void *state)
{
    struct leak *leak = state;
    for (const ms_process *process = ms_processes(self); process; process = process->next) {
        holders_forget(leak, process);
        retention_forget(leak, process);
    }
    for (size_t at = 0; at < leak->helpers.count; at++)
        rows_free(&leak->helpers.items[at].rows);
    free(leak->helpers.items);
    ms_table_free(&leak->sites.states);
    ms_table_free(&leak->pools);
    ms_table_free(&leak->processes);
}

static const ms_question questions[] = {
    {MS_TOPIC_GROWTH, (const char *const[]){"leak", "growth", NULL}, "Nothing grows steadily",
     .minor_kinds = (const char *const[]){"bounded", "unfreed", NULL}},
    {"resident", (const char *const[]){"resident", NULL}, .label = "Host",
     .text = "What is resident on the host?"},
    {0},
};

static const ms_option options[] = {
    {"warmup_steps", MS_OPTION_INTEGER, offsetof(struct leak, warmup_steps), "2",
     "how many steps at the start are ignored in the search for leaks", 0, INT32_MAX},
    {"suppress", MS_OPTION_LIST, offsetof(struct leak, suppress), NULL,
     "shell patterns: a site is not reported if one matches a function, file or library in its "
     "stack"},
    {"marks", MS_OPTION_LIST, offsetof(struct leak, marks), NULL,
     "also report blocks allocated between marks A and B and not freed by C: three texts, or one "
     "for three marks in a row"},
    {"start_index", MS_OPTION_INTEGER, offsetof(struct leak, start_index), "0",
     "which of the marks with A's text is A, counted from 0", 0, INT64_MAX},
    {"holders", MS_OPTION_BOOL, offsetof(struct leak, holders), "true",
     "pause a Python program briefly to find what holds a leak, or the memory at a failed request"},
    {"top", MS_OPTION_INTEGER, offsetof(struct leak, top), "20",
     "findings of each kind for a pool; one more sums up the rest", 1, 1000000},
    {0},
};

MS_PLUGIN(.name = "leak", .help = "finds the sites whose memory keeps growing", .role = MS_ANALYZER,
          .flags = MS_PLUGIN_ALLOWS_FOLDING, .state_size = sizeof(struct leak), .options = options,
          .findings = (const char *const[]){"leak", "growth", "bounded", "unfreed", "resident",
                                            NULL},
          .open = open_leak, .close = close_leak, .report = leak_report, .forget = leak_forget,
          .questions = questions);
