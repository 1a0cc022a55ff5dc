/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Names the holder of a group: the last object through which the paths to most of its targets
 * pass. Only names from the program's text are written. An item of a container is `[*]`.
 */
#include "search.h"

#include <string.h>

enum { MAX_DEPTH = 48 };
/* At least 3 targets must agree, and a quarter of all unless the search was stopped. */
enum { AGREEING_PART = 4, MIN_AGREEING = 3 };

struct path {
    uint32_t entries[MAX_DEPTH]; /* from the root */
    size_t length;
    size_t target;
};

struct writer {
    const struct search *search;
    const struct path *path;
    struct ms_holder_answer *answer;
};

/* Of a longer path, the part near the root is kept. */
static struct path path_to(const struct search *search, size_t target)
{
    const struct entry *entries = search->objects.entries;
    struct path path = {.target = target};
    size_t depth = 0;
    for (uint32_t at = search->targets[target].holder; at; at = entries[at].parent)
        depth++;
    path.length = depth < MAX_DEPTH ? depth : MAX_DEPTH;
    for (uint32_t at = search->targets[target].holder; at; at = entries[at].parent)
        if (--depth < MAX_DEPTH)
            path.entries[depth] = at;
    return path;
}

/* Each cycle of garbage is a root of its own, but they are one answer. */
static bool share_step(const struct search *search, const struct path *a, const struct path *b,
                       size_t step)
{
    if (step >= a->length || step >= b->length)
        return false;
    const struct entry *x = &search->objects.entries[a->entries[step]];
    const struct entry *y = &search->objects.entries[b->entries[step]];
    return x == y || (x->root == ROOT_GARBAGE && y->root == ROOT_GARBAGE);
}

/* Keeps the paths that share this step, if they are more than half of `found`. Returns how many. */
static size_t keep_majority(const struct search *search, struct path *paths, size_t count,
                            size_t step, size_t found)
{
    for (size_t first = 0; first < count; first++) {
        size_t agreeing = 0;
        for (size_t at = 0; at < count; at++)
            agreeing += share_step(search, &paths[first], &paths[at], step);
        if (agreeing * 2 <= found)
            continue;
        struct path leader = paths[first];
        agreeing = 0;
        for (size_t at = 0; at < count; at++)
            if (share_step(search, &leader, &paths[at], step))
                paths[agreeing++] = paths[at];
        return agreeing;
    }
    return 0;
}

static void append(char *to, size_t size, const char *text)
{
    if (strlen(to) + strlen(text) < size)
        memcpy(to + strlen(to), text, strlen(text) + 1);
}

static void write_text(const struct writer *out, const char *text)
{
    append(out->answer->path, sizeof out->answer->path, text);
}

/* 0 past the end of the path. */
static py_object object_at(const struct writer *out, size_t step)
{
    return step < out->path->length ? out->search->objects.entries[out->path->entries[step]].address
                                    : 0;
}

static bool is_identifier(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!((unsigned char)*at >= 0x80 || *at == '_' || (*at >= 'a' && *at <= 'z') ||
              (*at >= 'A' && *at <= 'Z') || (at > name && *at >= '0' && *at <= '9')))
            return false;
    return *name;
}

/* `step` is that of the named object. Returns that step, or the next one if it is a cell. */
static size_t write_name(const struct writer *out, struct ms_holder_name name, size_t step)
{
    struct ms_holder_answer *answer = out->answer;
    if (!is_identifier(name.name)) {
        write_text(out, "[*]");
        return step;
    }
    write_text(out, *answer->path ? "." : "");
    write_text(out, name.name);
    step += py_kind_of(object_at(out, step)) == PY_CELL && object_at(out, step + 1);
    append(name.type, sizeof name.type, py_type_name(type_of(object_at(out, step))));
    name.path_end = (uint32_t)strlen(answer->path);
    if (answer->name_count == MS_HOLDER_NAMES)
        memmove(answer->names, answer->names + 1, --answer->name_count * sizeof name);
    answer->names[answer->name_count++] = name;
    return step;
}

