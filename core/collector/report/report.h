/* SPDX-License-Identifier: Apache-2.0 */
/* What every run ends with. All of it draws on one document, that of summary.json. */
#ifndef MS_REPORT_REPORT_H
#define MS_REPORT_REPORT_H

#include "host/host.h"

#define MS_SUMMARY_NAME "summary.json"
#define MS_JSON_STYLE (JSON_INDENT(1) | JSON_REAL_PRECISION(12))

/* The text of summary.json as it stands. */
void ms_summary_print(struct ms_host *host, FILE *to);

/* Applies fail_on, writes the last reports and frees the host. Returns 0 or an ms_status. */
int ms_run_finish(struct ms_host *host);

/* For a run whose collector is gone: a summary.json that is marked incomplete, and says why. */
void ms_report_write_lost(const struct ms_heartbeat *heartbeat, const char *cause);

/* After ms_host_freeze(): replaces summary.json, and the files of the sinks that can refresh. */
ms_refusal ms_report_refresh(struct ms_host *host);

/* Urgent findings, by a hash of what they are about. */
struct ms_sightings {
    struct ms_sighting {
        uint64_t key;
        uint64_t time; /* of the first of the successive reports that had the finding */
    } items[8];
    size_t count;
};

/* What one report of a running job passes to the next. It starts zeroed. */
struct ms_announced {
    struct ms_sightings unconfirmed;
    struct ms_sightings printed;
};

/* Prints each urgent finding that the report before had too, unless it was printed then. */
void ms_report_announce(struct ms_host *host, struct ms_announced *announced);

/* The question that findings of the kind answer, whichever plugin asks it; or NULL. */
const ms_question *ms_question_of_kind(const ms_instance *core, const char *kind);

#endif
