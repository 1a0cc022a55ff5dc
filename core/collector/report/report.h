/* SPDX-License-Identifier: Apache-2.0 */
/* What every run ends with. All of it draws on one document, that of summary.json. */
#ifndef MS_REPORT_REPORT_H
#define MS_REPORT_REPORT_H

#include "host/host.h"

/* Ends the run, applies fail_on, writes the reports and frees the host. Returns 0 or an ms_status.
 */
int ms_run_finish(struct ms_host *host);

/* For a run whose collector is gone: a summary.json that is marked incomplete, and says why. */
void ms_report_write_lost(const struct ms_vitals *vitals, const char *cause);

#endif
