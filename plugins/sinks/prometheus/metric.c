/* SPDX-License-Identifier: Apache-2.0 */
#include "metric.h"

#include <memscope/util.h>

#include <stdlib.h>
#include <string.h>

#define MAX_VALUE_BYTES 128

struct series {
    const char *labels;
    double value;
    double weight;
};

void label_add(char **labels, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    char *valid = ms_utf8_copy(value, strnlen(value, MAX_VALUE_BYTES));
    char *escaped = ms_alloc(2 * strlen(valid) + 1, 1), *to = escaped;
    for (const char *from = valid; *from; from++) {
        if (strchr("\\\"\n", *from))
            *to++ = '\\';
        *to++ = (char)(*from == '\n' ? 'n' : *from);
    }
    ms_append(labels, ",", "%s=\"%s\"", name, escaped);
    free(escaped);
    free(valid);
}

static double combine(const struct metric *metric, double a, double b)
{
    if (metric->combination == SUM)
        return a + b;
    return (a > b) == (metric->combination == LARGEST) ? a : b;
}

void metric_add(struct metric *metric, const char *labels, double value)
{
    metric->values = metric->values ?: json_object();
    const json_t *known = json_object_get(metric->values, labels ?: "");
    json_object_set_new(metric->values, labels ?: "",
                        json_real(known ? combine(metric, json_real_value(known), value) : value));
}

static int heaviest_first(const void *left, const void *right)
{
    const struct series *a = left, *b = right;
    return MS_ORDER(b->weight, a->weight) ?: strcmp(a->labels, b->labels);
}

static void write_series(const struct metric *metric, FILE *file, const char *common,
                         struct series series)
{
    char *labels = common ? ms_format("%s", common) : NULL;
    if (*series.labels)
        ms_append(&labels, ",", "%s", series.labels);
    if (labels)
        fprintf(file, "memscope_%s{%s} %.15g\n", metric->name, labels, series.value);
    else
        fprintf(file, "memscope_%s %.15g\n", metric->name, series.value);
    free(labels);
}

void metric_write(struct metric *metric, FILE *file, const char *common, size_t max_series)
{
    MS_ARRAY(struct series) all = {0};
    const char *labels;
    json_t *value;
    json_object_foreach(metric->values, labels, value)
    {
        double number = json_real_value(value);
        *MS_ARRAY_PUSH(all) =
            (struct series){labels, number, metric->combination == SMALLEST ? -number : number};
    }
    if (all.count > max_series) {
        MS_ARRAY_SORT(all, heaviest_first);
        struct series *rest = &all.items[max_series - 1];
        rest->labels = "overflow=\"true\"";
        while (all.count > max_series)
            rest->value = combine(metric, rest->value, all.items[--all.count].value);
    }
    if (all.count)
        fprintf(file, "# HELP memscope_%s %s\n# TYPE memscope_%s gauge\n", metric->name,
                metric->help, metric->name);
    for (size_t at = 0; at < all.count; at++)
        write_series(metric, file, common, all.items[at]);
    free(all.items);
    json_decref(metric->values);
}
