/* SPDX-License-Identifier: Apache-2.0 */
/* What /proc tells of a process. */
#include "capture/collector.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_COMMAND 1024

/* Returns the length read, and ends the text with a NUL. */
static size_t read_entry(pid_t pid, const char *entry, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, entry);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);
    if (fd >= 0)
        close(fd);
    length = length < 0 ? 0 : length;
    text[length] = '\0';
    return (size_t)length;
}

bool ms_proc_stat(pid_t pid, struct ms_proc_stat *stat)
{
    /* Numbered as in proc(5). */
    enum { PARENT = 4, THREADS = 20, START = 22, RESIDENT = 24, EXIT_CODE = 52 };
    char text[2048];
    read_entry(pid, "stat", text, sizeof text);
    char *at = strrchr(text, ')'); /* the name before it may hold anything */
    if (!at || strlen(at) < 4)
        return false;
    char state = at[2];
    at += 3;
    uint64_t fields[EXIT_CODE + 1];
    for (size_t field = PARENT; field <= EXIT_CODE; field++)
        fields[field] = strtoull(at, &at, 10);
    *stat = (struct ms_proc_stat){
        .parent = (pid_t)fields[PARENT],
        .zombie = state == 'Z' && fields[THREADS] <= 1, /* a main thread may leave first */
        .exit_status = (int)fields[EXIT_CODE],
        .start_ticks = fields[START],
        .resident_bytes = fields[RESIDENT] * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    return true;
}

static bool names_secret(const char *name, size_t length)
{
    static const char *const endings[] = {"token", "secret", "password", "passwd", "key"};
    for (size_t at = 0; at < MS_COUNT(endings); at++) {
        size_t ending = strlen(endings[at]);
        if (length >= ending && strncasecmp(name + length - ending, endings[at], ending) == 0)
            return true;
    }
    return false;
}

/* Reports get passed around, so `--api-key=VALUE` and `--token VALUE` lose their values. */
static void print_masked(FILE *line, const char *word, bool *value_is_secret)
{
    size_t name = strcspn(word, "=");
    if (*value_is_secret && word[0] != '-')
        fputs("***", line);
    else if (word[name] && names_secret(word, name))
        fprintf(line, "%.*s=***", (int)name, word);
    else
        fputs(word, line);
    *value_is_secret = word[0] == '-' && !word[name] && names_secret(word, name);
}

char *ms_proc_command(pid_t pid)
{
    char words[MAX_COMMAND];
    size_t length = read_entry(pid, "cmdline", words, sizeof words);
    for (size_t at = 0; at < length; at++)
        if (words[at] == ' ' || words[at] == '\n' || words[at] == '\t')
            words[at] = '\0'; /* a shell's -c holds a whole command line */

    char *command;
    size_t size;
    FILE *line = ms_checked(open_memstream(&command, &size));
    bool value_is_secret = false;
    for (const char *word = words; word < words + length; word += strlen(word) + 1) {
        if (*word && word != words)
            fputc(' ', line);
        if (*word)
            print_masked(line, word, &value_is_secret);
    }
    fclose(line);
    return command;
}
