/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/running.h"

#include "capture/contact.h"
#include "config/capture.h"
#include "config/folders.h"
#include "report/report.h"
#include "report/status.h"
#include "wire/protocol.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define WATCH_INTERVAL (2 * MS_NS_PER_SECOND)
/* A large job is asked less often: the pause is so many times as long as the answer took. */
#define WATCH_PAUSE_FACTOR 10
#define CLEAR_SCREEN "\033[H\033[J"

/* If `latest` points at a replay while a job runs, the user means the job. */
static char *latest_run(const char *parent)
{
    char *latest = ms_format("%s/latest", parent);
    char name[NAME_MAX + 1] = "";
    if (readlink(latest, name, sizeof name - 1) <= 0 || strchr(name, '/'))
        return latest;
    free(latest);
    struct dirent **entries = NULL;
    bool replayed = ms_has_suffix(name, "-replay");
    int count = replayed ? scandir(parent, &entries, NULL, alphasort) : 0;
    char *run = ms_format("%s/%s", parent, name);
    for (int at = 0; at < count; at++) {
        char *other = ms_format("%s/%s", parent, entries[at]->d_name);
        bool running = entries[at]->d_name[0] != '.' && ms_contact_is_running(other);
        free(running ? run : other);
        run = running ? other : run;
        free(entries[at]);
    }
    free(entries);
    return run;
}

static bool has_entry(const char *folder, const char *name)
{
    char *path = ms_format("%s/%s", folder, name);
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

/* `given` is a run's folder, the folder of runs, or NULL. `latest` is resolved once. */
static ms_refusal find_run(const char *given, char **folder)
{
    char *path = ms_format("%s", given ?: MS_DEFAULT_OUTPUT "/latest");
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
        path[--length] = '\0';
    struct stat status;
    int cause = stat(path, &status) != 0 ? errno : S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
    ms_refusal refusal =
        cause ? ms_format("there is no run in %s: %s", path, strerror(cause)) : NULL;
    char *slash = strrchr(path, '/');
    bool names_latest = slash && strcmp(slash, "/latest") == 0;
    if (names_latest)
        *slash = '\0';
    *folder = names_latest || has_entry(path, "latest") ? latest_run(path) : ms_format("%s", path);
    free(path);
    return refusal;
}

static int is_page(const struct dirent *entry)
{
    return ms_has_suffix(entry->d_name, ".html");
}

static void print_digest(const json_t *summary, const char *folder)
{
    struct dirent **pages = NULL;
    int count = scandir(folder, &pages, is_page, alphasort);
    ms_status_print(summary, folder, count > 0 ? pages[0]->d_name : NULL);
    for (int at = 0; at < count; at++)
        free(pages[at]);
    free(pages);
}

/* `cause` may be NULL. */
static void warn_of_age(json_t *summary, const char *path, const char *cause)
{
    struct stat status = {0};
    struct tm local;
    char stamp[32] = "";
    stat(path, &status);
    strftime(stamp, sizeof stamp, "%F %T", localtime_r(&status.st_mtime, &local));
    char *text =
        ms_format("This report is from %s. %s%s.", stamp, cause ? "There is no newer one, as " : "",
                  cause ?: "memscope was killed since, or runs on another host");
    ms_status_warn(summary, text);
    free(text);
}

/* With `history`, it is one frame of --watch. `*runs` says whether another can follow. */
static ms_refusal show_status(const char *folder, json_t *history, bool *runs)
{
    char *text;
    enum ms_answer answer = ms_contact_ask(folder, MS_REPORT_REQUEST, &text);
    if (answer == MS_FORBIDDEN)
        return text;
    *runs = answer != MS_NOT_RUNNING;
    char *path = ms_format("%s/" MS_SUMMARY_NAME, folder);
    json_t *summary = NULL;
    ms_refusal refusal = access(path, F_OK) == 0 ? ms_status_load(path, &summary)
                         : answer == MS_REFUSED
                             ? ms_format("%s", text)
                             : ms_format("%s has no running job and no summary", folder);
    if (!refusal) {
        if (history && *runs)
            ms_status_add_use(summary, history);
        if (answer != MS_AGREED && ms_status_is_unfinished(summary))
            warn_of_age(summary, path, text);
        if (history)
            fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : "\n", stdout);
        print_digest(summary, folder);
    }
    json_decref(summary);
    free(path);
    free(text);
    return refusal;
}

ms_refusal ms_command_status(const struct ms_arguments *arguments)
{
    char *folder;
    ms_refusal refusal = find_run(arguments->operands.items[0], &folder);
    json_t *history = ms_arguments_last(arguments, MS_FLAG_WATCH) ? json_object() : NULL;
    for (bool runs = true; !refusal && runs;) {
        uint64_t start = ms_clock_ns(CLOCK_MONOTONIC);
        refusal = show_status(folder, history, &runs);
        runs = runs && !refusal && history && fflush(stdout) == 0;
        uint64_t pause =
            MAX(WATCH_INTERVAL, (ms_clock_ns(CLOCK_MONOTONIC) - start) * WATCH_PAUSE_FACTOR);
        if (runs)
            nanosleep(&(struct timespec){(time_t)(pause / MS_NS_PER_SECOND),
                                         (long)(pause % MS_NS_PER_SECOND)},
                      NULL);
    }
    json_decref(history);
    free(folder);
    return refusal;
}

static ms_refusal read_control(const struct ms_arguments *arguments, uint32_t *control)
{
    const char *action = arguments->operands.items[arguments->operands.count - 1];
    if (strcmp(action, "start") != 0 && strcmp(action, "stop") != 0)
        return ms_format("control takes start or stop, not '%.80s'", action);
    struct ms_settings given = {0};
    const struct ms_node *flags = arguments->flags[MS_FLAG_CAPTURE];
    for (size_t at = 0; at < flags->count; at++) {
        const struct ms_node *flag = flags->items[at];
        struct ms_node key = ms_node_of_flag(flag->origin, flag->origin + strlen("--"));
        if (strcmp(key.text, "events") != 0 && strcmp(key.text, "level") != 0)
            return ms_format("control does not take %s", flag->origin);
        ms_refusal refusal = ms_settings_parse(&given, &key, flag);
        if (refusal)
            return refusal;
    }
    if (given.events & MS_EVENTS_TRACEBACK)
        return ms_format("control cannot turn on traceback; give it when the job starts");
    *control = (strcmp(action, "stop") == 0 ? MS_CONTROL_STOP : 0) |
               (given.events_given ? MS_CONTROL_HAS_EVENTS | given.events : 0) |
               given.levels << MS_CONTROL_LEVELS_SHIFT;
    return NULL;
}

ms_refusal ms_command_control(const struct ms_arguments *arguments)
{
    uint32_t control = 0;
    char *folder = NULL, *text = NULL;
    const char *run = arguments->operands.count > 1 ? arguments->operands.items[0] : NULL;
    ms_refusal refusal = read_control(arguments, &control) ?: find_run(run, &folder);
    if (!refusal) {
        char *request = ms_format(MS_WINDOW_REQUEST "%" PRIu32, control);
        enum ms_answer answer = ms_contact_ask(folder, request, &text);
        if (answer == MS_AGREED)
            printf("The capture window is %s.\n", control & MS_CONTROL_STOP ? "closed" : "open");
        else
            refusal = text ? ms_format("%s", text)
                           : ms_format("the job of %s has ended, or runs on another host", folder);
        free(request);
    }
    free(text);
    free(folder);
    return refusal;
}
