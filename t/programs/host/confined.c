/* SPDX-License-Identifier: Apache-2.0 */
/* Programs under a seccomp filter or a limit of address space, and ones left in the background. */
#include "scenario.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define LOAD_CALL BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)
#define IF_CALL(number, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), RETURN(action)
#define KILL SECCOMP_RET_KILL_PROCESS
#define ALLOW SECCOMP_RET_ALLOW
#define FILTER(...)                                                                                \
    {                                                                                              \
        sizeof((struct sock_filter[]){__VA_ARGS__}) / sizeof(struct sock_filter),                  \
            (struct sock_filter[])                                                                 \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

static const struct {
    const char *name;
    struct sock_fprog filter;
} filters[] = {
    {"no_socket", FILTER(LOAD_CALL, IF_CALL(SYS_socket, KILL), RETURN(ALLOW))},
    {"no_kill", FILTER(LOAD_CALL, IF_CALL(SYS_kill, KILL), IF_CALL(SYS_socket, KILL),
                       IF_CALL(SYS_getpid, KILL), RETURN(ALLOW))},
    {"no_open",
     FILTER(LOAD_CALL, IF_CALL(SYS_openat, KILL), IF_CALL(SYS_socket, KILL), RETURN(ALLOW))},
#ifdef SYS_readlink
    {"no_readlink", FILTER(LOAD_CALL, IF_CALL(SYS_readlink, KILL), RETURN(ALLOW))},
#else
    {"no_readlink", FILTER(LOAD_CALL, IF_CALL(SYS_readlinkat, KILL), RETURN(ALLOW))},
#endif
    {"no_vm_read", FILTER(LOAD_CALL, IF_CALL(SYS_process_vm_readv, KILL), RETURN(ALLOW))},
    {"container", FILTER(LOAD_CALL, IF_CALL(SYS_reboot, KILL),
                         IF_CALL(SYS_ptrace, SECCOMP_RET_ERRNO | EPERM), RETURN(ALLOW))},
};

/* Some runtimes enter the kernel by themselves, past any hook. */
static long install_directly(const struct sock_fprog *filter)
{
#if defined(__x86_64__)
    long result = SYS_seccomp;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(1L), "S"(0L), "d"(filter)
                     : "rcx", "r11", "memory");
#else
    register long number __asm__("x8") = SYS_seccomp, result __asm__("x0") = 1,
                         flags __asm__("x1") = 0, program __asm__("x2") = (long)filter;
    __asm__ volatile("svc #0" : "+r"(result) : "r"(number), "r"(flags), "r"(program) : "memory");
#endif
    return result;
}

static void install(const char *name, const char *way)
{
    size_t at = 0;
    while (strcmp(filters[at].name, name) != 0)
        at++;
    const struct sock_fprog *filter = &filters[at].filter;
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (strcmp(way, "prctl") == 0)
        REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) == 0);
    else if (strcmp(way, "syscall") == 0)
        REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter) == 0);
    else
        REQUIRE(install_directly(filter) == 0);
}

/* FILTER WAY [PROGRAM...]: a child runs the program, or else allocates and forks. */
static void sandboxed(char **arguments)
{
    pid_t child = fork();
    if (child) {
        await_child(child);
        return;
    }
    install(arguments[0], arguments[1]);
    if (arguments[2])
        REQUIRE(execv(arguments[2], arguments + 2) == 0);
    churn(100000);
    pid_t grandchild = fork();
    keep(5);
    if (grandchild)
        await_child(grandchild);
    _exit(0);
}

/* FILTER: exits under it, after installing it past any hook. */
static void exit_unseen(char **arguments)
{
    puts("done");
    fflush(stdout);
    install(arguments[0], "directly");
    _exit(0);
}

static void *allocate(void *barrier)
{
    pthread_barrier_wait(barrier);
    churn(2000);
    return NULL;
}

/* MAPPED_MIB THREADS [LIMIT_MIB]: maps that much, after setting its own limit. */
static void filling(char **arguments)
{
    enum { MAX_THREADS = 64, STACK_BYTES = 160 * 1024 };
    if (arguments[2]) {
        rlim_t limit = strtoul(arguments[2], NULL, 10) << 20;
        REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
    }
    size_t size = strtoul(arguments[0], NULL, 10) << 20;
    REQUIRE(mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    unsigned count = (unsigned)strtoul(arguments[1], NULL, 10);
    pthread_t threads[MAX_THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, count);
    for (unsigned at = 0; at < count; at++)
        REQUIRE(pthread_create(&threads[at], &small, allocate, &barrier) == 0);
    for (unsigned at = 0; at < count; at++)
        pthread_join(threads[at], NULL);
    keep(5);
}

/* The child is past its limit before it can join. */
static void no_room(char **arguments UNUSED)
{
    pid_t child = fork();
    if (!child)
        _exit(setrlimit(RLIMIT_AS, &(struct rlimit){4096, 4096}));
    await_child(child);
}

/* Keeps 7 blocks once the named file exists. */
static void rank(char **arguments)
{
    while (access(arguments[0], F_OK) != 0)
        usleep(10000);
    keep(7);
}

SCENARIO_MAIN(SCENARIO(sandboxed), SCENARIO(exit_unseen), SCENARIO(filling), SCENARIO(no_room),
              SCENARIO(rank))
