/* SPDX-License-Identifier: Apache-2.0 */
/* The tables of a comparison: all of it as CSV, and the largest changes on the screen. */
#include "compare/sides.h"

#include <memscope/align.h>

#include <inttypes.h>
#include <memscope/csv.h>
#include <stdlib.h>
#include <string.h>

#define ROWS_SHOWN 10

static void put_cell(FILE *file, const char *text, char end)
{
    char *cell = ms_alloc(MS_CSV_ROOM(strlen(text)) + 1, 1);
    *ms_csv_cell(cell, text, strlen(text)) = '\0';
    fprintf(file, "%s%c", cell, end);
    free(cell);
}

static ms_short_text change_text(uint64_t base, uint64_t other)
{
    ms_short_text result = {"0"};
    if (base != other)
        snprintf(result.text, sizeof result.text, "%c%.30s", other > base ? '+' : '-',
                 ms_bytes_text(ms_distance(base, other)).text);
    return result;
}

static void show_figures(FILE *screen, uint64_t base, uint64_t other)
{
    fprintf(screen, "%11s %11s %11s", change_text(base, other).text, ms_bytes_text(base).text,
            ms_bytes_text(other).text);
}

/* Frees `text`. */
static void show_name(FILE *screen, char *text)
{
    fprintf(screen, "  %s\n", ms_printable(text));
    free(text);
}

static void show_rest(FILE *screen, size_t changed)
{
    if (!changed)
        fputs("  no change\n", screen);
    if (changed > ROWS_SHOWN)
        fprintf(screen, "  and %zu more that changed\n", changed - ROWS_SHOWN);
}

/* ---- Pools, owners and sites ---- */

static const char *const section_names[MS_SECTIONS] = {"pool", "owner", "module", "site"};

static ms_short_text device_text(ms_device device)
{
    if (MS_DEVICE_NUMBER(device) != MS_ANY_NUMBER)
        return ms_device_text(device);
    ms_short_text result = ms_device_text(device);
    result.text[strcspn(result.text, ":")] = '\0';
    return result;
}

static void write_holder(FILE *file, const struct ms_holder *holder)
{
    const struct ms_held_bytes *base = &holder->on[MS_BASE], *other = &holder->on[MS_OTHER];
    put_cell(file, section_names[holder->section], ',');
    put_cell(file, holder->pool, ',');
    put_cell(file, holder->name ? holder->name : holder->pool, ',');
    fprintf(file, "%s,%s,", device_text(holder->device[MS_BASE]).text,
            device_text(holder->device[MS_OTHER]).text);
    fprintf(file, "%" PRIu64 ",%" PRIu64 ",%" PRId64 ",%" PRIu64 ",%" PRIu64 ",%" PRId64 ",",
            base->peak, other->peak, ms_change(base->peak, other->peak), base->live, other->live,
            ms_change(base->live, other->live));
    put_cell(file, holder->stack ? holder->stack : "", '\n');
}

static char *holder_title(const struct ms_holder *holder)
{
    ms_device base = holder->device[MS_BASE], other = holder->device[MS_OTHER];
    if (holder->section == MS_BY_OWNER || holder->section == MS_BY_MODULE)
        return ms_format("%s", holder->name);
    if (holder->section == MS_BY_SITE)
        return ms_format("%s %s", holder->pool, holder->name);
    if (base && other && base != other)
        return ms_format("%s %s / %s", holder->pool, device_text(base).text,
                         device_text(other).text);
    return ms_format("%s %s", holder->pool, device_text(base ? base : other).text);
}

/* Whether a part inside this one has the same figures, and is shown instead. */
static bool is_repeated(const struct ms_holders *holders, const struct ms_holder *outer)
{
    for (size_t i = 0; outer->section == MS_BY_MODULE && i < holders->count; i++) {
        const struct ms_holder *inner = &holders->items[i];
        if (inner->section == MS_BY_MODULE && ms_starts_with(inner->name, outer->name) &&
            inner->name[strlen(outer->name)] == '.' &&
            inner->on[MS_BASE].peak == outer->on[MS_BASE].peak &&
            inner->on[MS_OTHER].peak == outer->on[MS_OTHER].peak)
            return true;
    }
    return false;
}

static void show_section(const struct ms_holders *holders, enum ms_section section, FILE *screen)
{
    size_t seen = 0, changed = 0;
    for (const struct ms_holder *at = holders->items; at && at < holders->items + holders->count;
         at++) {
        const struct ms_held_bytes *base = &at->on[MS_BASE], *other = &at->on[MS_OTHER];
        if (at->section != section || at->holds_segments || is_repeated(holders, at))
            continue;
        if (!seen++)
            fprintf(screen, "\n%11s %11s %11s  %11s %11s %11s  by %s\n", "peak", "base", "other",
                    "live at end", "base", "other", section_names[section]);
        bool differs = ms_holder_differs(at);
        changed += differs;
        if (section == MS_BY_POOL ? seen > ROWS_SHOWN : !differs || changed > ROWS_SHOWN)
            continue;
        show_figures(screen, base->peak, other->peak);
        fputs("  ", screen);
        show_figures(screen, base->live, other->live);
        show_name(screen, holder_title(at));
    }
    if (seen)
        show_rest(screen, changed);
}

void ms_show_holders(const struct ms_holders *holders, FILE *file, FILE *screen)
{
    fputs("by,pool,name,base_device,other_device,base_peak,other_peak,peak_change,base_live,"
          "other_live,live_change,stack\n",
          file);
    for (size_t i = 0; i < holders->count; i++)
        write_holder(file, &holders->items[i]);
    struct ms_holders named = ms_holders_by_name(holders);
    for (enum ms_section section = 0; section < MS_SECTIONS; section++)
        show_section(&named, section, screen);
    free(named.items);
}

