/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A sink that writes its process id and its count of sockets to state.txt. While the job runs, the
 * file named by `orders` can make its refresh crash, exit, or wait until that file is gone.
 */
#include <memscope/plugin.h>

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct refreshing {
    const char *orders;
    pid_t collector;
};

static void start(ms_instance *self, void *state)
{
    (void)self;
    ((struct refreshing *)state)->collector = getpid();
}

static void obey(const char *path)
{
    char order[16] = "";
    int fd = open(path, O_RDWR);
    if (fd < 0 || read(fd, order, sizeof order - 1) <= 0)
        return;
    dprintf(fd, " %d\n", getpid());
    if (strcmp(order, "crash") == 0)
        raise(SIGSEGV);
    if (strcmp(order, "exit") == 0)
        _exit(1);
    while (strcmp(order, "wait") == 0 && access(path, F_OK) == 0)
        usleep(10000);
}

static void refresh(ms_instance *self, void *state)
{
    const struct refreshing *my = state;
    int sockets = 0;
    struct stat status;
    for (int fd = 0; fd < 256; fd++)
        sockets += fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode);
    int file = ms_output_create(self, "state.txt", NULL);
    dprintf(file, "%s", getpid() == my->collector ? "final" : "running");
    if (my->orders && getpid() != my->collector)
        obey(my->orders);
    dprintf(file, " %d %d\n", my->collector, sockets);
    close(file);
}

static const ms_option options[] = {
    {"orders", MS_OPTION_TEXT, offsetof(struct refreshing, orders), .help = "a path"},
    {0},
};

MS_PLUGIN(.name = "refreshing", .help = "for tests", .role = MS_SINK,
          .state_size = sizeof(struct refreshing), .options = options, .open = start,
          .refresh = refresh);
