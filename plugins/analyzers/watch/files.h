/* SPDX-License-Identifier: Apache-2.0 */
/* The watch's files: a table of checksums, and with full content the bytes of each sample. */
#ifndef MS_WATCH_FILES_H
#define MS_WATCH_FILES_H

#include <memscope/plugin.h>

#include <stdio.h>

struct watch_files {
    FILE *checksums;
    ms_map contents; /* the file that each thread is filling, by the thread's index */
};

void watch_files_checksum(ms_instance *self, struct watch_files *files, const ms_event *content);
void watch_files_piece(ms_instance *self, struct watch_files *files, const ms_message *message);
void watch_files_flush(ms_instance *self, struct watch_files *files);
void watch_files_close(ms_instance *self, struct watch_files *files);

#endif
