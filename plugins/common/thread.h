/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_COMMON_THREAD_H
#define MS_COMMON_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* For a plugin in the collector. The thread takes no signals but those of its own faults. */
static inline bool start_background_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error == 0;
}

#endif
