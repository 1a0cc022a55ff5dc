/* SPDX-License-Identifier: Apache-2.0 */
/* One use of a plugin in a run. The core has one too, which heads the list. */
#ifndef MS_BUS_INSTANCE_H
#define MS_BUS_INSTANCE_H

#include <memscope/shards.h>

struct ms_instance {
    struct ms_host *host;
    struct ms_ledger *ledger;
    const struct ms_stage *stage; /* NULL for the core's own */
    void *state;
    void (*free_state)(void *state); /* of the core's own, or NULL */
    ms_instance *next;               /* sources first, then by priority */
    int priority;
    uint32_t number; /* breaks ties, lowest first */
    bool sees_hidden;
    bool converts_events; /* its events or tensors have another size than the host's */
    bool failed;
    bool crashed;  /* or hung: none of its code runs again */
    bool muted;    /* an analyzer that the user or the program left out: it reports nothing */
    bool attached; /* a source whose probe found something to trace */
    ms_struct_sizes sizes;
    bool allows_shards;
    ms_run_transfer *run_transfer;
    ms_pool_transfer *pool_transfer;
    ms_table saved_pools; /* by pool: where a shard's pool_transfer put it */
};

static inline bool ms_instance_precedes(const ms_instance *a, const ms_instance *b)
{
    return a->priority != b->priority ? a->priority > b->priority : a->number < b->number;
}

/* A copy of a struct from the plugin, with zeros in the fields that the plugin does not know. */
#define MS_STRUCT_FROM(self, name, pointer)                                                        \
    (*(ms_##name *)ms_struct_copy(&(ms_##name){0}, sizeof(ms_##name), pointer, (self)->sizes.name))

#endif
