/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The state of a run: processes, devices, pools, segments, sites and live blocks. The ledger
 * applies each event to that state, attaches what the event concerns, and hands it to the bus.
 */
#ifndef MS_LEDGER_LEDGER_H
#define MS_LEDGER_LEDGER_H

#include "bus/bus.h"
#include "ledger/fold.h"
#include "ledger/intern.h"
#include "ledger/step_ends.h"
#include "ledger/table.h"
#include "wire/settings.h"

#include <memscope/curve.h>

#include <signal.h>

#define MS_DEVICE_POINTS 2048

/* Addresses known to lie in a pool's segments, so that most allocations need no search. */
struct ms_segment_span {
    uint64_t begin;
    uint64_t end;
    const ms_pool *pool;
};

struct ms_ledger {
    struct ms_bus bus;
    uint64_t now;
    uint64_t event_count;
    uint64_t last_block_id;
    struct ms_store store;
    ms_table sites;
    ms_table block_details; /* for pools that report any */
    struct ms_interned interned;
    ms_instance *core;
    ms_process *first_process;
    ms_process *last_process;
    ms_device_totals *devices;
    struct {
        uint32_t processes, threads, pools, sites;
    } counts; /* of indexes */
    uint32_t next_process_serial;
    struct ms_folds folds;
    struct ms_segment_span segment_spans[256];
};

/* Each `_state` struct starts with its public object, so a pointer can be cast to either. */

struct ms_open_call {
    const ms_name *name;
    const ms_name *category;
    ms_device device;
    uint16_t kind;
    uint16_t flags;
    bool dropped;
};

struct ms_open_scope {
    const ms_name *name;
    const ms_name *category;
};

struct ms_thread_state {
    ms_thread public;
    MS_ARRAY(struct ms_open_call) calls; /* operators and kernels, outermost first */
    MS_ARRAY(struct ms_open_scope) scopes;
    uint64_t excess_scopes; /* open inside the deepest of those */
};

struct ms_family {
    struct ms_space space;
    const ms_name *name;
    uint32_t level;
    bool sampled;           /* its sizes are estimates, so its blocks may overlap other memory */
    struct ms_family *next; /* in the order to search them for an address */
};

struct ms_device_state {
    ms_device_totals public;
    ms_curve use;
    uint64_t begin_time;
    uint64_t end_time; /* of the last process that used it */
    bool has_failed_request;
    bool peak_is_bound; /* it was added up from thinned curves, so the true one may be lower */
};

static inline struct ms_device_state *ms_device_state(const ms_device_totals *totals)
{
    return (struct ms_device_state *)totals;
}

/* What one process takes from one device. */
struct ms_device_use {
    uint64_t level_bytes[MS_LEVEL_FOREIGN + 1];
    uint64_t bytes;
    ms_device_totals *totals;
    struct ms_device_use *next;
};

struct ms_pool_state {
    ms_pool public;
    struct ms_family *family; /* NULL once the process has ended */
    struct ms_pool_state *next;
    ms_map sites;
    struct ms_ledger *ledger;
    struct ms_device_use *device_use;
    uint64_t footprint; /* as last added to `device_use` */
    uint64_t peak_footprint;
    ms_map segment_pools;             /* by block id: the pool whose segment that block is */
    struct ms_peak_lines *peak_lines; /* made on demand */
    uint64_t first_detailed_block;    /* the id of its first block that had details, or 0 */
    struct ms_space *unmapped;        /* NULL until a block has lost its memory */
    struct ms_step_ends step_ends;
    uint32_t size_site_count;
    bool peak_is_hidden; /* it was reached outside the capture window */
    bool excluded;       /* on a device that was not chosen: tracked, and shown to nobody */
};

struct ms_process_state {
    ms_process public;
    uint64_t hidden_kinds;
    uint64_t dropped_kinds;
    struct ms_family *families;
    struct ms_pool_state *pools; /* excluded ones too */
    struct ms_device_use *devices;
    struct ms_ledger *ledger;
    ms_map threads;
    ms_map hidden_ranges;
    uint64_t peak_resident_bytes;
    uint64_t finding_count;  /* of final ones */
    uint64_t ended_by;       /* a time; end_time is when the end was noticed */
    uint32_t stopper_pid;    /* the process of the job that asked it to end, or 0 */
    bool ended_without_exit; /* and nobody told by which signal */
    bool in_step;
    bool step_hidden;
    bool had_deepest_scope;
    bool end_announced;
    bool reported; /* its findings are final */
    bool forgotten;
    bool kept; /* it must not be folded */
    bool ended;
    struct ms_settings settings;
};

