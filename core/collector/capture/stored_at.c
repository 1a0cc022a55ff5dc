/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds the line that stores into a variable, in the text of the file that defines it and of the
 * files that made the memory. Only the line's number is kept.
 */
#include "capture/holders.h"
#include "util/util.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_SOURCE_BYTES = 4 << 20, MAX_FILES = 8, MAX_NESTING = 32, NAME_SIZE = 64 };

/*
 * A line's score is the sum of these. A line that adds to the variable beats one that adds to an
 * alias of it. That beats one that passes the memory to it, and that beats any assignment.
 */
enum { ASSIGNS = 1, IN_STACK_FUNCTION = 1, USES_RESULT = 1, IS_STACK_LINE = 2, IN_OWNER = 4 };
enum { PASSES_RESULT = 8, ADDS_TO_ALIAS = 16, ADDS = 32 };

/* A `def` or a `class`. */
struct definition {
    size_t indent;
    uint32_t line;
    bool is_class;
    char name[NAME_SIZE];
};

struct scan {
    const struct ms_holder_name *name;
    enum ms_keeping keeping;
    const ms_stack *stack;
    const char *file;
    struct definition definitions[MAX_NESTING]; /* those around the present line */
    size_t depth;
    int open_brackets;      /* of a function's parameters, which may take several lines */
    char alias[NAME_SIZE];  /* a parameter of the variable's name, or a name that was set to it */
    size_t alias_depth;     /* of the definition that it belongs to */
    char result[NAME_SIZE]; /* the name that the last line of the stack assigned to */
    bool makes_result;      /* that line uses the variable, which may have kept the memory there */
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
        depth += (*text == '[' || *text == '(') - (*text == ']' || *text == ')');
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

/* Where the expression begins that has the name at `use`, as `self.a.name` does. */
static const char *expression_start(const char *line, const char *use)
{
    while (use > line && (is_word_part(use[-1]) || use[-1] == '.'))
        use--;
    return use;
}

/* Some containers are filled by a function that takes them as its first argument. */
static bool is_given_to_adder(const char *line, const char *use)
{
    static const char *const functions[] = {"heappush(", "insort(", "insort_left(", "insort_right(",
                                            "setattr("};
    const char *start = expression_start(line, use);
    for (size_t at = 0; at < MS_COUNT(functions); at++) {
        size_t length = strlen(functions[at]);
        if ((size_t)(start - line) >= length && ms_starts_with(start - length, functions[at]))
            return true;
    }
    return false;
}

/* Past the item, attribute or call at `text`. NULL if there is none. */
static const char *after_selector(const char *text)
{
    if (*text == '[' || *text == '(')
        return after_brackets(text);
    if (*text != '.' || !is_word_part(text[1]))
        return NULL;
    while (is_word_part(*++text))
        continue;
    return text;
}

/* What the statement does with the name at `use`: ADDS, ASSIGNS or 0. */
static int effect_of(const char *line, const char *use, const char *name)
{
    const char *rest = use + strlen(name);
    bool has_item = false;
    for (const char *next; (next = after_selector(rest)); rest = next) {
        if (*rest == '.' && is_adding_call(rest + 1))
            return ADDS;
        has_item |= *rest == '[';
    }
    bool is_whole = rest == use + strlen(name);
    rest += strspn(rest, " ");
    if (*rest == ',' && is_given_to_adder(line, use))
        return ADDS;
    if (*rest && strchr("+-*|", *rest) && rest[1] == '=')
        return ADDS;
    /* An `=` behind an open bracket gives an argument. */
    if (*rest != '=' || rest[1] == '=' || memchr(line, '(', (size_t)(use - line)))
        return 0;
    return has_item || (is_whole && find_word(line, rest, name)) ? ADDS : is_whole ? ASSIGNS : 0;
}

/* As in `log.debug("%r", result)`, or in `metric(result)`. */
static bool passes_result(const struct scan *scan, const char *line, const char *use)
{
    if (scan->keeping != MS_KEEPS_IN_LIBRARY || !*scan->result || scan->makes_result)
        return false;
    const char *rest = use + strlen(scan->name->name);
    for (const char *next; (next = after_selector(rest)); rest = next) {
        const char *result = *rest == '(' ? find_word(line, rest, scan->result) : NULL;
        if (result && result < next)
            return true;
    }
    return false;
}

static const struct definition *innermost(const struct scan *scan)
{
    return scan->depth ? &scan->definitions[scan->depth - 1] : NULL;
}

static bool is_own_file(const struct scan *scan)
{
    return !strcmp(scan->file, scan->name->file);
}

/* Whether the present line is inside the function or class that the variable belongs to. */
static bool is_in_owner(const struct scan *scan)
{
    for (size_t at = 0; at < scan->depth; at++)
        if (!strcmp(scan->definitions[at].name, scan->name->owner))
            return is_own_file(scan);
    return false;
}

/* A function's variable is visible only inside that function. */
static bool is_visible(const struct scan *scan)
{
    return !scan->name->first_line || is_in_owner(scan);
}

/* The next use of the variable from `from` on, or NULL. */
static const char *find_use(const struct scan *scan, const char *line, const char *from)
{
    const struct ms_holder_name *name = scan->name;
    bool is_attribute = name->scope == MS_SCOPE_ATTRIBUTE || name->scope == MS_SCOPE_CLASS;
    for (; (from = find_word(line, from, name->name)) && is_visible(scan); from++) {
        bool after_dot = from > line && from[-1] == '.';
        if (is_attribute ? after_dot : !after_dot || !is_own_file(scan))
            return from;
    }
    return NULL;
}

static void follow_definitions(struct scan *scan, const char *line, uint32_t number)
{
    size_t indent = strspn(line, " \t");
    const char *text = line + indent;
    if (strchr(")\r\n", *text))
        return;
    while (scan->depth && innermost(scan)->indent >= indent)
        scan->depth--;
    if (scan->depth < scan->alias_depth)
        *scan->alias = '\0';
    text += ms_starts_with(text, "async ") ? strlen("async ") : 0;
    struct definition definition = {indent, number, ms_starts_with(text, "class ")};
    if ((definition.is_class || ms_starts_with(text, "def ")) && scan->depth < MAX_NESTING &&
        sscanf(text, "%*s %63[^(: ]", definition.name) == 1)
        scan->definitions[scan->depth++] = definition;
}

/* A caller may pass the variable to a function, which mostly gives it the same name. */
static void follow_parameters(struct scan *scan, const char *line, uint32_t number)
{
    const struct definition *inner = innermost(scan);
    if (!inner || inner->is_class || (inner->line != number && scan->open_brackets <= 0))
        return;
    if (inner->line == number)
        scan->open_brackets = 0;
    for (const char *at = line; *at; at++)
        scan->open_brackets += (*at == '(') - (*at == ')');
    if (find_word(line, line, scan->name->name)) {
        snprintf(scan->alias, sizeof scan->alias, "%s", scan->name->name);
        scan->alias_depth = scan->depth;
    }
}

/* Reads `target = value`, and returns where the value begins. NULL for any other line. */
static const char *read_assignment(const char *line, char target[static NAME_SIZE])
{
    int value = 0;
    bool assigns = sscanf(line, " %63[A-Za-z0-9_] = %n", target, &value) == 1 && value;
    return assigns && line[value] != '=' ? line + value : NULL;
}

/* Notes `alias = self.name[key]`. The variable's last use on the line must begin the value. */
static void follow_alias(struct scan *scan, const char *line)
{
    char target[NAME_SIZE];
    const char *value = read_assignment(line, target);
    if (!value || scan->open_brackets > 0)
        return;
    const char *last_use = NULL;
    for (const char *use = line; (use = find_use(scan, line, use)); use++)
        last_use = use;
    if (last_use && expression_start(line, last_use) == value) {
        memcpy(scan->alias, target, sizeof target);
        scan->alias_depth = scan->depth;
    } else if (!strcmp(target, scan->alias)) {
        *scan->alias = '\0';
    }
}

/* `alias += 1` does not count, as the alias may be a number that was read from the variable. */
static bool adds_to_alias(const struct scan *scan, const char *line)
{
    for (const char *use = line; *scan->alias && (use = find_word(line, use, scan->alias)); use++)
        if (expression_start(line, use) == use && effect_of(line, use, scan->alias) == ADDS &&
            (after_selector(use + strlen(scan->alias)) || is_given_to_adder(line, use)))
            return true;
    return false;
}

static bool is_in_file(const struct scan *scan, const ms_frame *frame)
{
    return frame->file && frame->function && !strcmp(frame->file->text, scan->file);
}

static bool is_stack_line(const struct scan *scan, uint32_t number)
{
    for (const ms_stack *at = scan->stack; at; at = at->caller)
        if (at->frame->line == number && is_in_file(scan, at->frame))
            return true;
    return false;
}

static void follow_result(struct scan *scan, const char *line, uint32_t number)
{
    if (!is_stack_line(scan, number))
        return;
    scan->makes_result = find_use(scan, line, line);
    if (!read_assignment(line, scan->result))
        *scan->result = '\0';
}

static int stack_score(const struct scan *scan, const char *line, uint32_t number)
{
    if (is_stack_line(scan, number))
        return IN_STACK_FUNCTION + IS_STACK_LINE;
    const char *function = scan->depth ? innermost(scan)->name : "<module>";
    bool uses_result = *scan->result && find_word(line, line, scan->result);
    for (const ms_stack *at = scan->stack; at; at = at->caller)
        if (is_in_file(scan, at->frame) && !strcmp(at->frame->function->text, function))
            return IN_STACK_FUNCTION + (uses_result ? USES_RESULT : 0);
    return 0;
}

static bool defines_variable(const struct scan *scan, uint32_t number)
{
    const struct definition *inner = innermost(scan);
    return inner && inner->line == number && !strcmp(inner->name, scan->name->name);
}

static int score_of(const struct scan *scan, const char *line, uint32_t number)
{
    int owner_score = is_in_owner(scan) ? IN_OWNER : 0;
    /* A cache around a function is filled by its calls, so its definition is the line to change. */
    if (is_visible(scan) && is_own_file(scan) && strstr(scan->name->type, "lru_cache"))
        return defines_variable(scan, number) ? ADDS + owner_score : 0;
    int effect = adds_to_alias(scan, line) ? ADDS_TO_ALIAS : 0;
    for (const char *use = line; (use = find_use(scan, line, use)); use++) {
        int found = effect_of(line, use, scan->name->name);
        if (!found && passes_result(scan, line, use))
            found = PASSES_RESULT;
        effect = found > effect ? found : effect;
    }
    if (!effect || (effect == ASSIGNS && scan->keeping != MS_KEEPS_AS_VALUE))
        return 0;
    return effect + owner_score + stack_score(scan, line, number);
}

/* That of the line's best statement. */
static int score_of_line(struct scan *scan, char *line, uint32_t number)
{
    int best = 0;
    for (const char *statement; (statement = strsep(&line, ";"));) {
        int score = score_of(scan, statement, number);
        best = score > best ? score : best;
        follow_alias(scan, statement); /* last, as a new alias counts from the next statement on */
    }
    return best;
}

static void scan_file(struct scan *scan, const char *path, uint64_t since)
{
    struct stat status;
    if (*path != '/' || stat(path, &status) || !S_ISREG(status.st_mode) ||
        status.st_size > MAX_SOURCE_BYTES || (uint64_t)status.st_mtime > since / MS_NS_PER_SECOND)
        return;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    scan->file = path;
    scan->depth = 0;
    scan->open_brackets = 0;
    *scan->alias = *scan->result = '\0';
    char *line = NULL;
    size_t capacity = 0;
    for (uint32_t number = 1; getline(&line, &capacity, file) > 0; number++) {
        blank_text(line);
        follow_definitions(scan, line, number);
        follow_parameters(scan, line, number);
        follow_result(scan, line, number);
        int score = score_of_line(scan, line, number);
        if (!score || score < scan->best_score)
            continue;
        free(scan->best);
        scan->best = score > scan->best_score ? ms_format("%s:%u", basename(path), number) : NULL;
        scan->best_score = score;
    }
    free(line);
    fclose(file);
}

char *ms_stored_at(const struct ms_holder_name *name, enum ms_keeping keeping,
                   const ms_stack *stack, uint64_t since)
{
    struct scan scan = {name, keeping, stack};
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
