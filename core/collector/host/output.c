/* SPDX-License-Identifier: Apache-2.0 */
/* The files of a run: those that grow, and those that are replaced as a whole. */
#include "host/state.h"

#include <errno.h>
#include <string.h>

int ms_output_create(ms_instance *self, const char *name, char **path)
{
    /* A slow disk must not make the plugin look hung. */
    uint32_t caller = atomic_exchange(&self->host->heartbeat->calling, 0);
    int fd = ms_folder_create_file(&self->host->folder, name, path);
    ms_heartbeat_tick(self->host->heartbeat);
    atomic_store(&self->host->heartbeat->calling, caller);
    if (fd < 0)
        ms_fail(self, "cannot create %s/%s: %s", self->host->folder.path, name, strerror(errno));
    else if (self->stage && self->stage->plugin->flags & MS_PLUGIN_MAKES_PAGE &&
             !self->host->folder.page)
        self->host->folder.page = ms_intern(self, name)->text;
    return fd;
}

void ms_host_refresh_sink(ms_instance *sink)
{
    struct ms_folder *folder = &sink->host->folder;
    if (!sink->stage->plugin->refresh || sink->failed || !folder->path)
        return;
    ms_folder_begin_drafts(folder);
    ms_host_call(sink, sink->stage->plugin->refresh);
    if (!ms_folder_end_drafts(folder, !sink->failed))
        ms_fail(sink, "cannot replace its file in %s: %s", folder->path, strerror(errno));
}

void ms_host_freeze(struct ms_host *host)
{
    host->own_heartbeat = *host->heartbeat;
    host->heartbeat = &host->own_heartbeat;
    host->ledger.bus.calling = &host->own_heartbeat.calling;
    /* The subscribers' files and threads belong to the collector, not to this copy. */
    for (ms_instance *instance = &host->core; instance; instance = instance->next)
        ms_unsubscribe(instance, MS_ALL_KINDS, NULL);
    for (ms_process *process = host->ledger.first_process; process; process = process->next)
        if (!ms_state_of(process)->end_announced)
            process->ending = MS_ENDING_RUNNING;
    host->results.frozen = true;
}

void ms_host_refresh_sinks(struct ms_host *host)
{
    for (ms_instance *instance = host->core.next; instance; instance = instance->next)
        ms_host_refresh_sink(instance);
}
