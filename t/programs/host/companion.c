/* SPDX-License-Identifier: Apache-2.0 */
/* A library for other programs to load. */
#include "marked.h"

#include <pthread.h>

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((visibility("default"))) void keep_under_lock(void)
{
    pthread_mutex_lock(&pool_lock);
    keep(1);
    pthread_mutex_unlock(&pool_lock);
}
