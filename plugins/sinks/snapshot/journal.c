/* SPDX-License-Identifier: Apache-2.0 */
#include "journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHUNK_RECORDS 1024
#define CHUNK_BYTES (CHUNK_RECORDS * sizeof(struct record))

bool journal_file_open(struct journal_file *file, ms_instance *self)
{
    char *path = NULL;
    int write_only = ms_output_create(self, "snapshot.tmp", &path);
    *file = (struct journal_file){self, write_only < 0 ? -1 : open(path, O_RDWR | O_CLOEXEC)};
    if (write_only >= 0) {
        if (file->fd < 0 || unlink(path))
            ms_fail(self, "cannot open %s: %s", path, strerror(errno));
        close(write_only);
    }
    free(path);
    return file->fd >= 0;
}

void journal_add(struct journal_file *file, struct journal *journal, const struct record *record)
{
    *MS_ARRAY_PUSH(journal->latest) = *record;
    journal->count++;
    if (journal->latest.count < CHUNK_RECORDS)
        return;
    errno = ENOSPC; /* the cause of a short write */
    if (pwrite(file->fd, journal->latest.items, CHUNK_BYTES, (off_t)file->size) != CHUNK_BYTES)
        ms_fail(file->self, "cannot write its temporary file: %s", strerror(errno));
    *MS_ARRAY_PUSH(journal->chunks) = file->size;
    file->size += CHUNK_BYTES;
    journal->latest.count = 0;
}

void journal_read(struct journal_file *file, const struct journal *journal, uint64_t count,
                  void (*visit)(const struct record *record, void *context), void *context)
{
    struct record *chunk = ms_alloc(1, CHUNK_BYTES);
    for (uint64_t at = 0; at < count; at++) {
        uint64_t number = at / CHUNK_RECORDS;
        bool stored = number < journal->chunks.count;
        if (stored && at % CHUNK_RECORDS == 0) {
            ms_progress(file->self, "writing a snapshot", at, count);
            if (pread(file->fd, chunk, CHUNK_BYTES, (off_t)journal->chunks.items[number]) !=
                CHUNK_BYTES) {
                ms_fail(file->self, "cannot read its temporary file: %s", strerror(errno));
                break;
            }
        }
        visit(&(stored ? chunk : journal->latest.items)[at % CHUNK_RECORDS], context);
    }
    free(chunk);
}

void journal_free(struct journal *journal)
{
    free(journal->chunks.items);
    free(journal->latest.items);
}
