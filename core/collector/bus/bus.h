/* SPDX-License-Identifier: Apache-2.0 */
/* Calls the subscribers of an event in order, and holds what they publish meanwhile. */
#ifndef MS_BUS_BUS_H
#define MS_BUS_BUS_H

#include <memscope/plugin.h>

#include <stdatomic.h>

/* What the bus needs to know of a subscriber. */
struct ms_seat {
    ms_instance *self;
    void *state;
    int priority;
    uint32_t number; /* breaks ties, lowest first */
    bool sees_hidden;
};

struct ms_call {
    ms_handler *handler; /* NULL ends a route */
    ms_instance *self;
    void *state;
    uint32_t number;
};

struct ms_bus {
    struct ms_call *routes[MS_KIND_COUNT][2]; /* for shown events, and for hidden ones */
    bool stale;                               /* the routes lag behind the subscriptions */
    bool dispatching;                         /* what is published now must wait */
    const ms_event *event;                    /* the one being dispatched to all */
    _Atomic uint32_t *calling;                /* the number of the seat being called, else 0 */

    struct ms_subscription *subscriptions;
    size_t subscription_count;
    size_t subscription_capacity;

    struct ms_queued *first_queued;
    struct ms_queued *last_queued;
    struct ms_queued *taken;
};

void ms_bus_init(struct ms_bus *bus, _Atomic uint32_t *calling);
void ms_bus_free(struct ms_bus *bus);

void ms_bus_subscribe(struct ms_bus *bus, const struct ms_seat *seat, uint64_t kinds,
                      ms_handler *handler);
/* A NULL handler stands for all of the seat's. */
void ms_bus_unsubscribe(struct ms_bus *bus, const struct ms_seat *seat, uint64_t kinds,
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
    for (; call->handler; call++) {
        atomic_store_explicit(calling, call->number, memory_order_relaxed);
        call->handler(call->self, call->state, event);
    }
    bus->event = NULL;
    bus->dispatching = false;
    atomic_store_explicit(calling, outer, memory_order_relaxed);
}

static inline void ms_bus_dispatch(struct ms_bus *bus, const ms_event *event)
{
    if (__builtin_expect(bus->stale, 0))
        ms_bus_reroute(bus);
    ms_bus_call_from(bus, bus->routes[event->kind][event->flags & MS_EVENT_HIDDEN], event);
}

/* The seat being called has been unsubscribed and will not return: calls those after it. */
void ms_bus_resume(struct ms_bus *bus);

/* Dispatches to the one seat. */
void ms_bus_tell(struct ms_bus *bus, const struct ms_seat *seat, const ms_event *event);

/* Copies the event with its text and tensor. */
void ms_bus_enqueue(struct ms_bus *bus, const ms_event *event);
/* The oldest queued event, which lasts until the next call, or NULL. */
ms_event *ms_bus_dequeue(struct ms_bus *bus);

#endif
