/* SPDX-License-Identifier: Apache-2.0 */
/* Switches the runtime's task records on while a device is open, and sends them on. */
#include "channel.h"

#include "../ascend/hook.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IN_PROFAPI "libprofapi.so"
#define TASK_TIME_AND_RUNTIME_TRACE (0x800 | 0x4000000)

enum { ON_COMPACT = 4, ON_ADDITIONAL = 5, ON_API = 9, ON_EVENT = 10, ON_NAME = 12 };
enum { COMMAND_START = 1, COMMAND_STOP = 2 };

/* MsprofCommandHandle */
struct command {
    uint64_t switches;
    uint64_t more_switches;
    uint32_t device_count;
    uint32_t devices[64];
    uint32_t model;
    uint32_t type;
    char rest[5140];
};

_Static_assert(sizeof(struct command) == 5424, "the runtime takes no other size");

MS_API int MsprofRegisterProfileCallback(int32_t type, void *callback, uint32_t size);
int profRegCtrlCallback(void *callback);
int profSetProfCommand(struct command *command, uint32_t size);

static bool is_open[DRIVER_MAX_DEVICES];
static bool disabled;

static bool swap(bool *flag, bool value)
{
    return __atomic_exchange_n(flag, value, __ATOMIC_ACQ_REL);
}

/* ---- What the runtime calls ---- */

/* The id must be the one that libprofimpl.so computes, which takes precedence once it is loaded. */
static uint64_t on_name(const char *text, size_t length)
{
    uint32_t high = 0, low = 0;
    for (size_t i = 0; i < length; i++) {
        high = high * 29 + (uint32_t)text[i];
        low = low * 131 + (uint32_t)text[i];
    }
    struct driver_message message = {DRIVER_NAME, 0, (uint64_t)high << 32 | low,
                                     ms_probe_name(text, length)};
    driver_send(&message, sizeof message);
    return message.value;
}

/* The record of an AI CPU kernel has no name, though the call that launched it had. */
static void claim(struct host_record *record)
{
    const char *given = ascend_claim_launch();
    if (given && !record->name)
        record->name = on_name(given, strnlen(given, MS_MAX_TEXT));
}

static int32_t on_compact_record(uint32_t aging, const void *bytes, uint32_t size)
{
    struct {
        struct driver_message head;
        struct host_record record;
    } message;
    if (!bytes || size < sizeof message.record)
        return 0;
    const struct host_record *record = memcpy(&message.record, bytes, sizeof message.record);
    if (record->level != RECORD_LEVEL_RUNTIME ||
        (record->type != RECORD_TASK && record->type != RECORD_EXPANDED))
        return 0;
    if (record->type == RECORD_TASK && kernel_type_name(record->task_type))
        claim(&message.record);
    uint64_t flags =
        (aging ? 0 : DRIVER_IN_GRAPH) | (ms_probe_wants() & MS_WANT_KERNELS ? DRIVER_WANTED : 0);
    message.head = (struct driver_message){.type = DRIVER_HOST_RECORD, .value = flags};
    driver_send(&message.head, sizeof message);
    return 0;
}

/* Other records would go to buffers that only msprof sets up, and the sender would log errors. */
static int32_t accept_anything(void)
{
    return 0;
}

/* ---- Switching on and off ---- */

static void set_callbacks(bool on)
{
    static const struct {
        int32_t type;
        void *function;
    } callbacks[] = {{ON_NAME, on_name},
                     {ON_COMPACT, on_compact_record},
                     {ON_ADDITIONAL, accept_anything},
                     {ON_API, accept_anything},
                     {ON_EVENT, accept_anything}};
    typeof(MsprofRegisterProfileCallback) *set =
        ASCEND_OPTIONAL(MsprofRegisterProfileCallback, IN_PROFAPI);
    for (size_t i = 0; set && i < MS_COUNT(callbacks); i++)
        set(callbacks[i].type, on ? callbacks[i].function : NULL, sizeof(void *));
    /* CANN 8.5 uses no callback until it has this one too. Later releases lack the call. */
    typeof(profRegCtrlCallback) *set_control = ASCEND_OPTIONAL(profRegCtrlCallback, IN_PROFAPI);
    if (set_control && on)
        set_control(accept_anything);
}

static bool send_command(uint32_t type, uint32_t device)
{
    struct command command = {.switches = TASK_TIME_AND_RUNTIME_TRACE,
                              .device_count = 1,
                              .devices = {device},
                              .model = UINT32_MAX,
                              .type = type};
    typeof(profSetProfCommand) *send = ASCEND_OPTIONAL(profSetProfCommand, IN_PROFAPI);
    return send && send(&command, sizeof command) == 0;
}

static void close_device(uint32_t device)
{
    if (!swap(&is_open[device], false))
        return;
    send_command(COMMAND_STOP, device);
    channel_close(device);
}

