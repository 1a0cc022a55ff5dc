/* SPDX-License-Identifier: Apache-2.0 */
/* The allocator analyzer: predicts what PyTorch's pool does under another setting or size. */
#include "predict.h"

#include <memscope/shards.h>

#include <stdio.h>
#include <stdlib.h>

static void report(ms_instance *self, void *state, ms_process *process)
{
    struct allocator *allocator = state;
    if (!process || allocator->sizes.count)
        return;
    const struct process_state *known = process_state(allocator, process);
    for (size_t i = 0; i < known->logs.count; i++)
        answer_pool(self, allocator, known->logs.items[i]);
}

static void discard(struct allocator *allocator, struct pool_log *log)
{
    (void)allocator;
    study_free(log->study);
    log_free(log);
}

static void keep_for_fit(struct allocator *allocator, struct pool_log *log)
{
    const ms_pool *pool = log->pool;
    log->input = process_state(allocator, pool->process)->input;
    log->pid = pool->process->pid;
    log->rank = pool->process->rank;
    log->peak_used = pool->peak_bytes;
    log->pool = NULL;
    *MS_ARRAY_PUSH(allocator->runs) = log;
}

static void forget(ms_instance *self, void *state, ms_process *process)
{
    (void)self;
    struct allocator *allocator = state;
    collect_forget(allocator, process, allocator->sizes.count ? keep_for_fit : discard);
}

static void finish(ms_instance *self, void *state)
{
    struct allocator *allocator = state;
    if (allocator->sizes.count)
        fit_report(self, allocator);
    else if (allocator->print && !allocator->has_pools && !ms_is_live(self))
        ms_fail(self, "the input has no pool of PyTorch on an NPU or GPU");
    if (allocator->print && fflush(stdout) != 0)
        ms_fail(self, "cannot write to standard output");
}

/* The vendor is not known yet, so only a setting that both would reject is refused here. */
static void check_settings(ms_instance *self, const struct allocator *allocator)
{
    for (size_t i = 0; i < allocator->settings.count; i++) {
        struct setting setting;
        const char *text = allocator->settings.items[i];
        char *npu = setting_parse(&setting, VENDOR_NPU, text);
        char *cuda = setting_parse(&setting, VENDOR_CUDA, text);
        if (npu && cuda)
            ms_fail(self, "%.200s: %s", text, npu);
        free(npu);
        free(cuda);
    }
}

static void open_allocator(ms_instance *self, void *state)
{
    struct allocator *allocator = state;
    collect_open(self, allocator);
    check_settings(self, allocator);
    if (allocator->sizes.count)
        fit_check_options(self, allocator);
    else if (!allocator->print)
        ms_allow_shards(self, NULL, NULL);
}

static void close_allocator(ms_instance *self, void *state)
{
    struct allocator *allocator = state;
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        if (process_state(allocator, process)->logs.count)
            collect_forget(allocator, process, discard);
    for (size_t i = 0; i < allocator->runs.count; i++)
        log_free(allocator->runs.items[i]);
    free(allocator->runs.items);
    ms_table_free(&allocator->logs);
    ms_table_free(&allocator->processes);
    ms_table_free(&allocator->slots);
    ms_table_free(&allocator->lines);
}

#define FIELD(name) offsetof(struct allocator, name)

static const ms_option options[] = {
    {"alloc_conf", MS_OPTION_LIST, FIELD(settings), NULL,
     "settings to predict, instead of the usual set"},
    {"capacity", MS_OPTION_BYTES, FIELD(capacity), "0",
     "the size of the device; 0 for the recorded one"},
    {"history", MS_OPTION_INTEGER, FIELD(history), "262144",
     "events kept for each pool, at 32 bytes each", 256, INT64_C(1) << 31},
    {"print", MS_OPTION_BOOL, FIELD(print), "false",
     "print the whole answer to standard output, as whatif and fit do"},
    {"sizes", MS_OPTION_LIST, FIELD(sizes), NULL, "for fit: the N of each replayed run"},
    {"predict", MS_OPTION_INTEGER, FIELD(predict), "0", "for fit: an N to give the peak for", 0,
     MAX_N},
    {0},
};

static const char *const kinds[] = {"prediction", "fit", NULL};

static const ms_question questions[] = {
    {"allocator", kinds, .label = "What if", .text = "What would another setting or size do?"},
    {0},
};

MS_PLUGIN(.name = "allocator",
          .help = "predicts PyTorch's pool under another setting or batch size",
          .role = MS_ANALYZER, .flags = MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct allocator), .options = options, .findings = kinds,
          .open = open_allocator, .finish = finish, .close = close_allocator, .report = report,
          .forget = forget, .questions = questions);
