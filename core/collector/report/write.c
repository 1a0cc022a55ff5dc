/* SPDX-License-Identifier: Apache-2.0 */
/* Writes summary.json. A reader always finds a whole file. */
#include "report/builder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define JSON_STYLE (JSON_INDENT(1) | JSON_REAL_PRECISION(12))

struct output {
    FILE *file;
    ms_instance *core; /* or NULL */
};

static int put_json(const char *bytes, size_t size, void *context)
{
    const struct output *output = context;
    if (*bytes == '{' && output->core)
        ms_progress(output->core, "writing " MS_SUMMARY_NAME, 0, 0);
    return fwrite_unlocked(bytes, 1, size, output->file) == size ? 0 : -1;
}

static ms_refusal write_summary(struct ms_folder *folder, const json_t *summary, ms_instance *core)
{
    ms_folder_begin_drafts(folder);
    int fd = ms_folder_create_file(folder, MS_SUMMARY_NAME, NULL);
    bool written = fd >= 0;
    if (written) {
        struct output output = {ms_checked(fdopen(fd, "w")), core};
        written = json_dump_callback(summary, put_json, &output, JSON_STYLE) == 0 &&
                  fputc('\n', output.file) != EOF;
        written &= fclose(output.file) == 0;
    }
    if (ms_folder_end_drafts(folder, written) && written)
        return NULL;
    return fd < 0 ? ms_format("cannot create %s/" MS_SUMMARY_NAME ": %s", folder->path,
                              strerror(errno))
                  : ms_format("cannot write " MS_SUMMARY_NAME ": %s", strerror(errno));
}

void ms_report_write(struct ms_host *host)
{
    struct ms_folder *folder = ms_host_folder(host);
    if (!folder->path)
        return;
    const json_t *summary = ms_summary_document(host);
    ms_refusal fault = write_summary(folder, summary, ms_host_core(host));
    if (fault)
        ms_fail(ms_host_core(host), "%s", fault);
    free(fault);
    ms_progress_clear();
    /* A reader of standard error may take its time. */
    atomic_store(&ms_host_heartbeat(host)->done, true);
    if (!ms_host_pipeline(host)->quiet)
        ms_digest_print(stderr, json_object_get(summary, "report"), folder->path, folder->page);
}

ms_refusal ms_report_refresh(struct ms_host *host)
{
    ms_host_refresh_sinks(host);
    return write_summary(ms_host_folder(host), ms_summary_document(host), ms_host_core(host));
}

/* The last refreshed summary is worth more than an empty one. */
static json_t *summary_before_loss(const struct ms_folder *folder,
                                   const struct ms_heartbeat *heartbeat)
{
    int fd = openat(folder->fd, MS_SUMMARY_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    FILE *file = fd >= 0 ? fdopen(fd, "r") : NULL;
    json_t *summary = file ? json_loadf(file, 0, NULL) : NULL;
    if (file)
        fclose(file);
    if (json_is_array(json_object_get(summary, "notices")))
        return summary;
    json_decref(summary);
    return json_pack("{s{so si} s[] s[] s[] s[]}", "capture", "events",
                     ms_json_count(atomic_load(&heartbeat->events)), "lost", 0, "processes",
                     "pools", "findings", "notices");
}

void ms_report_write_lost(const struct ms_heartbeat *heartbeat, const char *cause)
{
    struct ms_folder folder = {
        .path = ms_format("%.*s", (int)sizeof heartbeat->folder, heartbeat->folder)};
    folder.fd = open(folder.path, O_DIRECTORY | O_CLOEXEC);
    json_t *summary = summary_before_loss(&folder, heartbeat);
    json_object_set_new(json_object_get(summary, "capture"), "complete", json_false());
    json_array_insert_new(json_object_get(summary, "notices"), 0,
                          json_pack("{ss so si sn}", "topic", "loss", "message",
                                    ms_json_text(ms_utf8_copy(cause, strlen(cause))), "count", 1,
                                    "pid"));
    ms_refusal fault = write_summary(&folder, summary, NULL);
    if (fault)
        ms_error("%s", fault);
    free(fault);
    json_decref(summary);
    ms_folder_free(&folder);
}
