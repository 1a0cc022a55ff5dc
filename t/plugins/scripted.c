/* SPDX-License-Identifier: Apache-2.0 */
/* A source for tests: publishes the events of a file. t/e2e/scripted.py describes the format. */
#include <memscope/plugin.h>

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Ahead of the real clock, so that a process ends at its last event however slow the run is. */
#define LEAD_SECONDS 3600

typedef struct script {
    const char *file;
    int64_t second;
    ms_instance *self;
    ms_map running; /* by host and pid */
    uint64_t epoch;
    uint64_t time;
    json_t *line;
} script;

static const char *text(const script *s, const char *key)
{
    return json_string_value(json_object_get(s->line, key));
}

static uint64_t number(const script *s, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(s->line, key));
}

static const ms_name *name_of(const script *s, const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? ms_intern(s->self, value) : NULL;
}

static const ms_name *name(const script *s, const char *key)
{
    return name_of(s, s->line, key);
}

static ms_process *process_of(script *s)
{
    ms_process facts = {.host = name(s, "host"),
                        .command = name(s, "command"),
                        .pid = (uint32_t)number(s, "pid"),
                        .parent_pid = (uint32_t)number(s, "parent_pid"),
                        .rank = (int32_t)number(s, "rank"),
                        .forked = number(s, "forked"),
                        .begin_time = s->time};
    uint64_t key = (uint64_t)(facts.host ? facts.host->index : 0) << 32 | facts.pid;
    ms_process *process = ms_map_get(&s->running, key);
    if (!process)
        ms_map_put(&s->running, key, process = ms_process_begin(s->self, &facts));
    if (number(s, "kind") == MS_PROCESS_END)
        ms_map_remove(&s->running, key);
    return process;
}

static const ms_stack *stack_of(const script *s)
{
    const json_t *frames = json_object_get(s->line, "stack");
    const ms_stack *stack = NULL;
    for (size_t i = json_array_size(frames); i-- > 0;) {
        const json_t *given = json_array_get(frames, i);
        ms_frame frame = {.function = name_of(s, given, "function"),
                          .file = name_of(s, given, "file"),
                          .module = name_of(s, given, "module"),
                          .line = (uint32_t)json_integer_value(json_object_get(given, "line")),
                          .flags = (uint32_t)json_integer_value(json_object_get(given, "flags"))};
        stack = ms_stack_push(s->self, stack, ms_frame_intern(s->self, &frame));
    }
    return stack;
}

static const ms_label *labels_of(const script *s)
{
    json_t *given = json_object_get(s->line, "labels");
    const ms_label *labels = NULL;
    for (void *at = json_object_iter(given); at; at = json_object_iter_next(given, at)) {
        const char *key = json_object_iter_key(at);
        labels = ms_label_with(s->self, labels, ms_intern(s->self, key), name_of(s, given, key));
    }
    return labels;
}

static void report(const script *s, const ms_event *event)
{
    ms_detail details[] = {
        {"count", MS_DETAIL_INTEGER, .integer = -3},
        {"share", MS_DETAIL_REAL, .real = 0.25},
        {"note", MS_DETAIL_TEXT, .text = event->text},
        {"sizes", MS_DETAIL_JSON, .text = "[1,2]"},
    };
    ms_report(s->self, &(ms_finding){.kind = "scripted",
                                     .severity = MS_ADVICE,
                                     .message = event->text,
                                     .process = event->process,
                                     .pool = event->process->pools,
                                     .blocks = event->id,
                                     .bytes = event->size,
                                     .stack = event->stack,
                                     .details = details,
                                     .detail_count = MS_COUNT(details),
                                     .time = event->time});
}

static void publish_line(script *s)
{
    s->time = s->epoch + number(s, "time");
    ms_process *process = process_of(s);
    ms_event event = {.kind = (uint16_t)number(s, "kind"),
                      .flags = (uint16_t)number(s, "flags"),
                      .device = (ms_device)number(s, "device"),
                      .time = s->time,
                      .process = process,
                      .address = number(s, "address"),
                      .size = number(s, "size"),
                      .value = json_object_get(s->line, "start") ? s->epoch + number(s, "start")
                                                                 : number(s, "value"),
                      .id = number(s, "id"),
                      .stack = stack_of(s),
                      .labels = labels_of(s),
                      .name = name(s, "name"),
                      .category = name(s, "category"),
                      .text = text(s, "text"),
                      .stream = number(s, "stream")};
    if (number(s, "tid"))
        event.thread = ms_thread_get(s->self, process, (uint32_t)number(s, "tid"));
    if (text(s, "pool"))
        event.allocator = ms_allocator_get(s->self, text(s, "pool"), text(s, "family"),
                                           (uint32_t)number(s, "level"));

    const json_t *given = json_object_get(s->line, "shape");
    int64_t shape[MS_MAX_RANK];
    ms_tensor tensor = {.dtype = name(s, "dtype"), .format = name(s, "format"), .shape = shape};
    for (; tensor.rank < json_array_size(given) && tensor.rank < MS_MAX_RANK; tensor.rank++)
        shape[tensor.rank] = json_integer_value(json_array_get(given, tensor.rank));
    event.tensor = given ? &tensor : NULL;

    if (event.kind == MS_FINDING)
        report(s, &event);
    else if (event.kind != MS_PROCESS_BEGIN)
        ms_publish(s->self, &event);
}

static void read_script(ms_instance *self, void *state)
{
    script *s = state;
    FILE *file = s->file ? fopen(s->file, "re") : NULL;
    if (!file) {
        ms_fail(self, "cannot read the script: %s", s->file ? strerror(errno) : "no file given");
        return;
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    s->self = self;
    s->epoch = ((uint64_t)(s->second ?: now.tv_sec) + LEAD_SECONDS) * 1000000000;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        json_error_t error;
        s->line = json_loads(line, 0, &error);
        if (!s->line) {
            ms_fail(self, "%s: %s", s->file, error.text);
            break;
        }
        publish_line(s);
        json_decref(s->line);
        ms_progress(self, "script", 0, 0);
    }
    free(line);
    fclose(file);
    ms_map_free(&s->running, NULL);
}

static const ms_option options[] = {
    {"file", MS_OPTION_TEXT, offsetof(script, file), NULL, "the events, one JSON object a line"},
    {"second", MS_OPTION_INTEGER, offsetof(script, second), "0",
     "stands for the present, so that several runs have one clock"},
    {NULL},
};

MS_PLUGIN(.name = "scripted", .help = "publishes the events of a file", .role = MS_SOURCE,
          .state_size = sizeof(script), .options = options,
          .findings = (const char *const[]){"scripted", NULL}, .read = read_script);
