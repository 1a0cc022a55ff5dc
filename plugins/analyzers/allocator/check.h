/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the rules under which the model repeats a recording, and how well it does. */
#ifndef MS_ALLOCATOR_CHECK_H
#define MS_ALLOCATOR_CHECK_H

#include "allocator.h"
#include "simulate.h"

/* The settings that are worth a try. */
extern const char *const sensible_settings[];
#define SENSIBLE_SETTINGS 6

struct check {
    const char *setting;
    bool inferred;      /* the recording does not name its setting */
    enum vendor vendor; /* of the device; a converted trace may follow the rules of another */
    struct model_rules rules;
    enum tie_rule likely_ties; /* for a prediction, which does not know the addresses */
    struct outcome outcome;
    uint64_t real_peak;
    bool exact;       /* the peak and every address */
    bool sizes_known; /* as the program asked for them, before rounding */
    char *refusal;    /* why no prediction can be trusted, or NULL; the caller frees it */
};

static inline bool is_mostly_misplaced(const struct check *check)
{
    return check->outcome.misplaced > check->outcome.tested / 2;
}

/* As the input names it, or NULL. */
const char *recorded_setting(const struct pool_log *log);

struct check check_log(ms_instance *self, const struct pool_log *log);

/* The checked rules with another setting. Returns NULL, or why it is rejected; free() that. */
char *rules_for(const struct check *check, const char *setting, struct model_rules *rules);

/* How well the model matched, as a sentence. The caller frees it. */
char *check_text(const struct check *check);

#endif
