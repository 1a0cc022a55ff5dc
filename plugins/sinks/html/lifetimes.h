/* SPDX-License-Identifier: Apache-2.0 */
/* Single blocks with their lifetimes: as many of the largest and longest-lived as fit a limit. */
#ifndef MS_HTML_LIFETIMES_H
#define MS_HTML_LIFETIMES_H

#include "../../common/analyzers/analysis.h"
#include "ranking.h"

#include <memscope/curve.h>

#define NEVER_FREED UINT64_MAX

/* What the page tells blocks apart by. It is all NULL for those too small to be kept apart. */
struct origin {
    const ms_site *site;
    const ms_stack *stack;
    const ms_label *labels;
};

struct lifetime {
    struct origin origin;
    uint64_t address;
    uint64_t size;
    uint64_t id;
    uint64_t begin;
    uint64_t end;
    uint64_t end_serial; /* of its free among the pool's events, or NEVER_FREED */
};

/* The state of a pool after one of its events. */
struct moment {
    uint64_t time;
    uint64_t until; /* it is known to have lasted this long */
    uint64_t bytes;
    uint64_t serial;
    uint64_t last_block_id;
    bool refused; /* a request for memory failed then */
};

/* The blocks that are live at these moments count as if they had lived through the whole run. */
struct key_moments {
    struct moment peak;
    struct moment refusal;
    uint64_t duration;
};

struct lifetimes {
    unsigned lowest_grade;
    bool thinned;
    MS_ARRAY(struct lifetime) kept;
};

static inline struct lifetime lifetime_of(const ms_block *block, uint64_t end, uint64_t end_serial)
{
    return (struct lifetime){{block->site, block->site->stack ? block->stack : NULL, block->labels},
                             block->address,
                             block->size,
                             block->id,
                             block->time,
                             end,
                             end_serial};
}

/* Size counts twice: a large temporary matters more than a small block that stays. */
static inline unsigned lifetime_grade(uint64_t size, uint64_t duration)
{
    double halved = (double)(int64_t)(size >> 1);
    return grade_of(halved * halved * (double)(int64_t)(duration >> 1 | 1));
}

void lifetimes_add(struct lifetimes *lifetimes, const struct lifetime *block,
                   const struct key_moments *key, size_t limit);
void lifetimes_thin(struct lifetimes *lifetimes, const struct key_moments *key, size_t limit);

#endif
