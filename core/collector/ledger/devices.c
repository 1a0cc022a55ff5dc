/* SPDX-License-Identifier: Apache-2.0 */
/* Each device's size, and its use by each process and by all of them. */
#include "ledger/ledger.h"

#include <stdlib.h>

/* Two processes of one host that name the same device share it. */
static ms_device_totals **totals_link(struct ms_ledger *ledger, const ms_name *host,
                                      ms_device device)
{
    ms_device_totals **link = &ledger->devices;
    while (*link && ((*link)->host != host || (*link)->device != device))
        link = &(*link)->next;
    return link;
}

ms_device_totals *ms_device_totals_get(struct ms_ledger *ledger, const ms_name *host,
                                       ms_device device)
{
    ms_device_totals **link = totals_link(ledger, host, device);
    if (!*link) {
        struct ms_device_state *added = ms_alloc(1, sizeof *added);
        *added = (struct ms_device_state){{host, .device = device, .use = &added->use},
                                          .begin_time = ledger->now};
        *link = &added->public;
    }
    return *link;
}

static struct ms_device_use *find_use(const ms_process *process, ms_device device)
{
    struct ms_device_use *use = ms_state_of(process)->devices;
    while (use && use->totals->device != device)
        use = use->next;
    return use;
}

struct ms_device_use *ms_device_use_of(struct ms_process_state *process, ms_device device)
{
    struct ms_device_use *use = find_use(&process->public, device);
    if (use)
        return use;
    ms_device_totals *totals = ms_device_totals_get(process->ledger, process->public.host, device);
    use = ms_alloc(1, sizeof *use);
    *use = (struct ms_device_use){.totals = totals, .next = process->devices};
    return process->devices = use;
}

void ms_device_note_size(const ms_event *event)
{
    ms_device_totals *totals = ms_device_use_of(ms_state_of(event->process), event->device)->totals;
    uint64_t used = event->size > event->free_bytes ? event->size - event->free_bytes : 0;
    totals->total_bytes = event->size;
    totals->untraced_bytes = used > totals->used_bytes ? used - totals->used_bytes : 0;
}

/* A request that names no device may have been for any. */
void ms_device_note_failure(const ms_event *request)
{
    for (struct ms_device_use *use = ms_state_of(request->process)->devices; use; use = use->next)
        ms_device_state(use->totals)->has_failed_request |=
            !request->device || request->device == use->totals->device;
}

void ms_devices_release(struct ms_process_state *process)
{
    while (process->devices) {
        struct ms_device_use *use = process->devices;
        process->devices = use->next;
        use->totals->used_bytes -= use->bytes;
        use->totals->processes -= use->bytes != 0;
        struct ms_device_state *device = ms_device_state(use->totals);
        device->end_time = process->ledger->now;
        if (use->bytes)
            ms_curve_add(&device->use, device->end_time, use->totals->used_bytes, MS_DEVICE_POINTS);
        free(use);
    }
}

uint64_t ms_device_footprint(const ms_process *process, ms_device device)
{
    const struct ms_device_use *use = find_use(process, device);
    return use ? use->bytes : 0;
}

const ms_device_totals *ms_device_totals_of(const ms_process *process, ms_device device)
{
    return *totals_link(ms_state_of(process)->ledger, process->host, device);
}
