/* SPDX-License-Identifier: Apache-2.0 */
/* Each pool's bytes over time, thinned as the run goes on so that every extreme survives. */
#ifndef MS_HTML_SERIES_H
#define MS_HTML_SERIES_H

#include "../../common/analyzers/analysis.h"

struct series {
    ms_table by_pool;    /* struct track */
    ms_table by_process; /* struct steps */
    ARRAY(struct track *) tracks;
    ARRAY(struct steps *) stepped;
    ARRAY(const ms_finding *) failures;
    size_t ended_tracks;
};

/* The plugin's state is a struct series. */
void series_open(ms_instance *self, void *state);
void series_forget(ms_instance *self, void *state, ms_process *process);
/* Once, at the end. The caller frees the text. */
char *series_json(struct series *series);
void series_free(struct series *series);

#endif