static inline struct ms_process_state *ms_state_of(const ms_process *process)
{
    return (struct ms_process_state *)process;
}

static inline bool ms_process_was_killed(const ms_process *process)
{
    return process->ending == MS_ENDING_SIGNAL || ms_state_of(process)->ended_without_exit;
}

static inline bool ms_process_failed(const ms_process *process)
{
    return ms_process_was_killed(process) || (process->ending == MS_ENDING_EXIT && process->status);
}

/* By a SIGKILL that no process of the job sent. */
static inline bool ms_killed_from_outside(const ms_process *process)
{
    return process->ending == MS_ENDING_SIGNAL && process->status == SIGKILL &&
           !process->killer_pid;
}

/* NULL until the process has used an allocator of that family. A pool shares no family with
 * another level, whatever an input says, or it could lie in its own blocks. */
static inline struct ms_family *ms_family_find(const ms_process *process,
                                               const ms_allocator *allocator)
{
    struct ms_family *family = ms_state_of(process)->families;
    while (family && (family->name != allocator->family ||
                      (family->level == MS_LEVEL_POOL) != (allocator->level == MS_LEVEL_POOL)))
        family = family->next;
    return family;
}

static inline struct ms_pool_state *ms_pool_state(const ms_pool *pool)
{
    return (struct ms_pool_state *)pool;
}

/* Nanoseconds from the beginning of the first process to `time`, or 0. */
static inline uint64_t ms_time_in_run(const struct ms_ledger *ledger, uint64_t time)
{
    const ms_process *first = ledger->first_process;
    return first && time > first->begin_time ? time - first->begin_time : 0;
}

/* For an event of the program's; those of the capture itself are not counted. */
static inline void ms_deliver_counted(struct ms_ledger *ledger, const ms_event *event)
{
    ledger->event_count += !(event->flags & MS_EVENT_DERIVED);
    ms_bus_deliver(&ledger->bus, event);
}

/* ---- blocks.c ---- */

/* What only some pools report of a block. */
struct ms_block_details {
    uint64_t stream;
    uint64_t requested_size;
};

struct ms_block_details ms_block_details(const ms_block *block);
void ms_ledger_alloc(struct ms_ledger *ledger, ms_event *event);
void ms_ledger_free(struct ms_ledger *ledger, ms_event *event);
void ms_ledger_move(struct ms_ledger *ledger, ms_event *event);
/* Sets the event's pool from its allocator and device. False if that pool is excluded. */
bool ms_ledger_attach_pool(ms_event *event);
/* Sets the event's block and pool from its address. False if that pool is excluded. */
bool ms_ledger_attach_block(struct ms_ledger *ledger, ms_event *event);

/* ---- pools.c ---- */

struct ms_family *ms_family_add(struct ms_process_state *process, const ms_allocator *allocator);
struct ms_pool_state *ms_pool_add(const ms_event *event);
void ms_pool_set_reserve(ms_pool *pool, uint64_t bytes);
/* At the end of the process. The totals of its pools and sites stay. */
void ms_pools_drop_blocks(struct ms_process_state *process);
/* For qsort(), on pointers to pools. */
int ms_pools_highest_first(const void *left, const void *right);

/* ---- sites.c ---- */

ms_site *ms_site_add(struct ms_pool_state *pool, ms_site facts);
ms_site *ms_site_find(struct ms_pool_state *pool, const ms_event *event);

/* ---- segments.c ---- */

static inline struct ms_segment_span *ms_segment_span_at(struct ms_ledger *ledger, uint64_t address)
{
    enum { SEGMENT_ALIGNMENT_BITS = 21 };
    size_t slot = (address >> SEGMENT_ALIGNMENT_BITS) % MS_COUNT(ledger->segment_spans);
    return &ledger->segment_spans[slot];
}

