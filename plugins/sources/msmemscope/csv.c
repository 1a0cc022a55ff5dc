/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Splits a CSV dump into cells. A CSV library would refuse what msMemScope writes, which never
 * escapes a quote or a comma. So a row is first read by RFC 4180, and if that does not give it the
 * shape of the header, as msMemScope wrote it.
 */
#include "dump.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_ROW_MIB 4
#define MAX_ROW_BYTES ((size_t)MAX_ROW_MIB << 20)
#define MAX_TITLE_LINES 100
#define MAX_RAW_NAME (64 << 10)
#define MAX_DAMAGED 1000

/* What tells a timestamp from the other numbers in a row. */
#define MIN_TIME_DIGITS 10
#define MIN_TIME 1000000000

struct csv {
    struct dump *dump;
    int fd;
    char *buffer; /* holds a longest row past `at`, unless the file ends first */
    const char *at;
    const char *end;
    bool drained;
    uint64_t bytes_read;
    char *unquoted; /* room for the cells of a row */
    char separator;
    struct layout layout;
};

/* One attempt at reading a row. */
struct scan {
    const struct csv *csv;
    const char *at;
    const char *end;
    char *room;
    bool raw;   /* quotes are not doubled */
    bool stray; /* met a quote that RFC 4180 forbids */
    bool open;  /* ran into the end inside quotes */
    bool ended; /* by a line break */
    size_t count;
    struct cell cells[MAX_COLUMNS];
};

static bool refill(struct csv *csv)
{
    size_t held = (size_t)(csv->end - csv->at);
    if (csv->drained || held >= MAX_ROW_BYTES)
        return true;
    csv->at = memmove(csv->buffer, csv->at, held);
    while (!csv->drained && held < 2 * MAX_ROW_BYTES) {
        ssize_t got = read(csv->fd, csv->buffer + held, 2 * MAX_ROW_BYTES - held);
        if (got < 0) {
            ms_fail(csv->dump->self, "%s: %s", csv->dump->path, strerror(errno));
            return false;
        }
        csv->drained = got == 0;
        csv->bytes_read += (uint64_t)got;
        held += (size_t)got;
    }
    csv->end = csv->buffer + held;
    struct stat status;
    ms_progress(csv->dump->self, csv->dump->path, csv->bytes_read,
                fstat(csv->fd, &status) ? 0 : (uint64_t)status.st_size);
    return true;
}

static bool is_break(char c)
{
    return c == '\n' || c == '\r';
}

static const char *past_spaces(const struct scan *scan, const char *at)
{
    while (at < scan->end && *at == ' ')
        at++;
    return at;
}

static bool ends_cell(const struct scan *scan, const char *at)
{
    return at == scan->end || *at == scan->csv->separator || is_break(*at);
}

static bool starts_row(const struct scan *scan, const char *at)
{
    const char *start = at;
    while (at < scan->end && is_digit(*at))
        at++;
    return at > start && scan->end - at > 4 && *at == scan->csv->separator && at[1] >= 'A' &&
           at[1] <= 'Z' && at[2] >= 'A' && at[2] <= 'Z' && at[3] >= 'A' && at[3] <= 'Z';
}

/* If quotes are not doubled, a cell that lacks its closing quote ends where the next row starts. */
static bool meets_row(struct scan *scan, const char *at, const char *end)
{
    while (scan->raw && (at = memchr(at, '\n', (size_t)(end - at)))) {
        if (starts_row(scan, ++at)) {
            scan->at = at - 1;
            return true;
        }
    }
    return false;
}

static struct cell quoted_cell(struct scan *scan)
{
    char *start = scan->room;
    for (const char *at = scan->at + 1;;) {
        const char *quote = memchr(at, '"', (size_t)(scan->end - at));
        scan->at = scan->end;
        if (meets_row(scan, at, quote ? quote : scan->end) || !quote) {
            scan->open = true;
            break;
        }
        scan->room = mempcpy(scan->room, at, (size_t)(quote - at));
        at = quote + 1;
        scan->at = past_spaces(scan, at);
        bool doubled = !scan->raw && at < scan->end && *at == '"';
        if (!doubled && ends_cell(scan, scan->at))
            break;
        scan->stray = !doubled && !scan->raw;
        if (scan->stray)
            break;
        at += doubled;
        *scan->room++ = '"';
    }
    return cell_between(start, scan->room);
}

