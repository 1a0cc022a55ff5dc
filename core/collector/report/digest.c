/* SPDX-License-Identifier: Apache-2.0 */
/* Fits the answers on one screen. Lines are wrapped for a terminal, and left whole for a log. */
#include "report/builder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#define INDENT 10
#define MIN_COLUMNS 40
#define USUAL_COLUMNS 80
#define MAX_COLUMNS 120
#define LOG_COLUMNS 1000
#define MIN_ROWS 24
#define MAX_ROWS 40
#define MAX_ENTRY_ROWS 7 /* a failure, its holder and its remedy, at 80 columns */
#define SHARE_COLUMNS 17
#define VIA " via "

#define BOLD "\033[1m"
#define PLAIN "\033[0m"

struct screen {
    FILE *file; /* NULL to count rows */
    size_t columns;
    size_t rows;
    size_t entry_rows;
    bool colour;
};

struct section {
    const char *label;
    json_t *entries;
    size_t shown;
};

static struct screen measure_screen(FILE *to)
{
    struct winsize size;
    if (ioctl(fileno(to), TIOCGWINSZ, &size) != 0)
        return (struct screen){NULL, LOG_COLUMNS, MIN_ROWS, 1, false};
    size_t columns = size.ws_col ?: USUAL_COLUMNS;
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return (struct screen){
        .columns = MIN(MAX(columns, MIN_COLUMNS), MAX_COLUMNS),
        .rows = MIN(MAX(size.ws_row, MIN_ROWS), MAX_ROWS),
        .entry_rows = MAX_ENTRY_ROWS,
        .colour = !(no_colour && *no_colour) && !(terminal && strcmp(terminal, "dumb") == 0),
    };
}

/* How many bytes fit in the columns. From U+3000 on, a character is taken to be two wide. */
static size_t fitting(const char *text, size_t columns)
{
    size_t at = 0;
    for (size_t used = 0; text[at]; at++) {
        unsigned char byte = (unsigned char)text[at];
        used += byte >= 0xe3 ? 2 : (byte & 0xc0) != 0x80;
        if (used > columns)
            break;
    }
    return at;
}

/* A long name loses its middle: a frame ends in its file and line. The caller frees the result. */
static char *shortened(const char *text, size_t columns)
{
    if (!text[fitting(text, columns)])
        return ms_printable(ms_format("%s", text));
    const char *tail = text + strlen(text) - columns / 2;
    while ((*tail & 0xc0) == 0x80)
        tail++;
    int head = (int)fitting(text, columns - columns / 2 - strlen("..."));
    return ms_printable(ms_format("%.*s...%s", head, text, tail));
}

/* In "A via B", each of the two frames keeps its own file and line. */
static char *shortened_line(const char *line, size_t columns)
{
    const char *via = strstr(line, VIA);
    if (!via)
        return shortened(line, columns);
    char *inner = ms_format("%.*s", (int)(via - line), line);
    char *first = shortened(inner, columns), *second = shortened(via + strlen(VIA), columns);
    char *both = ms_format("%s" VIA "%s", first, second);
    free(second);
    free(first);
    free(inner);
    return both;
}

static bool is_unit(const char *word)
{
    return (*word && strncmp(word + 1, "iB", 2) == 0) || strcmp(word, "more)") == 0;
}

/* Where to end a row: at a space, but not between a number and its unit. */
static size_t row_length(const char *text, size_t columns)
{
    size_t most = fitting(text, columns);
    if (!text[most])
        return most;
    for (size_t at = most; at > most / 2; at--)
        if (text[at] == ' ' && !is_unit(text + at + 1))
            return at;
    return most;
}

/* A text with one part in bold. */
struct marked {
    char *text;
    size_t from;
    size_t to;
};

