/* SPDX-License-Identifier: Apache-2.0 */
/* Aligns two sequences, such as the calls or the allocations of two runs. */
#ifndef MEMSCOPE_ALIGN_H
#define MEMSCOPE_ALIGN_H

#include <memscope/types.h>

enum ms_pairing { MS_IN_BOTH, MS_IN_BASE, MS_IN_OTHER };

/* Decides whether two equal items, given by their positions, may be paired. */
typedef struct ms_pair_filter {
    bool (*accepts)(const void *context, size_t base_position, size_t other_position);
    const void *context;
} ms_pair_filter;

/*
 * Takes time that is linear in their length. `filter` may be NULL. Returns an ms_pairing for each
 * line of the alignment, which the caller frees. It is a shortest edit script if there is one of at
 * most ms_align_reach() edits. Otherwise it is made of parts with that many edits, each as long as
 * possible.
 */
MS_API uint8_t *ms_align(const uint32_t *base, size_t base_count, const uint32_t *other,
                         size_t other_count, const ms_pair_filter *filter, size_t *line_count);

MS_API size_t ms_align_reach(size_t total_count);

#endif
