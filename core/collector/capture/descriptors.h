/* SPDX-License-Identifier: Apache-2.0 */
/* The descriptors that memscope inherits belong to the program. */
#ifndef MS_CAPTURE_DESCRIPTORS_H
#define MS_CAPTURE_DESCRIPTORS_H

#include <stddef.h>

/* Keeps files off the numbers of closed standard streams. The program still finds them closed. */
void ms_descriptors_reserve(void);

/* Keeps only standard error, so that a pipe or a lock ends when the program closes it. */
void ms_descriptors_close_inherited(void);
/* Sends standard output and error to `fd`, which is then closed, or to nowhere if it is -1. */
void ms_descriptors_redirect_output(int fd);
/* Closes all other sockets and pipes above standard error, so that their peers see them end. */
void ms_descriptors_close_channels(const int *kept, size_t count);

#endif
