/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The task log. While its channel is open, a device is a thread that runs one task after another
 * by its own clock. It holds its records back until it has a page of them, or is told to flush.
 */
#include <sim/hal.h>
#include <sim/profiling.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NS_PER_S INT64_C(1000000000)
#define UPTIME_NS (400 * 86400 * NS_PER_S) /* enough to overflow a careless conversion */
#define QUEUE_DEPTH 2048
#define PAGE 4096
#define LOG_BYTES (16 << 20)
#define ALREADY_STARTED 30
#define STOPPED (-4)

static struct device {
    bool open;
    pthread_t thread;
    struct run {
        uint32_t stream, id;
        uint64_t start, end;
    } * queue;
    uint64_t submitted, finished, busy_until;
    char *log;
    uint64_t written, handed_over, read, flush_due;
} devices[SIM_MAX_DEVICES];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long chip, expanded, drift_ppm, task_ns, read_bytes, broken_poll;

static void leave_devices_to_parent(void)
{
    for (size_t i = 0; i < SIM_MAX_DEVICES; i++)
        devices[i].open = false;
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&changed, NULL);
}

__attribute__((constructor)) static void read_settings(void)
{
    chip = (long)sim_setting("ASCEND_SIM_CHIP", 5);
    expanded = (long)sim_setting("ASCEND_SIM_EXPANDED_IDS", 0);
    drift_ppm = (long)sim_setting("ASCEND_SIM_DRIFT_PPM", 0);
    task_ns = (long)sim_setting("ASCEND_SIM_TASK_NS", 2000);
    read_bytes = (long)sim_setting("ASCEND_SIM_READ_BYTES", LOG_BYTES);
    broken_poll = (long)sim_setting("ASCEND_SIM_BROKEN_POLL", 0);
    pthread_atfork(NULL, NULL, leave_devices_to_parent);
}

long sim_chip(void)
{
    return chip;
}

bool sim_ids_are_expanded(void)
{
    return expanded;
}

static int64_t khz(void)
{
    return chip == 15 ? 1000000 : chip == 1 ? 100000 : 50000;
}

static uint32_t log_channel(void)
{
    return chip == 1 ? 45 : 50;
}

/* No two devices agree on the time. */
static uint64_t ticks_now(const struct device *device)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    __int128 ns = now.tv_sec * NS_PER_S + now.tv_nsec + UPTIME_NS + (device - devices) * NS_PER_S;
    return (uint64_t)(ns * (1000000 + drift_ppm) * khz() / 1000000000000);
}

int halGetDeviceInfo(uint32_t device, int32_t module, int32_t info, int64_t *value)
{
    if (module != 0 || (info != 1 && info != 13 && info != 25))
        return HAL_NOT_SUPPORTED;
    *value = info == 1 ? chip << 8 | 1 : info == 25 ? khz() : (int64_t)ticks_now(&devices[device]);
    return HAL_OK;
}

static void write_record(struct device *device, const struct run *run, uint16_t function)
{
    uint16_t words[32] = {function | (device->written & 0x3c0), 0x6bd3, run->stream, run->id};
    if (chip == 1) {
        words[0] = function | (device->written >> 2 & 0xf0);
        words[2] = 0;
        words[8] = run->stream;
    } else if (chip == 15) {
        memcpy(words + 2, &run->id, sizeof run->id);
    } else if (expanded) {
        words[2] = 0x8000 | run->id;
        words[3] = (run->id & 0x8000) | run->stream;
    }
    memcpy(words + 4, function ? &run->end : &run->start, sizeof run->end);
    size_t size = chip == 15 ? 32 : 64;
    if (device->written + size - device->read > LOG_BYTES)
        return;
    memcpy(device->log + device->written % LOG_BYTES, words, size);
    device->written += size;
}

static void wait_for_change(int64_t ns)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    ns += until.tv_nsec;
    until = (struct timespec){until.tv_sec + ns / NS_PER_S, ns % NS_PER_S};
    pthread_cond_timedwait(&changed, &lock, &until);
}

