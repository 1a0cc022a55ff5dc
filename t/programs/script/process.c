/* SPDX-License-Identifier: Apache-2.0 */
/* Commands about the process itself. */
#include "script.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static int print(char **words)
{
    for (; *words; words++)
        printf("%p\n", value_of(*words).pointer);
    return 0;
}

static int pause_for(char **words)
{
    return usleep(number(words[0], 0) * 1000);
}

static int name_thread(char **words)
{
    return prctl(PR_SET_NAME, words[0]);
}

static int set_variable(char **words)
{
    return setenv(words[0], words[1], 1);
}

static int set_or_print_errno(char **words)
{
    if (words[0])
        errno = (int)number(words[0], 0);
    else
        printf("%d\n", errno);
    return 0;
}

static int capture(char **words)
{
    void (*set)(bool) = dlsym(RTLD_DEFAULT, "ms_probe_capture");
    if (set)
        set(choice(words[0], (const char *[]){"stop", "start", NULL}));
    return 0;
}

static int end_by(char **words)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    switch (choice(words[0], (const char *[]){"kill", "term", "abort", "segv", "_exit", NULL})) {
    case 0:
        return raise(SIGKILL);
    case 1:
        return raise(SIGTERM);
    case 2:
        abort();
    case 3:
        return *(int *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    default:
        _exit(0);
    }
}

static int quit(char **words)
{
    exit((int)number(words[0], 0));
}

static int replace(char **words)
{
    return execvp(words[0], words);
}

const struct command process_commands[] = {
    {"print", 1, print},
    {"sleep", 1, pause_for},
    {"thread_name", 1, name_thread},
    {"setenv", 2, set_variable},
    {"errno", 0, set_or_print_errno},
    {"capture", 1, capture},
    {"die", 1, end_by},
    {"exit", 0, quit},
    {"exec", 1, replace},
    {NULL},
};