/* ---- Operators and kernels ---- */

static const char *const level_names[MS_CALL_LEVELS] = {"operator", "kernel"};

/* A line of an alignment. */
struct line {
    const char *name;
    uint32_t pid[MS_SIDES];
    size_t position[MS_SIDES]; /* from 1; 0 on a side that lacks it */
    struct ms_call_figures figures[MS_SIDES];
};

struct alignment {
    const struct ms_comparison *comparison;
    enum ms_call_level level;
    FILE *file;
    size_t lines[MS_IN_OTHER + 1]; /* by ms_pairing */
    size_t changed;
    struct line largest[ROWS_SHOWN + 1];
};

static uint64_t line_change(const struct line *line)
{
    return ms_distance(line->figures[MS_BASE].allocated, line->figures[MS_OTHER].allocated);
}

static void rank_line(struct alignment *alignment, const struct line *line)
{
    if (!line_change(line))
        return;
    size_t at = alignment->changed < ROWS_SHOWN ? alignment->changed : ROWS_SHOWN;
    for (; at && line_change(&alignment->largest[at - 1]) < line_change(line); at--)
        alignment->largest[at] = alignment->largest[at - 1];
    alignment->largest[at] = *line;
    alignment->changed++;
}

static void write_line(const struct alignment *alignment, const struct line *line)
{
    put_cell(alignment->file, level_names[alignment->level], ',');
    put_cell(alignment->file, line->name, ',');
    for (int side = 0; side < MS_SIDES; side++) {
        if (line->position[side])
            fprintf(alignment->file, "%u,%zu,%" PRIu64 ",%" PRIu64 ",", line->pid[side],
                    line->position[side], line->figures[side].allocated,
                    line->figures[side].in_use);
        else
            fputs(",,,,", alignment->file);
    }
    fprintf(alignment->file, "%" PRId64 "\n",
            ms_change(line->figures[MS_BASE].allocated, line->figures[MS_OTHER].allocated));
}

static void align_pair(struct alignment *alignment, const struct ms_sequence *const *pair)
{
    static const struct ms_calls none;
    const struct ms_calls *calls[MS_SIDES];
    for (int side = 0; side < MS_SIDES; side++)
        calls[side] = pair[side] ? &pair[side]->calls[alignment->level] : &none;
    size_t count, taken[MS_SIDES] = {0};
    uint8_t *pairings = ms_align(calls[MS_BASE]->names, calls[MS_BASE]->count,
                                 calls[MS_OTHER]->names, calls[MS_OTHER]->count, NULL, &count);
    for (size_t i = 0; i < count; i++) {
        struct line line = {.name = ""};
        for (int side = 0; side < MS_SIDES; side++) {
            if (!pair[side] || pairings[i] == (side == MS_BASE ? MS_IN_OTHER : MS_IN_BASE))
                continue;
            line.pid[side] = pair[side]->pid;
            line.name = alignment->comparison->call_names.items[calls[side]->names[taken[side]]];
            line.figures[side] = calls[side]->figures[taken[side]];
            line.position[side] = ++taken[side];
        }
        alignment->lines[pairings[i]]++;
        write_line(alignment, &line);
        rank_line(alignment, &line);
    }
    free(pairings);
}

/* The side's next process that has calls of the level, or NULL. */
static const struct ms_sequence *next_with_calls(const struct ms_side *side,
                                                 enum ms_call_level level, size_t *cursor)
{
    while (*cursor < side->sequences.count)
        if (side->sequences.items[(*cursor)++]->calls[level].count)
            return side->sequences.items[*cursor - 1];
    return NULL;
}

static ms_short_text position_text(size_t position)
{
    ms_short_text result = {"-"};
    if (position)
        snprintf(result.text, sizeof result.text, "%zu", position);
    return result;
}

static void show_alignment(const struct alignment *alignment, FILE *screen)
{
    const size_t *lines = alignment->lines;
    if (!lines[MS_IN_BOTH] && !lines[MS_IN_BASE] && !lines[MS_IN_OTHER])
        return;
    fprintf(
        screen,
        "\n%11s %11s %11s  %11s %11s  by %s: %zu in both, %zu only in base, %zu only in other\n",
        "allocated", "base", "other", "no. in base", "in other", level_names[alignment->level],
        lines[MS_IN_BOTH], lines[MS_IN_BASE], lines[MS_IN_OTHER]);
    for (size_t i = 0; i < alignment->changed && i < ROWS_SHOWN; i++) {
        const struct line *line = &alignment->largest[i];
        show_figures(screen, line->figures[MS_BASE].allocated, line->figures[MS_OTHER].allocated);
        fprintf(screen, "  %11s %11s", position_text(line->position[MS_BASE]).text,
                position_text(line->position[MS_OTHER]).text);
        show_name(screen, ms_format("%s", line->name));
    }
    show_rest(screen, alignment->changed);
}

void ms_show_calls(const struct ms_comparison *comparison, FILE *file, FILE *screen)
{
    fputs("level,name,base_pid,base_position,base_allocated,base_in_use,other_pid,other_position,"
          "other_allocated,other_in_use,allocated_change\n",
          file);
    for (enum ms_call_level level = 0; level < MS_CALL_LEVELS; level++) {
        struct alignment alignment = {comparison, level, file};
        for (size_t cursors[MS_SIDES] = {0};;) {
            const struct ms_sequence *pair[MS_SIDES];
            for (int side = 0; side < MS_SIDES; side++)
                pair[side] = next_with_calls(&comparison->sides[side], level, &cursors[side]);
            if (!pair[MS_BASE] && !pair[MS_OTHER])
                break;
            align_pair(&alignment, pair);
        }
        show_alignment(&alignment, screen);
    }
}
