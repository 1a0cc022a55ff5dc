/* SPDX-License-Identifier: Apache-2.0 */
/*
 * No list of secret names can be complete, so this lists what is harmless and masks the rest: the
 * program, a Python module, the names of options, short numbers, and paths that exist.
 */
#include "capture/command.h"

#include "util/util.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MASK "***"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define MAX_DIGITS 12       /* a longer number is more likely a key than a size */
#define MAX_SHORT_OPTIONS 3 /* letters after one dash, as in -lr or -xvf */
/* Options that take a password in mysql, sshpass, zip, redis-cli, openssl or ldapsearch. */
#define PASSWORD_LETTERS "pPakw"

enum position {
    OPERAND,
    OPTION_VALUE,
    PASSWORD, /* here even a number or the name of a file may be the secret */
    MODULE,
};

struct command {
    FILE *text;
    int folder; /* the working folder of the process */
    enum position next;
};

static bool consists_of(const char *word, const char *characters)
{
    return !word[strspn(word, characters)];
}

static bool is_one_of(const char *word, size_t length, const char *const *list)
{
    for (; *list; list++)
        if (strlen(*list) == length && strncasecmp(word, *list, length) == 0)
            return true;
    return false;
}

/* Looks at each part of a name such as --db-password or hfToken. --max-tokens is no match. */
static bool names_password(const char *name, size_t length)
{
    static const char *const parts[] = {"pw", "pin", "otp", "totp", "sk", "code", NULL};
    static const char *const endings[] = {"token",      "secret",      "key",        "pass",
                                          "password",   "passwd",      "passphrase", "passcode",
                                          "pwd",        "auth",        "bearer",     "cookie",
                                          "credential", "credentials", NULL};
    for (size_t start = 0, end = 1; end <= length; end++) {
        if (end < length && isalpha((unsigned char)name[end]) &&
            isalpha((unsigned char)name[end - 1]) &&
            !(islower((unsigned char)name[end - 1]) && isupper((unsigned char)name[end])))
            continue;
        if (is_one_of(name + start, end - start, parts))
            return true;
        for (; start < end; start++)
            if (is_one_of(name + start, end - start, endings))
                return true;
    }
    return false;
}

/* Such as 8, -0.5, 3e-4, 16GiB or 0,1,2. */
static bool is_number(const char *word)
{
    static const char *const units[] = {"",    "k",   "m",   "g", "kb", "mb", "gb",
                                        "kib", "mib", "gib", "s", "ms", "%",  NULL};
    for (char *end;; word = end + 1) {
        (void)strtod(word, &end);
        size_t length = (size_t)(end - word);
        if (!length || length > MAX_DIGITS || strspn(word, DIGITS "+-.eE") < length)
            return false;
        if (*end != ',')
            return is_one_of(end, strlen(end), units);
    }
}

static bool exists(const struct command *command, const char *path)
{
    return faccessat(command->folder, path, F_OK, 0) == 0;
}

static bool is_on_path(const char *name)
{
    bool found = false;
    const char *folders = strchr(name, '/') ? NULL : getenv("PATH");
    while (folders && *folders && !found) {
        int length = (int)strcspn(folders, ":");
        char *path = ms_format("%.*s/%s", length, folders, name);
        found = access(path, X_OK) == 0;
        free(path);
        folders += length + (folders[length] == ':');
    }
    return found;
}

static bool is_harmless(const struct command *command, const char *value, enum position position)
{
    static const char *const constants[] = {"", "true", "false", "none", NULL};
    if (position == PASSWORD)
        return strchr(value, '/') && exists(command, value);
    return is_one_of(value, strlen(value), constants) || is_number(value) ||
           exists(command, value) || (position == OPERAND && is_on_path(value)) ||
           (position == MODULE && consists_of(value, LOWER UPPER DIGITS "_."));
}

static void put_value(const struct command *command, const char *value, enum position position)
{
    fputs(is_harmless(command, value, position) ? value : MASK, command->text);
}

/* Writes the first `length` bytes as a name, and the rest as its value. */
static void put_named(struct command *command, const char *word, size_t length, bool password)
{
    enum position position = password ? PASSWORD : OPTION_VALUE;
    command->next = word[length] ? OPERAND : position;
    length += word[length] == '=';
    fwrite(word, 1, length, command->text);
    if (word[length])
        put_value(command, word + length, position);
}

