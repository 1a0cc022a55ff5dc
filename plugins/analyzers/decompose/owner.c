/* SPDX-License-Identifier: Apache-2.0 */
/* Spells owners the way MindStudio Insight displays them. */
#include "decompose.h"

#include <string.h>

#define MAX_SCOPES 14 /* Insight shows 20 levels */

static const char *value_of(ms_instance *self, const ms_label *labels, const char *key)
{
    const ms_name *value = ms_label_find(labels, ms_intern(self, key));
    return value && value->length ? value->text : NULL;
}

static void append(char **path, const char *level)
{
    if (level)
        ms_append(path, "@", "%s", level);
}

/* The categories of msMemScope's levels, outermost first. Each has one name at a time. */
static const char *const levels[] = {"user_component", "user_process", "user_detail_1",
                                     "user_detail_2"};

enum category { COMPONENT, PHASE, USER, FIRST_LEVEL };

static enum category category_of(const struct scope *scope)
{
    const char *text = scope->category ? scope->category->text : "";
    for (size_t level = 0; level < MS_COUNT(levels); level++)
        if (!strcmp(text, levels[level]))
            return FIRST_LEVEL + level;
    return !strcmp(text, "component") ? COMPONENT : !strcmp(text, "phase") ? PHASE : USER;
}

/* Appends the innermost scopes of a category, outermost first. Recursion counts once. */
static void append_scopes(char **path, const struct scope *scope, enum category category)
{
    const ms_name *names[MAX_SCOPES / 2];
    size_t count = 0;
    for (; scope->outer && count < MS_COUNT(names); scope = scope->outer)
        if (scope->name && scope->name->length && category_of(scope) == category &&
            (!count || names[count - 1] != scope->name))
            names[count++] = scope->name;
    while (count)
        append(path, names[--count]->text);
}

static const char *innermost_name(const struct scope *scope, enum category category)
{
    for (; scope->outer; scope = scope->outer)
        if (scope->name && scope->name->length && category_of(scope) == category)
            return scope->name->text;
    return NULL;
}

const char *scope_phase(const struct scope *scope)
{
    return innermost_name(scope, PHASE);
}

/* A role says more than the phase that a block happened to be allocated in. */
static void append_purpose(ms_instance *self, char **path, const struct account *account)
{
    const char *role = value_of(self, account->labels, "role");
    const char *use = account_use(account, role);
    const char *phase = account_phase(account);
    if (use) {
        append(path, use);
    } else if (role) {
        append(path, "model");
        append(path, role);
    } else if (phase || account->purpose->told.stage) {
        append(path, account->purpose->told.stage);
        append(path, phase);
        append(path, phase && !strcmp(phase, "forward") ? "activation" : NULL);
    } else if (account->accessed) {
        append(path, "ops@aten");
    }
}

static char *path_of(ms_instance *self, const struct account *account)
{
    const char *pool = account->in_pool->pool->allocator->name->text;
    bool driver = !strcmp(pool, "HAL");
    char *path = ms_format("%s", driver ? "CANN" : pool);
    const char *given = value_of(self, account->labels, "owner");
    size_t root = strlen(path);
    if (given && !strcmp(given, path))
        given = NULL;
    if (given && !strncmp(given, path, root) && given[root] == '@') {
        append(&path, given + root + 1);
        return path;
    }
    if (driver)
        append(&path, value_of(self, account->labels, "module") ?: "UNKNOWN");
    append(&path, given);
    append_scopes(&path, account->scope, COMPONENT);
    for (size_t level = 0; level < MS_COUNT(levels); level++)
        append(&path, innermost_name(account->scope, FIRST_LEVEL + level));
    if (!driver)
        append_purpose(self, &path, account);
    append_scopes(&path, account->scope, USER);
    append(&path, value_of(self, account->labels, "user"));
    return path;
}

const ms_label *owner_relabel(const struct decompose *d, const ms_label *labels,
                              const ms_label *added)
{
    ms_instance *self = d->self;
    const ms_name *const keys[] = {d->module, d->role, d->user, d->owner, d->nn_module};
    for (size_t i = 0; i < MS_COUNT(keys); i++) {
        const ms_name *key = keys[i];
        const ms_name *value = ms_label_find(added, key);
        if (!value || value == ms_label_find(labels, key))
            continue;
        /* An owner that a recording brought was spelt without this label. */
        if (ms_label_find(labels, d->owner))
            labels = ms_label_with(self, labels, d->owner, ms_intern(self, ""));
        labels = ms_label_with(self, labels, key, value);
    }
    return labels;
}

const ms_label *owner_label(ms_instance *self, struct account *account)
{
    if (!account->owner)
        account->owner = ms_label_with(self, NULL, ms_intern(self, "owner"),
                                       intern_and_free(self, path_of(self, account)));
    return account->owner;
}
