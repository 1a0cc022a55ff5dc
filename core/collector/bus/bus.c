/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/bus.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(MS_EVENT_HIDDEN == 1, "the flag indexes the routes");

struct ms_subscription {
    struct ms_seat seat;
    ms_handler *handler;
    uint64_t kinds;
};

struct ms_queued {
    struct ms_queued *next;
    ms_event event;
    ms_tensor tensor;
    int64_t shape[]; /* then the text */
};

void ms_bus_init(struct ms_bus *bus, _Atomic uint32_t *calling)
{
    *bus = (struct ms_bus){.calling = calling};
    ms_bus_reroute(bus);
}

void ms_bus_free(struct ms_bus *bus)
{
    while (ms_bus_dequeue(bus))
        continue;
    for (size_t kind = 0; kind < MS_KIND_COUNT; kind++)
        free(bus->routes[kind][0]);
    free(bus->subscriptions);
}

static bool ranks_above(const struct ms_seat *seat, const struct ms_seat *other)
{
    return seat->priority != other->priority ? seat->priority > other->priority
                                             : seat->number < other->number;
}

void ms_bus_subscribe(struct ms_bus *bus, const struct ms_seat *seat, uint64_t kinds,
                      ms_handler *handler)
{
    bus->stale = true;
    size_t at = 0;
    for (; at < bus->subscription_count && !ranks_above(seat, &bus->subscriptions[at].seat); at++) {
        struct ms_subscription *existing = &bus->subscriptions[at];
        if (existing->seat.number == seat->number && existing->handler == handler) {
            existing->kinds |= kinds;
            return;
        }
    }
    bus->subscriptions = ms_grow(bus->subscriptions, &bus->subscription_capacity,
                                 bus->subscription_count + 1, sizeof *bus->subscriptions);
    memmove(&bus->subscriptions[at + 1], &bus->subscriptions[at],
            (bus->subscription_count++ - at) * sizeof *bus->subscriptions);
    bus->subscriptions[at] = (struct ms_subscription){*seat, handler, kinds};
}

static void ignore(ms_instance *self, void *state, const ms_event *event)
{
    (void)self, (void)state, (void)event;
}

static void blank_calls(struct ms_call *route, const struct ms_seat *seat, ms_handler *handler)
{
    for (; route->handler; route++)
        if (route->number == seat->number && (!handler || route->handler == handler))
            route->handler = ignore;
}

void ms_bus_unsubscribe(struct ms_bus *bus, const struct ms_seat *seat, uint64_t kinds,
                        ms_handler *handler)
{
    bus->stale = true;
    for (size_t at = 0; at < bus->subscription_count; at++) {
        struct ms_subscription *existing = &bus->subscriptions[at];
        if (existing->seat.number == seat->number && (!handler || existing->handler == handler))
            existing->kinds &= ~kinds;
    }
    /* A dispatch may be walking a route, so it is blanked now and rebuilt later. */
    for (size_t kind = 0; kind < MS_KIND_COUNT; kind++) {
        if (kinds & MS_KIND(kind)) {
            blank_calls(bus->routes[kind][0], seat, handler);
            blank_calls(bus->routes[kind][1], seat, handler);
        }
    }
}

void ms_bus_reroute(struct ms_bus *bus)
{
    size_t length = bus->subscription_count + 1;
    for (size_t kind = 0; kind < MS_KIND_COUNT; kind++) {
        free(bus->routes[kind][0]);
        struct ms_call *shown = bus->routes[kind][0] = ms_alloc(2 * length, sizeof *shown);
        struct ms_call *hidden = bus->routes[kind][1] = shown + length;
        for (size_t at = 0; at < bus->subscription_count; at++) {
            const struct ms_subscription *entry = &bus->subscriptions[at];
            if (!(entry->kinds & MS_KIND(kind)))
                continue;
            struct ms_call call = {entry->handler, entry->seat.self, entry->seat.state,
                                   entry->seat.number};
            *shown++ = call;
            if (entry->seat.sees_hidden)
                *hidden++ = call;
        }
    }
    bus->stale = false;
}

void ms_bus_resume(struct ms_bus *bus)
{
    const ms_event *event = bus->event;
    bus->dispatching = false;
    if (!event)
        return;
    const struct ms_call *call = bus->routes[event->kind][event->flags & MS_EVENT_HIDDEN];
    while (call->handler && call->number != atomic_load(bus->calling))
        call++;
    ms_bus_call_from(bus, call, event);
}

void ms_bus_tell(struct ms_bus *bus, const struct ms_seat *seat, const ms_event *event)
{
    if (bus->stale)
        ms_bus_reroute(bus);
    bus->dispatching = true;
    const struct ms_call *call = bus->routes[event->kind][event->flags & MS_EVENT_HIDDEN];
    for (; call->handler; call++)
        if (call->number == seat->number)
            call->handler(call->self, call->state, event);
    bus->dispatching = false;
}

void ms_bus_enqueue(struct ms_bus *bus, const ms_event *event)
{
    const ms_tensor *tensor = event->kind == MS_FINDING ? NULL : event->tensor;
    size_t rank = tensor ? tensor->rank : 0;
    size_t text_size = event->text ? strlen(event->text) + 1 : 0;
    struct ms_queued *queued = ms_alloc(1, sizeof *queued + rank * sizeof(int64_t) + text_size);
    queued->event = *event;
    if (tensor) {
        queued->tensor = *tensor;
        queued->tensor.shape = queued->shape;
        queued->event.tensor = &queued->tensor;
    }
    if (rank)
        memcpy(queued->shape, tensor->shape, rank * sizeof(int64_t));
    if (text_size)
        queued->event.text = memcpy(queued->shape + rank, event->text, text_size);
    *(bus->first_queued ? &bus->last_queued->next : &bus->first_queued) = queued;
    bus->last_queued = queued;
}

ms_event *ms_bus_dequeue(struct ms_bus *bus)
{
    free(bus->taken);
    bus->taken = bus->first_queued;
    if (!bus->taken)
        return NULL;
    bus->first_queued = bus->taken->next;
    return &bus->taken->event;
}