/* Before an allocation from a pool: the system blocks under it are the pool's segments. */
void ms_segments_find(struct ms_pool_state *pool, const ms_event *event);
/* Before and after the MS_FREE of a segment is delivered. */
void ms_segment_release(ms_pool *pool, const ms_block *segment);
void ms_segment_forget(const ms_block *segment);

/* ---- unmapped.c ---- */

/* Before a system block is moved or reclaimed: a pool's blocks in it count as freed. */
void ms_segment_unmap(const ms_block *segment, const ms_event *cause);
/* After a system block has moved to this range: the blocks that were there return. */
void ms_segment_remap(uint64_t address, uint64_t size, const ms_event *cause);
/* Whether a free that matches no live block is that of an unmapped one, which is then forgotten. */
bool ms_unmapped_free(ms_event *event);
void ms_unmapped_drop(struct ms_pool_state *pool);

/* ---- devices.c ---- */

/* Adds it, if it is new. */
ms_device_totals *ms_device_totals_get(struct ms_ledger *ledger, const ms_name *host,
                                       ms_device device);
struct ms_device_use *ms_device_use_of(struct ms_process_state *process, ms_device device);
void ms_device_note_failure(const ms_event *request);
/* Takes an MS_DEVICE_MEMORY event. */
void ms_device_note_size(const ms_event *event);
void ms_devices_release(struct ms_process_state *process);

/* Follows each change of a pool's live, reserved or segment bytes. */
static inline void ms_device_update(struct ms_pool_state *pool)
{
    uint64_t footprint = ms_pool_footprint(&pool->public);
    if (footprint == pool->footprint)
        return;
    struct ms_device_use *use = pool->device_use;
    use->level_bytes[pool->public.allocator->level] += footprint - pool->footprint;
    pool->footprint = footprint;
    pool->peak_footprint = footprint > pool->peak_footprint ? footprint : pool->peak_footprint;
    /* Pools lie in the driver's blocks, but an input may lack those. */
    uint64_t system = use->level_bytes[MS_LEVEL_SYSTEM], pooled = use->level_bytes[MS_LEVEL_POOL];
    uint64_t bytes = system > pooled ? system : pooled;
    ms_device_totals *totals = use->totals;
    totals->used_bytes += bytes - use->bytes;
    totals->processes += (uint32_t)(bytes != 0) - (use->bytes != 0);
    use->bytes = bytes;
    ms_curve_add(&ms_device_state(totals)->use, pool->ledger->now, totals->used_bytes,
                 MS_DEVICE_POINTS);
    if (totals->used_bytes > totals->peak_bytes) {
        totals->peak_bytes = totals->used_bytes;
        totals->processes_at_peak = totals->processes;
        totals->peak_time = pool->ledger->now;
    }
}

/* ---- process.c: processes, threads, steps and the capture window ---- */

ms_process *ms_process_add(struct ms_ledger *ledger, const ms_process *facts,
                           const struct ms_settings *settings);
/* After a change, call ms_process_apply_settings(). */
struct ms_settings *ms_process_settings(ms_process *process);
void ms_process_apply_settings(ms_process *process);
void ms_process_step(ms_event *event);
/* The highest `steps` of this process and those after it. */
uint32_t ms_most_steps(const ms_process *first);
/* Takes an MS_SYSTEM event, which may say that the job kills one of its processes. */
void ms_process_note_kill(const ms_event *event);
/* Delivers the MS_PROCESS_END. Its blocks stay until ms_process_release(). */
void ms_process_end(ms_event *event);
void ms_process_release(ms_process *process);
/* Its pools and threads. */
void ms_process_free_parts(ms_process *process);
void ms_ledger_close(struct ms_ledger *ledger);

/* ---- calls.c: what is open on a thread ---- */

void ms_call_begin(struct ms_ledger *ledger, ms_event *event, bool dropped);
void ms_call_end(struct ms_ledger *ledger, ms_event *event);
void ms_calls_close(struct ms_ledger *ledger, struct ms_thread_state *thread, size_t keep);
/* False if the scope lies too deep to be delivered. */
bool ms_scope_change(struct ms_ledger *ledger, ms_event *event);

#endif
