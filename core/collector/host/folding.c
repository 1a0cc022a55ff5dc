/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Decides which ended processes are folded into totals. A process stays if it is the first or the
 * largest of its kind, so folding changes no highest peak and no outcome of fail_on.
 */
#include "host/state.h"

#define ALWAYS_KEPT 64 /* of each class, however many sites they have */
#define LARGE_POOL_BYTES (UINT64_C(64) << 20)

static const struct ms_kept_count budgets[] = {
    [MS_SMALL_PROCESS] = {.processes = 256, .sites = 25000},
    [MS_LARGE_PROCESS] = {.processes = 1024, .sites = 100000},
};

enum measure { POOL_PEAK, STEPS, ENDING, SHOWN_SITE, FINDING_PLACE, FINDING_BYTES };

/* Whether no earlier process had this much of the measure that the other arguments name. */
#define IS_HIGHEST(host, amount, ...)                                                              \
    is_highest(host, amount, (const uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static bool is_highest(struct ms_host *host, uint64_t amount, const uint64_t *what, size_t size)
{
    uint64_t key = ms_hash_bytes(what, size);
    uintptr_t entry = amount < UINTPTR_MAX ? amount + 1 : amount;
    if (entry <= (uintptr_t)ms_map_get(&host->folding.highest, key))
        return false;
    ms_map_put(&host->folding.highest, key, (void *)entry);
    return true;
}

struct survey {
    uint64_t sites;
    bool is_large;
    bool is_first_or_largest;
};

static void survey_pools(struct ms_host *host, const ms_process *process, struct survey *survey)
{
    bool shown = false;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
        survey->is_first_or_largest |=
            IS_HIGHEST(host, pool->peak_bytes, POOL_PEAK, (uint32_t)process->rank,
                       pool->allocator->index, pool->device);
        survey->is_large |= ms_device_is_accelerator(pool->device) ||
                            (pool->peak_bytes >= LARGE_POOL_BYTES && !ms_pool_is_approximate(pool));
        for (const ms_site *site = pool->sites; site; site = site->next) {
            survey->sites++;
            shown |= !site->hidden;
        }
    }
    survey->is_first_or_largest |= shown && IS_HIGHEST(host, 0, SHOWN_SITE);
}

/* The position of the process's first finding. They were made last, or nearly so. */
static size_t first_finding(const struct ms_results *results, const ms_process *process)
{
    size_t at = results->findings.count;
    for (uint64_t left = ms_state_of(process)->finding_count; left;)
        left -= results->findings.items[--at]->finding.process == process;
    return at;
}

static void survey_findings(struct ms_host *host, const ms_process *process, struct survey *survey)
{
    const struct ms_results *results = &host->results;
    for (size_t at = first_finding(results, process); at < results->findings.count; at++) {
        const struct ms_result *result = results->findings.items[at];
        const ms_finding *finding = &result->finding;
        if (finding->process != process)
            continue;
        uintptr_t kind = (uintptr_t)finding->kind; /* interned */
        survey->is_first_or_largest |= IS_HIGHEST(host, 0, FINDING_PLACE, kind, result->intended,
                                                  finding->severity, (uintptr_t)finding->stack);
        survey->is_first_or_largest |= IS_HIGHEST(host, finding->bytes, FINDING_BYTES, kind,
                                                  result->intended, finding->severity);
        survey->is_large |= finding->severity == MS_PROBLEM;
    }
}

static struct survey survey_process(struct ms_host *host, const ms_process *process)
{
    const ms_process *program = host->ledger.first_process;
    uint32_t rank = (uint32_t)process->rank;
    struct survey survey = {.is_large = process->steps || process->failed_requests};
    survey.is_first_or_largest = (process->pid == program->pid && process->host == program->host) ||
                                 ms_killed_from_outside(process);
    survey.is_first_or_largest |= IS_HIGHEST(host, process->steps, STEPS, rank);
    survey.is_first_or_largest |=
        IS_HIGHEST(host, 0, ENDING, rank, process->ending, (uint32_t)process->status,
                   process->steps > 0, process->forked);
    survey_pools(host, process, &survey);
    survey_findings(host, process, &survey);
    return survey;
}

static bool fits_budget(struct ms_host *host, struct survey survey)
{
    enum ms_process_class class = survey.is_large ? MS_LARGE_PROCESS : MS_SMALL_PROCESS;
    struct ms_kept_count *kept = &host->folding.kept[class];
    if (kept->processes >= ALWAYS_KEPT && (kept->processes >= budgets[class].processes ||
                                           kept->sites + survey.sites > budgets[class].sites))
        return false;
    kept->processes++;
    kept->sites += survey.sites;
    return true;
}

static bool plugins_allow_folding(const struct ms_host *host)
{
    for (const ms_instance *at = host->core.next; at; at = at->next)
        if (!at->crashed && !(at->stage->plugin->flags & MS_PLUGIN_ALLOWS_FOLDING))
            return false;
    return true;
}

bool ms_should_fold(struct ms_host *host, const ms_process *process)
{
    struct survey survey = survey_process(host, process);
    /* While the queue is being drained, events that name the process may still wait in it. */
    return !survey.is_first_or_largest && !fits_budget(host, survey) &&
           !ms_state_of(process)->kept && !host->ledger.bus.draining && plugins_allow_folding(host);
}

void ms_fold(struct ms_host *host, ms_process *process)
{
    struct ms_results *results = &host->results;
    size_t count = first_finding(results, process);
    for (size_t at = count; at < results->findings.count; at++) {
        struct ms_result *result = results->findings.items[at];
        if (result->finding.process == process)
            ms_result_free(result);
        else
            results->findings.items[count++] = result;
    }
    results->findings.count = count;
    for (size_t at = 0; at < results->notices.count; at++)
        if (results->notices.items[at].process == process)
            results->notices.items[at].process = NULL;
    results->edition++;
    ms_process_fold(process);
}
