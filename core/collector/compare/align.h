/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_COMPARE_ALIGN_H
#define MS_COMPARE_ALIGN_H

#include <stddef.h>
#include <stdint.h>

enum ms_pairing { MS_IN_BOTH, MS_IN_BASE, MS_IN_OTHER };

/*
 * Aligns two sequences, in time that is linear in their length. Returns an ms_pairing for each line
 * of the alignment, which the caller frees. It is a shortest edit script if there is one of at most
 * ms_align_reach() edits, and otherwise a chain of scripts that each get as far as so many can.
 */
uint8_t *ms_align(const uint32_t *base, size_t base_count, const uint32_t *other,
                  size_t other_count, size_t *line_count);

size_t ms_align_reach(size_t total_count);

#endif
