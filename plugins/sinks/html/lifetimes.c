/* SPDX-License-Identifier: Apache-2.0 */
#include "lifetimes.h"

static bool is_live_at(const struct lifetime *block, const struct moment *moment)
{
    return block->id <= moment->last_block_id && block->end_serial > moment->serial;
}

static unsigned grade_among(const struct lifetime *block, const struct key_moments *key)
{
    bool is_key = is_live_at(block, &key->peak) || is_live_at(block, &key->refusal);
    return lifetime_grade(block->size, is_key ? key->duration : block->end - block->begin);
}

void lifetimes_thin(struct lifetimes *lifetimes, const struct key_moments *key, size_t limit)
{
    if (lifetimes->kept.count <= limit)
        return;
    struct lifetime *blocks = lifetimes->kept.items;
    struct ranking ranking = {0};
    for (size_t i = 0; i < lifetimes->kept.count; i++)
        ranking.counts[grade_among(&blocks[i], key)]++;
    ranking_cut(&ranking, limit);
    size_t count = 0;
    for (size_t i = 0; i < lifetimes->kept.count; i++)
        if (ranking_keeps(&ranking, grade_among(&blocks[i], key)))
            blocks[count++] = blocks[i];
    lifetimes->kept.count = count;
    lifetimes->lowest_grade = ranking.lowest_grade + 1;
    lifetimes->thinned = true;
}

void lifetimes_add(struct lifetimes *lifetimes, const struct lifetime *block,
                   const struct key_moments *key, size_t limit)
{
    if (grade_among(block, key) < lifetimes->lowest_grade)
        return;
    if (lifetimes->kept.count >= limit)
        lifetimes_thin(lifetimes, key, limit / 2);
    *MS_ARRAY_PUSH(lifetimes->kept) = *block;
}
