/* SPDX-License-Identifier: Apache-2.0 */
/* A process's command line as the outputs store it: without what could be a secret. */
#ifndef MS_CAPTURE_COMMAND_H
#define MS_CAPTURE_COMMAND_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* `words` is as in /proc/PID/cmdline, with a NUL after it. The caller frees the result. */
char *ms_command_text(pid_t pid, const char *words, size_t length, bool masked);

/* A process title also names the main thread. This is the length of its first word. */
size_t ms_title_length(const char *title);

#endif
