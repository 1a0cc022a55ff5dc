/* SPDX-License-Identifier: Apache-2.0 */
/* Calls only the driver, never the runtime, so it may hold its locks inside the runtime's calls. */
#include "channel.h"

#include "../ascend/hook.h"
#include "clock.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define ANCHOR_INTERVAL_MS 100
#define CLOCK_READINGS 3
#define READ_INTERVAL_MS 10
#define FLUSH_TIMEOUT_MS 500
#define READS_PER_TURN 64
#define ALREADY_STARTED 30

enum { INFO_VERSION = 1, INFO_COUNTER = 13, INFO_COUNTER_KHZ = 25 };
enum { HWTS_CHANNEL = 45, STARS_CHANNEL = 50 };

struct channel_list {
    uint32_t chip;
    uint32_t count;
    struct {
        char name[32];
        uint32_t type;
        uint32_t id;
    } items[160];
};

struct start_parameters {
    int type;
    uint32_t period;
    uint32_t real_time;
    const void *config;
    uint32_t config_size;
};

struct ready_channel {
    uint32_t device;
    uint32_t id;
};

int halGetDeviceInfo(uint32_t device, int32_t module, int32_t info, int64_t *value);
int halProfDataFlush(uint32_t device, uint32_t id, uint32_t *pending);
int prof_drv_get_channels(uint32_t device, struct channel_list *list);
int prof_drv_start(uint32_t device, uint32_t id, struct start_parameters *parameters);
int prof_channel_poll(struct ready_channel *ready, int room, int seconds);
int prof_channel_read(uint32_t device, uint32_t id, char *buffer, uint32_t size);
int prof_stop(uint32_t device, uint32_t id);

#define CALL_DRIVER(name, ...)                                                                     \
    __extension__({                                                                                \
        typeof(name) *real_ = ASCEND_OPTIONAL(name, IN_DRIVER);                                    \
        real_ ? real_(__VA_ARGS__) : -1;                                                           \
    })

static const struct chip {
    uint32_t number;
    enum log_format format;
    uint32_t nominal_khz;
    uint32_t period;
} chips[] = {
    {1, LOG_HWTS, 100000, 0},          /* 910 */
    {4, LOG_HWTS, 38400, 0},           /* 310P */
    {5, LOG_STARS, 50000, 20},         /* 910B and 910_93 */
    {7, LOG_STARS, 48000, 20},         /* 310B */
    {15, LOG_STARS_SHORT, 1000000, 0}, /* 950 */
};

static struct {
    pthread_mutex_t control; /* for opening and closing; taken before `reading` */
    pthread_mutex_t reading; /* for the channels and the buffer */
    pthread_t reader;
    unsigned open_count;
    struct channel {
        uint32_t id; /* 0 while closed */
        uint64_t anchored_ms;
    } channels[DRIVER_MAX_DEVICES];
} state = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

static char buffer[256 << 10];

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / NS_PER_MS;
}

static void sleep_ms(long ms)
{
    nanosleep(&(struct timespec){.tv_nsec = ms * NS_PER_MS}, NULL);
}

/* 0 if the driver does not say. */
static uint64_t device_info(uint32_t device, int32_t info)
{
    int64_t value = 0;
    return CALL_DRIVER(halGetDeviceInfo, device, 0, info, &value) == 0 ? (uint64_t)value : 0;
}

/* Each message gets the collector's own time, so the times on both sides of a reading are known. */
static void send_anchor(uint32_t device)
{
    struct driver_message message = {DRIVER_CLOCK_BEGIN, device};
    driver_send(&message, sizeof message);
    for (uint64_t left = CLOCK_READINGS; left--;) {
        message =
            (struct driver_message){DRIVER_CLOCK, device, device_info(device, INFO_COUNTER), left};
        if (message.value)
            driver_send(&message, sizeof message);
    }
    state.channels[device].anchored_ms = now_ms();
}

static void send_log(uint32_t device, const char *bytes, size_t size)
{
    struct {
        struct driver_message head;
        char bytes[MS_MAX_TEXT - sizeof(struct driver_message)];
    } message;
    message.head = (struct driver_message){DRIVER_LOG, device};
    for (size_t part; size; bytes += part, size -= part) {
        part = size < sizeof message.bytes ? size : sizeof message.bytes;
        memcpy(message.bytes, bytes, part);
        driver_send(&message.head, sizeof message.head + part);
    }
}

/* Needs `reading`. Returns the bytes read, which are limited so that no device starves another. */
static size_t read_turn(uint32_t device)
{
    struct channel *channel = &state.channels[device];
    size_t total = 0;
    for (int reads = 0; channel->id && reads < READS_PER_TURN; reads++) {
        int size = CALL_DRIVER(prof_channel_read, device, channel->id, buffer, sizeof buffer);
        if (size <= 0 || (size_t)size > sizeof buffer)
            break;
        if (now_ms() - channel->anchored_ms >= ANCHOR_INTERVAL_MS)
            send_anchor(device);
        send_log(device, buffer, (size_t)size);
        total += (size_t)size;
    }
    return total;
}

