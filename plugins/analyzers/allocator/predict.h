/* SPDX-License-Identifier: Apache-2.0 */
/* What a pool would have reserved under other settings, and how sure that is. */
#ifndef MS_ALLOCATOR_PREDICT_H
#define MS_ALLOCATOR_PREDICT_H

#include "check.h"

struct range {
    uint64_t likely;
    uint64_t low;
    uint64_t high;
};

enum fit_answer { FITS_UNKNOWN, FITS_NO, FITS_UNLIKELY, FITS_LIKELY, FITS_YES };

struct prediction {
    char *setting;
    char *rejection; /* why the allocator would not start with it; then the rest is empty */
    struct model_rules rules;
    bool recorded;  /* the job ran with it */
    bool confirmed; /* it follows only rules that real traces have confirmed */
    struct range peak;
    struct range capacity;  /* the smallest device; 0 if it was not searched for */
    uint64_t tight_retries; /* on that device */
    enum fit_answer fits;
    uint64_t retries; /* on the study's device */
    uint64_t curve[CURVE_POINTS];
};

struct study {
    const struct pool_log *log;
    struct check check;
    uint64_t requests; /* of the log, when the study was made */
    uint64_t failures;
    bool models_failure; /* the recorded failures are among the requests */
    bool fails_afresh;   /* they happen from an empty pool too, so their cause is in the history */
    uint64_t capacity;   /* of the device; 0 if unknown */
    uint64_t room; /* for the pool: the capacity less the rest, or what it is known to have had */
    uint64_t recorded_room;
    uint64_t margin_below; /* how far the recording shows that the model may be off */
    uint64_t margin_above;
    MS_ARRAY(struct prediction) predictions;
    const struct prediction *best; /* better than the recorded setting, or NULL */
};

/* Whether the room of the pool is known, so that a prediction can say if it fits. */
static inline bool is_room_known(const struct study *study)
{
    return study->capacity || study->models_failure;
}

/* With no `settings`, tries the sensible ones. Has no predictions if its check has a refusal. */
struct study *study_make(ms_instance *self, const struct allocator *allocator,
                         const struct pool_log *log);
/* The best prediction, or else the first. */
const struct prediction *study_subject(const struct study *study);
void study_free(struct study *study);

/* ---- words.c; the caller frees each text ---- */

/* What the setting would do. */
char *prediction_text(const struct study *study, const struct prediction *prediction);
/* The answer to "which setting helps?" */
char *verdict_text(const struct study *study);
/* The shell line that selects the setting. */
char *paste_text(const struct study *study, const struct prediction *prediction);
/* What limits the predictions, one sentence a line. */
char *limits_text(const struct study *study);

/* ---- table.c ---- */

/* With `recommends`, it ends with the verdict. */
void study_print(const struct study *study, bool recommends);

#endif
