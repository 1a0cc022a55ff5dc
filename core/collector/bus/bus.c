/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/bus.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(MS_EVENT_HIDDEN == 1, "the flag indexes the routes");

struct ms_subscription {
    ms_instance *instance;
    ms_handler *handler;
    uint64_t kinds;
};

struct ms_queued {
    struct ms_queued *next;
    ms_event event;
    ms_tensor tensor;
    int64_t shape[]; /* then the text */
};

/* The oldest queued event, which lasts until the next call, or NULL. */
static ms_event *dequeue(struct ms_bus *bus)
{
    free(bus->taken);
    bus->taken = bus->first_queued;
    if (!bus->taken)
        return NULL;
    bus->first_queued = bus->taken->next;
    return &bus->taken->event;
}

void ms_bus_init(struct ms_bus *bus, _Atomic uint32_t *calling,
                 void (*take_queued)(void *context, ms_event *event), void *context)
{
    *bus = (struct ms_bus){.calling = calling, .take_queued = take_queued, .context = context};
    ms_bus_reroute(bus);
}

void ms_bus_free(struct ms_bus *bus)
{
    while (dequeue(bus))
        continue;
    for (size_t kind = 0; kind < MS_KIND_COUNT; kind++)
        free(bus->routes[kind][0]);
    free(bus->subscriptions);
}

void ms_bus_subscribe(struct ms_bus *bus, ms_instance *instance, uint64_t kinds,
                      ms_handler *handler)
{
    bus->stale = true;
    size_t at = 0;
    for (; at < bus->subscription_count &&
           !ms_instance_precedes(instance, bus->subscriptions[at].instance);
         at++) {
        struct ms_subscription *existing = &bus->subscriptions[at];
        if (existing->instance == instance && existing->handler == handler) {
            existing->kinds |= kinds;
            return;
        }
    }
    bus->subscriptions = ms_grow(bus->subscriptions, &bus->subscription_capacity,
                                 bus->subscription_count + 1, sizeof *bus->subscriptions);
    memmove(&bus->subscriptions[at + 1], &bus->subscriptions[at],
            (bus->subscription_count++ - at) * sizeof *bus->subscriptions);
    bus->subscriptions[at] = (struct ms_subscription){instance, handler, kinds};
}

static void ignore(ms_instance *self, void *state, const ms_event *event)
{
    (void)self, (void)state, (void)event;
}

static void disable_calls(struct ms_call *route, ms_instance *instance, ms_handler *handler)
{
    for (; route->handler; route++)
        if (route->number == instance->number && (!handler || route->handler == handler))
            route->handler = ignore;
}

void ms_bus_unsubscribe(struct ms_bus *bus, ms_instance *instance, uint64_t kinds,
                        ms_handler *handler)
{
    bus->stale = true;
    for (size_t at = 0; at < bus->subscription_count; at++) {
        struct ms_subscription *existing = &bus->subscriptions[at];
        if (existing->instance == instance && (!handler || existing->handler == handler))
            existing->kinds &= ~kinds;
    }
    /* A dispatch may be walking a route, so its calls are disabled now and removed later. */
    for (size_t kind = 0; kind < MS_KIND_COUNT; kind++) {
        if (kinds & MS_KIND(kind)) {
            disable_calls(bus->routes[kind][0], instance, handler);
            disable_calls(bus->routes[kind][1], instance, handler);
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
            struct ms_call call = {entry->handler, entry->instance, entry->instance->state,
                                   entry->instance->number};
            *shown++ = call;
            if (entry->instance->sees_hidden)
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

void ms_bus_tell(struct ms_bus *bus, ms_instance *instance, const ms_event *event)
{
    if (bus->stale)
        ms_bus_reroute(bus);
    bus->dispatching = true;
    const struct ms_call *call = bus->routes[event->kind][event->flags & MS_EVENT_HIDDEN];
    for (; call->handler; call++)
        if (call->number == instance->number)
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

void ms_bus_drain(struct ms_bus *bus)
{
    if (bus->draining)
        return;
    bus->draining = true;
    for (ms_event *event; (event = dequeue(bus));)
        bus->take_queued(bus->context, event);
    bus->draining = false;
}
