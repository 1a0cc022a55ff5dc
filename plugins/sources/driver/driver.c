/* SPDX-License-Identifier: Apache-2.0 */
/* The driver source: gives each kernel its name, its launch, and its times on the device. */
#include "join.h"

#include <memscope/plugin.h>
#include <memscope/shards.h>

#include <inttypes.h>
#include <stdlib.h>

#define WINDOW_CHANGES 16

struct device {
    struct process_state *kept;
    struct join *join; /* NULL if its log is not read */
};

/* What is kept for a process. */
struct process_state {
    ms_instance *self;
    ms_process *process;
    const ms_message *message; /* the one being handled */
    struct device devices[DRIVER_MAX_DEVICES];
    bool expanded;
    uint64_t untimed;
    /* When the capture window opened or closed, as its tasks showed. It begins closed. */
    uint64_t window_changes[WINDOW_CHANGES];
    size_t window_change_count;
};

struct driver {
    ms_map processes; /* by the index of the process */
    ms_map names;     /* by the runtime's id, which is a hash of the text in every process */
    uint64_t launches;
};

static void note_window(struct process_state *kept, bool open, uint64_t time)
{
    if (open != kept->window_change_count % 2)
        kept->window_changes[kept->window_change_count++ % WINDOW_CHANGES] = time;
}

static bool window_was_open(const struct process_state *kept, uint64_t time)
{
    size_t count = kept->window_change_count;
    while (count && kept->window_change_count - count < WINDOW_CHANGES &&
           kept->window_changes[(count - 1) % WINDOW_CHANGES] > time)
        count--;
    return count % 2;
}

static ms_event event_of(const struct device *device, const struct task *task, ms_kind kind)
{
    const struct process_state *kept = device->kept;
    return (ms_event){.kind = kind,
                      .device = MS_DEVICE(MS_DEVICE_NPU, device - kept->devices),
                      .time = kept->message->time,
                      .process = kept->process,
                      .task = task->number,
                      .stream = task->stream,
                      .id = task->id,
                      .name = task->name};
}

static void on_run(void *context, const struct task *task, uint64_t start, uint64_t end)
{
    const struct device *device = context;
    /* A graph is reported once, so each of its runs is judged by its own time. */
    if (task->in_graph ? !window_was_open(device->kept, start) : !task->wanted)
        return;
    ms_event event = event_of(device, task, MS_DEVICE_TASK);
    event.start = start;
    event.duration = end - start;
    ms_publish(device->kept->self, &event);
}

static const ms_name *kernel_name(ms_instance *self, const struct driver *driver,
                                  const struct host_record *record)
{
    const char *type = kernel_type_name(record->task_type);
    const ms_name *name = type ? ms_map_get(&driver->names, record->name) : NULL;
    return name || !type ? name : ms_intern(self, type);
}

static void on_host_record(struct driver *driver, struct process_state *kept, uint64_t flags,
                           const struct host_record *record)
{
    if (record->type == RECORD_EXPANDED)
        kept->expanded = (record->device & 0xff) == 1;
    if (record->type != RECORD_TASK || record->device >= DRIVER_MAX_DEVICES)
        return;
    struct device *device = &kept->devices[record->device];
    struct task task = {.name = kernel_name(kept->self, driver, record),
                        .time = kept->message->time,
                        .stream = record->stream,
                        .number = record->task,
                        .in_graph = flags & DRIVER_IN_GRAPH,
                        .wanted = flags & DRIVER_WANTED};
    note_window(kept, task.wanted, task.time);
    task.id = task.name ? ++driver->launches : 0;
    if (device->join)
        join_submit(device->join, &task);
    if (task.name && task.wanted) {
        ms_event launch = event_of(device, &task, MS_LAUNCH);
        launch.thread = kept->message->thread;
        ms_publish(kept->self, &launch);
    }
}

static void close_device(struct device *device)
{
    if (device->join)
        device->kept->untimed += join_free(device->join);
    device->join = NULL;
}

static void on_device_message(struct device *device, const struct driver_message *head, size_t size)
{
    struct join *join = device->join;
    uint64_t time = device->kept->message->time;
    if (head->type == DRIVER_OPEN && head->value && head->extra < LOG_FORMAT_COUNT) {
        close_device(device);
        device->join = join_new((enum log_format)head->extra, head->value, on_run, device);
    } else if (join && head->type == DRIVER_CLOCK_BEGIN) {
        clock_begin_round(&join->clock, time);
    } else if (join && head->type == DRIVER_CLOCK) {
        clock_add_reading(&join->clock, time, head->value, head->extra == 0);
    } else if (join && head->type == DRIVER_LOG) {
        join->decoder.expanded = device->kept->expanded;
        join_feed(join, head + 1, size);
    }
}

static struct process_state *process_of(ms_instance *self, struct driver *driver,
                                        ms_process *process)
{
    struct process_state *kept = ms_map_get(&driver->processes, process->index);
    if (kept)
        return kept;
    kept = ms_alloc(1, sizeof *kept);
    kept->self = self;
    kept->process = process;
    for (size_t i = 0; i < DRIVER_MAX_DEVICES; i++)
        kept->devices[i].kept = kept;
    ms_map_put(&driver->processes, process->index, kept);
    return kept;
}

static void receive(ms_instance *self, void *state, const ms_message *message)
{
    struct driver *driver = state;
    const struct driver_message *head = message->data;
    if (message->size < sizeof *head || head->device >= DRIVER_MAX_DEVICES)
        return;
    size_t size = message->size - sizeof *head;
    struct process_state *kept = process_of(self, driver, message->thread->process);
    kept->message = message;
    if (head->type == DRIVER_NAME) {
        const ms_name *name = ms_name_of_key(self, head->extra);
        if (name && name->length)
            ms_map_put(&driver->names, head->value, name);
    } else if (head->type != DRIVER_HOST_RECORD) {
        on_device_message(&kept->devices[head->device], head, size);
    } else if (size >= sizeof(struct host_record)) {
        on_host_record(driver, kept, head->value, (const struct host_record *)(head + 1));
    }
}

static void close_devices(struct process_state *kept)
{
    for (size_t i = 0; i < DRIVER_MAX_DEVICES; i++)
        close_device(&kept->devices[i]);
}

static void free_process(void *kept)
{
    close_devices(kept);
    free(kept);
}

static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    struct driver *driver = state;
    struct process_state *kept = ms_map_remove(&driver->processes, event->process->index);
    if (!kept)
        return;
    close_devices(kept);
    if (kept->untimed)
        ms_notice(self, event->process, "driver",
                  "%" PRIu64 " kernel launch%s no device times: the process ended first, or the "
                  "driver dropped the records",
                  kept->untimed, kept->untimed == 1 ? " has" : "es have");
    free(kept);
}

static void open_driver(ms_instance *self, void *state)
{
    (void)state;
    ms_allow_shards(self, NULL, NULL);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
}

static void close_driver(ms_instance *self, void *state)
{
    (void)self;
    struct driver *driver = state;
    ms_map_free(&driver->processes, free_process);
    ms_map_free(&driver->names, NULL);
}

MS_PLUGIN(.name = "driver",
          .help = "the name of every Ascend kernel, and its start and end on the device",
          .role = MS_SOURCE, .flags = MS_PLUGIN_WANTS_KERNELS | MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct driver), .probe = "driver-probe.so", .open = open_driver,
          .receive = receive, .close = close_driver);
