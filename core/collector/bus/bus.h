/* SPDX-License-Identifier: Apache-2.0 */
/* Calls the subscribers of an event in order, and holds what they publish meanwhile. */
#ifndef MS_BUS_BUS_H
#define MS_BUS_BUS_H

#include "bus/instance.h"

#include <stdatomic.h>

struct ms_call {
    ms_handler *handler; /* NULL ends a route */
    ms_instance *self;
    void *state;
    uint32_t number;
};

struct ms_bus {
    struct ms_call *routes[MS_KIND_COUNT][2]; /* for shown events, and for hidden ones */
    bool stale;                               /* subscriptions changed since the routes were made */
    bool dispatching;                         /* what is published now must wait */
    const ms_event *event;                    /* the one being dispatched to all */
    _Atomic uint32_t *calling;                /* the number of the instance being called, else 0 */

    void (*take_queued)(void *context, ms_event *event);
    void *context;
    bool draining;

    struct ms_subscription *subscriptions;
    size_t subscription_count;
    size_t subscription_capacity;

    struct ms_queued *first_queued;
    struct ms_queued *last_queued;
    struct ms_queued *taken;
};

/* `take_queued` gets each event that a subscriber published, once its turn has come. */
void ms_bus_init(struct ms_bus *bus, _Atomic uint32_t *calling,
                 void (*take_queued)(void *context, ms_event *event), void *context);
void ms_bus_free(struct ms_bus *bus);

void ms_bus_subscribe(struct ms_bus *bus, ms_instance *instance, uint64_t kinds,
                      ms_handler *handler);
/* A NULL handler stands for all of the instance's. */
void ms_bus_unsubscribe(struct ms_bus *bus, ms_instance *instance, uint64_t kinds,
                        ms_handler *handler);

static inline bool ms_bus_has_subscriber(const struct ms_bus *bus, ms_kind kind)
{
    return bus->stale || bus->routes[kind][0]->handler;
}

void ms_bus_reroute(struct ms_bus *bus);

static inline void ms_bus_call_from(struct ms_bus *bus, const struct ms_call *call,
                                    const ms_event *event)
{
    _Atomic uint32_t *calling = bus->calling;
    uint32_t outer = atomic_load_explicit(calling, memory_order_relaxed);
    bus->dispatching = true;
    bus->event = event;
    /* Unrolled, each call has the same target every time, so the processor predicts it. */
#pragma GCC unroll 8
    for (; call->handler; call++) {
        atomic_store_explicit(calling, call->number, memory_order_relaxed);
        call->handler(call->self, call->state, event);
    }
    bus->event = NULL;
    bus->dispatching = false;
    atomic_store_explicit(calling, outer, memory_order_relaxed);
}

/* The instance being called has been unsubscribed and will not return: calls those after it. */
void ms_bus_resume(struct ms_bus *bus);

/* Dispatches to the one instance. */
void ms_bus_tell(struct ms_bus *bus, ms_instance *instance, const ms_event *event);

/* Copies the event with its text and tensor. */
void ms_bus_enqueue(struct ms_bus *bus, const ms_event *event);
void ms_bus_drain(struct ms_bus *bus);

/* Sends the event to its subscribers, then whatever they published. */
static inline void ms_bus_deliver(struct ms_bus *bus, const ms_event *event)
{
    if (__builtin_expect(bus->stale, 0))
        ms_bus_reroute(bus);
    ms_bus_call_from(bus, bus->routes[event->kind][event->flags & MS_EVENT_HIDDEN], event);
    if (__builtin_expect(bus->first_queued != NULL, 0))
        ms_bus_drain(bus);
}

#endif
