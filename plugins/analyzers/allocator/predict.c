/* SPDX-License-Identifier: Apache-2.0 */
#include "predict.h"

#include "parallel.h"

#include <stdlib.h>
#include <string.h>

#define LAST_TIE_RULE (TIES_SHUFFLED + 1)
#define MIN_FRACTION 0.001
#define WORTHWHILE_SAVING 0.02 /* of the reserved peak */
#define INEXACT_MARGIN 0.02    /* of the reserved peak, where most addresses were wrong */

static enum simulation_mode mode_of(const struct study *study)
{
    return study->models_failure ? SIMULATE_AFRESH : SIMULATE_SERVED;
}

static struct outcome run(ms_instance *self, const struct study *study, struct model_rules rules,
                          uint64_t room, uint64_t *curve)
{
    rules.room = room;
    return simulate(self, &study->log->history,
                    &(struct simulation){rules, mode_of(study), .curve = curve});
}

/* Within an expandable segment, the order of addresses is known. */
static uint32_t last_tie_rule(const struct study *study, const struct setting *setting)
{
    bool known = setting->expandable || study->check.rules.ties == TIES_TO_OLDEST;
    return known ? TIES_TO_OLDEST : LAST_TIE_RULE;
}

static void widen(struct range *range, uint64_t value)
{
    range->low = least(range->low, value);
    range->high = most(range->high, value);
}

/*
 * A prediction starts from an empty pool and does not know the driver's addresses. So run the
 * recorded setting in that way too: what it then misses of the real peak, any prediction may miss.
 */
static void measure_margins(ms_instance *self, struct study *study)
{
    const struct check *check = &study->check;
    struct simulation simulation = {check->rules, SIMULATE_SERVED};
    struct range peaks = {.low = UINT64_MAX};
    uint64_t real = check->real_peak;
    for (uint32_t ties = TIES_TO_OLDEST; ties <= last_tie_rule(study, &check->rules.setting);
         ties++) {
        simulation.rules.ties = ties;
        simulation.rules.room = study->log->had_pressure ? real : NO_LIMIT;
        struct outcome outcome = simulate(self, &study->log->history, &simulation);
        if (!outcome.passed) {
            simulation.rules.room = NO_LIMIT;
            outcome = simulate(self, &study->log->history, &simulation);
        }
        widen(&peaks, outcome.peak_reserved);
    }
    uint64_t doubt = is_mostly_misplaced(check) ? (uint64_t)(INEXACT_MARGIN * (double)real) : 0;
    study->margin_below = excess(peaks.low, real) + doubt;
    study->margin_above = excess(real, peaks.high) + doubt;
}

/* In a plain segment a block can be larger than its request, and so need another page. */
static uint64_t margin_below(const struct study *study, const struct setting *setting)
{
    const struct setting *recorded = &study->check.rules.setting;
    bool overstated =
        !study->check.sizes_known && !recorded->expandable && !setting_same(setting, recorded);
    return study->margin_below +
           (overstated ? study->check.outcome.hidden_rests + setting->large_page : 0);
}

static void find_room(struct study *study, uint64_t given_capacity)
{
    const struct pool_log *log = study->log;
    study->capacity = log->device_bytes;
    study->room = excess(study->capacity, log->outside);
    if (study->models_failure && log->pool_limit) {
        study->room = least(study->capacity ? study->room : NO_LIMIT, log->pool_limit);
        study->capacity = study->room + log->outside;
    } else if (study->models_failure && study->room >= log->room_denied) {
        study->capacity = 0; /* the device had room, so a cap of unknown size stopped the pool */
    }
    study->recorded_room = study->room = study->capacity ? study->room : log->peak_reserved;
    if (given_capacity) {
        study->capacity = given_capacity;
        study->room = excess(given_capacity, log->outside);
    }
}

static enum fit_answer judge_fit(ms_instance *self, const struct study *study,
                                 struct prediction *prediction, bool likely_passes)
{
    struct model_rules rules = prediction->rules;
    bool sure = true;
    uint64_t room = likely_passes ? excess(study->room, study->margin_above)
                                  : study->room + margin_below(study, &rules.setting);
    bool plain =
        likely_passes && prediction->peak.high <= study->room && rules.setting.fraction >= 1;
    uint32_t last = last_tie_rule(study, &rules.setting);
    for (rules.ties = TIES_TO_OLDEST; !plain && sure && rules.ties <= last; rules.ties++)
        sure = run(self, study, rules, room, NULL).passed == likely_passes;
    if (likely_passes)
        return sure ? FITS_YES : FITS_LIKELY;
    return !study->capacity ? FITS_UNKNOWN : sure ? FITS_NO : FITS_UNLIKELY;
}

