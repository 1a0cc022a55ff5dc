/* SPDX-License-Identifier: Apache-2.0 */
/* Writes the figures of the summary as metrics, for node_exporter's textfile collector. */
#include "metric.h"

#include <memscope/plugin.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct prometheus {
    const char *path;
    const char *run;
    int64_t max_series;
};

enum {
    RUNNING,
    COMPLETE,
    USED,
    RESERVED,
    PEAK,
    OWNER_USED,
    OWNER_PEAK,
    LEAK_PER_SECOND,
    LEAK_PER_STEP,
    UNTIL_FULL,
    METRIC_COUNT
};

static const struct metric no_values[METRIC_COUNT] = {
    [RUNNING] = {"running", "1 until the job has ended."},
    [COMPLETE] = {"capture_complete", "1 unless events were lost."},
    [USED] = {"pool_used_bytes", "Live blocks. Pools nest, so do not add different ones."},
    [RESERVED] = {"pool_reserved_bytes", "Live blocks and cache, of a pool that reports them."},
    [PEAK] = {"pool_peak_bytes", "The highest use by one process so far.", LARGEST},
    [OWNER_USED] = {"owner_used_bytes", "What an owner holds of a device."},
    [OWNER_PEAK] = {"owner_peak_bytes", "What an owner held at the device's peak.", LARGEST},
    [LEAK_PER_SECOND] = {"leak_bytes_per_second",
                         "The total rate of the leaks that are measured per second."},
    [LEAK_PER_STEP] = {"leak_bytes_per_step",
                       "The total rate of the leaks that are measured per step."},
    [UNTIL_FULL] = {"time_until_full_seconds", "When growth fills the device or the container.",
                    SMALLEST},
};

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool has_text(const json_t *object, const char *key, const char *text)
{
    return strcmp(text_at(object, key) ?: "", text) == 0;
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* Process ids come and go, so they make no label. */
static char *labels_of(const json_t *item)
{
    char *labels = NULL, rank[16] = "";
    if (json_is_integer(json_object_get(item, "rank")))
        snprintf(rank, sizeof rank, "%d", (int)number_at(item, "rank"));
    label_add(&labels, "host", text_at(item, "host"));
    label_add(&labels, "rank", rank);
    label_add(&labels, "device", text_at(item, "device"));
    label_add(&labels, "pool", text_at(item, "pool"));
    return labels;
}

static bool process_runs(const json_t *summary, const json_t *item)
{
    const json_t *processes = json_object_get(summary, "processes");
    return has_text(json_array_get(processes, (size_t)number_at(item, "process")), "ending",
                    "running");
}

static void add_pool(struct metric *metrics, const json_t *pool, bool runs)
{
    char *labels = labels_of(pool);
    metric_add(&metrics[USED], labels, runs ? number_at(pool, "live_bytes") : 0);
    if (number_at(pool, "peak_reserved_bytes") > 0)
        metric_add(&metrics[RESERVED], labels, runs ? number_at(pool, "reserved_bytes") : 0);
    metric_add(&metrics[PEAK], labels, number_at(pool, "peak_bytes"));
    free(labels);
}

static void add_detail(struct metric *metric, const char *labels, const json_t *finding,
                       const char *key)
{
    const json_t *value = json_object_get(json_object_get(finding, "details"), key);
    if (json_is_number(value))
        metric_add(metric, labels, json_number_value(value));
}

static void add_finding(struct metric *metrics, const json_t *finding, bool runs, bool job_runs)
{
    char *labels = labels_of(finding);
    if (has_text(finding, "topic", MS_TOPIC_OWNERS) && text_at(finding, "subject")) {
        label_add(&labels, "owner", text_at(finding, "subject"));
        metric_add(&metrics[OWNER_USED], labels,
                   runs ? number_at(json_object_get(finding, "details"), MS_OWNER_END_BYTES) : 0);
        metric_add(&metrics[OWNER_PEAK], labels, number_at(finding, "bytes"));
    }
    if (runs)
        add_detail(&metrics[UNTIL_FULL], labels, finding, "seconds_until_full");
    if (has_text(finding, "kind", "leak") && (runs || !job_runs)) {
        label_add(&labels, "owner", text_at(json_object_get(finding, "details"), "owner"));
        add_detail(&metrics[LEAK_PER_SECOND], labels, finding, "bytes_per_second");
        add_detail(&metrics[LEAK_PER_STEP], labels, finding, "bytes_per_step");
    }
    free(labels);
}

static void gather(struct metric *metrics, const json_t *summary)
{
    const json_t *capture = json_object_get(summary, "capture");
    bool job_runs = json_is_true(json_object_get(capture, "running"));
    metric_add(&metrics[RUNNING], NULL, job_runs);
    metric_add(&metrics[COMPLETE], NULL, json_is_true(json_object_get(capture, "complete")));
    size_t at;
    const json_t *item;
    json_array_foreach(json_object_get(summary, "pools"), at, item)
    {
        add_pool(metrics, item, process_runs(summary, item));
    }
    json_array_foreach(json_object_get(summary, "findings"), at, item)
    {
        add_finding(metrics, item, process_runs(summary, item), job_runs);
    }
}

/* Closes `fd`. False on an error, with errno. */
static bool write_metrics(ms_instance *self, const struct prometheus *sink, int fd)
{
    FILE *file = fdopen(fd, "w");
    if (!file)
        return false;
    struct metric metrics[METRIC_COUNT];
    memcpy(metrics, no_values, sizeof metrics);
    json_t *summary = json_loads(ms_summary(self), 0, NULL);
    gather(metrics, summary);
    json_decref(summary);
    char *common = NULL;
    label_add(&common, "run", sink->run);
    for (size_t at = 0; at < METRIC_COUNT; at++)
        metric_write(&metrics[at], file, common, (size_t)sink->max_series);
    free(common);
    bool written = !ferror(file);
    return fclose(file) == 0 && written;
}

/* The exporter runs as another user, so this file follows the umask. */
static void replace_file(ms_instance *self, const struct prometheus *sink, bool only_try)
{
    char *draft = ms_format("%s.part", sink->path);
    unlink(draft);
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    bool done = fd >= 0 && (only_try ? close(fd) == 0
                                     : write_metrics(self, sink, fd) && !rename(draft, sink->path));
    if (!done)
        ms_fail(self, "cannot write %s: %s", sink->path, strerror(errno));
    unlink(draft);
    free(draft);
}

static void check_path(ms_instance *self, void *state)
{
    const struct prometheus *sink = state;
    if (sink->path)
        replace_file(self, sink, true);
}

static void refresh(ms_instance *self, void *state)
{
    const struct prometheus *sink = state;
    if (sink->path) {
        replace_file(self, sink, false);
        return;
    }
    int fd = ms_output_create(self, "memscope.prom", NULL);
    if (fd >= 0 && !write_metrics(self, sink, fd))
        ms_fail(self, "cannot write memscope.prom: %s", strerror(errno));
}

static const ms_option options[] = {
    {"path", MS_OPTION_TEXT, offsetof(struct prometheus, path),
     .help = "a .prom file in the exporter's folder, in place of the one in the run's folder"},
    {"run", MS_OPTION_TEXT, offsetof(struct prometheus, run),
     .help = "the value of a label `run`, which tells the jobs of one host apart"},
    {"max_series", MS_OPTION_INTEGER, offsetof(struct prometheus, max_series), "500",
     "the most series of one metric; the smallest are combined", 1, 100000},
    {0},
};

MS_PLUGIN(.name = "prometheus", .help = "use, reserve and leak rates as metrics, memscope.prom",
          .role = MS_SINK, .flags = MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct prometheus), .options = options, .open = check_path,
          .refresh = refresh);
