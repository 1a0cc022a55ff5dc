/* SPDX-License-Identifier: Apache-2.0 */
#include "compare/compare.h"

#include "compare/sides.h"
#include "config/options.h"
#include "host/folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool parse_number(const char *text, int64_t *number)
{
    return ms_parse_integer(text, 0, INT64_MAX, number);
}

static bool parse_condition(struct ms_choice *choice, char *text)
{
    char *value = strchr(text, '=');
    if (!value)
        return parse_number(text, &choice->rank);
    *value++ = '\0';
    if (!strcmp(text, "rank"))
        return parse_number(value, &choice->rank);
    if (!strcmp(text, "pid"))
        return parse_number(value, &choice->pid);
    if (!strcmp(text, "host"))
        choice->host = value;
    else if (!strcmp(text, "device"))
        choice->device = value;
    else
        return false;
    return true;
}

/* PATH, or PATH@CONDITION,... unless there is a file of that whole name. */
static bool parse_operand(struct ms_side *side, const char *operand, struct ms_arena *arena)
{
    char *path = ms_arena_keep(arena, ms_format("%s", operand));
    *side = (struct ms_side){operand, path, {.rank = -1, .pid = -1}};
    char *conditions = strrchr(path, '@');
    if (!conditions || strchr(conditions, '/') || access(path, F_OK) == 0)
        return true;
    *conditions++ = '\0';
    while (conditions) {
        if (!parse_condition(&side->choice, strsep(&conditions, ","))) {
            ms_error("%s: there is no such file, and what follows the @ is not rank=N, pid=N, "
                     "host=NAME or device=npu:N",
                     operand);
            return false;
        }
    }
    return true;
}

/* Processes correspond by rank, and without ranks by the order in which they were started. */
static int by_rank(const void *left, const void *right)
{
    const struct ms_sequence *a = *(struct ms_sequence *const *)left;
    const struct ms_sequence *b = *(struct ms_sequence *const *)right;
    return MS_ORDER(a->rank, b->rank) ?: MS_ORDER(a->pid, b->pid);
}

static FILE *create(struct ms_folder *folder, const char *name)
{
    int fd = ms_folder_create_file(folder, name, NULL);
    return fd < 0 ? NULL : ms_checked(fdopen(fd, "w"));
}

static bool finish_file(FILE *file)
{
    bool failed = !file || ferror(file);
    return (!file || fclose(file) == 0) && !failed;
}

static bool report(const struct ms_comparison *comparison, const char *output)
{
    struct ms_folder folder = {0};
    bool made = ms_folder_make(&folder, output, true);
    FILE *holders = made ? create(&folder, "compare.csv") : NULL;
    FILE *calls = holders ? create(&folder, "compare_operators.csv") : NULL;
    if (calls) {
        for (int side = 0; side < MS_SIDES; side++) {
            const struct ms_side *each = &comparison->sides[side];
            char *operand = ms_printable(ms_format("%s", each->operand));
            printf("%-6s %s%s\n", side == MS_BASE ? "base" : "other", operand,
                   each->incomplete ? " (incomplete)" : "");
            free(operand);
        }
        ms_show_holders(&comparison->holders, holders, stdout);
        ms_show_calls(comparison, calls, stdout);
    }
    bool written = finish_file(holders);
    written &= finish_file(calls);
    if (written) {
        ms_folder_point_latest(&folder);
        printf("\nEvery row is in %s\n", folder.path);
    } else {
        ms_error("cannot write to the output folder %s: %s", output, strerror(errno));
    }
    ms_folder_free(&folder);
    return written;
}

static void free_comparison(struct ms_comparison *comparison)
{
    for (struct ms_side *side = comparison->sides; side < comparison->sides + MS_SIDES; side++) {
        for (size_t i = 0; i < side->sequences.count; i++) {
            for (int level = 0; level < MS_CALL_LEVELS; level++) {
                free(side->sequences.items[i]->calls[level].names);
                free(side->sequences.items[i]->calls[level].figures);
            }
            free(side->sequences.items[i]);
        }
        free(side->sequences.items);
    }
    free(comparison->holders.items);
    free(comparison->call_names.items);
    ms_map_free(&comparison->call_numbers, NULL);
    ms_arena_free(&comparison->arena);
}

int ms_compare(const struct ms_pipeline *settings, const char *base, const char *other)
{
    struct ms_comparison comparison = {0};
    struct ms_side *sides = comparison.sides;
    bool succeeded = parse_operand(&sides[MS_BASE], base, &comparison.arena) &&
                     parse_operand(&sides[MS_OTHER], other, &comparison.arena) &&
                     ms_side_collect(&comparison, MS_BASE, settings) &&
                     ms_side_collect(&comparison, MS_OTHER, settings);
    if (succeeded) {
        for (int side = 0; side < MS_SIDES; side++)
            MS_ARRAY_SORT(sides[side].sequences, by_rank);
        ms_holders_join(&comparison.holders);
        succeeded = report(&comparison, settings->output) && !sides[MS_BASE].incomplete &&
                    !sides[MS_OTHER].incomplete;
    }
    free_comparison(&comparison);
    return succeeded ? EXIT_SUCCESS : MS_STATUS_FAILED;
}
