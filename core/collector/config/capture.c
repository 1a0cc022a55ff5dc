/* SPDX-License-Identifier: Apache-2.0 */
#include "config/capture.h"

#include "config/names.h"
#include "config/options.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_DEPTH = 64,
    DEFAULT_PYTHON_DEPTH = 256, /* the user's line lies more than 64 frames above a compiler's */
};

const char *const ms_event_names[] = {"alloc", "free", "launch", "access", "traceback", NULL};
const char *const ms_level_names[] = {"op", "kernel", NULL};

/* One word of a value, such as `python:32` or `3-5`, cut at its separator. */
struct word {
    const struct ms_node *whole;
    const struct ms_node *head;
    const char *tail; /* NULL without a separator */
};

struct ms_settings ms_settings_default(void)
{
    return (struct ms_settings){
        .native_depth = DEFAULT_DEPTH,
        .python_depth = DEFAULT_PYTHON_DEPTH,
        .events = MS_EVENTS_ALLOC | MS_EVENTS_FREE | MS_EVENTS_LAUNCH,
        .levels = MS_LEVELS_OP,
    };
}

static ms_refusal add_stack(struct ms_settings *settings, struct word word)
{
    enum { NATIVE, PYTHON, NONE };
    static const char *const languages[] = {"c", "python", "none", NULL};
    int language;
    int64_t depth = DEFAULT_DEPTH;
    ms_refusal refusal = ms_choose(word.head, "call stack", languages, &language);
    if (refusal)
        return refusal;
    if (word.tail && (language == NONE || !ms_parse_integer(word.tail, 0, MS_MAX_DEPTH, &depth)))
        return ms_refuse(word.whole, "bad depth in '%.80s'; c and python take 0 to %d",
                         word.whole->text, MS_MAX_DEPTH);
    *(language == NATIVE ? &settings->native_depth : &settings->python_depth) = (uint32_t)depth;
    return NULL;
}

static ms_refusal add_event(struct ms_settings *settings, struct word word)
{
    int event;
    ms_refusal refusal = ms_choose(word.whole, "event", ms_event_names, &event);
    if (!refusal)
        settings->events |= 1U << event;
    return refusal;
}

static ms_refusal add_level(struct ms_settings *settings, struct word word)
{
    static const char *const numbers[] = {"0", "1", NULL};
    if (ms_same_name(word.whole->text, "both")) {
        settings->levels = MS_LEVELS_OP | MS_LEVELS_KERNEL;
        return NULL;
    }
    int level = ms_name_position(numbers, word.whole->text);
    ms_refusal refusal = level < 0 ? ms_choose(word.whole, "level", ms_level_names, &level) : NULL;
    if (!refusal)
        settings->levels |= 1U << level;
    return refusal;
}

static ms_refusal add_device(struct ms_settings *settings, struct word word)
{
    struct ms_names types = {0};
    for (uint32_t type = MS_DEVICE_CPU; ms_device_type_name(type); type++)
        ms_names_add(&types, ms_device_type_name(type));
    int position;
    ms_refusal refusal = ms_choose(word.head, "device", types.items, &position);
    free(types.items);
    if (refusal)
        return refusal;
    int64_t number = MS_ANY_NUMBER;
    if (word.tail && !ms_parse_integer(word.tail, 0, MS_ANY_NUMBER - 1, &number))
        return ms_refuse(word.whole, "bad device number in '%.80s'; it runs from 0 to %d",
                         word.whole->text, MS_ANY_NUMBER - 1);
    if (settings->device_count == MS_MAX_DEVICE_FILTERS)
        return ms_refuse(word.whole, "too many devices; the limit is %d", MS_MAX_DEVICE_FILTERS);
    settings->devices[settings->device_count++] = MS_DEVICE(MS_DEVICE_CPU + position, number);
    return NULL;
}

static ms_refusal add_steps(struct ms_settings *settings, struct word word)
{
    int64_t first;
    int64_t last = UINT32_MAX;
    const char *end = word.tail ? word.tail : word.head->text;
    if (!ms_parse_integer(word.head->text, 1, UINT32_MAX, &first) ||
        (*end && !ms_parse_integer(end, first, UINT32_MAX, &last)))
        return ms_refuse(word.whole, "bad steps '%.80s'; they count from 1, as in 2, 5-8 or 100-",
                         word.whole->text);
    struct ms_step_range *next = &settings->steps[settings->step_count];
    if (settings->step_count && next[-1].last == first - 1) {
        next[-1].last = (uint32_t)last;
        return NULL;
    }
    if (settings->step_count == MS_MAX_STEP_RANGES)
        return ms_refuse(word.whole, "too many ranges of steps; the limit is %d",
                         MS_MAX_STEP_RANGES);
    *next = (struct ms_step_range){(uint32_t)first, (uint32_t)last};
    settings->step_count++;
    return NULL;
}

