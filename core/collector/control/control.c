/* SPDX-License-Identifier: Apache-2.0 */
#include "control/control.h"

#include "config/capture.h"
#include "control/configure.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct request {
    struct ms_host *host;
    ms_process *process;
    const char *lines; /* after the verb */
    char *answer;
};

/* Any answer tells the program that its earlier records have been read. */
static ms_refusal acknowledge(struct request *request)
{
    (void)request;
    return NULL;
}

static ms_refusal flush(struct request *request)
{
    ms_publish(ms_host_core(request->host),
               &(ms_event){.kind = MS_FLUSH, .flags = MS_EVENT_DERIVED | MS_EVENT_AWAITED});
    return NULL;
}

static ms_refusal configure(struct request *request)
{
    return ms_configure(request->host, request->process, request->lines);
}

/* Takes `address=N`, and answers with the device that it lies on. */
static ms_refusal prepare_watch(struct request *request)
{
    const char *equals = strchr(request->lines, '=');
    uint64_t address = equals ? strtoull(equals + 1, NULL, 0) : 0;
    const ms_block *block =
        ms_block_find(ms_host_core(request->host), request->process, address, MS_ANY_LEVEL);
    request->answer = ms_format("%" PRIu32, block ? block->site->pool->device : MS_CPU);
    return NULL;
}

/* Purposes are found from Python frames, so those are turned on too. */
static ms_refusal decompose(struct request *request)
{
    struct ms_settings *settings = ms_process_settings(request->process);
    settings->python_depth = settings->python_depth ?: ms_settings_default().python_depth;
    return NULL;
}

/* Answers with the keys of a snapshot. The peaks of several pools do not add up. */
static ms_refusal total_host_memory(struct request *request)
{
    uint64_t live = 0;
    uint64_t peak = 0;
    unsigned pools = 0;
    for (const ms_pool *pool = request->process->pools; pool; pool = pool->next) {
        if (pool->device != MS_CPU || pool->allocator->level != MS_LEVEL_SYSTEM ||
            ms_pool_is_approximate(pool))
            continue;
        live += pool->live_bytes;
        peak = pool->peak_bytes;
        pools++;
    }
    request->answer = pools == 1
                          ? ms_format("allocated=%" PRIu64 "\nmax_allocated=%" PRIu64, live, peak)
                          : ms_format("allocated=%" PRIu64, live);
    return NULL;
}

static const struct verb {
    const char *name;
    ms_refusal (*serve)(struct request *request);
    const char *analyzer; /* that it turns on */
} verbs[] = {
    {"sync", acknowledge},
    {"flush", flush},
    {"config", configure},
    {"watch", prepare_watch, "watch"},
    {"decompose", decompose, "decompose"},
    {"host_totals", total_host_memory},
};

static const struct verb *verb_of(const char *request)
{
    size_t length = strcspn(request, "\n");
    for (const struct verb *verb = verbs; verb < verbs + MS_COUNT(verbs); verb++)
        if (strlen(verb->name) == length && strncmp(verb->name, request, length) == 0)
            return verb;
    return NULL;
}

bool ms_control_handle(struct ms_host *host, ms_process *process, const char *request, char **reply)
{
    const struct verb *verb = verb_of(request);
    if (!verb) {
        *reply = ms_format("unknown request '%.*s'", (int)strcspn(request, "\n"), request);
        return false;
    }
    struct request asked = {host, process, request + strlen(verb->name)};
    ms_refusal refusal = verb->serve(&asked);
    if (!refusal && verb->analyzer)
        refusal = ms_configure_analyzer(host, verb->analyzer);
    if (refusal)
        free(asked.answer);
    *reply = refusal ? refusal : asked.answer;
    return !refusal;
}

bool ms_control_concerns_run(const char *request)
{
    const struct verb *verb = verb_of(request);
    return verb && (verb->serve == configure || verb->analyzer);
}

ms_refusal ms_control_apply_to_run(struct ms_host *host, const char *request)
{
    const struct verb *verb = verb_of(request);
    return verb->analyzer ? ms_configure_analyzer(host, verb->analyzer)
                          : ms_configure(host, NULL, request + strlen(verb->name));
}
