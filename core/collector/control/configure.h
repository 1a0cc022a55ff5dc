/* SPDX-License-Identifier: Apache-2.0 */
/* Changes a running pipeline as the program asks. */
#ifndef MS_CONTROL_CONFIGURE_H
#define MS_CONTROL_CONFIGURE_H

#include "host/host.h"

/*
 * `lines` holds `key=value` lines: keys of `capture`, for the process, and `analysis`,
 * `data_format`, `watch` and `output`, for the run. A wrong key or value changes nothing.
 * `process` may be NULL.
 */
ms_refusal ms_configure(struct ms_host *host, ms_process *process, const char *lines);

/* Adds the analyzer, unless it is running. */
ms_refusal ms_configure_analyzer(struct ms_host *host, const char *name);

#endif
