/* SPDX-License-Identifier: Apache-2.0 */
#include "holder.h"
#include "../torch_dtypes.h"
#include "tensor.h"

#include <stdlib.h>
#include <string.h>

/* A job labels its tensors in every step, so this is too frequent to intern the key. */
static bool has_key(const ms_label *labels, const char *key)
{
    while (labels && strcmp(labels->key->text, key) != 0)
        labels = labels->next;
    return labels;
}

void holders_add(holder_list *holders, const ms_event *event)
{
    const ms_block *block = event->block;
    bool is_unfinished = has_key(event->labels, MS_HOLDER_UNFINISHED);
    if (block && (is_unfinished || has_key(event->labels, MS_HOLDER)))
        *MS_ARRAY_PUSH(*holders) =
            (struct holder){block->site, event->labels, block->site->live_bytes,
                            event->time, block->stack,  is_unfinished};
}

/* A replay of some steps hides the blocks of the others, and the answer may be on one of those. */
static bool is_answer_for(const struct holder *holder, const ms_site *site)
{
    return holder->site == site ||
           (site && site->stack && holder->site->hidden && holder->site->pool == site->pool &&
            ms_stack_lead(holder->stack) == ms_stack_lead(site->stack));
}

const struct holder *holder_of_site(const holder_list *holders, const ms_site *site)
{
    const struct holder *found = NULL;
    for (size_t at = holders->count; at-- && !holder_is_known(found);)
        if (is_answer_for(&holders->items[at], site))
            found = &holders->items[at];
    return found;
}

/* "" if it is missing. */
static const char *label(ms_instance *self, const struct holder *holder, const char *key)
{
    const ms_name *value = ms_label_find(holder->labels, ms_intern(self, key));
    return value ? value->text : "";
}

/* Each block is in garbage of its own, so the path ends at its first object. */
static bool is_in_many_cycles(ms_instance *self, const struct holder *holder)
{
    return strstr(label(self, holder, MS_HOLDER_VIA), "cycle") &&
           !strpbrk(label(self, holder, MS_HOLDER), ".[");
}

static const char *noun_for(const char *type)
{
    if (!strcmp(type, "Tensor"))
        return "tensor";
    if (!strcmp(type, "cycle"))
        return "itertools.cycle";
    if (!strcmp(type, "ndarray"))
        return "array";
    return strcmp(type, "_lru_cache_wrapper") ? type : "lru_cache of";
}

static char *variable_phrase(ms_instance *self, const struct holder *holder)
{
    const char *name = label(self, holder, MS_HOLDER_NAME);
    const char *noun = noun_for(label(self, holder, MS_HOLDER_TYPE));
    const char *scope = label(self, holder, MS_HOLDER_SCOPE);
    const char *owner = label(self, holder, MS_HOLDER_OWNER);
    if (!strcmp(scope, "attribute"))
        return ms_format("kept by the %s `self.%s` of %s", noun, name, owner);
    if (!strcmp(scope, "class") || (!strcmp(scope, "global") && strcmp(owner, "__main__") != 0))
        return ms_format("kept by the %s `%s%s%s`", noun, owner, *owner ? "." : "", name);
    if (!strcmp(scope, "global"))
        return ms_format("kept by the %s `%s`", noun, name);
    return ms_format("kept by the %s `%s`%s %s", noun, name,
                     !strcmp(scope, "closure")   ? " in the closure of"
                     : !strcmp(scope, "default") ? ", a default argument of"
                                                 : " in",
                     owner);
}

static struct tensor_words tensor_of(ms_instance *self, const struct holder *holder)
{
    const char *shape = label(self, holder, MS_HOLDER_SHAPE);
    const char *dtype = label(self, holder, MS_HOLDER_DTYPE);
    const char *number = label(self, holder, MS_HOLDER_SCALAR_TYPE);
    unsigned long type = strtoul(number, NULL, 10);
    if (!*dtype)
        dtype = *number && type < MS_COUNT(torch_dtypes) ? torch_dtypes[type].name : NULL;
    return (struct tensor_words){dtype, *shape ? shape : NULL, operator_in(self, holder->stack)};
}