static struct marked compose(const struct screen *screen, const json_t *entry, uint64_t more)
{
    const char *text = ms_text_at(entry, "text");
    const char *lead = ms_text_at(entry, "lead");
    const char *found = lead ? strstr(text, lead) : NULL;
    struct marked line = {0};
    if (json_object_get(entry, "percent"))
        line.text = ms_format("%10s %3.0f%%  ", MS_BYTES(ms_count_at(entry, "bytes")),
                              json_real_value(json_object_get(entry, "percent")));
    ms_append(&line.text, "", "%.*s", (int)(found ? (size_t)(found - text) : strlen(text)), text);
    if (found) {
        char *name = shortened_line(lead, MIN(screen->columns, MAX_COLUMNS) - INDENT);
        line.from = strlen(line.text);
        line.to = line.from + strlen(name);
        ms_append(&line.text, "", "%s%s", name, found + strlen(lead));
        free(name);
    }
    char *notes = NULL;
    if (ms_text_at(entry, "who"))
        ms_append(&notes, " ", " [%s]", ms_text_at(entry, "who"));
    if (more)
        ms_append(&notes, "", " (+%s more)", ms_count_text(more).text);
    /* Wrapping wastes a part of each row, and the notes must not be cut. */
    size_t room = (screen->columns - INDENT) * screen->entry_rows * 7 / 8;
    size_t kept = fitting(line.text, room > strlen(notes ?: "") ? room - strlen(notes ?: "") : 0);
    char *whole =
        ms_format("%.*s%s%s", (int)kept, line.text, line.text[kept] ? "..." : "", notes ?: "");
    free(line.text);
    free(notes);
    return (struct marked){ms_printable(whole), line.from, line.to < kept ? line.to : kept};
}

static void put_row(const struct screen *screen, const struct marked *line, size_t from, size_t to)
{
    for (size_t at = from; at < to; at++) {
        bool marked = screen->colour && at >= line->from && at < line->to;
        if (marked && (at == from || at == line->from))
            fputs(BOLD, screen->file);
        fputc(line->text[at], screen->file);
        if (marked && (at + 1 == to || at + 1 == line->to))
            fputs(PLAIN, screen->file);
    }
    fputc('\n', screen->file);
}

static void put_label(const struct screen *screen, const char *label, const char *tone)
{
    const char *colour = strcmp(tone, "problem") == 0  ? "\033[1;31m"
                         : strcmp(tone, "advice") == 0 ? "\033[1;33m"
                         : strcmp(tone, "good") == 0   ? "\033[1;32m"
                                                       : BOLD;
    bool coloured = screen->colour && *label;
    char *shown = ms_printable(ms_format("%.*s", (int)fitting(label, INDENT - 1), label));
    int padding = 1;
    while (padding < INDENT && !shown[fitting(shown, (size_t)(INDENT - 1 - padding))])
        padding++;
    fprintf(screen->file, "%s%s%s%*s", coloured ? colour : "", shown, coloured ? PLAIN : "",
            padding, "");
    free(shown);
}

/* Returns the rows that it takes. */
static size_t put_section(const struct screen *screen, const struct section *section)
{
    uint64_t more = 0;
    for (size_t at = 0; at < json_array_size(section->entries); at++)
        more += (at >= section->shown) + ms_count_at(json_array_get(section->entries, at), "more");
    size_t rows = 0;
    for (size_t at = 0; at < section->shown; at++) {
        const json_t *entry = json_array_get(section->entries, at);
        struct marked line = compose(screen, entry, at + 1 == section->shown ? more : 0);
        for (size_t from = 0, to; line.text[from]; from = to + (line.text[to] == ' '), rows++) {
            int hang = from && json_object_get(entry, "percent") ? SHARE_COLUMNS : 0;
            to = from + row_length(line.text + from, screen->columns - INDENT - (size_t)hang);
            if (screen->file) {
                put_label(screen, rows ? "" : section->label, ms_text_at(entry, "tone"));
                fprintf(screen->file, "%*s", hang, "");
                put_row(screen, &line, from, to);
            }
        }
        free(line.text);
    }
    return rows;
}

static size_t put_sections(const struct screen *screen, const struct section *sections,
                           size_t count)
{
    size_t rows = 0;
    for (size_t at = 0; at < count; at++)
        rows += put_section(screen, &sections[at]);
    return rows;
}

/* Shows one more entry if that takes no more than the spare rows. */
static bool extend(const struct screen *screen, struct section *section, size_t *spare)
{
    if (section->shown == json_array_size(section->entries))
        return false;
    struct section longer = {section->label, section->entries, section->shown + 1};
    size_t room = *spare + put_section(screen, section);
    size_t rows = put_section(screen, &longer);
    if (rows > room)
        return false;
    *spare = room - rows;
    *section = longer;
    return true;
}

