/* SPDX-License-Identifier: Apache-2.0 */
/* libprofapi.so: hands the runtime's task records to a tool, while profiling is switched on. */
#include <sim/hal.h>
#include <sim/profiling.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ON_COMPACT = 4, ON_NAME = 12, CALLBACK_TYPES = 17 };
enum { COMMAND_SIZE = 5424, COMMAND_START = 1, RUNTIME_TRACE = 0x4000000, TASK_TIME = 0x800 };

struct command {
    uint64_t switches[2];
    uint32_t device_count;
    uint32_t devices[64];
    uint32_t model;
    uint32_t type;
};

static void *callbacks[CALLBACK_TYPES];
static bool profiled[SIM_MAX_DEVICES];

#ifdef SIM_CANN_85
static bool callbacks_are_used;

int profRegCtrlCallback(void *callback)
{
    callbacks_are_used = true;
    return 0;
}
#else
static const bool callbacks_are_used = true;
#endif

int MsprofRegisterProfileCallback(int32_t type, void *callback, uint32_t size)
{
    if ((uint32_t)type >= CALLBACK_TYPES)
        return -1;
    callbacks[type] = callback;
    return 0;
}

int MsprofNotifySetDevice(uint32_t chip, uint32_t device, bool opened)
{
    return 0;
}

int ProfAclInit(uint32_t type, const char *path, uint32_t length)
{
    return callbacks[ON_COMPACT] ? -1 : 0; /* the vendor's would succeed, and then get no record */
}

/* `body` is what follows the 24 bytes of the header. */
static void report(bool aging, uint32_t type, const uint64_t body[3])
{
    uint64_t record[8] = {0x5a5a | 5000 << 16 | (uint64_t)type << 32};
    memcpy(record + 3, body, 3 * sizeof *body);
    int32_t (*callback)(uint32_t, const void *, uint32_t) = callbacks[ON_COMPACT];
    if (callback && callbacks_are_used)
        callback(aging, record, sizeof record);
}

int profSetProfCommand(const void *bytes, uint32_t size)
{
    const struct command *command = bytes;
    if (size != COMMAND_SIZE || command->switches[0] != (RUNTIME_TRACE | TASK_TIME))
        return -1;
    for (uint32_t i = 0; i < command->device_count; i++)
        profiled[command->devices[i]] = command->type == COMMAND_START;
    if (command->type == COMMAND_START && sim_ids_are_expanded())
        report(false, 804, (uint64_t[3]){1});
    return 0;
}

/* As with libprofimpl.so loaded: the tool is told the name, but its answer is not used. */
static uint64_t name_id(const char *name)
{
    char unended[256];
    size_t length = strnlen(name, sizeof unended - 1);
    *(char *)mempcpy(unended, name, length) = '!';
    uint64_t (*callback)(const char *, size_t) = callbacks[ON_NAME];
    if (callback && callbacks_are_used)
        callback(unended, length);
    uint32_t halves[2] = {0};
    for (size_t i = 0; i < length; i++) {
        halves[0] = halves[0] * 131 + name[i];
        halves[1] = halves[1] * 29 + name[i];
    }
    return (uint64_t)halves[1] << 32 | halves[0];
}

void sim_report_task(const struct sim_task *task, bool in_graph)
{
    if (!profiled[task->device])
        return;
    uint64_t name = task->name ? name_id(task->name) : 0, id = task->id;
    report(!in_graph, 802,
           (uint64_t[]){task->device | task->stream << 16 | id << 32, task->type, name});
    if (in_graph)
        report(false, 808,
               (uint64_t[]){task->device | (uint64_t)task->stream << 32,
                            id | (uint64_t)task->type << 32, name});
}

/* ---- mstx. With ASCEND_SIM_MSPROF set, it is the profiler too, and prints what it is sent. ----
 */

static void mark_in(const char *domain, const char *text, void *stream)
{
    printf("mark %s %s\n", domain, text);
}

static uint64_t begin_range_in(const char *domain, const char *text, void *stream)
{
    static uint64_t last = 100;
    printf("range %s %s\n", domain, text);
    return ++last;
}

static void end_range_in(const char *domain, uint64_t id)
{
    printf("end %s %" PRIu64 "\n", domain, id);
}

static void mark(const char *text, void *stream)
{
    mark_in("default", text, stream);
}

static uint64_t begin_range(const char *text, void *stream)
{
    return begin_range_in("default", text, stream);
}

static void end_range(uint64_t id)
{
    end_range_in("default", id);
}

typedef void (*slot)(void);

__attribute__((visibility("default"))) int InitInjectionMstx(int (*get)(int, slot ***, unsigned *));
int InitInjectionMstx(int (*get)(int, slot ***, unsigned *))
{
    slot **core, **domains;
    unsigned size;
    if (!getenv("ASCEND_SIM_MSPROF") || get(1, &core, &size) || get(2, &domains, &size))
        return 0;
    *core[1] = (slot)mark;
    *core[2] = (slot)begin_range;
    *core[3] = (slot)end_range;
    *domains[1] = (slot)strdup;
    *domains[3] = (slot)mark_in;
    *domains[4] = (slot)begin_range_in;
    *domains[5] = (slot)end_range_in;
    return 0;
}
