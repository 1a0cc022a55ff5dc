/* SPDX-License-Identifier: Apache-2.0 */
/* A line on the terminal while long work goes on. */
#include "host/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_DELAY (500 * MS_NS_PER_MS)
#define REFRESH (100 * MS_NS_PER_MS)

void ms_progress(ms_instance *self, const char *what, uint64_t done, uint64_t total)
{
    struct ms_host *host = self->host;
    ms_vitals_beat(host->vitals);
    /* While the program runs, the terminal is its own. */
    if (!what || host->program_runs || host->pipeline->quiet)
        return;
    uint64_t now = ms_clock_ns(CLOCK_MONOTONIC);
    if (!host->progress_due)
        host->progress_due = now + FIRST_DELAY;
    if (now < host->progress_due)
        return;
    host->progress_due = now + REFRESH;
    if (!isatty(STDERR_FILENO))
        return;
    char *line =
        total ? ms_format("memscope: %.56s %3.0f%%", what, 100.0 * (double)done / (double)total)
              : ms_format("memscope: %.56s...", what);
    fprintf(stderr, "\r%s\033[K", ms_printable(line));
    free(line);
    host->progress_on_screen = true;
}

void ms_progress_clear(struct ms_host *host)
{
    if (host->progress_on_screen)
        fputs("\r\033[K", stderr);
    host->progress_on_screen = false;
}
