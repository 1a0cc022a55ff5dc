/* SPDX-License-Identifier: Apache-2.0 */
/* What every run ends with. All of it draws on one document, that of summary.json. */
#ifndef MS_REPORT_REPORT_H
#define MS_REPORT_REPORT_H

#include "host/host.h"

/* Applies fail_on: reports pools over the peak budget, prints what matched, and says if any did. */
bool ms_gate_judge(struct ms_host *host);

/* Writes summary.json and prints the digest. */
void ms_report_write(struct ms_host *host);

/* For a run whose collector is gone: a summary.json that is marked incomplete, and says why. */
void ms_report_write_lost(const struct ms_vitals *vitals, const char *cause);

void ms_summary_free(struct ms_host *host);

#endif
