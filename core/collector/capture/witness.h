/* SPDX-License-Identifier: Apache-2.0 */
/* An idle child process that notes the signals it gets, and can be asked about them. */
#ifndef MS_CAPTURE_WITNESS_H
#define MS_CAPTURE_WITNESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct ms_witness {
    pid_t pid; /* 0 if it does not run */
    int socket;
};

/* All signals must be blocked. `argv` is the end of memscope's own. */
void ms_witness_start(struct ms_witness *witness, char *const argv[], bool own_group);
void ms_witness_stop(struct ms_witness *witness);
/* Whether it got the signal after `since` on CLOCK_MONOTONIC. Each signal counts only once. */
bool ms_witness_take(struct ms_witness *witness, int number, uint64_t since);

#endif
