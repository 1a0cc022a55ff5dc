/* SPDX-License-Identifier: Apache-2.0 */
/* The profiling side of the simulated stack. Device numbers here are logical ones. */
#ifndef SIM_PROFILING_H
#define SIM_PROFILING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TASK_KERNEL = 0, TASK_GRAPH = 13 };

struct sim_task {
    uint32_t device;
    uint32_t stream;
    uint32_t id; /* with the count of wraps in its upper half; on chip 15, a serial number */
    uint32_t type;
    const char *name; /* or NULL */
};

struct prof_start_para {
    int type;
    uint32_t period;
    uint32_t real_time;
    const uint32_t *config;
    uint32_t config_size;
};

struct prof_channel_list {
    uint32_t chip;
    uint32_t count;
    struct {
        char name[32];
        uint32_t type;
        uint32_t id;
    } items[160];
};

struct prof_poll_info {
    uint32_t device;
    uint32_t channel;
};

#pragma GCC visibility push(default)

/* libascend_hal.so */
int halGetDeviceInfo(uint32_t device, int32_t module, int32_t info, int64_t *value);
int halProfDataFlush(uint32_t device, uint32_t channel, uint32_t *pending);
int prof_drv_get_channels(uint32_t device, struct prof_channel_list *list);
int prof_drv_start(uint32_t device, uint32_t channel, struct prof_start_para *parameters);
int prof_channel_poll(struct prof_poll_info *ready, int room, int seconds);
int prof_channel_read(uint32_t device, uint32_t channel, char *buffer, uint32_t size);
int prof_stop(uint32_t device, uint32_t channel);

/* The simulator's own. A device takes time over its tasks only while its channel is open. */
long sim_chip(void);
bool sim_ids_are_expanded(void);
void sim_device_run(const struct sim_task *task);
void sim_device_wait(uint32_t device);

/* libprofapi.so */
int MsprofRegisterProfileCallback(int32_t type, void *callback, uint32_t size);
int MsprofNotifySetDevice(uint32_t chip, uint32_t device, bool opened);
int ProfAclInit(uint32_t type, const char *path, uint32_t length);
int profRegCtrlCallback(void *callback);
int profSetProfCommand(const void *command, uint32_t size);

/* The simulator's own. */
void sim_report_task(const struct sim_task *task, bool in_graph);

/* libruntime.so */
int rtStreamBeginCapture(void *stream, int mode);
int rtStreamEndCapture(void *stream, void **graph);
int rtStreamGetCaptureInfo(void *stream, int *status, void **graph);
int rtModelExecute(void *graph, void *stream, uint32_t flag);

#pragma GCC visibility pop

#endif
