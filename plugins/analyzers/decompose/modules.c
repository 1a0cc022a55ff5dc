/* SPDX-License-Identifier: Apache-2.0 */
/* A pool's peak by PyTorch module. The label nn_module is the model's class, and then the path. */
#include "decompose.h"

#include <stdlib.h>

#define MAX_LISTED 4
#define MIN_LISTED_PART 10 /* of the peak, that modules must hold for the list to be shown */
#define MAX_REPEATED 16 /* characters of the path before it, that a path in the list may repeat */

enum { WEIGHT, GRADIENT, OPTIMIZER, ACTIVATION, ROLES };

struct module {
    const ms_name *path;
    uint64_t by_role[ROLES]; /* children included */
    uint64_t bytes;
    uint64_t listed_bytes; /* its share in the list of the digest */
    bool is_divided;       /* in that list */
};

struct tree {
    ms_instance *self;
    ms_map positions; /* by path, from 1 */
    MS_ARRAY(struct module) modules;
};

/* Lasts until the next call. */
static struct module *module_at(struct tree *tree, const char *path, size_t length)
{
    const ms_name *name = ms_intern_bytes(tree->self, path, length);
    uintptr_t position = (uintptr_t)ms_map_get(&tree->positions, name->index);
    if (!position) {
        *MS_ARRAY_PUSH(tree->modules) = (struct module){name};
        ms_map_put(&tree->positions, name->index, (void *)(position = tree->modules.count));
    }
    return &tree->modules.items[position - 1];
}

static size_t next_end(const char *path, size_t end)
{
    return path[end] ? end + 1 + strcspn(path + end + 1, ".") : 0;
}

size_t layer_number_length(const char *part)
{
    size_t digits = strspn(part, "0123456789");
    return part[digits] == '.' || !part[digits] ? digits : 0;
}

static char *with_layers_folded(const char *path)
{
    char *folded = ms_format("%s", path), *to = folded;
    for (const char *from = path; *from;) {
        size_t digits = from > path && from[-1] == '.' ? layer_number_length(from) : 0;
        *to++ = (char)(digits ? '*' : *from);
        from += digits ?: 1;
    }
    *to = '\0';
    return folded;
}

/* The path without the levels that PyTorch's wrappers add. NULL if it ends in such a level. */
static char *without_wrappers(const char *path)
{
    static const char *const levels[] = {"*._orig_mod", "*._fsdp_wrapped_module",
                                         "*._checkpoint_wrapped_module", "*DataParallel.module",
                                         "*DataParallel#?.module"};
    char *kept = NULL;
    bool is_wrapper = false;
    for (size_t from = 0, end = strcspn(path, "."); end; from = end, end = next_end(path, end)) {
        char *longer = ms_format("%s%.*s", kept ?: "", (int)(end - from), path + from);
        is_wrapper = false;
        for (size_t at = 0; at < MS_COUNT(levels); at++)
            is_wrapper |= !fnmatch(levels[at], longer, 0);
        free(is_wrapper ? longer : kept);
        kept = is_wrapper ? kept : longer;
    }
    if (is_wrapper)
        free(kept);
    return is_wrapper ? NULL : kept;
}

/* To each module on the path whose own path has at least `shortest` characters. */
static void add_along(struct tree *tree, const char *path, size_t shortest, int role,
                      uint64_t bytes)
{
    for (size_t end = strcspn(path, "."); end; end = next_end(path, end))
        if (end >= shortest) {
            struct module *module = module_at(tree, path, end);
            module->by_role[role] += bytes;
            module->bytes += bytes;
        }
}

/* The list shows the outermost modules that hold at most half. */
static void add_to_list(struct tree *tree, const char *path, uint64_t bytes, uint64_t total)
{
    struct module *module = NULL;
    for (size_t end = strcspn(path, "."); end; end = next_end(path, end)) {
        module = module_at(tree, path, end);
        if (module->bytes <= total / 2)
            break;
        module->is_divided |= path[end] != '\0';
    }
    if (module)
        module->listed_bytes += bytes;
}

static int role_of(const struct decompose *d, const struct account *account)
{
    const char *label = account_role(d, account), *role = label ?: "";
    if (ms_starts_with(account_use(account, label) ?: "", "model@weight"))
        return WEIGHT;
    return !strcmp(role, "weight")            ? WEIGHT
           : !strcmp(role, "gradient")        ? GRADIENT
           : !strcmp(role, "optimizer_state") ? OPTIMIZER
           : account->purpose->told.use       ? ROLES
                                              : ACTIVATION;
}

/* With a `total` of 0, adds up the tree and returns its total. Given that, makes the list. */
static uint64_t add_accounts(struct tree *tree, const struct decompose *d,
                             const struct pool_usage *in_pool, uint64_t total)
{
    uint64_t sum = 0;
    for (const struct account *at = in_pool->usage->accounts; at; at = at->next) {
        const ms_name *path = ms_label_find(at->labels, d->nn_module);
        uint64_t bytes =
            ms_peak_share_get(&at->pool_peak_bytes, in_pool->peak_serial, at->live.bytes);
        if (at->in_pool != in_pool || !path || !path->length || !bytes || role_of(d, at) == ROLES)
            continue;
        char *folded = with_layers_folded(path->text);
        if (total) {
            add_to_list(tree, folded, bytes, total);
        } else {
            add_along(tree, path->text, 0, role_of(d, at), bytes);
            add_along(tree, folded, strcspn(folded, "*") + 1, role_of(d, at), bytes);
        }
        free(folded);
        sum += bytes;
    }
    return sum;
}