static struct ms_holder_name name_in_code(enum ms_holder_scope scope, py_object code, py_object key)
{
    struct py_code read = py_read_code(code);
    struct ms_holder_name name = {.scope = scope, .first_line = read.first_line};
    py_text(key, name.name, sizeof name.name);
    py_text(read.name, name.owner, sizeof name.owner);
    py_text(read.file, name.file, sizeof name.file);
    return name;
}

/* Each of these writes what follows the object at `step`, and returns the step that it reached. */

static size_t write_global(const struct writer *out, size_t step)
{
    py_object globals = object_at(out, step);
    struct ms_holder_name name = {.scope = MS_SCOPE_GLOBAL};
    py_text(py_dict_key(globals, object_at(out, step + 1)), name.name, sizeof name.name);
    py_text(py_dict_value(globals, "__name__"), name.owner, sizeof name.owner);
    py_text(py_dict_value(globals, "__file__"), name.file, sizeof name.file);
    write_text(out, strcmp(name.owner, "__main__") ? name.owner : "");
    return write_name(out, name, step + 1);
}

static size_t write_local(const struct writer *out, size_t step, uintptr_t address)
{
    struct py_frame frame = py_read_frame(address);
    for (size_t at = 0; at < frame.local_count; at++) {
        if (py_local(&frame, at) != object_at(out, step + 1))
            continue;
        struct ms_holder_name name =
            name_in_code(MS_SCOPE_LOCAL, frame.code, py_variable_name(frame.code, at));
        write_text(out, *out->answer->path ? "." : "");
        write_text(out, name.owner);
        write_text(out, "()");
        return write_name(out, name, step + 1);
    }
    return step + 1;
}

static size_t write_function_variable(const struct writer *out, size_t step)
{
    py_object function = object_at(out, step), part = object_at(out, step + 1);
    py_object code = PyFunction_GetCode(function), value = object_at(out, step + 2);
    if (part == PyFunction_GetKwDefaults(function))
        return write_name(out, name_in_code(MS_SCOPE_DEFAULT, code, py_dict_key(part, value)),
                          step + 2);
    bool is_closure = part == PyFunction_GetClosure(function);
    if (!is_closure && part != PyFunction_GetDefaults(function))
        return step + 1;
    size_t count = py_length(part), at = 0;
    while (at < count && py_tuple_item(part, at) != value)
        at++;
    struct py_code read = py_read_code(code);
    size_t end = is_closure ? read.variable_count : read.argument_count;
    return write_name(out,
                      name_in_code(is_closure ? MS_SCOPE_CLOSURE : MS_SCOPE_DEFAULT, code,
                                   py_variable_name(code, end - count + at)),
                      step + 2);
}

/* Returns `step` if what follows is no attribute. */
static size_t write_attribute(const struct writer *out, size_t step)
{
    py_object object = object_at(out, step), next = object_at(out, step + 1);
    bool is_class = py_kind_of(object) == PY_TYPE, in_dict = next == py_attributes(object);
    if (in_dict && !object_at(out, step + 2))
        return step + 1;
    py_object type = is_class ? object : type_of(object);
    struct ms_holder_name name = {.scope = is_class ? MS_SCOPE_CLASS : MS_SCOPE_ATTRIBUTE};
    py_object key =
        in_dict ? py_dict_key(next, object_at(out, step + 2)) : py_inline_attribute(object, next);
    const char *member = key ? NULL : py_member(object, next);
    if (!key && !member)
        return step;
    py_text(key, name.name, sizeof name.name);
    append(name.name, sizeof name.name, member ?: "");
    append(name.owner, sizeof name.owner, py_type_name(type));
    py_text(py_class_file(type), name.file, sizeof name.file);
    return write_name(out, name, step + 1 + in_dict);
}

