/* SPDX-License-Identifier: Apache-2.0 */
#include "parallel.h"

#include "../../common/thread.h"
#include "simulate.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_THREADS 8
#define WAIT_STEP_US 1000

struct queue {
    parallel_task *task;
    void *context;
    size_t count;
    atomic_size_t started, ended;
};

static void run_tasks(ms_instance *self, struct queue *queue)
{
    for (size_t index; (index = queue->started++) < queue->count; queue->ended++)
        queue->task(self, queue->context, index);
}

static void *run_worker(void *queue)
{
    run_tasks(NULL, queue);
    return NULL;
}

void run_in_parallel(ms_instance *self, parallel_task *task, void *context, size_t count)
{
    /* Not on the stack, as the workers outlive this call if the plugin crashes in it. */
    struct queue *queue = ms_alloc(1, sizeof *queue);
    *queue = (struct queue){task, context, count};
    cpu_set_t cpus;
    size_t cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
    size_t thread_count = least(least(cores, count), MAX_THREADS), worker_count = 0;
    pthread_t workers[MAX_THREADS];
    while (worker_count + 1 < thread_count &&
           start_background_thread(&workers[worker_count], run_worker, queue))
        worker_count++;
    run_tasks(self, queue);
    /* A plugin that waits in silence counts as hung. */
    for (; queue->ended < count; usleep(WAIT_STEP_US))
        note_progress(self);
    while (worker_count)
        pthread_join(workers[--worker_count], NULL);
    free(queue);
}