/* A value may follow the letter directly, as in -psecret. */
static void put_short_option(struct command *command, const char *word)
{
    size_t length = strlen(word);
    bool password = strchr(PASSWORD_LETTERS, word[1]);
    if (length > 1 + MAX_SHORT_OPTIONS || password || !consists_of(word + 1, LOWER UPPER)) {
        put_named(command, word, 2, password);
        if (names_password(word, length))
            command->next = PASSWORD; /* -password 1234 */
    } else {
        put_named(command, word, length, names_password(word, length));
    }
}

/* The length of NAME in NAME=VALUE, or 0. Base64 ends in `=` too, but mixes case and digits. */
static size_t assigned_name_length(const char *word)
{
    size_t length = strspn(word, isupper((unsigned char)*word) ? UPPER "_" : LOWER "_.+");
    return word[length] == '=' && word[length + 1] && word[length + 1] != '=' ? length : 0;
}

static void put_argument(struct command *command, const char *word)
{
    enum position position = command->next;
    bool long_option = ms_starts_with(word, "--") && (!word[2] || isalpha((unsigned char)word[2]));
    size_t name = long_option ? strspn(word, LOWER UPPER DIGITS "-_.") : 0;
    if (long_option && position == PASSWORD && strspn(word, LOWER "-_") < name)
        name = 0;
    if (position == OPERAND && !long_option)
        name = assigned_name_length(word);

    if (name) {
        put_named(command, word, name, names_password(word, name));
    } else if (word[0] == '-' && isalpha((unsigned char)word[1]) && position != PASSWORD) {
        put_short_option(command, word);
    } else {
        put_value(command, word, position);
        /* As in `config set password 1234`. */
        bool bare_name = consists_of(word, LOWER UPPER "-_.:") && !exists(command, word);
        command->next = bare_name && names_password(word, strlen(word)) ? PASSWORD : OPERAND;
    }
}

/* A program may have written a title over its arguments. Then its file names it. */
static void put_program(const struct command *command, pid_t pid, const char *word)
{
    if (exists(command, word) || is_on_path(word)) {
        fputs(word, command->text);
        return;
    }
    char link[64], file[PATH_MAX] = MASK;
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    (void)!readlink(link, file, sizeof file - 1);
    fprintf(command->text, "%s%s", file, strchr(word, ' ') ? " " MASK : "");
}

static void put_masked(FILE *text, pid_t pid, const char *words, const char *end)
{
    char link[64];
    snprintf(link, sizeof link, "/proc/%d/cwd", pid);
    struct command command = {text, open(link, O_PATH | O_CLOEXEC), OPERAND};
    put_program(&command, pid, words);
    bool in_python_options = ms_starts_with(basename(words), "python");
    for (const char *word = words; (word += strlen(word) + 1) < end;) {
        if (!*word)
            continue;
        fputc(' ', text);
        bool is_value = command.next == OPTION_VALUE && !exists(&command, word);
        put_argument(&command, word);
        if (in_python_options && strcmp(word, "-m") == 0)
            command.next = MODULE;
        in_python_options &= (*word == '-' || is_value) && strcmp(word, "-c") != 0;
    }
    if (command.folder >= 0)
        close(command.folder);
}

char *ms_command_text(pid_t pid, const char *words, size_t length, bool masked)
{
    char *text;
    size_t size;
    FILE *stream = ms_checked(open_memstream(&text, &size));
    /* The start of a secret may look harmless, so a word that was cut is left out. */
    const char *last_end = memrchr(words, '\0', length);
    const char *end = last_end ? last_end : words + length;
    if (masked && length)
        put_masked(stream, pid, words, end);
    for (const char *at = words; !masked && at < end; at++)
        fputc(*at && !isspace((unsigned char)*at) ? *at : ' ', stream);
    if (end + 1 < words + length)
        fputs(" ...", stream);
    fclose(stream);
    return text;
}

size_t ms_title_length(const char *title)
{
    size_t length = strcspn(title, " =:@");
    return ms_starts_with(title + length, "::") ? length + 2 + strcspn(title + length + 2, " =:@")
                                                : length;
}
