/* SPDX-License-Identifier: Apache-2.0 */
/* Reads limits from a mock of /proc and of the cgroup tree. */
#include "unit.h"

#include "capture/limit.h"

#include <memscope/util.h>

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SECOND UINT64_C(1000000000)
#define PID 7

static char root[32];
static struct ms_limit *list;

static void put(const char *name, const char *text)
{
    char *path = ms_format("%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    CU_ASSERT_FATAL(file != NULL);
    fputs(text, file);
    fclose(file);
    free(path);
}

/* `mount` is the end of a line of mountinfo. The tree is mounted at "tree", and shows `visible`. */
static void begin(const char *cgroups, const char *visible, const char *mount)
{
    CU_ASSERT_FATAL(mkdtemp(strcpy(root, "/tmp/memscope-limit-XXXXXX")) != NULL);
    char *mounts = ms_format("20 1 0:5 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
                             "21 1 0:6 %s %s/tree rw,nosuid shared:9 - %s\n",
                             visible, root, mount);
    put("self/mountinfo", mounts);
    free(mounts);
    put("7/cgroup", cgroups);
    put("meminfo", "MemTotal:        1000 kB\nMemFree: 1 kB\nMemAvailable:     900 kB\n");
    put("vmstat", "pgfault 5\noom_kill 40\n");
}

static struct ms_limit *read_limit(void)
{
    struct ms_limit *limit = ms_limit_of(&list, root, PID);
    ms_limit_update(limit, SECOND);
    return limit;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void end(void)
{
    ms_limits_free(list);
    list = NULL;
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void version_2_takes_the_ancestor_with_the_least_room(void)
{
    begin("0::/pod/job\n", "/", "cgroup2 cgroup2 rw");
    put("tree/pod/job/memory.max", "max\n");
    put("tree/pod/job/memory.current", "100000\n");
    put("tree/pod/memory.max", "500000\n");
    put("tree/pod/memory.current", "400000\n");
    put("tree/pod/memory.stat", "anon 1\ninactive_file 30000\nactive_file 20000\n");
    const struct ms_limit *limit = read_limit();
    CU_ASSERT(limit->of_container && limit->bytes == 500000 && limit->room == 150000);
    CU_ASSERT_PTR_EQUAL(ms_limit_of(&list, root, PID), limit);
    end();
}

static void version_1_is_found_inside_a_container(void)
{
    begin("5:cpu:/other\n4:hugetlb,memory:/docker/abc\n0::/\n", "/docker/abc",
          "cgroup cgroup rw,hugetlb,memory");
    put("tree/memory.limit_in_bytes", "600000\n");
    put("tree/memory.usage_in_bytes", "200000\n");
    put("tree/memory.stat", "inactive_file 1\ntotal_inactive_file 50000\ntotal_active_file 0\n");
    const struct ms_limit *limit = read_limit();
    CU_ASSERT(limit->of_container && limit->bytes == 600000 && limit->room == 450000);
    end();
}

static void without_a_limit_the_machine_is_the_limit(void)
{
    begin("4:memory:/\n", "/", "cgroup cgroup rw,memory");
    put("tree/memory.limit_in_bytes", "9223372036854771712\n");
    put("tree/memory.usage_in_bytes", "200000\n");
    const struct ms_limit *limit = read_limit();
    CU_ASSERT(!limit->of_container && limit->bytes == 1024000 && limit->room == 921600);
    end();
}

static void a_kill_counts_once_and_only_while_it_is_recent(void)
{
    begin("0::/\n", "/", "cgroup2 cgroup2 rw");
    put("tree/memory.events", "oom 9\noom_kill 3\noom_group_kill 0\n");
    struct ms_limit *limit = read_limit();
    CU_ASSERT(!ms_limit_claim_kill(limit, 2 * SECOND));
    put("tree/memory.events", "oom 9\noom_kill 4\n");
    CU_ASSERT(ms_limit_claim_kill(limit, 2 * SECOND));
    CU_ASSERT(!ms_limit_claim_kill(limit, 2 * SECOND));
    put("tree/memory.events", "oom 9\noom_kill 5\n");
    ms_limit_update(limit, 10 * SECOND);
    CU_ASSERT(!ms_limit_claim_kill(limit, 100 * SECOND));
    end();
}

static void without_a_cgroup_kills_are_those_of_the_machine(void)
{
    begin("damaged\n", "/", "tmpfs");
    struct ms_limit *limit = read_limit();
    put("vmstat", "oom_kill 41\n");
    CU_ASSERT(ms_limit_claim_kill(limit, 2 * SECOND));
    end();
}

UNIT_MAIN("limit", UNIT(version_2_takes_the_ancestor_with_the_least_room),
          UNIT(version_1_is_found_inside_a_container),
          UNIT(without_a_limit_the_machine_is_the_limit),
          UNIT(a_kill_counts_once_and_only_while_it_is_recent),
          UNIT(without_a_cgroup_kills_are_those_of_the_machine))