static size_t write_step(const struct writer *out, size_t step)
{
    enum root root = out->search->objects.entries[out->path->entries[step]].root;
    py_object object = object_at(out, step);
    if (root == ROOT_GLOBALS)
        return write_global(out, step);
    if (root == ROOT_FRAME || py_frame_in(object))
        return write_local(out, step, root == ROOT_FRAME ? object : py_frame_in(object));
    enum py_kind kind = py_kind_of(object);
    if (kind == PY_FUNCTION && object_at(out, step + 2) &&
        object_at(out, step + 1) != py_attributes(object))
        return write_function_variable(out, step);
    if (kind == PY_TRACEBACK || kind == PY_GENERATOR || kind == PY_CELL || kind == PY_NUMPY)
        return step + 1;
    if (object_at(out, step + 1) == type_of(object)) {
        write_text(out, ".__class__");
        return step + 1;
    }
    size_t reached = write_attribute(out, step);
    if (reached == step)
        write_text(out, "[*]");
    return reached == step ? step + 1 : reached;
}

static void write_path(const struct search *search, const struct path *path,
                       struct ms_holder_answer *answer)
{
    const struct writer out = {search, path, answer};
    const struct entry *root = &search->objects.entries[path->entries[0]];
    if (root->root == ROOT_UNNAMED || root->root == ROOT_GARBAGE) {
        write_text(&out, "<");
        write_text(&out, py_type_name(type_of(root->address)));
        write_text(&out, ">");
    }
    for (size_t step = 0; step + 1 < path->length;)
        step = write_step(&out, step);
}

static uint32_t via_of(const struct search *search, const struct path *path)
{
    const struct entry *entries = search->objects.entries;
    uint32_t via = search->targets[path->target].via;
    via |= entries[path->entries[0]].root == ROOT_GARBAGE ? MS_VIA_CYCLE : 0;
    for (size_t step = 1; step < path->length; step++)
        if (py_kind_of(entries[path->entries[step]].address) == PY_TRACEBACK)
            via |= MS_VIA_TRACEBACK;
    return via;
}

bool describe_holder(const struct search *search, size_t group, bool is_complete,
                     struct ms_holder_answer *answer)
{
    struct path paths[MS_GROUP_TARGETS];
    size_t asked = 0, found = 0;
    for (size_t at = group * MS_GROUP_TARGETS; at < (group + 1) * MS_GROUP_TARGETS; at++) {
        asked += search->targets[at].size != 0;
        if (search->targets[at].holder)
            paths[found++] = path_to(search, at);
    }
    *answer =
        (struct ms_holder_answer){.targets = (1u << asked) - 1, .is_unfinished = search->stopped};
    if (!found)
        return asked && (is_complete || search->stopped);

    size_t count = found, shared = 0;
    for (size_t kept; (kept = keep_majority(search, paths, count, shared, found)); shared++)
        count = kept;
    bool is_enough = count * 2 > asked ||
                     (count >= MIN_AGREEING && (count * AGREEING_PART >= asked || search->stopped));
    if (!shared || !is_enough)
        return search->stopped;

    *answer = (struct ms_holder_answer){0};
    bool has_one_root = true;
    size_t votes[MS_VIA_BITS] = {0};
    for (size_t at = 0; at < count; at++) {
        answer->targets |= 1u << paths[at].target % MS_GROUP_TARGETS;
        answer->arrays[paths[at].target % MS_GROUP_TARGETS] =
            search->targets[paths[at].target].array;
        has_one_root &= paths[at].entries[0] == paths->entries[0];
        answer->is_container |= paths[at].length > shared;
        for (size_t bit = 0; bit < MS_COUNT(votes); bit++)
            if (via_of(search, &paths[at]) >> bit & 1 && ++votes[bit] * 2 > count)
                answer->via |= 1u << bit;
    }
    answer->is_container &= has_one_root;
    paths->length = shared;
    write_path(search, paths, answer);
    append(answer->path, sizeof answer->path, answer->is_container && *answer->path ? "[*]" : "");
    return *answer->path;
}
