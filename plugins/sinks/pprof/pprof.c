/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Writes what each call stack holds, at the peak and now. Pools nest, so each kind of pool is a
 * value type of its own, and pprof never adds two of them.
 */
#include "profile.h"

#include <memscope/shards.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAX_KINDS 32
#define DEFAULT_TYPE "inuse_space" /* repeats the main pool, under the name that viewers expect */

/* A pool of each allocator and type of device. The main one comes first. */
struct kinds {
    const ms_pool *pools[MAX_KINDS];
    size_t count;
    bool job_runs;
};

static size_t kind_of(const struct kinds *kinds, const ms_pool *pool)
{
    size_t at = 0;
    while (at < kinds->count &&
           (kinds->pools[at]->allocator != pool->allocator ||
            MS_DEVICE_TYPE(kinds->pools[at]->device) != MS_DEVICE_TYPE(pool->device)))
        at++;
    return at;
}

static bool runs(const ms_process *process)
{
    return !process->end_time || process->ending == MS_ENDING_RUNNING;
}

static struct kinds find_kinds(ms_instance *self)
{
    struct kinds kinds = {{ms_main_pool(self, NULL, 0)}};
    kinds.count = kinds.pools[0] != NULL;
    for (const ms_process *process = ms_processes(self); process; process = process->next) {
        kinds.job_runs |= runs(process);
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            if (pool->allocations && kinds.count < MAX_KINDS &&
                kind_of(&kinds, pool) == kinds.count)
                kinds.pools[kinds.count++] = pool;
    }
    return kinds;
}

/* "PTA", or "TORCH_cpu" if that allocator has come before on another type of device. */
static void add_types(struct profile *profile, const struct kinds *kinds)
{
    for (size_t at = 0; at < kinds->count; at++) {
        const ms_pool *pool = kinds->pools[at];
        char *name = ms_format("%s", pool->allocator->name->text);
        size_t first = 0;
        while (kinds->pools[first]->allocator != pool->allocator)
            first++;
        ms_short_text device = ms_device_text(pool->device);
        if (first < at)
            ms_append(&name, "_", "%.*s", (int)strcspn(device.text, ":"), device.text);
        profile_add_type(profile, name);
        free(name);
    }
    profile_add_type(profile, DEFAULT_TYPE);
}

static void add_pool(ms_instance *self, struct profile *profile, const struct kinds *kinds,
                     const ms_pool *pool, bool at_peak)
{
    size_t kind = kind_of(kinds, pool);
    int64_t values[MAX_KINDS + 1] = {0};
    for (const ms_site *site = pool->sites; site && kind < kinds->count; site = site->next) {
        values[kind] = (int64_t)(at_peak ? ms_site_peak_bytes(site) : site->live_bytes);
        values[kinds->count] = values[0];
        if (!values[kind])
            continue;
        profile_add_site(profile, site, values, kinds->count + 1);
        ms_progress(self, "writing profiles", 0, 0);
    }
}

static bool write_profile(ms_instance *self, const struct kinds *kinds, const char *name,
                          bool at_peak)
{
    int fd = ms_output_create(self, name, NULL);
    if (fd < 0)
        return false;
    struct profile profile;
    profile_open(&profile, fd);
    add_types(&profile, kinds);
    /* Once all have ended, "live" is what each process held at its end. */
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            if (at_peak || runs(process) || !kinds->job_runs)
                add_pool(self, &profile, kinds, pool, at_peak);
    if (profile_close(&profile))
        return true;
    ms_fail(self, "cannot write %s: %s", name, strerror(errno));
    return false;
}

static void refresh(ms_instance *self, void *state)
{
    (void)state;
    struct kinds kinds = find_kinds(self);
    if (write_profile(self, &kinds, "peak.pb.gz", true))
        write_profile(self, &kinds, "live.pb.gz", false);
}

static void open_pprof(ms_instance *self, void *state)
{
    (void)state;
    ms_allow_shards(self, NULL, NULL);
}

MS_PLUGIN(.name = "pprof", .help = "bytes by call stack for pprof, peak.pb.gz and live.pb.gz",
          .role = MS_SINK, .flags = MS_PLUGIN_ALLOWS_FOLDING, .open = open_pprof,
          .refresh = refresh);