static struct range with_margins(const struct study *study, const struct setting *setting,
                                 struct range range)
{
    return (struct range){range.likely, excess(range.low, margin_below(study, setting)),
                          range.high + study->margin_above};
}

static struct range peak_range(ms_instance *self, const struct study *study,
                               struct model_rules rules, uint64_t room, uint64_t likely)
{
    struct range range = {likely, likely, likely};
    uint32_t last = last_tie_rule(study, &rules.setting);
    for (rules.ties = TIES_TO_OLDEST; rules.ties <= last && last > TIES_TO_OLDEST; rules.ties++) {
        struct outcome outcome = run(self, study, rules, room, NULL);
        if (outcome.passed)
            widen(&range, outcome.peak_reserved);
    }
    return with_margins(study, &rules.setting, range);
}

static void predict(ms_instance *self, const struct study *study, struct prediction *prediction)
{
    const struct pool_log *log = study->log;
    struct model_rules rules = prediction->rules;
    struct outcome outcome = run(self, study, rules, NO_LIMIT, prediction->curve);
    uint64_t room = NO_LIMIT;
    bool passes = outcome.passed;
    if (is_room_known(study) && outcome.peak_reserved > study->room) {
        uint64_t curve[CURVE_POINTS];
        struct outcome limited = run(self, study, rules, study->room, curve);
        if ((passes = limited.passed)) {
            room = study->room;
            outcome = limited;
            memcpy(prediction->curve, curve, sizeof curve);
        }
    }
    prediction->retries = outcome.retries;
    prediction->peak = peak_range(self, study, rules, room, outcome.peak_reserved);
    if (is_room_known(study))
        prediction->fits = judge_fit(self, study, prediction, passes);
    prediction->peak.high = least(prediction->peak.high, room);

    /* If the recorded setting passes too, passing proves little, except with expandable segments,
     * which fragment least over time. */
    bool newly_expandable = rules.setting.expandable && !study->check.rules.setting.expandable;
    if (study->models_failure && !study->fails_afresh && prediction->fits >= FITS_LIKELY &&
        study->room < log->room_denied)
        prediction->fits = newly_expandable ? FITS_LIKELY : FITS_UNKNOWN;
    /* The recording counts for more than the model. */
    if (prediction->recorded && study->models_failure && study->room <= study->recorded_room)
        prediction->fits = FITS_NO;
    if (prediction->recorded && !log->had_pressure &&
        (!study->capacity || log->peak_reserved <= study->room)) {
        prediction->peak =
            (struct range){log->peak_reserved, log->peak_reserved, log->peak_reserved};
        prediction->fits = study->capacity ? FITS_YES : FITS_UNKNOWN;
        prediction->retries = 0;
    }
}

static void find_capacity(ms_instance *self, const struct study *study,
                          struct prediction *prediction)
{
    /* A cap is a part of the device, and so not the same on a smaller one. */
    struct model_rules rules = prediction->rules;
    double fraction = rules.setting.fraction;
    rules.setting.fraction = 1;
    uint64_t room =
        least_room(self, &study->log->history, (struct simulation){rules, mode_of(study)},
                   &prediction->tight_retries);
    if (prediction->fits >= FITS_LIKELY)
        room = least(room, study->room);
    else if (prediction->fits != FITS_UNKNOWN)
        room = most(room, study->room + SMALL_SEGMENT);
    uint64_t device = room + study->log->outside;
    if (fraction >= MIN_FRACTION)
        device = most(device, (uint64_t)((double)room / fraction));
    prediction->capacity =
        with_margins(study, &rules.setting, (struct range){device, device, device});
    if (prediction->fits == FITS_YES)
        prediction->capacity.high =
            least(prediction->capacity.high, most(device, study->room + study->log->outside));
}

static void add_setting(struct study *study, char *setting, bool repeats)
{
    struct prediction prediction = {setting};
    prediction.rejection = rules_for(&study->check, setting, &prediction.rules);
    const struct setting *parsed = &prediction.rules.setting;
    if (!prediction.rejection && parsed->fraction < 1 && !study->capacity)
        prediction.rejection = ms_format("per_process_memory_fraction needs the size of the "
                                         "device; give --capacity");
    for (size_t i = 0; !repeats && i < study->predictions.count; i++) {
        if (prediction.rejection ||
            setting_same(parsed, &study->predictions.items[i].rules.setting)) {
            free(prediction.rejection);
            free(setting);
            return;
        }
    }
    if (!prediction.rejection) {
        prediction.rules.device_bytes =
            study->log->pool_limit ? study->log->device_bytes : study->capacity;
        prediction.recorded = setting_same(parsed, &study->check.rules.setting);
        prediction.confirmed = setting_is_confirmed(parsed);
    }
    *MS_ARRAY_PUSH(study->predictions) = prediction;
}

