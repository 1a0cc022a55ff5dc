/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The keys that the collector has been told of, shared by all threads with no lock. It may lose a
 * key, which is then sent again. Add one only after its definition is published.
 */
#ifndef MS_UNWIND_SENT_H
#define MS_UNWIND_SENT_H

#include <stdbool.h>
#include <stdint.h>

/* Keys are hashes, and never 0. */
bool ms_sent_has(uint64_t key);
void ms_sent_add(uint64_t key);
void ms_sent_forget(void);

#endif