static bool next_has(const struct section *section, const char *key)
{
    return json_object_get(json_array_get(section->entries, section->shown), key);
}

/* The rows of a table only add up together, so they take one turn. */
static bool take_turn(const struct screen *screen, struct section *section, size_t *spare)
{
    size_t before = section->shown;
    while (extend(screen, section, spare) &&
           (next_has(section, "percent") || next_has(section, "row")))
        continue;
    return section->shown > before;
}

/* Every answer gets its first entry. Then they take turns to add one, second findings last. */
static void share_rows(struct screen *screen, struct section *sections, size_t count, size_t room)
{
    size_t used;
    while ((used = put_sections(screen, sections, count)) > room && screen->entry_rows > 1)
        screen->entry_rows--;
    size_t spare = room > used ? room - used : 0;
    for (size_t at = 0; at < count; at++)
        if (!next_has(&sections[at], "group"))
            take_turn(screen, &sections[at], &spare);
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t at = 0; at < count; at++)
            grew |= take_turn(screen, &sections[at], &spare);
    }
}

static struct section section_of(const json_t *answer)
{
    struct section section = {ms_text_at(answer, "label"), json_array()};
    const json_t *entries = json_object_get(answer, "entries");
    for (size_t at = 0; at < json_array_size(entries); at++) {
        json_t *entry = json_array_get(entries, at);
        /* A plugin's failure was printed when it happened. */
        if (strcmp(ms_text_at(entry, "notice") ?: "", "failure") != 0 &&
            !json_object_get(entry, "page_only"))
            json_array_append(section.entries, entry);
    }
    section.shown = json_array_size(section.entries) > 0;
    return section;
}

static void put_title(const struct screen *screen, const json_t *title)
{
    const char *facts = ms_text_at(title, "facts");
    const char *command = ms_text_at(title, "command");
    size_t columns = MIN(screen->columns, MAX_COLUMNS);
    size_t taken = INDENT + strlen(facts) + strlen(" ()");
    put_label(screen, "memscope:", "info");
    if (*command && taken + INDENT < columns) {
        char *name = shortened(command, columns - taken);
        fprintf(screen->file, "%s (%s)\n", name, facts);
        free(name);
    } else {
        fprintf(screen->file, "%.*s\n", (int)(columns - INDENT), facts);
    }
}

void ms_digest_print(FILE *to, const json_t *report, const char *folder, const char *page,
                     const char *other_files)
{
    struct screen screen = measure_screen(to);
    const json_t *answers = json_object_get(report, "answers");
    size_t count = json_array_size(answers);
    struct section *sections = ms_alloc(count, sizeof *sections);
    for (size_t at = 0; at < count; at++)
        sections[at] = section_of(json_array_get(answers, at));
    /* The path is not wrapped, so it can be copied. The title and the prompt take a row each. */
    char *output = ms_printable(page ? ms_format("%s/%s", folder, page) : ms_format("%s", folder));
    size_t fixed_rows = 3 + (INDENT + strlen(output) - 1) / screen.columns;
    char *others = other_files ? ms_printable(ms_format("In that folder: %s", other_files)) : NULL;
    if (others)
        fixed_rows += 1 + (INDENT + strlen(others) - 1) / screen.columns;
    share_rows(&screen, sections, count, screen.rows > fixed_rows ? screen.rows - fixed_rows : 0);

    /* One write, so that the digests of several jobs in one log do not interleave. */
    char *text;
    size_t length;
    screen.file = ms_checked(open_memstream(&text, &length));
    put_title(&screen, json_object_get(report, "title"));
    put_sections(&screen, sections, count);
    put_label(&screen, "Output", "info");
    fprintf(screen.file, "%s\n", output);
    if (others)
        fprintf(screen.file, "%*s%s\n", INDENT, "", others);
    fclose(screen.file);
    fwrite(text, 1, length, to);
    free(text);
    free(output);
    free(others);
    for (size_t at = 0; at < count; at++)
        json_decref(sections[at].entries);
    free(sections);
}
