/* SPDX-License-Identifier: Apache-2.0 */
/* An analyzer with a section of its own: it finds steps that allocate far more than they hold. */
#include <memscope/plugin.h>
#include <stdlib.h>

enum { MAX_STEPS = 64, WASTEFUL_FACTOR = 10 };

struct churn {
    ms_table pools; /* for each, the bytes allocated in each of the first steps */
};

static uint64_t *steps_of(struct churn *churn, const ms_pool *pool)
{
    return ms_table_at(&churn->pools, pool->index, MAX_STEPS * sizeof(uint64_t));
}

static void on_alloc(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    if (event->process->step < MAX_STEPS)
        steps_of(state, event->pool)[event->process->step] += event->size;
}

static void report_pool(ms_instance *self, const ms_pool *pool, const uint64_t *steps)
{
    uint64_t most = 0;
    char *points = NULL;
    for (uint32_t step = 1; step <= pool->process->steps && step < MAX_STEPS; step++) {
        ms_append(&points, ",", "[%u,%llu]", step, (unsigned long long)steps[step]);
        most = steps[step] > most ? steps[step] : most;
    }
    char *series = ms_format("{\"unit\":\"step\",\"points\":[%s]}", points ? points : "");
    char *message = ms_format("One step allocates %s in %s, far more than it holds.",
                              ms_bytes_text(most).text, pool->allocator->name->text);
    ms_detail detail = {"by_step", MS_DETAIL_JSON, .text = series};
    ms_chart chart = {"by_step", MS_CHART_SERIES, .title = "Allocated in each step"};
    if (most > WASTEFUL_FACTOR * pool->peak_bytes)
        ms_report(self, &(ms_finding){.kind = "churn",
                                      .severity = MS_ADVICE,
                                      .message = message,
                                      .pool = pool,
                                      .bytes = most,
                                      .details = &detail,
                                      .detail_count = 1,
                                      .subject = "steps",
                                      .remedy = "Reuse the buffers of the inner loop.",
                                      .charts = &chart,
                                      .chart_count = 1});
    free(message);
    free(series);
    free(points);
}

static void report(ms_instance *self, void *state, ms_process *process)
{
    if (!process || !process->pools)
        return;
    if (!process->steps)
        ms_notice(self, process, "churn", "Churn is measured by step, and no step has ended");
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        report_pool(self, pool, steps_of(state, pool));
}

static void start(ms_instance *self, void *state)
{
    (void)state;
    ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
}

static void stop(ms_instance *self, void *state)
{
    (void)self;
    ms_table_free(&((struct churn *)state)->pools);
}

static const char *const kinds[] = {"churn", NULL};

static const ms_question questions[] = {
    {.topic = "churn",
     .kinds = kinds,
     .all_clear = "No step allocates far more than it holds",
     .label = "Churn",
     .text = "Which steps allocate too much?"},
    {0},
};

MS_PLUGIN(.name = "churn", .help = "finds steps that allocate far more than they hold",
          .role = MS_ANALYZER, .state_size = sizeof(struct churn), .findings = kinds, .open = start,
          .close = stop, .report = report, .questions = questions);
