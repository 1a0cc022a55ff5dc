/* SPDX-License-Identifier: Apache-2.0 */
/* The collector's side of ms_probe_request(). */
#ifndef MS_CONTROL_CONTROL_H
#define MS_CONTROL_CONTROL_H

#include "host/host.h"

/* Returns whether it agreed. `*reply` stays NULL or gets text that the caller frees. */
bool ms_control_handle(struct ms_host *host, ms_process *process, const char *request,
                       char **reply);
/* Whether the request may change the folder or the plugins, which all collectors must follow. */
bool ms_control_concerns_run(const char *request);
/* Does only that part of it, for a process of another collector. */
ms_refusal ms_control_apply_to_run(struct ms_host *host, const char *request);

#endif
