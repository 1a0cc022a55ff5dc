/* SPDX-License-Identifier: Apache-2.0 */
/* What plugins have to tell the user, as plain data. */
#ifndef MS_HOST_RESULTS_H
#define MS_HOST_RESULTS_H

#include <memscope/plugin.h>

#define MS_AFTER_ALL_EVENTS UINT64_MAX

/* When a result was made, by which those of several shards are put in order. */
struct ms_stamp {
    uint64_t time; /* MS_AFTER_ALL_EVENTS in the report of the whole run */
    uint64_t edition;
};

/* The host's own copy of a finding and all that it points to. */
struct ms_result {
    ms_finding finding;
    const ms_chart *charts;
    size_t chart_count;
    struct ms_stamp stamp;
    bool intended; /* the job meant it to happen: it answers no question and fails no gate */
};

/* Something that was not seen, or went wrong. Equal ones are counted, not repeated. */
struct ms_notice_count {
    const ms_name *topic;
    const ms_name *text;
    const ms_process *process; /* the first that it concerned, or NULL */
    uint64_t count;
    struct ms_stamp stamp;
};

struct ms_results {
    MS_ARRAY(struct ms_result *) findings;
    MS_ARRAY(struct ms_notice_count) notices;
    size_t borrowed;  /* this many of the first findings belong to the final results */
    uint64_t edition; /* rises with each change */
    uint64_t lost;
    uint64_t shards_started; /* by the first collectors of live runs */
    uint64_t shards_found;
    bool incomplete;
    bool failed; /* a plugin or the core could not do its work */
    bool reporting_run;
    bool finished; /* every plugin has had its last chance to report */
    bool frozen;   /* the job runs on, but no further event comes to this copy of the state */
};

/* The text of the first notice of the topic, or NULL. */
const char *ms_notice_find(const struct ms_results *results, const char *topic);
/* Whether notices of this topic explain a failed exit status. */
bool ms_notice_is_severe(const char *topic);
void ms_results_free(struct ms_results *results);

#endif
