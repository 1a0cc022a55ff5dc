/* SPDX-License-Identifier: Apache-2.0 */
/* The history as JSON, which page/data.js reads. */
#ifndef MS_HTML_DATA_H
#define MS_HTML_DATA_H

#include "history.h"

/*
 * Covers the pools that `report` lists, and thins the history until it fits in `room` bytes. No
 * event may follow. The caller frees the text.
 */
char *history_json(ms_instance *self, struct history *history, const char *report, size_t room);

#endif