/* Two profilers in one process take each other's records, and the user chose the other one. */
static void disable_source(const char *cause)
{
    if (swap(&disabled, true))
        return;
    for (uint32_t device = 0; device < DRIVER_MAX_DEVICES; device++)
        close_device(device);
    if (swap(&ascend_has_task_records, false))
        set_callbacks(false);
    char text[160];
    snprintf(text, sizeof text,
             "the driver source is switched off, so kernels get no device times: %s", cause);
    ms_probe_notice("driver", text);
}

/* The runtime may be half destroyed by now, so it is sent no command. */
static void flush_at_exit(void)
{
    ms_probe_mute();
    __atomic_store_n(&disabled, true, __ATOMIC_RELEASE);
    for (uint32_t device = 0; device < DRIVER_MAX_DEVICES; device++)
        if (swap(&is_open[device], false))
            channel_close(device);
    ms_probe_unmute();
}

static void forget_devices(void)
{
    memset(is_open, 0, sizeof is_open);
    channel_forget_all();
}

/* Exit handlers run in reverse, so this one runs before those of the libraries now in use. */
static void register_handlers(void)
{
    atexit(flush_at_exit);
    pthread_atfork(NULL, NULL, forget_devices);
}

static const char *reason_to_disable(void)
{
    if (!(ms_probe_may_want() & MS_WANT_KERNELS))
        return "they need `launch` in --events and `kernel` in --level";
    if (getenv("PROFILER_SAMPLECONFIG"))
        return "the program runs under msprof";
    void *mspti = dlopen("libmspti.so", RTLD_LAZY | RTLD_NOLOAD);
    if (mspti)
        dlclose(mspti);
    else
        dlerror();
    return mspti ? "the program has loaded mspti" : NULL;
}

static void open_device(uint32_t device)
{
    static pthread_once_t registered = PTHREAD_ONCE_INIT;
    if (__atomic_load_n(&disabled, __ATOMIC_ACQUIRE) || swap(&is_open[device], true))
        return;
    ms_probe_attached("driver");
    /* The channel comes first: if it is taken, nothing of its owner's has been touched. */
    const char *cause = reason_to_disable();
    if (!cause && channel_open(device) == CHANNEL_TAKEN)
        cause = "another profiler holds the driver's channel";
    if (cause) {
        swap(&is_open[device], false);
        disable_source(cause);
        return;
    }
    set_callbacks(true);
    swap(&ascend_has_task_records, true);
    if (!send_command(COMMAND_START, device))
        disable_source("the runtime refused to report its tasks");
    pthread_once(&registered, register_handlers);
}

/* ---- Hooks ---- */

static void follow_device(uint32_t device, bool opened)
{
    if (device >= DRIVER_MAX_DEVICES || !ms_probe_may_want())
        return;
    int saved_errno = errno;
    ms_probe_mute();
    (opened ? open_device : close_device)(device);
    ms_probe_unmute();
    errno = saved_errno;
}

/* The runtime calls this before a device's first task, and again each time that it is chosen. */
ASCEND_EXPORT(MsprofNotifySetDevice, (uint32_t chip, uint32_t device, bool opened))
{
    typeof(MsprofNotifySetDevice) *real = ASCEND_REAL(MsprofNotifySetDevice, IN_PROFAPI);
    int result = real ? real(chip, device, opened) : 0;
    follow_device(device, opened);
    return result;
}

/* That notice is internal to CANN, so the public call counts as well. It reports from any depth. */
ASCEND_EXPORT(aclrtSetDeviceImpl, (int32_t user))
{
    typeof(aclrtSetDeviceImpl) *real = ASCEND_REAL(aclrtSetDeviceImpl, IN_ACL);
    int result = real ? real(user) : ACL_NOT_SUPPORTED;
    if (result == 0)
        follow_device(MS_DEVICE_NUMBER(ascend_opened_device(user)), true);
    return result;
}

static void disable_for_other_profiler(void)
{
    int saved_errno = errno;
    ms_probe_mute();
    disable_source("the program has started a profiler of its own");
    ms_probe_unmute();
    errno = saved_errno;
}

/* Beneath aclprofInit(), by which torch_npu's profiler and others begin. */
ASCEND_EXPORT(ProfAclInit, (uint32_t type, const char *path, uint32_t length))
{
    disable_for_other_profiler();
    typeof(ProfAclInit) *real = ASCEND_REAL(ProfAclInit, IN_PROFAPI);
    return real ? real(type, path, length) : ACL_NOT_SUPPORTED;
}

/* Only tools call this, and each callback has one slot. */
int MsprofRegisterProfileCallback(int32_t type, void *callback, uint32_t size)
{
    disable_for_other_profiler();
    typeof(MsprofRegisterProfileCallback) *real =
        ASCEND_REAL(MsprofRegisterProfileCallback, IN_PROFAPI);
    return real ? real(type, callback, size) : ACL_NOT_SUPPORTED;
}
