/* SPDX-License-Identifier: Apache-2.0 */
/* Writes one profile as a stream: protobuf reads a series of messages as one, their sum. */
#ifndef PPROF_PROFILE_H
#define PPROF_PROFILE_H

#include <memscope/plugin.h>

#include <zlib.h>

struct profile {
    gzFile file;
    ms_map strings;   /* by the hash of a text: its position, from 1 */
    ms_map functions; /* ids, by name and file */
    ms_map locations; /* ids, by frame */
    size_t location_count;
    MS_ARRAY(uint64_t) stack;
};

/* Takes over `fd`. */
void profile_open(struct profile *profile, int fd);
/* Adds a column of bytes. The last one is the default. */
void profile_add_type(struct profile *profile, const char *name);
/* `values` has one for each type. */
void profile_add_site(struct profile *profile, const ms_site *site, int64_t *values, size_t count);
/* False if a write has failed, with errno. */
bool profile_close(struct profile *profile);

#endif
