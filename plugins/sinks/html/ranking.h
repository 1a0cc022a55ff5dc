/* SPDX-License-Identifier: Apache-2.0 */
/* Picks about the highest scores of a list in two passes, with no sorting. */
#ifndef MS_HTML_RANKING_H
#define MS_HTML_RANKING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define GRADES 1024

struct ranking {
    uint32_t counts[GRADES];
    unsigned lowest_grade; /* that is kept */
    size_t room;           /* for items of that grade */
};

/* Four grades for each power of two. The score must be below 2^255. */
static inline unsigned grade_of(double score)
{
    enum { EXPONENT_OF_ONE = 1023 };
    uint64_t bits;
    score += 1;
    memcpy(&bits, &score, sizeof bits);
    return (unsigned)(bits >> 50) - EXPONENT_OF_ONE * 4;
}

/* Call it once all grades are counted. */
static inline void ranking_cut(struct ranking *ranking, size_t keep)
{
    unsigned grade = GRADES - 1;
    for (; grade && ranking->counts[grade] < keep; grade--)
        keep -= ranking->counts[grade];
    ranking->lowest_grade = grade;
    ranking->room = keep;
}

/* Call it once for each item. */
static inline bool ranking_keeps(struct ranking *ranking, unsigned grade)
{
    if (grade != ranking->lowest_grade || !ranking->room)
        return grade > ranking->lowest_grade;
    ranking->room--;
    return true;
}

#endif
