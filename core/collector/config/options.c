/* SPDX-License-Identifier: Apache-2.0 */
#include "config/options.h"

#include "config/names.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const ms_option ms_priority_option = {
    .name = "priority",
    .type = MS_OPTION_INTEGER,
    .help = "the higher, the earlier it sees each event",
    .min = -1000000,
    .max = 1000000,
};

size_t ms_option_size(const ms_option *option)
{
    static const size_t sizes[] = {
        [MS_OPTION_BOOL] = sizeof(bool),      [MS_OPTION_INTEGER] = sizeof(int64_t),
        [MS_OPTION_BYTES] = sizeof(uint64_t), [MS_OPTION_REAL] = sizeof(double),
        [MS_OPTION_TEXT] = sizeof(char *),    [MS_OPTION_CHOICE] = sizeof(int),
        [MS_OPTION_LIST] = sizeof(ms_list),
    };
    return (size_t)option->type < MS_COUNT(sizes) ? sizes[option->type] : 0;
}

bool ms_parse_integer(const char *text, int64_t min, int64_t max, int64_t *value)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (errno || end == text || *end || number < min || number > max)
        return false;
    *value = number;
    return true;
}

bool ms_parse_bytes(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "kmgtpe";
    char *unit;
    long double amount = strtold(text, &unit);
    if (unit == text || !(amount >= 0))
        return false;
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (prefix) {
        bool decimal = strcasecmp(++unit, "b") == 0;
        unit += tolower((unsigned char)*unit) == 'i';
        for (const char *at = prefixes; at <= prefix; at++)
            amount *= decimal ? 1000 : 1024;
    }
    long double whole = roundl(amount);
    if ((*unit && strcasecmp(unit, "b") != 0) || whole >= 0x1p64L || (!prefix && whole != amount))
        return false;
    *bytes = (uint64_t)whole;
    return true;
}

static bool parse_real(const char *text, double *value)
{
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || !isfinite(number))
        return false;
    *value = number;
    return true;
}

static bool parse_bool(const char *text, bool *value)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    int position = ms_name_position(words, text);
    if (position >= 0)
        *value = position % 2;
    return position >= 0;
}

static bool is_bounded(const ms_option *option)
{
    return option->min || option->max;
}

static bool parse_scalar(const ms_option *option, const char *text, void *field)
{
    switch (option->type) {
    case MS_OPTION_BOOL:
        return parse_bool(text, field);
    case MS_OPTION_INTEGER:
        return is_bounded(option) ? ms_parse_integer(text, option->min, option->max, field)
                                  : ms_parse_integer(text, INT64_MIN, INT64_MAX, field);
    case MS_OPTION_BYTES:
        return ms_parse_bytes(text, field);
    default:
        return parse_real(text, field);
    }
}

char *ms_option_expects(const ms_option *option)
{
    static const char *const phrases[] = {
        [MS_OPTION_BOOL] = "true or false",
        [MS_OPTION_INTEGER] = "an integer",
        [MS_OPTION_BYTES] = "a size such as 4096, 64KiB or 1.5GB",
        [MS_OPTION_REAL] = "a number",
        [MS_OPTION_TEXT] = "text",
        [MS_OPTION_CHOICE] = "one of ",
        [MS_OPTION_LIST] = "a list",
    };
    if (option->type == MS_OPTION_INTEGER && option->max == INT64_MAX)
        return ms_format("an integer from %" PRId64, option->min);
    if (option->type == MS_OPTION_INTEGER && is_bounded(option))
        return ms_format("an integer from %" PRId64 " to %" PRId64, option->min, option->max);
    char *choices = ms_names_text(option->choices);
    char *text = ms_format("%s%s%s", phrases[option->type],
                           option->type == MS_OPTION_LIST && *choices ? " of " : "", choices);
    free(choices);
    return text;
}

static ms_refusal refuse_value(const ms_option *option, const struct ms_node *value)
{
    char *expects = ms_option_expects(option);
    ms_refusal refusal =
        value->shape == MS_NODE_TEXT
            ? ms_refuse(value, "%s takes %s, not '%.80s'", option->name, expects, value->text)
            : ms_refuse(value, "%s takes %s, not %s", option->name, expects,
                        value->shape == MS_NODE_LIST  ? "a list"
                        : value->shape == MS_NODE_MAP ? "a mapping"
                                                      : "an empty value");
    free(expects);
    return refusal;
}

static ms_refusal parse_choice(struct ms_arena *arena, const ms_option *option,
                               const struct ms_node *word, int *field)
{
    int position;
    char *what = ms_arena_keep(arena, ms_format("%s value", option->name));
    ms_refusal refusal = ms_choose(word, what, option->choices, &position);
    if (!refusal)
        *field = position;
    return refusal;
}

/* The items of a written-out list are not split, so a pattern can hold a comma. */
static ms_refusal parse_list(struct ms_arena *arena, const ms_option *option,
                             const struct ms_node *value, ms_list *field)
{
    if (value->shape == MS_NODE_MAP)
        return refuse_value(option, value);
    if (value->shape != MS_NODE_LIST) {
        struct ms_node *words;
        ms_refusal refusal = ms_node_words(arena, value, &words);
        if (refusal)
            return refusal;
        value = words;
    }
    const char **items = ms_arena_keep(arena, ms_alloc(value->count + 1, sizeof *items));
    for (size_t i = 0; i < value->count; i++) {
        const struct ms_node *item = value->items[i];
        if (item->shape != MS_NODE_TEXT)
            return ms_refuse(item, "each item of %s must be a single value", option->name);
        int position = 0;
        ms_refusal refusal = option->choices ? parse_choice(arena, option, item, &position) : NULL;
        if (refusal)
            return refusal;
        items[i] = option->choices ? option->choices[position] : item->text;
    }
    *field = (ms_list){items, value->count};
    return NULL;
}

ms_refusal ms_option_parse(struct ms_arena *arena, const ms_option *option,
                           const struct ms_node *value, void *state)
{
    void *field = (char *)state + option->offset;
    if (option->type == MS_OPTION_LIST)
        return parse_list(arena, option, value, field);
    if (option->type == MS_OPTION_TEXT && value->shape <= MS_NODE_TEXT) {
        *(const char **)field =
            value->shape == MS_NODE_TEXT ? ms_arena_keep(arena, strdup(value->text)) : NULL;
        return NULL;
    }
    if (value->shape != MS_NODE_TEXT)
        return refuse_value(option, value);
    value = ms_node_text(arena, value, value->text, strlen(value->text));
    if (option->type == MS_OPTION_CHOICE)
        return parse_choice(arena, option, value, field);
    return parse_scalar(option, value->text, field) ? NULL : refuse_value(option, value);
}
