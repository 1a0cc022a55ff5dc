/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads what a block is for off its Python stack. Hooks in the frameworks would tell the same, but
 * they slow the job, change its kernels and break with the next version.
 */
#include "decompose.h"

#include <stdlib.h>
#include <string.h>

void purposes_open(struct decompose *d)
{
    for (size_t at = 0; at < d->purposes.count; at++) {
        char *owner = ms_format("%s", d->purposes.items[at]);
        char *equals = strchr(owner, '='), *colon = strrchr(owner, ':');
        if (!equals || equals == owner || !colon || colon <= equals + 1 || !colon[1]) {
            ms_fail(d->self, "purposes: '%s' is not OWNER=FILE:FUNCTION", owner);
            free(owner);
            return;
        }
        *equals = *colon = '\0';
        *MS_ARRAY_PUSH(d->user_patterns) = (struct user_pattern){owner, equals + 1, colon + 1};
    }
}

void purposes_close(struct decompose *d)
{
    for (size_t at = 0; at < d->user_patterns.count; at++)
        free(d->user_patterns.items[at].owner);
    free(d->user_patterns.items);
    for (struct purpose *purpose; (purpose = d->known_purposes); free(purpose))
        d->known_purposes = purpose->next;
}

/* The pattern of a file may leave out any of the folders above it. */
static bool file_matches(const char *pattern, const char *path)
{
    for (const char *rest = path; rest; rest = strchr(rest, '/'), rest = rest ? rest + 1 : NULL)
        if (!fnmatch(pattern, rest, 0))
            return true;
    return false;
}

static const char *use_given_by_user(const struct decompose *d, const ms_stack *stack)
{
    for (; stack && d->user_patterns.count; stack = stack->caller) {
        const ms_frame *frame = stack->frame;
        for (size_t at = 0; frame->file && frame->function && at < d->user_patterns.count; at++) {
            const struct user_pattern *pattern = &d->user_patterns.items[at];
            if (!fnmatch(pattern->function, frame->function->text, 0) &&
                file_matches(pattern->file, frame->file->text))
                return pattern->owner;
        }
    }
    return NULL;
}

const struct purpose *purpose_of(struct decompose *d, const ms_site *site)
{
    ms_purpose told = ms_stack_purpose(d->self, site->stack);
    if (!ms_pool_holds_tensors(site->pool))
        told.pass = NULL;
    const char *given = use_given_by_user(d, site->stack);
    told.use = given ?: told.use;
    struct purpose *purpose = d->known_purposes;
    while (purpose && memcmp(&purpose->told, &told, sizeof told) != 0)
        purpose = purpose->next;
    if (!purpose) {
        purpose = ms_alloc(1, sizeof *purpose);
        *purpose = (struct purpose){told, told.use || told.stage || told.pass, given != NULL,
                                    d->known_purposes};
        d->known_purposes = purpose;
    }
    return *MS_TABLE_AT(&d->sites, site->index, const struct purpose *) = purpose;
}

/* A forward pass inside the optimizer's step is its closure. One inside backward recomputes. */
const char *account_phase(const struct account *account)
{
    const char *marked = scope_phase(account->scope), *pass = account->purpose->told.pass;
    bool forward = pass && !strcmp(pass, "forward");
    return forward && (!marked || !strcmp(marked, "optimizer")) ? pass : marked;
}

const char *account_role(const struct decompose *d, const struct account *account)
{
    const ms_name *role = ms_label_find(account->labels, d->role);
    return role ? role->text : NULL;
}

/* A use under `model` is a finer role: gathered parameters are labelled as weights too. */
const char *account_use(const struct account *account, const char *role)
{
    const char *use = account->purpose->told.use;
    bool wins = !role || account->purpose->given_by_user || (use && ms_starts_with(use, "model@"));
    return wins ? use : NULL;
}
