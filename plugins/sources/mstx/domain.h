/* SPDX-License-Identifier: Apache-2.0 */
/* The state of one mstx domain in one process. */
#ifndef MS_MSTX_DOMAIN_H
#define MS_MSTX_DOMAIN_H

#include "protocol.h"

#include <memscope/plugin.h>

struct domain;

/* One message, and where it applies. */
struct context {
    ms_instance *self;
    struct domain *domain;
    const ms_message *message;
    const struct mstx_message *call;
};

/* How a sender's calls are to be read. */
struct convention {
    size_t state_size;
    void (*apply)(const struct context *context, void *state);
    void (*forget)(void *state);
};

extern const struct convention plain_convention, workspace_convention;

struct domain {
    const ms_allocator *allocator;
    const struct convention *convention;
    void *state;
    bool replaces_overlapped; /* a new region ends those under it, as ATB does not end them all */
};

/* Publishes an event of the domain's pool, as from the thread that sent the message. */
void domain_publish(const struct context *context, ms_kind kind, ms_device device, uint64_t address,
                    uint64_t size);

#endif