static int largest_first(const void *left, const void *right)
{
    const struct module *a = left, *b = right;
    return MS_ORDER(b->bytes, a->bytes) ?: strcmp(a->path->text, b->path->text);
}

static int most_listed_first(const void *left, const void *right)
{
    const struct module *a = left, *b = right;
    return MS_ORDER(b->listed_bytes, a->listed_bytes) ?: largest_first(a, b);
}

static void report_module(ms_instance *self, const ms_pool *pool, const struct module *module)
{
    static const char *const keys[ROLES] = {"weight_bytes", "gradient_bytes", "optimizer_bytes",
                                            "activation_bytes"};
    const char *path = module->path->text, *dot = strchr(path, '.');
    struct details details = {0};
    detail_text(&details, "module", dot ? dot + 1 : "");
    detail_text(&details, "model", ms_intern_bytes(self, path, strcspn(path, "."))->text);
    for (int role = 0; role < ROLES; role++)
        detail_integer(&details, keys[role], module->by_role[role]);
    char *message = ms_format("%s holds %s at the peak.", path, BYTES(module->bytes));
    /* A numbered layer is no part of its own, as its folded row stands for it. */
    char *folded = with_layers_folded(path);
    char *subject = strcmp(folded, path) ? NULL : without_wrappers(path);
    report_with(self,
                (ms_finding){.kind = "module",
                             .severity = MS_INFO,
                             .message = message,
                             .pool = pool,
                             .bytes = module->bytes,
                             .subject = subject},
                &details);
    free(subject);
    free(folded);
    free(message);
}

/* Where to start `path` after `previous`: at the last level that they share, if they share much. */
static const char *without_repetition(const char *path, const char *previous)
{
    size_t start = 0;
    for (size_t from = 0, end = strcspn(path, "."); end; from = end, end = next_end(path, end)) {
        if (strncmp(path, previous, end) != 0 || (previous[end] && previous[end] != '.'))
            break;
        start = from && path[from + 1] != '*' ? from + 1 : start;
    }
    return start > MAX_REPEATED ? path + start : path;
}

/* Whether it is in a model such as Net#2, and the first Net holds memory too. */
static bool is_in_later_model(const struct tree *tree, const char *path)
{
    size_t length = strcspn(path, "#.");
    return path[length] == '#' &&
           ms_map_get(&tree->positions, ms_intern_bytes(tree->self, path, length)->index);
}

static void report_list(struct tree *tree, const ms_pool *pool, uint64_t total)
{
    MS_ARRAY_SORT(tree->modules, most_listed_first);
    char *list = NULL;
    const char *previous = "";
    uint64_t rest = total;
    for (size_t at = 0; at < tree->modules.count && at < MAX_LISTED && rest; at++) {
        const struct module *module = &tree->modules.items[at];
        const char *path = module->path->text, *dot = strchr(path, '.');
        path = dot && dot[1] != '*' && !is_in_later_model(tree, path) ? dot + 1 : path;
        const char *shown = without_repetition(path, previous);
        previous = path;
        ms_append(&list, ", ", "%s%s%s %s", shown == path ? "" : "...", shown,
                  module->is_divided ? " itself" : "", BYTES(module->listed_bytes));
        rest -= module->listed_bytes;
    }
    if (rest)
        ms_append(&list, ", ", "others %s", BYTES(rest));
    char *message = ms_format("Modules hold %s of the peak: %s.", BYTES(total), list);
    ms_report(tree->self, &(ms_finding){.kind = "modules",
                                        .severity = MS_INFO,
                                        .message = message,
                                        .pool = pool,
                                        .bytes = total,
                                        .subject = "modules"});
    free(message);
    free(list);
}

void report_modules(const struct decompose *d, const struct pool_usage *in_pool)
{
    struct tree tree = {d->self};
    uint64_t total = in_pool->holds_tensors ? add_accounts(&tree, d, in_pool, 0) : 0;
    if (total)
        add_accounts(&tree, d, in_pool, total);
    MS_ARRAY_SORT(tree.modules, largest_first);
    for (size_t at = 0; at < tree.modules.count && at < (size_t)d->top_modules; at++)
        report_module(d->self, in_pool->pool, &tree.modules.items[at]);
    /* One module, or a small share of the peak, is not worth a row of the digest. Nor is the copy
     * that a model had on the host before it moved to the device. */
    const ms_pool *main_pool = ms_main_pool(d->self, in_pool->pool->process, 0);
    if (tree.modules.count > 1 && total > in_pool->pool->peak_bytes / MIN_LISTED_PART &&
        main_pool && (main_pool->device == MS_CPU || in_pool->pool->device != MS_CPU))
        report_list(&tree, in_pool->pool, total);
    ms_map_free(&tree.positions, NULL);
    free(tree.modules.items);
}