/* Passing counts most, then confirmed rules, then fewer retries, then a clearly lower peak. */
static bool is_better(const struct study *study, const struct prediction *a,
                      const struct prediction *b)
{
    bool a_fits = a->fits >= FITS_LIKELY, b_fits = b->fits >= FITS_LIKELY;
    if (a->fits != b->fits && (a_fits || b_fits))
        return a->fits > b->fits;
    if (!a_fits && (a->fits != FITS_UNKNOWN || study->models_failure))
        return false;
    if (!a->confirmed && b->confirmed && !b->recorded)
        return false;
    if (a->retries != b->retries)
        return a->retries < b->retries;
    uint64_t saving = excess(b->recorded ? b->peak.low : b->peak.high, a->peak.high);
    return (double)saving >= WORTHWHILE_SAVING * (double)b->peak.likely && saving;
}

static void choose_best(struct study *study, size_t count)
{
    const struct prediction *best = study->predictions.items;
    for (size_t i = 1; i < count; i++)
        if (is_better(study, &study->predictions.items[i], best))
            best = &study->predictions.items[i];
    study->best = best->recorded ? NULL : best;
}

static void add_sensible_settings(struct study *study)
{
    /* Keys of the recorded setting that are about something else stay as they are. */
    char *others = setting_other_pairs(study->check.rules.setting.vendor, study->check.setting);
    add_setting(study, ms_format("%s", study->check.setting), true);
    for (size_t i = 0; i < SENSIBLE_SETTINGS; i++) {
        char *setting = i || !others ? ms_format("%s", sensible_settings[i]) : NULL;
        if (others)
            ms_append(&setting, ",", "%s", others);
        add_setting(study, setting, false);
    }
    free(others);
}

static void predict_in_full(ms_instance *self, void *context, size_t index)
{
    struct study *study = context;
    struct prediction *prediction = &study->predictions.items[index];
    if (prediction->rejection)
        return;
    predict(self, study, prediction);
    find_capacity(self, study, prediction);
}

static void free_predictions_from(struct study *study, size_t first)
{
    for (size_t i = first; i < study->predictions.count; i++) {
        free(study->predictions.items[i].setting);
        free(study->predictions.items[i].rejection);
    }
    study->predictions.count = first;
}

/* Whether no later setting could be preferred to the best. */
static bool is_settled(const struct study *study)
{
    return study->best && study->best->rules.setting.expandable &&
           (study->best->fits == FITS_YES || !study->models_failure);
}

/* For an answer that nobody asked for. The search for a capacity is most of the work. */
static void predict_best_only(ms_instance *self, struct study *study)
{
    size_t count = 0;
    while (count < study->predictions.count && !is_settled(study)) {
        struct prediction *prediction = &study->predictions.items[count++];
        if (!prediction->rejection)
            predict(self, study, prediction);
        choose_best(study, count);
    }
    free_predictions_from(study, count);
    struct prediction *subject = (struct prediction *)study_subject(study);
    if (!subject->rejection)
        find_capacity(self, study, subject);
}

struct study *study_make(ms_instance *self, const struct allocator *allocator,
                         const struct pool_log *log)
{
    struct study *study = ms_alloc(1, sizeof *study);
    *study = (struct study){log, check_log(self, log), log->requests, log->failures};
    if (study->check.refusal)
        return study;
    study->models_failure = study->check.outcome.failures && !log->request_unknown &&
                            !study->check.outcome.failures_missed;
    find_room(study, allocator->capacity);
    measure_margins(self, study);
    struct model_rules recorded = study->check.rules;
    recorded.ties = study->check.likely_ties;
    study->fails_afresh =
        study->models_failure && !run(self, study, recorded, study->recorded_room, NULL).passed;
    for (size_t i = 0; i < allocator->settings.count; i++)
        add_setting(study, ms_format("%s", allocator->settings.items[i]), true);
    if (!allocator->settings.count)
        add_sensible_settings(study);
    if (!is_asked(allocator)) {
        predict_best_only(self, study);
        return study;
    }
    run_in_parallel(self, predict_in_full, study, study->predictions.count);
    if (!allocator->settings.count)
        choose_best(study, study->predictions.count);
    return study;
}

const struct prediction *study_subject(const struct study *study)
{
    return study->best ?: study->predictions.items;
}

void study_free(struct study *study)
{
    if (!study)
        return;
    free_predictions_from(study, 0);
    free(study->predictions.items);
    free(study->check.refusal);
    free(study);
}