static struct cell next_cell(struct scan *scan)
{
    const char *start = scan->at;
    scan->at = past_spaces(scan, start);
    if (scan->at < scan->end && *scan->at == '"')
        return quoted_cell(scan);
    while (!ends_cell(scan, scan->at))
        scan->at++;
    return cell_trim(cell_between(start, scan->at));
}

/* Takes a separator and a number of at least `digits` digits. */
static bool take_number(const struct scan *scan, const char **at, ptrdiff_t digits)
{
    if (*at == scan->end || **at != scan->csv->separator)
        return false;
    const char *start = ++*at;
    while (*at < scan->end && is_digit(**at))
        ++*at;
    return *at - start >= digits;
}

/* A name that is not escaped ends where a time, a pid and a tid follow. */
static struct cell raw_name(struct scan *scan)
{
    bool quoted = scan->at < scan->end && *scan->at == '"';
    for (const char *at = scan->at; at < scan->end && at - scan->at < MAX_RAW_NAME; at++) {
        if (is_break(*at) && (!quoted || starts_row(scan, at + 1)))
            break;
        const char *ahead = at;
        if (take_number(scan, &ahead, MIN_TIME_DIGITS) && take_number(scan, &ahead, 1) &&
            take_number(scan, &ahead, 1) && (!quoted || at[-1] == '"')) {
            struct cell name = cell_between(scan->at, at);
            cell_unwrap(&name, '"', '"');
            scan->at = at;
            return name;
        }
    }
    return next_cell(scan);
}

static void scan_row(struct scan *scan, const struct csv *csv, bool raw)
{
    bool whole = (size_t)(csv->end - csv->at) <= MAX_ROW_BYTES;
    memset(scan, 0, offsetof(struct scan, cells));
    scan->csv = csv;
    scan->at = csv->at;
    scan->end = whole ? csv->end : csv->at + MAX_ROW_BYTES;
    scan->room = csv->unquoted;
    scan->raw = raw;
    for (;; scan->at++) {
        bool is_name = raw && (int)scan->count == csv->layout.position[COLUMN_NAME];
        struct cell cell = is_name ? raw_name(scan) : next_cell(scan);
        if (scan->count < MAX_COLUMNS)
            scan->cells[scan->count++] = cell;
        if (scan->stray || scan->at == scan->end)
            return;
        if (is_break(*scan->at))
            break;
    }
    scan->ended = true;
    scan->at += scan->at[0] == '\r' && scan->end - scan->at > 1 && scan->at[1] == '\n' ? 2 : 1;
}

static bool fits_header(const struct scan *scan)
{
    const struct layout *layout = &scan->csv->layout;
    if (scan->stray || scan->open || scan->count < layout->needed)
        return false;
    for (size_t i = layout->width; i < scan->count; i++)
        if (scan->cells[i].length)
            return false;
    uint64_t time;
    return cell_number(cell_trim(scan->cells[layout->position[COLUMN_TIME]]), &time) &&
           (time >= MIN_TIME || scan->count == layout->width);
}

static void move_to(struct csv *csv, const char *at)
{
    size_t lines = 0;
    for (const char *from = csv->at; (from = memchr(from, '\n', (size_t)(at - from))); from++)
        lines++;
    csv->dump->place += lines ? lines : 1;
    csv->at = at;
}

static void skip_line(struct csv *csv)
{
    const char *at = csv->at;
    while (at < csv->end && !is_break(*at++))
        ;
    move_to(csv, at + (at < csv->end && at[-1] == '\r' && *at == '\n'));
}

/* Returns whether it found a whole header. `layout` is then that, and else the nearest to one. */
static bool find_header(struct csv *csv)
{
    struct scan scan;
    struct layout best = {0};
    for (int line = 0; line < MAX_TITLE_LINES && csv->at < csv->end; line++, skip_line(csv)) {
        for (const char *separator = ",;\t|"; *separator; separator++) {
            csv->separator = *separator;
            scan_row(&scan, csv, false);
            csv->layout = layout_of(scan.cells, scan.count);
            if (!csv->layout.missing && !scan.stray) {
                move_to(csv, scan.at);
                return true;
            }
            if (csv->layout.known > best.known && csv->layout.missing)
                best = csv->layout;
        }
    }
    csv->layout = best;
    return false;
}

static bool resembles_header(const struct layout *layout)
{
    return layout->known >= COLUMN_COUNT / 2;
}

bool csv_is_utf16(struct cell start)
{
    return cell_skip(&start, "\xff\xfe") || cell_skip(&start, "\xfe\xff");
}

