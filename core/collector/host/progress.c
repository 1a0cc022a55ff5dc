/* SPDX-License-Identifier: Apache-2.0 */
/* A line on the terminal while long work goes on. */
#include "host/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_DELAY (500 * MS_NS_PER_MS)
#define REFRESH (100 * MS_NS_PER_MS)

/* There is one terminal, however many hosts there are. */
static struct {
    uint64_t due;
    bool on_screen;
} progress;

void ms_progress(ms_instance *self, const char *what, uint64_t done, uint64_t total)
{
    struct ms_host *host = self->host;
    ms_heartbeat_tick(host->heartbeat);
    /* While the program runs, only it writes to the terminal. */
    if (!what || host->heartbeat->program_runs || host->pipeline->quiet)
        return;
    uint64_t now = ms_clock_ns(CLOCK_MONOTONIC);
    if (!progress.due)
        progress.due = now + FIRST_DELAY;
    if (now < progress.due)
        return;
    progress.due = now + REFRESH;
    if (!isatty(STDERR_FILENO))
        return;
    char *line =
        total ? ms_format("memscope: %.56s %3.0f%%", what, 100.0 * (double)done / (double)total)
              : ms_format("memscope: %.56s...", what);
    fprintf(stderr, "\r%s\033[K", ms_printable(line));
    free(line);
    progress.on_screen = true;
}

void ms_progress_clear(void)
{
    if (progress.on_screen)
        fputs("\r\033[K", stderr);
    progress.on_screen = false;
}
