/* SPDX-License-Identifier: Apache-2.0 */
/* A program of scenarios, of which the first argument picks one. */
#ifndef MS_T_SCENARIO_H
#define MS_T_SCENARIO_H

#include "marked.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct scenario {
    const char *name;
    void (*run)(char **arguments);
};

#define SCENARIO(function)                                                                         \
    {                                                                                              \
#function, function                                                                        \
    }
#define UNUSED __attribute__((unused))

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(99)))

#define SCENARIO_MAIN(...)                                                                         \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        static const struct scenario all[] = {__VA_ARGS__, {0}};                                   \
        const struct scenario *chosen = all;                                                       \
        while (argc > 1 && chosen->name && strcmp(chosen->name, argv[1]) != 0)                     \
            chosen++;                                                                              \
        REQUIRE(argc > 1 && chosen->name);                                                         \
        setvbuf(stdout, NULL, _IONBF, 0);                                                          \
        chosen->run(argv + 2);                                                                     \
        puts("done");                                                                              \
        return 0;                                                                                  \
    }

static inline pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static inline void await_child(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

#endif