static void *run_device(void *argument)
{
    struct device *device = argument;
    pthread_mutex_lock(&lock);
    while (device->open) {
        uint64_t now = ticks_now(device), before = device->finished + device->handed_over;
        for (; device->finished < device->submitted; device->finished++) {
            const struct run *run = &device->queue[device->finished % QUEUE_DEPTH];
            if (run->end > now)
                break;
            write_record(device, run, 0);
            write_record(device, run, 1);
        }
        bool flushing = device->flush_due && device->flush_due <= now;
        if (flushing || device->written - device->handed_over >= PAGE) {
            device->handed_over = device->written;
            device->flush_due = 0;
        }
        if (device->finished + device->handed_over != before)
            pthread_cond_broadcast(&changed);
        wait_for_change(device->finished < device->submitted || device->flush_due ? 200000
                                                                                  : NS_PER_S);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

void sim_device_run(const struct sim_task *task)
{
    struct device *device = &devices[task->device];
    if (!__atomic_load_n(&device->open, __ATOMIC_RELAXED))
        return;
    pthread_mutex_lock(&lock);
    while (device->open && device->submitted - device->finished == QUEUE_DEPTH)
        pthread_cond_wait(&changed, &lock);
    if (device->open) {
        uint64_t now = ticks_now(device),
                 start = now > device->busy_until ? now : device->busy_until;
        device->busy_until = start + task_ns * khz() / 1000000;
        device->queue[device->submitted % QUEUE_DEPTH] =
            (struct run){task->stream, task->id, start, device->busy_until};
        if (device->submitted++ == device->finished)
            pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
}

void sim_device_wait(uint32_t number)
{
    struct device *device = &devices[number];
    pthread_mutex_lock(&lock);
    for (uint64_t last = device->submitted; device->open && device->finished < last;)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

int prof_drv_get_channels(uint32_t device, struct prof_channel_list *list)
{
    *list = (struct prof_channel_list){.count = 2, .items = {{.id = 44}, {.id = log_channel()}}};
    return 0;
}

int prof_drv_start(uint32_t number, uint32_t channel, struct prof_start_para *parameters)
{
    struct device *device = &devices[number];
    bool logs_tasks = channel == 45 ? parameters->config_size == 4 && !parameters->config[0]
                                    : parameters->config_size == 44 && parameters->config[0];
    if (channel != log_channel() || !logs_tasks || !parameters->real_time)
        return HAL_INVALID;
    pthread_mutex_lock(&lock);
    bool was_open = device->open;
    if (!was_open) {
        *device = (struct device){.open = true,
                                  .queue = calloc(QUEUE_DEPTH, sizeof(struct run)),
                                  .log = malloc(LOG_BYTES)};
        pthread_create(&device->thread, NULL, run_device, device);
    }
    pthread_mutex_unlock(&lock);
    return was_open ? ALREADY_STARTED : 0;
}

static int list_ready(struct prof_poll_info *ready, int room)
{
    int count = 0, open = 0;
    for (uint32_t i = 0; i < SIM_MAX_DEVICES; i++) {
        open += devices[i].open;
        if (devices[i].open && devices[i].read < devices[i].handed_over && count < room)
            ready[count++] = (struct prof_poll_info){i, log_channel()};
    }
    return open ? count : STOPPED;
}

int prof_channel_poll(struct prof_poll_info *ready, int room, int seconds)
{
    if (broken_poll)
        return -1;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += seconds;
    int count;
    pthread_mutex_lock(&lock);
    while (!(count = list_ready(ready, room)) && !pthread_cond_timedwait(&changed, &lock, &until))
        continue;
    pthread_mutex_unlock(&lock);
    return count;
}

int prof_channel_read(uint32_t number, uint32_t channel, char *buffer, uint32_t size)
{
    struct device *device = &devices[number];
    pthread_mutex_lock(&lock);
    int count = device->open && channel == log_channel() ? 0 : STOPPED;
    while (count >= 0 && count < read_bytes && (uint32_t)count < size &&
           device->read < device->handed_over)
        buffer[count++] = device->log[device->read++ % LOG_BYTES];
    pthread_mutex_unlock(&lock);
    return count;
}

/* The records come a few milliseconds later. */
int halProfDataFlush(uint32_t number, uint32_t channel, uint32_t *pending)
{
    struct device *device = &devices[number];
    pthread_mutex_lock(&lock);
    *pending = (uint32_t)(device->written - device->read);
    device->flush_due = ticks_now(device) + 3 * khz();
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return 0;
}

int prof_stop(uint32_t number, uint32_t channel)
{
    struct device *device = &devices[number];
    pthread_mutex_lock(&lock);
    bool was_open = __atomic_exchange_n(&device->open, false, __ATOMIC_RELAXED);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    if (!was_open)
        return STOPPED;
    pthread_join(device->thread, NULL);
    free(device->queue);
    free(device->log);
    return 0;
}
