/* SPDX-License-Identifier: Apache-2.0 */
#include "files.h"

#include <memscope/watch.h>

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Names come from the program. The copy is safe in a file name and in a cell. */
static char *safe_name(const char *text, size_t length)
{
    char *copy = ms_format("%.*s", (int)length, text);
    for (char *at = copy; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_' && (*at != '.' || at == copy))
            *at = '_';
    return copy;
}

static FILE *create(ms_instance *self, const char *name)
{
    int fd = ms_output_create(self, name, NULL);
    return fd < 0 ? NULL : fdopen(fd, "w");
}

static void write_out(ms_instance *self, FILE *file, int (*flush_or_close)(FILE *))
{
    if (file && (ferror(file) | flush_or_close(file)))
        ms_fail(self, "cannot write watched content: %s", strerror(errno));
}

void watch_files_checksum(ms_instance *self, struct watch_files *files, const ms_event *content)
{
    write_out(self, ms_map_remove(&files->contents, content->thread->index), fclose);
    if (!files->checksums) {
        files->checksums = create(self, "watch_checksums.csv");
        if (!files->checksums)
            return;
        fputs("time,pid,watch,address,size,operator,moment,declared,checksum\n", files->checksums);
    }
    char *watch = safe_name(content->text, strlen(content->text));
    char *op = safe_name(content->name->text, content->name->length);
    fprintf(files->checksums,
            "%" PRIu64 ",%" PRIu32 ",%s,0x%" PRIx64 ",%" PRIu64 ",%s,%s,%d,%016" PRIx64 "\n",
            content->time, content->process->pid, watch, content->address, content->size, op,
            content->flags & MS_EVENT_AFTER ? "after" : "before",
            (content->flags & MS_EVENT_WRITE) != 0, content->checksum);
    free(watch);
    free(op);
}

void watch_files_piece(ms_instance *self, struct watch_files *files, const ms_message *message)
{
    const ms_watch_piece *piece = message->data;
    uint32_t thread = message->thread->index;
    if (piece->offset == 0) {
        write_out(self, ms_map_remove(&files->contents, thread), fclose);
        char *sample = safe_name(piece->name, sizeof piece->name);
        char *name = ms_format("watch_%" PRIu32 "_%s.bin", message->thread->process->pid, sample);
        FILE *file = create(self, name);
        if (file)
            ms_map_put(&files->contents, thread, file);
        free(sample);
        free(name);
    }
    FILE *file = ms_map_get(&files->contents, thread);
    if (file)
        fwrite(piece + 1, 1, message->size - sizeof *piece, file);
}

void watch_files_flush(ms_instance *self, struct watch_files *files)
{
    write_out(self, files->checksums, fflush);
}

void watch_files_close(ms_instance *self, struct watch_files *files)
{
    write_out(self, files->checksums, fclose);
    size_t cursor = 0;
    for (FILE *file; (file = ms_map_next(&files->contents, &cursor));)
        write_out(self, file, fclose);
    ms_map_free(&files->contents, NULL);
}
