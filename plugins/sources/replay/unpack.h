/* SPDX-License-Identifier: Apache-2.0 */
/* Takes the batches out of a recording's file, one at a time and within fixed memory. */
#ifndef REPLAY_UNPACK_H
#define REPLAY_UNPACK_H

#include "format.h"

#include <memscope/util.h>

struct unpacker;

/* The fault of a file that ends too early. */
extern const char unpacker_truncated[];

struct unpacker *unpacker_open(int fd);
/* Reads the header. Returns NULL, or an error to put after the file's name; the caller frees it. */
char *unpacker_check(struct unpacker *unpacker);
/* The batch lasts until the next call. NULL at the end, with a `fault` unless that was clean. */
const Memscope__Batch *unpacker_next(struct unpacker *unpacker, const char **fault);
/* Where the latest batch starts in the file, and the file's size or 0. */
uint64_t unpacker_offset(const struct unpacker *unpacker);
uint64_t unpacker_file_size(const struct unpacker *unpacker);
void unpacker_close(struct unpacker *unpacker);

#endif
