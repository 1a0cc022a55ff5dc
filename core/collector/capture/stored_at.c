/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds the line that stores into a variable, in the text of the file that defines it and of the
 * files that made the memory. Only the line's number is kept.
 */
#include "capture/holders.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_SOURCE_BYTES = 4 << 20, MAX_FILES = 8, MAX_NESTING = 32 };

/* A line's score is the sum of these. A line that adds to the variable beats any assignment. */
enum { ASSIGNS = 1, IN_STACK_FUNCTION = 1, IS_STACK_LINE = 1, IN_OWNER = 3, ADDS = 8 };

struct block {
    size_t indent;
    uint32_t line;
    bool is_class;
    char name[64];
};

struct scan {
    const struct ms_holder_name *name;
    bool is_container;
    const ms_stack *stack;
    const char *file;
    struct block blocks[MAX_NESTING]; /* the definitions around the present line */
    size_t depth;
    int best_score;
    char *best; /* NULL if several lines have that score */
};

static bool is_word_part(char character)
{
    return isalnum((unsigned char)character) || character == '_' || character & 0x80;
}

/* The next whole word `name` from `from` on, or NULL. */
static const char *find_word(const char *line, const char *from, const char *name)
{
    while ((from = strstr(from, name)) &&
           ((from > line && is_word_part(from[-1])) || is_word_part(from[strlen(name)])))
        from++;
    return from;
}

/* Comments and strings that end on their line become spaces. */
static void blank_text(char *line)
{
    for (char quote = 0; *line; line++) {
        if (!quote && *line == '#') {
            *line = '\0';
            return;
        }
        bool inside = quote;
        if (quote && *line == '\\' && line[1])
            *line++ = ' ';
        else if (*line == '"' || *line == '\'')
            quote = (char)(!quote ? *line : quote == *line ? 0 : quote);
        *line = (char)(inside || quote ? ' ' : *line);
    }
}

static const char *after_brackets(const char *text)
{
    int depth = 0;
    do
        depth += (*text == '[') - (*text == ']');
    while (*++text && depth);
    return text;
}

static bool is_adding_call(const char *text)
{
    static const char *const calls[] = {"append", "extend(", "insert(",     "add(",    "add_",
                                        "put",    "push",    "setdefault(", "update(", "register_"};
    size_t length = 0;
    while (is_word_part(text[length]))
        length++;
    for (size_t at = 0; at < MS_COUNT(calls) && text[length] == '('; at++)
        if (ms_starts_with(text, calls[at]))
            return true;
    return false;
}

/* What the statement does with the name at `use`: ADDS, ASSIGNS or 0. */
static int effect_of(const char *line, const char *use, const char *name)
{
    const char *rest = use + strlen(name);
    bool has_item = false;
    while (*rest == '[' || (*rest == '.' && is_word_part(rest[1]))) {
        if (*rest == '.' && is_adding_call(rest + 1))
            return ADDS;
        has_item |= *rest == '[';
        if (*rest == '[')
            rest = after_brackets(rest);
        else
            while (is_word_part(*++rest))
                continue;
    }
    bool is_whole = rest == use + strlen(name);
    rest += strspn(rest, " ");
    if (*rest && strchr("+-*|", *rest) && rest[1] == '=')
        return ADDS;
    /* An `=` behind an open bracket gives an argument. */
    if (*rest != '=' || rest[1] == '=' || memchr(line, '(', (size_t)(use - line)))
        return 0;
    return has_item || (is_whole && find_word(line, rest, name)) ? ADDS : is_whole ? ASSIGNS : 0;
}

static void follow_definitions(struct scan *scan, const char *line, uint32_t number)
{
    size_t indent = strspn(line, " \t");
    const char *text = line + indent;
    if (strchr(")\r\n", *text))
        return;
    while (scan->depth && scan->blocks[scan->depth - 1].indent >= indent)
        scan->depth--;
    text += ms_starts_with(text, "async ") ? strlen("async ") : 0;
    struct block block = {indent, number, ms_starts_with(text, "class ")};
    if ((block.is_class || ms_starts_with(text, "def ")) && scan->depth < MAX_NESTING &&
        sscanf(text, "%*s %63[^(: ]", block.name) == 1)
        scan->blocks[scan->depth++] = block;
}