static void *read_channels(void *unused)
{
    ms_probe_mute();
    pthread_setname_np(pthread_self(), "memscope-driver");
    while (__atomic_load_n(&state.open_count, __ATOMIC_RELAXED)) {
        struct ready_channel ready[DRIVER_MAX_DEVICES];
        CALL_DRIVER(prof_channel_poll, ready, DRIVER_MAX_DEVICES, 1);
        size_t total = 0;
        pthread_mutex_lock(&state.reading);
        for (uint32_t device = 0; device < DRIVER_MAX_DEVICES; device++)
            total += read_turn(device);
        pthread_mutex_unlock(&state.reading);
        /* The poll may also return at once, with an error or for a few bytes. */
        if (total < sizeof buffer && __atomic_load_n(&state.open_count, __ATOMIC_RELAXED))
            sleep_ms(READ_INTERVAL_MS);
    }
    return unused;
}

/* The program's signals are for its own threads. */
static bool start_reader(void)
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int error = pthread_create(&state.reader, NULL, read_channels, NULL);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return error == 0;
}

static void set_channel(uint32_t device, uint32_t id)
{
    pthread_mutex_lock(&state.reading);
    state.channels[device].id = id;
    pthread_mutex_unlock(&state.reading);
}

static enum channel_result unavailable(uint32_t device, const char *cause, int number)
{
    char text[160];
    snprintf(text, sizeof text, "kernels on npu:%u have no device times: %s %d", device, cause,
             number);
    ms_probe_notice("driver", text);
    return CHANNEL_UNAVAILABLE;
}

static bool is_offered(uint32_t device, uint32_t id)
{
    struct channel_list list = {0};
    if (CALL_DRIVER(prof_drv_get_channels, device, &list) != 0)
        return false;
    for (size_t i = 0; i < list.count && i < MS_COUNT(list.items); i++)
        if (list.items[i].id == id)
            return true;
    return false;
}

static int start_channel(uint32_t device, uint32_t id, const struct chip *chip)
{
    uint32_t at_once = 0, stars[11] = {[0] = 1 /* tasks */, [6] = 1 /* FFTS+ tasks */};
    struct start_parameters parameters = {
        .period = chip->period, .real_time = 1, .config = stars, .config_size = sizeof stars};
    if (id == HWTS_CHANNEL) {
        parameters.config = &at_once;
        parameters.config_size = sizeof at_once;
    }
    return CALL_DRIVER(prof_drv_start, device, id, &parameters);
}

static enum channel_result open_on_chip(uint32_t device, const struct chip *chip)
{
    uint32_t id = chip->format == LOG_HWTS ? HWTS_CHANNEL : STARS_CHANNEL;
    if (!is_offered(device, id))
        return unavailable(device, "its driver has no profiling channel", (int)id);
    if (!device_info(device, INFO_COUNTER))
        return unavailable(device, "its driver cannot read the clock of chip", (int)chip->number);
    int error = start_channel(device, id, chip);
    if (error == ALREADY_STARTED)
        return CHANNEL_TAKEN;
    if (error)
        return unavailable(device, "its driver refused the profiling channel with error", error);
    if (__atomic_fetch_add(&state.open_count, 1, __ATOMIC_RELAXED) == 0 && !start_reader()) {
        state.open_count = 0;
        CALL_DRIVER(prof_stop, device, id);
        return unavailable(device, "no thread could be started for channel", (int)id);
    }
    uint64_t khz = device_info(device, INFO_COUNTER_KHZ);
    struct driver_message opened = {DRIVER_OPEN, device, khz ? khz : chip->nominal_khz,
                                    chip->format};
    driver_send(&opened, sizeof opened);
    send_anchor(device);
    set_channel(device, id);
    return CHANNEL_OPENED;
}

enum channel_result channel_open(uint32_t device)
{
    uint32_t number = device_info(device, INFO_VERSION) >> 8 & 0xff;
    const struct chip *chip = chips;
    while (chip < chips + MS_COUNT(chips) && chip->number != number)
        chip++;
    if (chip == chips + MS_COUNT(chips))
        return unavailable(device, "the records are of an unknown format on chip", (int)number);
    pthread_mutex_lock(&state.control);
    enum channel_result result = open_on_chip(device, chip);
    pthread_mutex_unlock(&state.control);
    return result;
}

/* The device hands over what it has held back some time after it is asked. */
static void flush(uint32_t device, uint32_t id)
{
    uint32_t pending = 0;
    pthread_mutex_lock(&state.reading);
    if (CALL_DRIVER(halProfDataFlush, device, id, &pending) != 0)
        pending = 0;
    uint64_t deadline = now_ms() + FLUSH_TIMEOUT_MS;
    for (size_t total = 0, size = 1; (size || total < pending) && now_ms() < deadline;) {
        total += size = read_turn(device);
        if (!size && total < pending)
            sleep_ms(1);
    }
    pthread_mutex_unlock(&state.reading);
}

void channel_close(uint32_t device)
{
    pthread_mutex_lock(&state.control);
    uint32_t id = state.channels[device].id;
    if (id) {
        flush(device, id);
        CALL_DRIVER(prof_stop, device, id); /* the thread reads the last records */
        set_channel(device, 0);
        if (__atomic_sub_fetch(&state.open_count, 1, __ATOMIC_RELAXED) == 0)
            pthread_join(state.reader, NULL);
    }
    pthread_mutex_unlock(&state.control);
}

void channel_forget_all(void)
{
    state = (typeof(state)){PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
}