static char *keeper_phrase(ms_instance *self, const struct holder *holder)
{
    const char *path = label(self, holder, MS_HOLDER), *via = label(self, holder, MS_HOLDER_VIA);
    const char *line = label(self, holder, MS_STORED_AT);
    if (holder->is_unfinished)
        return ms_format("kept by something that the search did not reach in its time, so memscope "
                         "cannot tell what");
    if (holder_is_native(self, holder))
        return ms_format("kept by native code, as no Python object points to them");
    if (is_in_many_cycles(self, holder))
        return ms_format("kept by reference cycles that wait for the garbage collector");
    char *text = *label(self, holder, MS_HOLDER_NAME)
                     ? variable_phrase(self, holder)
                     : ms_format("kept by `%s`, which no variable names", path);
    if (*line)
        ms_append(&text, " ", "(stored at %s)", line);
    if (strstr(via, "traceback"))
        ms_append(&text, ", ", "through an exception's traceback");
    else if (strstr(via, "graph"))
        ms_append(&text, ", ", "through %s",
                  strstr(path, "[*]") ? "the autograd graph of its items" : "its autograd graph");
    else if (strstr(via, "view"))
        ms_append(&text, ", ", "through small views that keep their whole base");
    if (strstr(via, "cycle"))
        ms_append(&text, "; ", "that object now waits for the garbage collector");
    return text;
}

char *holder_phrase(ms_instance *self, const struct holder *holder)
{
    char *keeper = keeper_phrase(self, holder), *tensor = tensor_phrase(tensor_of(self, holder));
    if (!tensor)
        return keeper;
    const char *noun = *label(self, holder, MS_HOLDER_DTYPE) ? "arrays" : "tensors";
    char *text = ms_format("%s such as %s, %s", noun, tensor, keeper);
    free(keeper);
    free(tensor);
    return text;
}

const char *holder_advice(ms_instance *self, const struct holder *holder)
{
    const char *via = label(self, holder, MS_HOLDER_VIA);
    if (is_in_many_cycles(self, holder))
        return "Break the cycle, or call `gc.collect()`.";
    if (strstr(via, "traceback"))
        return *label(self, holder, MS_HOLDER) == '<'
                   ? "Leave the `except` block before you retry."
                   : "Keep the exception's text, not the exception.";
    if (strstr(via, "graph"))
        return "Store `.detach()` or `.item()`.";
    if (strstr(via, "view"))
        return "Store `.clone()` or `.copy()`.";
    if (strstr(label(self, holder, MS_HOLDER_TYPE), "lru_cache"))
        return "Give it a small `maxsize`.";
    if (!strcmp(label(self, holder, MS_HOLDER_OWNER), "EvalLoopContainer"))
        return "Give the Trainer a `preprocess_logits_for_metrics` that returns less.";
    return NULL;
}

void holder_add_details(ms_instance *self, const struct holder *holder, struct details *details)
{
    static const char *const keys[] = {MS_HOLDER, MS_HOLDER_VIA, MS_STORED_AT};
    for (size_t at = 0; at < MS_COUNT(keys); at++)
        if (*label(self, holder, keys[at]))
            detail_text(details, keys[at], label(self, holder, keys[at]));
    tensor_add_details(tensor_of(self, holder), details);
}

bool are_one_variable(ms_instance *self, const struct holder *one, const struct holder *other)
{
    static const char *const keys[] = {MS_HOLDER, MS_HOLDER_NAME, MS_HOLDER_OWNER, MS_STORED_AT};
    bool same = other && *label(self, one, MS_HOLDER_NAME);
    for (size_t at = 0; same && at < MS_COUNT(keys); at++)
        same = !strcmp(label(self, one, keys[at]), label(self, other, keys[at]));
    return same;
}

bool are_stored_apart(ms_instance *self, const struct holder *one, const struct holder *other)
{
    if (!one || !other)
        return false;
    const char *line = label(self, one, MS_STORED_AT),
               *other_line = label(self, other, MS_STORED_AT);
    return *line && *other_line && strcmp(line, other_line) != 0;
}

bool holder_is_native(ms_instance *self, const struct holder *holder)
{
    return !strcmp(label(self, holder, MS_HOLDER), MS_HOLDER_NATIVE);
}

bool holder_is_traceback(ms_instance *self, const struct holder *holder)
{
    return strstr(label(self, holder, MS_HOLDER_VIA), "traceback");
}

bool holder_is_left_over(ms_instance *self, const struct holder *holder)
{
    return holder_is_traceback(self, holder) || strstr(label(self, holder, MS_HOLDER_VIA), "cycle");
}
