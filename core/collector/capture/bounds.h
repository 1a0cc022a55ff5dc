/* SPDX-License-Identifier: Apache-2.0 */
/* Limits on what a program can create without end: names, stacks and threads. */
#ifndef MS_CAPTURE_BOUNDS_H
#define MS_CAPTURE_BOUNDS_H

#include <memscope/plugin.h>

struct ms_peer;
struct ms_ring_reader;

/* The names of one kind that have been interned. A zeroed set is empty. */
struct ms_name_set {
    ms_map names; /* by the hash of the text */
    bool reported;
};

struct ms_bounded_names {
    struct ms_name_set owners; /* the user's scopes and labels */
    struct ms_name_set commands;
    struct ms_name_set programs;
    struct ms_name_set threads;
};

/* Each returns the text while there is room for it, then a pattern of it, and then "other". */
const ms_name *ms_bounded_owner(ms_instance *core, struct ms_bounded_names *all, const char *text);
const ms_name *ms_bounded_command(ms_instance *core, struct ms_bounded_names *all,
                                  const char *text);
const ms_name *ms_bounded_thread_name(ms_instance *core, struct ms_bounded_names *all,
                                      const char *text);
void ms_bounded_names_free(struct ms_bounded_names *all);

/* Tells the process how deep its new stacks may be. */
void ms_bound_new_stacks(struct ms_peer *peer);

/* Whether the thread is new, and the process has had too many to tell each one apart. */
bool ms_is_late_thread(const struct ms_peer *peer, uint32_t tid);
/* Such a thread writes to the ring. It shares an ms_thread with those that had the ring before. */
ms_thread *ms_late_thread(struct ms_peer *peer, struct ms_ring_reader *reader, uint32_t tid);

#endif
