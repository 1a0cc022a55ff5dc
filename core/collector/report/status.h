/* SPDX-License-Identifier: Apache-2.0 */
/* The digest of a summary that was read back from its file. */
#ifndef MS_REPORT_STATUS_H
#define MS_REPORT_STATUS_H

#include "config/node.h"

#include <jansson.h>

/* The caller releases `*summary`, also after a refusal. */
ms_refusal ms_status_load(const char *path, json_t **summary);
/* Whether the collector was to replace it later. */
bool ms_status_is_unfinished(const json_t *summary);

/* These two put a section at the top of the digest. */
void ms_status_warn(json_t *summary, const char *text);
/* Each rank's use and trend. `history` starts as an empty object, and grows with each call. */
void ms_status_add_use(json_t *summary, json_t *history);

/* To standard output. `page` may be NULL. */
void ms_status_print(const json_t *summary, const char *folder, const char *page);

#endif
