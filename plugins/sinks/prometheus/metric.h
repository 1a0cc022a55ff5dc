/* SPDX-License-Identifier: Apache-2.0 */
/* One gauge of Prometheus's text format, with a bounded number of series. */
#ifndef PROMETHEUS_METRIC_H
#define PROMETHEUS_METRIC_H

#include <jansson.h>
#include <stdio.h>

/* What becomes of two values with the same labels. */
enum combination { SUM, LARGEST, SMALLEST };

struct metric {
    const char *name; /* after memscope_ */
    const char *help;
    enum combination combination;
    json_t *values; /* by the text of their labels */
};

/* Appends a label to `*labels`, which starts as NULL, unless the value is NULL or empty. */
void label_add(char **labels, const char *name, const char *value);

void metric_add(struct metric *metric, const char *labels, double value);
/*
 * Writes the most notable series, and combines the rest into one with the label overflow="true".
 * `common` holds labels for all of them, or is NULL. Frees the values.
 */
void metric_write(struct metric *metric, FILE *file, const char *common, size_t max_series);

#endif
