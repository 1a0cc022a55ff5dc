/* SPDX-License-Identifier: Apache-2.0 */
/* The driver source: gives each kernel its name, its launch, and its times on the device. */
#include "join.h"

#include <memscope/plugin.h>

#include <inttypes.h>
#include <stdlib.h>

#define WINDOW_CHANGES 16

struct device {
    struct books *books;
    struct join *join; /* NULL if its log is not read */
};

/* What is kept for a process. */
struct books {
    ms_instance *self;
    ms_process *process;
    const ms_message *message; /* the one in hand */
    struct device devices[DRIVER_MAX_DEVICES];
    bool expanded;
    uint64_t untimed;
    /* When the capture window opened or closed, as its tasks showed. It begins closed. */
    uint64_t window_changes[WINDOW_CHANGES];
    size_t window_change_count;
};

struct driver {
    ms_map books; /* by the index of the process */
    ms_map names; /* by the runtime's id, which is a hash of the text in every process */
    uint64_t launches;
};

static void note_window(struct books *books, bool open, uint64_t time)
{
    if (open != books->window_change_count % 2)
        books->window_changes[books->window_change_count++ % WINDOW_CHANGES] = time;
}

static bool window_was_open(const struct books *books, uint64_t time)
{
    size_t count = books->window_change_count;
    while (count && books->window_change_count - count < WINDOW_CHANGES &&
           books->window_changes[(count - 1) % WINDOW_CHANGES] > time)
        count--;
    return count % 2;
}

static ms_event event_of(const struct device *device, const struct task *task, ms_kind kind)
{
    const struct books *books = device->books;
    return (ms_event){.kind = kind,
                      .device = MS_DEVICE(MS_DEVICE_NPU, device - books->devices),
                      .time = books->message->time,
                      .process = books->process,
                      .task = task->number,
                      .stream = task->stream,
                      .id = task->id,
                      .name = task->name};
}

static void on_run(void *context, const struct task *task, uint64_t start, uint64_t end)
{
    const struct device *device = context;
    /* A graph is reported once, so each of its runs is judged by its own time. */
    if (task->in_graph ? !window_was_open(device->books, start) : !task->wanted)
        return;
    ms_event event = event_of(device, task, MS_DEVICE_TASK);
    event.start = start;
    event.duration = end - start;
    ms_publish(device->books->self, &event);
}

static const ms_name *kernel_name(ms_instance *self, const struct driver *driver,
                                  const struct host_record *record)
{
    const char *type = kernel_type_name(record->task_type);
    const ms_name *name = type ? ms_map_get(&driver->names, record->name) : NULL;
    return name || !type ? name : ms_intern(self, type);
}

static void on_host_record(struct driver *driver, struct books *books, uint64_t flags,
                           const struct host_record *record)
{
    if (record->type == RECORD_EXPANDED)
        books->expanded = (record->device & 0xff) == 1;
    if (record->type != RECORD_TASK || record->device >= DRIVER_MAX_DEVICES)
        return;
    struct device *device = &books->devices[record->device];
    struct task task = {.name = kernel_name(books->self, driver, record),
                        .time = books->message->time,
                        .stream = record->stream,
                        .number = record->task,
                        .in_graph = flags & DRIVER_IN_GRAPH,
                        .wanted = flags & DRIVER_WANTED};
    note_window(books, task.wanted, task.time);
    task.id = task.name ? ++driver->launches : 0;
    if (device->join)
        join_submit(device->join, &task);
    if (task.name && task.wanted) {
        ms_event launch = event_of(device, &task, MS_LAUNCH);
        launch.thread = books->message->thread;
        ms_publish(books->self, &launch);
    }
}

static void close_device(struct device *device)
{
    if (device->join)
        device->books->untimed += join_free(device->join);
    device->join = NULL;
}

static void on_device_message(struct device *device, const struct driver_message *head, size_t size)
{
    struct join *join = device->join;
    uint64_t time = device->books->message->time;
    if (head->type == DRIVER_OPEN && head->value && head->extra < LOG_FORMAT_COUNT) {
        close_device(device);
        device->join = join_new((enum log_format)head->extra, head->value, on_run, device);
    } else if (join && head->type == DRIVER_CLOCK_BEGIN) {
        clock_begin_round(&join->clock, time);
    } else if (join && head->type == DRIVER_CLOCK) {
        clock_add_reading(&join->clock, time, head->value, head->extra == 0);
    } else if (join && head->type == DRIVER_LOG) {
        join->decoder.expanded = device->books->expanded;
        join_feed(join, head + 1, size);
    }
}

static struct books *books_of(ms_instance *self, struct driver *driver, ms_process *process)
{
    struct books *books = ms_map_get(&driver->books, process->index);
    if (books)
        return books;
    books = ms_alloc(1, sizeof *books);
    books->self = self;
    books->process = process;
    for (size_t i = 0; i < DRIVER_MAX_DEVICES; i++)
        books->devices[i].books = books;
    ms_map_put(&driver->books, process->index, books);
    return books;
}

static void receive(ms_instance *self, void *state, const ms_message *message)
{
    struct driver *driver = state;
    const struct driver_message *head = message->data;
    if (message->size < sizeof *head || head->device >= DRIVER_MAX_DEVICES)
        return;
    size_t size = message->size - sizeof *head;
    struct books *books = books_of(self, driver, message->thread->process);
    books->message = message;
    if (head->type == DRIVER_NAME) {
        const ms_name *name = ms_name_of_key(self, head->extra);
        if (name && name->length)
            ms_map_put(&driver->names, head->value, name);
    } else if (head->type != DRIVER_HOST_RECORD) {
        on_device_message(&books->devices[head->device], head, size);
    } else if (size >= sizeof(struct host_record)) {
        on_host_record(driver, books, head->value, (const struct host_record *)(head + 1));
    }
}

static void close_books(void *item)
{
    struct books *books = item;
    for (size_t i = 0; i < DRIVER_MAX_DEVICES; i++)
        close_device(&books->devices[i]);
}

static void free_books(void *books)
{
    close_books(books);
    free(books);
}

static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    struct driver *driver = state;
    struct books *books = ms_map_remove(&driver->books, event->process->index);
    if (!books)
        return;
    close_books(books);
    if (books->untimed)
        ms_notice(self, event->process, "driver",
                  "%" PRIu64 " kernel launch%s no device times: the process ended first, or the "
                  "driver dropped the records",
                  books->untimed, books->untimed == 1 ? " has" : "es have");
    free(books);
}

static void open_driver(ms_instance *self, void *state)
{
    (void)state;
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
}

static void close_driver(ms_instance *self, void *state)
{
    (void)self;
    struct driver *driver = state;
    ms_map_free(&driver->books, free_books);
    ms_map_free(&driver->names, NULL);
}

MS_PLUGIN(.name = "driver",
          .help = "the name of every Ascend kernel, and its start and end on the device",
          .role = MS_SOURCE, .flags = MS_PLUGIN_WANTS_KERNELS, .state_size = sizeof(struct driver),
          .probe = "driver-probe.so", .open = open_driver, .receive = receive,
          .close = close_driver);
