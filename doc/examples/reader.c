/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads an allocator's log. Its first line is "arena-log PID". Each other line is
 * "NANOSECONDS ADDRESS SIZE", in which a size of 0 is a free.
 */
#define _POSIX_C_SOURCE 200809L
#include <memscope/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAGIC "arena-log "

struct arena_log {
    const char *path;
    FILE *lines;
    ms_process facts;
    ms_event next;
    bool has_next;
};

static int recognize(ms_instance *self, void *state, const ms_offered_file *file)
{
    (void)self, (void)state;
    return strncmp(file->head, MAGIC, strlen(MAGIC)) == 0 ? MS_MATCH : MS_NO_MATCH;
}

static void read_line(ms_instance *self, struct arena_log *log)
{
    char line[128], *end;
    log->has_next = fgets(line, sizeof line, log->lines);
    if (!log->has_next)
        return;
    log->next.time = strtoull(line, &end, 10);
    log->next.address = strtoull(end, &end, 16);
    log->next.size = strtoull(end, &end, 10);
    log->next.kind = log->next.size ? MS_ALLOC : MS_FREE;
    if (*end != '\n') {
        log->has_next = false;
        ms_fail(self, "%s has a line that is not three numbers", log->path);
    }
}

static void *open_log(ms_instance *self, void *state, int fd, const char *path)
{
    (void)state;
    struct arena_log *log = ms_alloc(1, sizeof *log);
    *log = (struct arena_log){.path = path, .lines = fdopen(dup(fd), "r"), .facts.rank = -1};
    log->next.allocator = ms_allocator_get(self, "ARENA", NULL, MS_LEVEL_SYSTEM);
    log->next.device = MS_CPU;
    char line[128];
    if (log->lines && fgets(line, sizeof line, log->lines)) {
        log->facts.pid = (uint32_t)strtoul(line + strlen(MAGIC), NULL, 10);
        read_line(self, log);
    } else {
        ms_fail(self, "cannot read %s", path);
    }
    return log;
}

static uint64_t play(ms_instance *self, void *file, uint64_t until)
{
    struct arena_log *log = file;
    for (; log->has_next && log->next.time <= until; read_line(self, log)) {
        log->facts.begin_time = log->next.time;
        if (!log->next.process)
            log->next.process = ms_process_begin(self, &log->facts);
        ms_event event = log->next; /* a copy, as the host may change it */
        ms_publish(self, &event);
    }
    return log->has_next ? log->next.time : MS_END_OF_FILE;
}

static void close_log(ms_instance *self, void *file)
{
    (void)self;
    struct arena_log *log = file;
    if (log->lines)
        fclose(log->lines);
    free(log);
}

MS_PLUGIN(.name = "arena", .help = "reads arena logs", .role = MS_SOURCE, .recognize = recognize,
          .open_file = open_log, .play = play, .close_file = close_log);