static ms_refusal add_mode(struct ms_settings *settings, struct word word)
{
    static const char *const modes[] = {"immediate", "deferred", NULL};
    int mode;
    ms_refusal refusal = ms_choose(word.whole, "collect mode", modes, &mode);
    settings->stopped = mode == 1;
    return refusal;
}

static ms_refusal add_command_line(struct ms_settings *settings, struct word word)
{
    static const char *const forms[] = {"masked", "full", NULL};
    int form;
    ms_refusal refusal = ms_choose(word.whole, "form of the command line", forms, &form);
    settings->full_command_line = !refusal && form == 1;
    return refusal;
}

enum key { CALL_STACK, EVENTS, LEVEL, DEVICE, STEPS, COLLECT_MODE, COMMAND_LINE };

const char *const ms_capture_keys[] = {"call_stack", "events",       "level",        "device",
                                       "steps",      "collect_mode", "command_line", NULL};

static const struct rule {
    ms_refusal (*add)(struct ms_settings *settings, struct word word);
    const char *empty; /* the word for an empty list, or NULL if that is refused */
    char separator;
} rules[] = {
    [CALL_STACK] = {add_stack, "none", ':'},
    [EVENTS] = {add_event, "none", ':'},
    [LEVEL] = {add_level, NULL, ':'},
    [DEVICE] = {add_device, "all", ':'},
    [STEPS] = {add_steps, "all", '-'},
    [COLLECT_MODE] = {add_mode, NULL, ':'},
    [COMMAND_LINE] = {add_command_line, NULL, ':'},
};

static void clear(struct ms_settings *settings, enum key key)
{
    if (key == CALL_STACK)
        settings->native_depth = settings->python_depth = 0;
    else if (key == EVENTS) {
        settings->events = 0;
        settings->events_given = true;
    } else if (key == DEVICE)
        settings->device_count = 0;
    else if (key == STEPS)
        settings->step_count = 0;
    else if (key == LEVEL) {
        settings->levels = 0;
        settings->level_given = true;
    }
}

static struct word cut(struct ms_arena *arena, const struct ms_node *whole, char separator)
{
    const char *at = strchrnul(whole->text, separator);
    return (struct word){whole, ms_node_text(arena, whole, whole->text, (size_t)(at - whole->text)),
                         *at ? at + 1 : NULL};
}

static ms_refusal set_words(struct ms_arena *arena, struct ms_settings *settings, enum key key,
                            const struct ms_node *words)
{
    const struct rule *rule = &rules[key];
    if ((!words->count && !rule->empty) || (key >= COLLECT_MODE && words->count > 1))
        return ms_refuse(words, "%s needs %s value", ms_capture_keys[key],
                         words->count ? "one" : "a");
    clear(settings, key);
    ms_refusal refusal = NULL;
    for (size_t i = 0; !refusal && i < words->count; i++) {
        const struct ms_node *word = words->items[i];
        if (!rule->empty || !ms_same_name(word->text, rule->empty))
            refusal = rule->add(settings, cut(arena, word, rule->separator));
        else if (words->count > 1)
            refusal = ms_refuse(word, "'%s' cannot be combined with other values of %s",
                                rule->empty, ms_capture_keys[key]);
    }
    return refusal;
}

ms_refusal ms_settings_parse(struct ms_settings *settings, const struct ms_node *key,
                             const struct ms_node *value)
{
    int position;
    ms_refusal refusal = ms_choose(key, "capture key", ms_capture_keys, &position);
    if (refusal)
        return refusal;
    struct ms_arena arena = {0};
    struct ms_settings changed = *settings;
    struct ms_node *words;
    refusal = ms_node_words(&arena, value, &words);
    if (!refusal)
        refusal = set_words(&arena, &changed, (enum key)position, words);
    if (!refusal)
        *settings = changed;
    ms_arena_free(&arena);
    return refusal;
}

ms_refusal ms_settings_apply(struct ms_settings *settings, const char *key, const char *value)
{
    struct ms_node key_node = ms_node_of_flag(NULL, key);
    struct ms_node value_node = ms_node_of_flag(NULL, value);
    return ms_settings_parse(settings, &key_node, &value_node);
}