bool csv_has_header(const ms_offered_file *file)
{
    struct csv csv = {&(struct dump){0}, .at = file->head, .end = file->head + file->head_size,
                      .unquoted = ms_alloc(file->head_size + 1, 1)};
    find_header(&csv);
    free(csv.unquoted);
    return resembles_header(&csv.layout);
}

static void refuse_header(const struct csv *csv)
{
    if (resembles_header(&csv->layout))
        ms_fail(csv->dump->self, "%s: the header has no column \"%s\"", csv->dump->path,
                csv->layout.missing);
    else
        ms_fail(csv->dump->self,
                "%s is neither a recording nor a dump, and no other reader recognizes it: none of "
                "its first %d lines is the header \"ID,Event,Event Type,...\"",
                csv->dump->path, MAX_TITLE_LINES);
}

/* Blank rows, rules, notes, totals and the header of a file that was appended. */
static bool holds_no_event(const struct scan *scan)
{
    const struct layout *layout = &scan->csv->layout;
    if (scan->stray || scan->open)
        return false;
    size_t filled = 0, numbers = 0;
    for (size_t i = 0; i < scan->count; i++) {
        struct cell cell = cell_trim(scan->cells[i]);
        filled += cell.length != 0;
        numbers += cell.length && is_digit(cell.text[0]);
    }
    size_t event = (size_t)layout->position[COLUMN_EVENT];
    return !filled || cell_is(scan->cells[0], "total") ||
           (event < scan->count && !numbers && scan->count >= layout->needed);
}

/* The csv sink puts an apostrophe before what a spreadsheet would take for a formula. */
static void unescape_formulas(struct scan *scan)
{
    for (struct cell *cell = scan->cells; cell < scan->cells + scan->count; cell++) {
        size_t at = 0;
        while (at < cell->length && cell->text[at] == '\'')
            at++;
        if (at && at < cell->length && cell->text[at] && strchr("=+-@\t\r", cell->text[at]))
            cell_skip(cell, "'");
    }
}

/* Returns false where the rest cannot be read, or is unlikely to be a dump at all. */
static bool read_row(struct csv *csv)
{
    struct scan scan;
    scan_row(&scan, csv, false);
    if (holds_no_event(&scan)) {
        move_to(csv, scan.at);
        return true;
    }
    if (!fits_header(&scan))
        scan_row(&scan, csv, true);
    else
        unescape_formulas(&scan);

    if (!scan.ended && (scan.at < csv->end || !csv->drained)) {
        dump_damage(csv->dump, "a row is longer than %d MiB, so the rest was not read",
                    MAX_ROW_MIB);
        return false;
    }
    if (!scan.ended && (scan.open || scan.count < csv->layout.width))
        dump_damage(csv->dump, "the file is truncated in the middle of a row");
    else if (scan.open)
        dump_damage(csv->dump, "a quote is not closed");
    else if (scan.count < csv->layout.needed)
        dump_damage(csv->dump, "the row has %zu of %zu cells", scan.count, csv->layout.width);
    else
        dump_add(csv->dump, &csv->layout, scan.cells, scan.count);
    move_to(csv, scan.at);
    csv->dump->abandoned =
        csv->dump->damaged >= MAX_DAMAGED && csv->dump->damaged >= csv->dump->rows.count;
    return !csv->dump->abandoned;
}

static void read_rows(struct csv *csv)
{
    if (!refill(csv))
        return;
    struct cell start = cell_between(csv->at, csv->end);
    if (!start.length || csv_is_utf16(start)) {
        ms_fail(csv->dump->self, "%s %s", csv->dump->path,
                csv->bytes_read ? "is UTF-16 text: save it as \"CSV UTF-8\"" : "is empty");
        return;
    }
    cell_skip(&start, "\xef\xbb\xbf");
    csv->at = start.text;
    if (!find_header(csv)) {
        refuse_header(csv);
        return;
    }
    while (refill(csv)) {
        if (csv->at < csv->end && *csv->at == '#')
            skip_line(csv);
        else if (csv->at == csv->end || !read_row(csv))
            return;
    }
}

void csv_load(struct dump *dump, int fd)
{
    struct csv csv = {.dump = dump, .fd = fd, .buffer = ms_alloc(3, MAX_ROW_BYTES)};
    csv.at = csv.end = csv.buffer;
    csv.unquoted = csv.buffer + 2 * MAX_ROW_BYTES;
    dump->unit = "line";
    dump->place = 1;
    read_rows(&csv);
    free(csv.buffer);
}
