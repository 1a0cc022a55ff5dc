/* SPDX-License-Identifier: Apache-2.0 */
/* The decompose analyzer: its options, and the order of its findings. */
#include "decompose.h"

#include <memscope/shards.h>

static void report_process(ms_instance *self, void *state, ms_process *process)
{
    (void)self;
    const struct device_usage *usage =
        process && process->pools ? *devices_of(state, process) : NULL;
    for (; usage; usage = usage->next) {
        report_owners(state, process, usage);
        report_budget(state, process, usage);
        for (const struct pool_usage *in_pool = usage->pools; in_pool; in_pool = in_pool->next) {
            report_modules(state, in_pool);
            report_checkpoints(state, in_pool);
            report_settings(state, in_pool);
        }
    }
}

static void open_decompose(ms_instance *self, void *state)
{
    struct decompose *d = state;
    d->self = self;
    d->aten = ms_intern(self, "ATEN");
    d->module = ms_intern(self, "module");
    d->role = ms_intern(self, "role");
    d->user = ms_intern(self, "user");
    d->owner = ms_intern(self, "owner");
    d->nn_module = ms_intern(self, "nn_module");
    ms_allow_shards(self, NULL, NULL);
    purposes_open(d);
    accounts_open(d);
}

static void close_decompose(ms_instance *self, void *state)
{
    (void)self;
    accounts_close(state);
    purposes_close(state);
}

static const ms_option options[] = {
    {"top", MS_OPTION_INTEGER, offsetof(struct decompose, top), "100",
     "rows for each device; one more, `other`, sums up the rest", 1, 1000000},
    {"top_modules", MS_OPTION_INTEGER, offsetof(struct decompose, top_modules), "200",
     "the largest PyTorch modules of each pool that are reported", 0, 1000000},
    {"purposes", MS_OPTION_LIST, offsetof(struct decompose, purposes), NULL,
     "your own frame patterns, each `OWNER=FILE:FUNCTION` with shell wildcards"},
    {0},
};

static const char *const kinds[] = {"owner",      "budget",          "module", "modules",
                                    "checkpoint", "library_setting", NULL};

static const ms_question questions[] = {
    {MS_TOPIC_OWNERS, (const char *const[]){"owner", NULL}},
    {MS_TOPIC_PARTS, (const char *const[]){"module", NULL}},
    {"modules", (const char *const[]){"modules", NULL}, NULL, "Modules",
     "Which modules hold the peak?"},
    {"budget", (const char *const[]){"budget", NULL}, NULL, "Budget",
     "How is the device divided for serving?"},
    {0},
};

MS_PLUGIN(.name = "decompose", .help = "shows who holds the bytes, at the peak and at the end",
          .role = MS_ANALYZER, .flags = MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct decompose), .options = options, .findings = kinds,
          .open = open_decompose, .close = close_decompose, .report = report_process,
          .forget = accounts_forget, .questions = questions);
