/* SPDX-License-Identifier: Apache-2.0 */
/* Every way to start a process, while another thread allocates. Each child keeps 5 blocks. */
#include "scenario.h"

#include <memscope/annotate.h>

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define SELF "/proc/self/exe"

static char *const child_words[] = {"forking", "child", NULL};
static atomic_bool finished;

static void child(char **arguments UNUSED)
{
    keep(5);
    _exit(0);
}

static void *allocate_meanwhile(void *unused UNUSED)
{
    while (!finished)
        free(calloc(1, 10));
    return NULL;
}

static pid_t by_fork(void)
{
    pid_t pid = fork();
    if (!pid)
        child(NULL);
    return pid;
}

static pid_t by_vfork(void)
{
    pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (!pid) {
        execl(SELF, "forking", "child", NULL);
        _exit(1);
    }
    return pid;
}

static pid_t by_spawn(void)
{
    pid_t pid;
    REQUIRE(posix_spawn(&pid, SELF, NULL, NULL, child_words, environ) == 0);
    return pid;
}

static pid_t by_exec_after_a_failure(void)
{
    pid_t pid = fork();
    if (!pid) {
        execv("/no/such/program", child_words);
        execle(SELF, "forking", "child", NULL, environ);
    }
    return pid;
}

/* Closes all, and checks that the next descriptor is its own and stays empty. */
static pid_t by_closing_everything(void)
{
    pid_t pid = fork();
    if (pid)
        return pid;
    for (int fd = 0; fd < 1024; fd++)
        close(fd);
    churn(30000);
    int ends[2];
    char byte;
    REQUIRE(pipe2(ends, O_NONBLOCK) == 0 && ends[0] == 0 && ends[1] == 1);
    churn(30000);
    REQUIRE(read(0, &byte, 1) < 0);
    child(NULL);
    return 0;
}

static void each_way(char **arguments UNUSED)
{
    static pid_t (*const ways[])(void) = {by_fork, by_vfork, by_spawn, by_exec_after_a_failure,
                                          by_closing_everything};
    pthread_t thread = start_thread(allocate_meanwhile, NULL);
    for (int round = 0; round < 20; round++)
        await_child(ways[round % 5]());
    finished = 1;
    pthread_join(thread, NULL);
}

/* No fork handler runs. */
static void raw_clone(char **arguments UNUSED)
{
    keep(1);
    pid_t pid = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (!pid)
        child(NULL);
    await_child(pid);
}

/* The first event of a forked worker comes from its vfork child, as with Python's subprocess. */
static void worker_that_vforks(char **arguments UNUSED)
{
    pid_t pid = fork();
    if (!pid) {
        await_child(by_vfork());
        churn(100000);
        child(NULL);
    }
    await_child(pid);
}

/* The daemon outlives memscope, fills its ring many times, and then creates the named file. */
static void daemonizing(char **arguments)
{
    int started[2];
    char byte;
    REQUIRE(pipe(started) == 0);
    if (fork() == 0) {
        REQUIRE(daemon(1, 0) == 0);
        keep(5);
        close(started[1]);
        while (access(arguments[0], F_OK) != 0)
            usleep(10000);
        churn(200000);
        await_child(by_fork());
        _exit(creat(arguments[1], 0600) < 0);
    }
    close(started[1]);
    REQUIRE(read(started[0], &byte, 1) == 0);
}

static void child_that_frees_its_inheritance(char **arguments UNUSED)
{
    void *inherited = marked();
    pid_t pid = fork();
    if (!pid) {
        keep(5);
        free(inherited);
        _exit(0);
    }
    await_child(pid);
    free(inherited);
}

static void killed_child(char **arguments UNUSED)
{
    pid_t pid = fork();
    if (!pid) {
        keep(1000);
        raise(SIGKILL);
    }
    REQUIRE(waitpid(pid, NULL, 0) == pid);
}

static void other_user(char **arguments UNUSED)
{
    pid_t pid = fork();
    if (!pid) {
        REQUIRE(setuid(65534) == 0);
        child(NULL);
    }
    await_child(pid);
}

/* The argument is the number of descriptors that the child can still open. */
static void child_short_of_descriptors(char **arguments)
{
    rlim_t most = 3 + strtoul(arguments[0], NULL, 10);
    pid_t pid = fork();
    if (!pid) {
        REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most}) == 0);
        keep(5);
        REQUIRE(most == 3 || dup(2) == 3);
        _exit(0);
    }
    await_child(pid);
}

static void *be_renamed(void *turns)
{
    keep(1);
    REQUIRE(prctl(PR_SET_NAME, "by-itself") == 0);
    pthread_barrier_wait(turns);
    pthread_barrier_wait(turns);
    return NULL;
}

static void renamed_thread(char **arguments UNUSED)
{
    pthread_barrier_t turns;
    pthread_barrier_init(&turns, NULL, 2);
    pthread_t thread = start_thread(be_renamed, &turns);
    pthread_barrier_wait(&turns);
    REQUIRE(pthread_setname_np(thread, "by-another") == 0);
    REQUIRE(pthread_setname_np(thread, "much too long for a thread") != 0);
    pthread_barrier_wait(&turns);
    pthread_join(thread, NULL);
}

static void late_rank(char **arguments UNUSED)
{
    setenv("RANK", "3", 1);
    memscope_step();
    setenv("RANK", "4", 1); /* as a launcher does */
    await_child(by_spawn());
}

static int churn_later(void *unused UNUSED)
{
    usleep(500000);
    churn(100000);
    _exit(puts("done") < 0);
}

/* A process that shares its creator's memory, and so its rings, outlives it. */
static void shared_memory_orphan(char **arguments UNUSED)
{
    _Alignas(16) static char stack[1 << 20];
    REQUIRE(clone(churn_later, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL) > 0);
    _exit(0);
}

/* All join at the same moment. */
static void crowd(char **arguments UNUSED)
{
    int start[2];
    char byte;
    REQUIRE(pipe(start) == 0);
    for (int count = 0; count < 300; count++)
        if (fork() == 0 && close(start[1]) == 0 && read(start[0], &byte, 1) == 0)
            child(NULL);
    close(start[1]);
    while (wait(NULL) > 0)
        continue;
}

static void start_children(void)
{
    await_child(by_fork());
    await_child(by_vfork());
    await_child(by_spawn());
    await_child(by_exec_after_a_failure());
}

static void deferred(char **arguments UNUSED)
{
    start_children();
    memscope_start();
    start_children();
    memscope_stop();
    start_children();
}

static void *wait_for_any(void *unused UNUSED)
{
    wait(NULL);
    return NULL;
}

static void cancelled_wait(char **arguments UNUSED)
{
    pid_t pid = fork();
    if (!pid)
        _exit((int)sleep(30));
    void *result;
    pthread_t thread = start_thread(wait_for_any, NULL);
    REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    REQUIRE(result == PTHREAD_CANCELED && kill(pid, SIGKILL) == 0 && wait(NULL) == pid);
}

SCENARIO_MAIN(SCENARIO(child), SCENARIO(each_way), SCENARIO(raw_clone), SCENARIO(daemonizing),
              SCENARIO(killed_child), SCENARIO(other_user), SCENARIO(cancelled_wait),
              SCENARIO(deferred), SCENARIO(crowd), SCENARIO(shared_memory_orphan),
              SCENARIO(late_rank), SCENARIO(renamed_thread),
              SCENARIO(child_that_frees_its_inheritance), SCENARIO(child_short_of_descriptors),
              SCENARIO(worker_that_vforks))
