/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Linked into the command when it has AddressSanitizer. Unlike libc's, that allocator is not safe
 * to fork in gcc 12: the child waits for ever for a lock that another thread held. A thread that
 * sleeps holds none, so a fork waits until all others do.
 */
#include <glob.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

enum { PAUSE_US = 200, MAX_PAUSES = 10000 };

static bool is_awake(const char *stat_path)
{
    FILE *file = fopen(stat_path, "re");
    if (!file)
        return false;
    char state = 'S';
    bool is_read = fscanf(file, "%*[^)]) %c", &state) == 1;
    fclose(file);
    return is_read && state != 'S';
}

static size_t count_awake_threads(void)
{
    glob_t threads;
    size_t count = 0;
    if (glob("/proc/self/task/*/stat", GLOB_NOSORT, NULL, &threads) != 0)
        return 0;
    for (size_t at = 0; at < threads.gl_pathc; at++)
        count += is_awake(threads.gl_pathv[at]);
    globfree(&threads);
    return count;
}

static void wait_for_other_threads(void)
{
    for (int pauses = 0; pauses < MAX_PAUSES && count_awake_threads() > 1; pauses++)
        usleep(PAUSE_US);
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(wait_for_other_threads, NULL, NULL);
}