static bool is_inside(const struct scan *scan, const char *definition)
{
    for (size_t at = 0; at < scan->depth; at++)
        if (!strcmp(scan->blocks[at].name, definition))
            return true;
    return false;
}

static int stack_score(const struct scan *scan, uint32_t number)
{
    const char *function = scan->depth ? scan->blocks[scan->depth - 1].name : "<module>";
    int score = 0;
    for (const ms_stack *at = scan->stack; at; at = at->caller) {
        const ms_frame *frame = at->frame;
        if (!frame->file || !frame->function || strcmp(frame->file->text, scan->file) != 0)
            continue;
        if (frame->line == number)
            return IN_STACK_FUNCTION + IS_STACK_LINE;
        score = strcmp(frame->function->text, function) ? score : IN_STACK_FUNCTION;
    }
    return score;
}

static int score_of(const struct scan *scan, const char *line, uint32_t number)
{
    const struct ms_holder_name *name = scan->name;
    bool is_own_file = !strcmp(scan->file, name->file);
    bool in_owner = is_own_file && is_inside(scan, name->owner);
    bool is_attribute = name->scope == MS_SCOPE_ATTRIBUTE || name->scope == MS_SCOPE_CLASS;
    if (name->first_line && !in_owner)
        return 0;
    /* A cache around a function is filled by its calls, so its definition is the line to change. */
    if (is_own_file && strstr(name->type, "lru_cache"))
        return scan->depth && scan->blocks[scan->depth - 1].line == number &&
                       !strcmp(scan->blocks[scan->depth - 1].name, name->name)
                   ? ADDS + (in_owner ? IN_OWNER : 0)
                   : 0;
    int effect = 0;
    for (const char *use = line; (use = find_word(line, use, name->name)); use++) {
        bool after_dot = use > line && use[-1] == '.';
        bool fits = is_attribute ? after_dot : !after_dot || !is_own_file;
        int found = fits ? effect_of(line, use, name->name) : 0;
        effect = found > effect ? found : effect;
    }
    if (!effect || (effect == ASSIGNS && scan->is_container))
        return 0;
    return effect + (in_owner ? IN_OWNER : 0) + stack_score(scan, number);
}

static void scan_file(struct scan *scan, const char *path, uint64_t since)
{
    struct stat status;
    if (*path != '/' || stat(path, &status) || !S_ISREG(status.st_mode) ||
        status.st_size > MAX_SOURCE_BYTES || (uint64_t)status.st_mtime > since / 1000000000)
        return;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    scan->file = path;
    scan->depth = 0;
    char *line = NULL;
    size_t capacity = 0;
    for (uint32_t number = 1; getline(&line, &capacity, file) > 0; number++) {
        blank_text(line);
        follow_definitions(scan, line, number);
        int score = score_of(scan, line, number);
        if (!score || score < scan->best_score)
            continue;
        free(scan->best);
        scan->best = score > scan->best_score ? ms_format("%s:%u", basename(path), number) : NULL;
        scan->best_score = score;
    }
    free(line);
    fclose(file);
}

char *ms_stored_at(const struct ms_holder_name *name, bool is_container, const ms_stack *stack,
                   uint64_t since)
{
    struct scan scan = {name, is_container, stack};
    const char *files[MAX_FILES] = {name->file};
    size_t count = 1;
    for (; stack && count < MAX_FILES; stack = stack->caller) {
        const ms_frame *frame = stack->frame;
        bool is_new = frame->flags == MS_FRAME_PYTHON && frame->file;
        for (size_t at = 0; at < count && is_new; at++)
            is_new = strcmp(files[at], frame->file->text) != 0;
        if (is_new)
            files[count++] = frame->file->text;
    }
    for (size_t at = 0; at < count; at++)
        scan_file(&scan, files[at], since);
    return scan.best;
}
