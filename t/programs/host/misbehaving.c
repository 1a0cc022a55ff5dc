/* SPDX-License-Identifier: Apache-2.0 */
/* Programs that stop in mid-record, write over memscope's memory, or wait for signals. */
#include "scenario.h"

#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static void *map_for_ever(void *unused UNUSED)
{
    for (;;)
        munmap(NULL, 1); /* mostly time in the probe, and no lock of malloc's */
    return NULL;
}

static void halt_thread(int signal)
{
    if (signal == SIGUSR1)
        syscall(SYS_exit, 0); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
    for (;;)
        pause();
}

static void halted_threads(char **arguments UNUSED)
{
    signal(SIGUSR1, halt_thread);
    signal(SIGUSR2, halt_thread);
    for (int round = 0; round < 60; round++) {
        pthread_t thread = start_thread(map_for_ever, NULL);
        usleep(1000);
        pthread_kill(thread, round % 2 ? SIGUSR1 : SIGUSR2);
        churn(1000);
    }
    keep(10);
}

static unsigned char *find_rings(void)
{
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps) && !strstr(line, "memscope-rings"))
        continue;
    REQUIRE(strstr(line, "memscope-rings"));
    fclose(maps);
    return (unsigned char *)strtoul(line, NULL, 16);
}

/* The argument is a seed. It hits the counters, the positions and the first ring. */
static void scribbling(char **arguments)
{
    unsigned seed = (unsigned)strtoul(arguments[0], NULL, 10);
    unsigned char *rings = find_rings();
    for (int round = 0; round < 200; round++) {
        churn(500);
        size_t reach = round % 2 ? 512 : 1200 * 1024;
        size_t start = (size_t)rand_r(&seed) % reach;
        for (size_t at = 0, length = (size_t)rand_r(&seed) % (reach / 8); at < length; at++)
            rings[start + at] = (unsigned char)(seed % 3 ? rand_r(&seed) : 0);
    }
    churn(100000);
}

/* Prints each signal that it gets, until SIGTERM. */
static void waiting_for_signals(char **arguments UNUSED)
{
    static const int awaited[] = {SIGINT, SIGHUP, SIGUSR1, SIGWINCH, SIGCONT, SIGTERM};
    sigset_t set;
    sigemptyset(&set);
    for (size_t at = 0; at < sizeof awaited / sizeof *awaited; at++)
        sigaddset(&set, awaited[at]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    keep(1000);
    printf("ready %d\n", getpid());
    for (int signal; sigwait(&set, &signal) == 0 && signal != SIGTERM;)
        printf("got %d\n", signal);
}

/* Leaks a block every 2 ms, and prints a line at each hundred. */
static void leaking(char **arguments UNUSED)
{
    for (int count = 1;; count++) {
        keep(1);
        usleep(2000);
        if (count % 100 == 0)
            printf("%d\n", count);
    }
}

SCENARIO_MAIN(SCENARIO(halted_threads), SCENARIO(scribbling), SCENARIO(waiting_for_signals),
              SCENARIO(leaking))
