/* SPDX-License-Identifier: Apache-2.0 */
/* All that the page shows over time: pools, steps, refusals and resident memory. */
#ifndef MS_HTML_HISTORY_H
#define MS_HTML_HISTORY_H

#include "track.h"

struct step {
    uint64_t time;
    uint64_t number;
};

struct refusal {
    uint64_t time;
    uint64_t bytes;
    ms_device device;
};

struct process_history {
    uint64_t skip_mask; /* step numbers with any of these bits are left out */
    MS_ARRAY(struct step) steps;
    uint64_t last_step_end;
    MS_ARRAY(struct refusal) refusals; /* the latest ones */
    ms_curve resident;
};

struct history {
    ms_table tracks_by_pool; /* struct track *, or NULL */
    struct limits limits;    /* of each track; they fall as tracks are added */
    MS_ARRAY(struct track *) tracks;
    size_t ended_tracks; /* since the lowest were last dropped */
    size_t restored;     /* cohorts and blocks that came from shards */
    ms_map processes;    /* struct process_history, by the process's address */
    bool has_ended;
};

/* The plugin's state is a struct history. */
void history_subscribe(ms_instance *self, struct history *history);
/* Makes an empty one if there is none. */
struct process_history *history_of_process(struct history *history, const ms_process *process);
/* NULL if it has none. */
struct track *history_track(ms_instance *self, struct history *history, const ms_pool *pool);
void history_thin_steps(struct process_history *process, size_t limit);
/* Adds what the running processes hold. No event may follow. */
void history_end(ms_instance *self, struct history *history);
/* Drops all that is kept of a process that has ended. */
void history_forget(struct history *history, const ms_process *process);
void history_free(struct history *history);

#endif
