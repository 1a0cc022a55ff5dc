/* SPDX-License-Identifier: Apache-2.0 */
/* Writes summary.json. A reader always finds a whole file. */
#include "host/files.h"
#include "report/builder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_NAMED_FILES 3

/* That of the host, or with no host `summary`. */
static ms_refusal write_summary(struct ms_folder *folder, struct ms_host *host,
                                const json_t *summary)
{
    ms_folder_begin_drafts(folder);
    int fd = ms_folder_create_file(folder, MS_SUMMARY_NAME, NULL);
    bool written = fd >= 0;
    if (written) {
        FILE *file = ms_checked(fdopen(fd, "w"));
        char buffer[1 << 16];
        setvbuf(file, buffer, _IOFBF, sizeof buffer);
        if (host)
            ms_summary_print(host, file);
        else
            json_dumpf(summary, file, MS_JSON_STYLE);
        written = !ferror(file);
        written &= fclose(file) == 0;
    }
    if (ms_folder_end_drafts(folder, written) && written)
        return NULL;
    return fd < 0 ? ms_format("cannot create %s/" MS_SUMMARY_NAME ": %s", folder->path,
                              strerror(errno))
                  : ms_format("cannot write " MS_SUMMARY_NAME ": %s", strerror(errno));
}

static bool is_in_every_run(const struct ms_folder *folder, const char *name)
{
    return !strcmp(name, folder->page ?: "") || !strcmp(name, MS_SUMMARY_NAME) ||
           !strcmp(name, MS_RESULTS_NAME) || ms_starts_with(name, MS_RECORDING_NAME);
}

/* The other files that are not empty, with their sizes, as a dump can be huge. Or NULL. */
static char *other_files(const struct ms_folder *folder)
{
    char *text = NULL;
    size_t count = 0;
    for (size_t at = 0; at < folder->names.count; at++) {
        const char *name = folder->names.items[at];
        struct stat status;
        if (!is_in_every_run(folder, name) && fstatat(folder->fd, name, &status, 0) == 0 &&
            status.st_size && ++count <= MAX_NAMED_FILES)
            ms_append(&text, ", ", "%s (%s)", name, MS_BYTES((uint64_t)status.st_size));
    }
    if (count > MAX_NAMED_FILES)
        ms_append(&text, " ", "(+%zu more)", count - MAX_NAMED_FILES);
    return text;
}

void ms_report_write(struct ms_host *host)
{
    struct ms_folder *folder = ms_host_folder(host);
    if (!folder->path)
        return;
    const json_t *summary = ms_summary_document(host);
    ms_refusal fault = write_summary(folder, host, NULL);
    if (fault)
        ms_fail(ms_host_core(host), "%s", fault);
    free(fault);
    ms_progress_clear();
    /* A reader of standard error may take its time. */
    atomic_store(&ms_host_heartbeat(host)->done, true);
    if (ms_host_pipeline(host)->quiet)
        return;
    char *others = other_files(folder);
    ms_digest_print(stderr, json_object_get(summary, "report"), folder->path, folder->page, others);
    free(others);
}

ms_refusal ms_report_refresh(struct ms_host *host)
{
    ms_host_refresh_sinks(host);
    return write_summary(ms_host_folder(host), host, NULL);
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
    ms_refusal fault = write_summary(&folder, NULL, summary);
    if (fault)
        ms_error("%s", fault);
    free(fault);
    json_decref(summary);
    ms_folder_free(&folder);
}
