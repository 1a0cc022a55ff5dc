/* SPDX-License-Identifier: Apache-2.0 */
#include "check.h"

#include <stdlib.h>
#include <string.h>

#define MAX_PEAK_ERROR 0.05

const char *const sensible_settings[SENSIBLE_SETTINGS] = {
    "default",
    "expandable_segments:True",
    "max_split_size_mb:512",
    "max_split_size_mb:128",
    "max_split_size_mb:32",
    "roundup_power2_divisions:4",
};

/* A recording does not say which of these made it. Of those that match, the first is taken. */
static const struct allocator_version {
    enum vendor vendor;
    uint64_t padding;
    enum tie_rule ties;
    bool unaligned;
} versions[] = {
    {VENDOR_NPU, NPU_PADDING, TIES_BY_ADDRESS},
    {VENDOR_NPU, 0, TIES_BY_ADDRESS},                              /* Ascend 950 and later */
    {VENDOR_NPU, NPU_PADDING, TIES_BY_ADDRESS, .unaligned = true}, /* torch_npu before 6.0.rc3 */
    {VENDOR_NPU, 0, TIES_BY_ADDRESS, .unaligned = true},
    {VENDOR_CUDA, 0, TIES_BY_ADDRESS},
    {VENDOR_CUDA, 0, TIES_TO_OLDEST}, /* PyTorch since May 2026 */
};

const char *recorded_setting(const struct pool_log *log)
{
    return !log->setting ? NULL : log->setting->length ? log->setting->text : sensible_settings[0];
}

static uint64_t peak_error(const struct check *check)
{
    return difference_of(check->outcome.peak_reserved, check->real_peak);
}

static bool is_near(const struct check *check)
{
    return (double)peak_error(check) <= MAX_PEAK_ERROR * (double)check->real_peak;
}

static bool is_better(const struct check *a, const struct check *b)
{
    if (is_near(a) != is_near(b))
        return is_near(a);
    if (!a->outcome.misplaced != !b->outcome.misplaced)
        return !a->outcome.misplaced;
    if (is_mostly_misplaced(a) != is_mostly_misplaced(b))
        return is_mostly_misplaced(b);
    if (peak_error(a) != peak_error(b))
        return peak_error(a) < peak_error(b);
    return a->outcome.misplaced < b->outcome.misplaced;
}

static void try_rules(ms_instance *self, const struct pool_log *log, const char *setting,
                      const struct allocator_version *version, struct check *best)
{
    struct check check = *best;
    check.setting = setting;
    check.inferred = setting != recorded_setting(log);
    check.rules = (struct model_rules){.padding = version->padding,
                                       .ties = version->ties,
                                       .unaligned = version->unaligned,
                                       .room = NO_LIMIT,
                                       .device_bytes = log->device_bytes};
    char *error = setting_parse(&check.rules.setting, version->vendor, setting);
    bool other_vendor = version->vendor == VENDOR_NPU && vendor_of(log) != VENDOR_NPU;
    free(error);
    if (error || other_vendor || (version->padding && !check.sizes_known) ||
        (version->unaligned && !check.rules.setting.expandable))
        return;
    /* A guess at an unusual setting, or against the recorded one, must explain everything. */
    bool unusual = check.inferred && (log->setting || !setting_is_confirmed(&check.rules.setting));
    bool must_be_exact = unusual || (best->setting && !best->outcome.misplaced && is_near(best));
    struct simulation simulation = {check.rules, SIMULATE_CHECK, .max_misplaced = must_be_exact,
                                    .counts_rests = !check.sizes_known};
    /* The recorded releases stand in for the cap and for garbage collection. */
    simulation.rules.setting.fraction = 1;
    check.outcome = simulate(self, &log->history, &simulation);
    check.exact = !check.outcome.misplaced && !peak_error(&check);
    if (check.outcome.passed && (check.exact || !unusual) &&
        (!best->setting || is_better(&check, best)))
        *best = check;
}

static void try_setting(ms_instance *self, const struct pool_log *log, const char *setting,
                        struct check *best)
{
    for (size_t i = 0; i < MS_COUNT(versions) && !best->exact; i++)
        try_rules(self, log, setting, &versions[i], best);
}

static char *find_refusal(const struct pool_log *log, const struct check *check)
{
    if (!check->real_peak)
        return ms_format("the input does not tell how much the pool reserved");
    if (!check->setting)
        return ms_format("the model lacks the recorded setting, %.200s", log->setting->text);
    if (!check->outcome.tested)
        return ms_format("the input has the pool's state but none of its requests; record the "
                         "allocator's history");
    if (!is_near(check))
        return ms_format("the model does not match the recording: it reserves %s where the pool "
                         "reserved %s",
                         BYTES(check->outcome.peak_reserved), BYTES(check->real_peak));
    if (check->inferred && is_mostly_misplaced(check) && peak_error(check))
        return ms_format("the input does not name its setting, and the model gives most blocks "
                         "another address under each one; it may lack streams, or its start");
    return NULL;
}

/* The lowest address wins a tie, so it matters in which direction the driver hands them out. */
static enum tie_rule likely_ties(const struct pool_log *log, const struct check *check)
{
    uint64_t last = 0;
    int64_t rises = 0;
    for (size_t i = 0; i < log->history.entries.count; i++) {
        const struct entry *entry = &log->history.entries.items[i];
        if (entry->kind != ENTRY_SEGMENT || entry->flags & ENTRY_AT_START)
            continue;
        rises += last ? MS_ORDER(entry->address, last) : 0;
        last = entry->address;
    }
    if (check->rules.ties == TIES_TO_OLDEST)
        return TIES_TO_OLDEST;
    if (!rises || check->rules.setting.expandable)
        return check->vendor == VENDOR_CUDA ? TIES_TO_NEWEST : TIES_TO_OLDEST;
    return rises < 0 ? TIES_TO_NEWEST : TIES_TO_OLDEST;
}

struct check check_log(ms_instance *self, const struct pool_log *log)
{
    struct check best = {.vendor = vendor_of(log),
                         .real_peak = log->peak_reserved,
                         .sizes_known = has_true_sizes(log)};
    if (log->setting)
        try_setting(self, log, recorded_setting(log), &best);
    /* A program can also change its setting unseen. */
    for (size_t i = 0; i < SENSIBLE_SETTINGS; i++)
        try_setting(self, log, sensible_settings[i], &best);
    best.likely_ties = likely_ties(log, &best);
    best.refusal = find_refusal(log, &best);
    return best;
}

char *rules_for(const struct check *check, const char *setting, struct model_rules *rules)
{
    *rules = check->rules;
    rules->ties = check->likely_ties;
    return setting_parse(&rules->setting, check->vendor, setting)
               ?: setting_parse(&rules->setting, check->rules.setting.vendor, setting);
}

char *check_text(const struct check *check)
{
    const struct outcome *outcome = &check->outcome;
    char *text = ms_format("Under the %s setting (%s), the model ",
                           check->inferred ? "inferred" : "recorded", check->setting);
    if (peak_error(check))
        ms_append(&text, "", "reserves %s where the pool reserved %s",
                  BYTES(outcome->peak_reserved), BYTES(check->real_peak));
    else
        ms_append(&text, "", "has the exact reserved peak of %s", BYTES(check->real_peak));
    ms_append(&text, ", ", "and gives %s of %s blocks their real address.",
              ms_count_text(outcome->tested - outcome->misplaced).text,
              ms_count_text(outcome->tested).text);
    return text;
}
