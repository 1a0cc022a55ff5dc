/* SPDX-License-Identifier: Apache-2.0 */
/* Closes the descriptors that belong to the program, and passes others between processes. */
#ifndef MS_CAPTURE_DESCRIPTORS_H
#define MS_CAPTURE_DESCRIPTORS_H

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

/* Keeps files off the numbers of closed standard streams. The program still finds them closed. */
void ms_descriptors_reserve(void);

/* Keeps only standard error, so that a pipe or a lock ends when the program closes it. */
void ms_descriptors_close_inherited(void);
/* Sends standard output and error to `fd`, which is then closed, or to nowhere if it is -1. */
void ms_descriptors_redirect_output(int fd);
/* Closes all other sockets and pipes above standard error, so that their peers see them end. */
void ms_descriptors_close_channels(const int *kept, size_t count);

/* One message with at most two descriptors; -1 stands for none. Both leave errno. */
bool ms_descriptors_send(int socket, struct iovec message, const int fds[2]);
ssize_t ms_descriptors_receive(int socket, struct iovec message, int fds[2]);

#endif
