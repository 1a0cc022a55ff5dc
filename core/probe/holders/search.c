/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A breadth-first search in stages, from the likeliest roots to the least likely: the main script,
 * the running functions, all modules, and last what no variable leads to.
 */
#include "search.h"

#include <string.h>
#include <time.h>

enum { STEPS_PER_CLOCK = 256, MAX_FRAMES = 1024 };

/* Where some objects point to the memory of their items. */
enum { ITEMS = 24, DICT_KEYS = 32, SET_TABLE = 40, DEQUE_NEXT_BLOCK = 520 };
enum { BYTE_ARRAY_BYTES = 32, STREAM_BUFFER = 16, STREAM_WRITER = 56 };
enum { NUMPY_DATA = 16, NUMPY_RANK = 24, NUMPY_SHAPE = 32, NUMPY_BASE = 48, NUMPY_DTYPE = 56 };
enum { DTYPE_CLASS = 16 };

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

bool search_is_over(struct search *search)
{
    if (++search->steps % STEPS_PER_CLOCK == 0 && now() > search->deadline)
        search->stopped = true;
    return search->stopped || search->found_count == search->target_count;
}

static struct target *unfound_target_at(const struct search *search, uintptr_t address)
{
    size_t low = 0;
    for (size_t count = search->target_count; count > 1; count -= count / 2)
        low += search->sorted[low + count / 2]->address <= address ? count / 2 : 0;
    struct target *target = search->sorted[low];
    return address - target->address < target->size && !target->holder ? target : NULL;
}

struct target *search_match(struct search *search, uintptr_t address, uint32_t holder, uint32_t via)
{
    struct target *target = unfound_target_at(search, address);
    if (!target)
        return NULL;
    target->holder = holder;
    target->via = via;
    search->found_count++;
    /* What lies beyond a hook is PyTorch's own, so the tensor with the graph is the holder. */
    const struct entry *entries = search->objects.entries;
    for (uint32_t at = holder; at; at = entries[at].parent)
        if (entries[at].is_hook) {
            target->holder = entries[at].parent;
            target->via = MS_VIA_GRAPH;
        }
    return target;
}

static int visit(py_object object, void *context)
{
    struct search *search = context;
    if (!object)
        return 0;
    enum py_kind kind = py_kind_of(object);
    if (kind != PY_OTHER || py_has_referents(object) || unfound_target_at(search, object))
        list_add(search, &search->objects, (struct entry){object, search->current});
    return search_is_over(search);
}

static void describe_numpy(py_object array, struct ms_holder_array *facts)
{
    const char *dtype = py_type_name(word(word(array, NUMPY_DTYPE), DTYPE_CLASS));
    uint32_t rank = *(const uint32_t *)(array + NUMPY_RANK);
    if (!rank || rank > MS_HOLDER_RANK || strlen(dtype) >= sizeof facts->dtype)
        return;
    facts->rank = rank;
    memcpy(facts->dtype, dtype, strlen(dtype));
    memcpy(facts->shape, (const void *)word(array, NUMPY_SHAPE), rank * sizeof *facts->shape);
}

static void match_numpy(struct search *search, py_object array)
{
    struct target *target = search_match(search, word(array, NUMPY_DATA), search->current, 0);
    search_match(search, word(array, NUMPY_SHAPE), search->current, 0);
    uint64_t elements = 1;
    for (int axis = 0; target && axis < *(const int *)(array + NUMPY_RANK); axis++)
        elements *= word(word(array, NUMPY_SHAPE), (intptr_t)axis * 8);
    if (target && word(array, NUMPY_BASE) && elements * VIEW_BYTES_PER_ELEMENT <= target->size)
        target->via |= MS_VIA_VIEW;
    else if (target)
        describe_numpy(array, &target->array);
    visit(word(array, NUMPY_BASE), search);
}

/* Until it is read, the text is in two lists, from 3.12 in a writer, and from 3.14 behind that. */
static void match_string_io(struct search *search, py_object stream)
{
    uintptr_t writer = word(stream, STREAM_WRITER);
    unsigned minor = ms_interpreter->layout.minor;
    search_match(search, word(stream, STREAM_BUFFER), search->current, 0);
    if (minor < 12) {
        visit(writer, search);
        visit(word(stream, STREAM_WRITER + 8), search);
    } else if (writer) {
        search_match(search, minor < 14 ? writer : word(writer, 0), search->current, 0);
    }
}

/* The memory that an object owns beside its own, and what tp_traverse leaves out. */
static void match_contents(struct search *search, py_object object)
{
    uint32_t entry = search->current;
    py_object key;
    switch (py_kind_of(object)) {
    case PY_DICT:
        search_match(search, word(object, DICT_KEYS), entry, 0);
        for (ssize_t at = 0; !search_is_over(search) && PyDict_Next(object, &at, &key, NULL);)
            search_match(search, key, entry, 0);
        break;
    case PY_LIST:
    case PY_ARRAY:
        search_match(search, word(object, ITEMS), entry, 0);
        break;
    case PY_BYTE_ARRAY:
        search_match(search, word(object, BYTE_ARRAY_BYTES), entry, 0);
        break;
    case PY_BYTES_IO:
        search_match(search, word(object, STREAM_BUFFER), entry, 0);
        break;
    case PY_STRING_IO:
        match_string_io(search, object);
        break;
    case PY_SET:
        search_match(search, word(object, SET_TABLE), entry, 0);
        break;
    case PY_DEQUE:
        for (uintptr_t block = word(object, ITEMS); block && !search_is_over(search);
             block = block == word(object, ITEMS + 8) ? 0 : word(block, DEQUE_NEXT_BLOCK))
            search_match(search, block, entry, 0);
        break;
    case PY_NUMPY:
        match_numpy(search, object);
        break;
    case PY_TENSOR:
    case PY_STORAGE:
    case PY_SAVED_TENSOR:
        match_tensor(search, entry);
        break;
    default:
        break;
    }
}

static void expand(struct search *search, uint32_t number)
{
    struct entry entry = search->objects.entries[number];
    search->current = number;
    if (entry.root == ROOT_FRAME) {
        struct py_frame frame = py_read_frame(entry.address);
        for (size_t at = 0; at < frame.local_count; at++)
            visit(py_local(&frame, at), search);
        return;
    }
    search_match(search, entry.address, number, 0);
    match_contents(search, entry.address);
    if (py_has_referents(entry.address))
        py_traverse(entry.address, visit, search);
}

/* Expands the entries from `first` on, and all that they lead to. Graphs come last. */
static void explore(struct search *search, uint32_t first)
{
    struct address_list *objects = &search->objects;
    for (uint32_t at = first; at <= objects->count && !search_is_over(search); at++)
        expand(search, at);
    while (search->graphs_done < objects->count && !search_is_over(search)) {
        const struct entry *entry = &objects->entries[++search->graphs_done];
        if (entry->root != ROOT_FRAME && py_kind_of(entry->address) == PY_TENSOR)
            match_graph(search, search->graphs_done);
    }
}

static void explore_globals(struct search *search, uint32_t first, uint32_t last)
{
    uint32_t first_new = search->objects.count + 1;
    for (uint32_t at = first; at <= last && !search_is_over(search); at++)
        expand(search, at);
    explore(search, first_new);
}

static void add_root(struct search *search, uintptr_t address, enum root root)
{
    if (address)
        list_add(search, &search->objects, (struct entry){address, .root = (uint8_t)root});
}

/* Callers come first, as they own what they pass on. An `except` block may hold frames too. */
static void add_frames(struct search *search, enum root root)
{
    uintptr_t frames[MAX_FRAMES];
    for (uintptr_t thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main()); thread;
         thread = PyThreadState_Next(thread)) {
        size_t count = 0;
        for (uintptr_t frame = py_top_frame(thread); frame && count < MAX_FRAMES;
             frame = py_read_frame(frame).caller)
            frames[count++] = frame;
        search->has_gaps |= count == MAX_FRAMES;
        while (count--)
            add_root(search,
                     root == ROOT_FRAME ? frames[count] : py_read_frame(frames[count]).globals,
                     root);
        if (root == ROOT_FRAME)
            add_root(search, py_handled_exception(thread), ROOT_UNNAMED);
    }
}

struct unreached {
    struct search *search;
    struct address_list list;
};

static int add_unreached(py_object object, void *context)
{
    struct unreached *unreached = context;
    if (!list_find(&unreached->search->objects, object))
        list_add(unreached->search, &unreached->list, (struct entry){object});
    return search_is_over(unreached->search);
}

static int count_reference(py_object object, void *context)
{
    struct unreached *unreached = context;
    uint32_t number = list_find(&unreached->list, object);
    if (number)
        unreached->list.entries[number].parent++;
    return search_is_over(unreached->search);
}

/*
 * As in the cycle collector: an object with more references than the others explain is held from
 * outside, by native code or by an unfinished statement. What none of those leads to is garbage.
 */
static void explore_unreached(struct search *search)
{
    struct unreached unreached = {search};
    search->stopped |= !py_each_tracked(add_unreached, &unreached) && !search_is_over(search);
    const struct address_list *list = &unreached.list;
    for (uint32_t at = 1; at <= list->count && !search_is_over(search); at++)
        py_traverse(list->entries[at].address, count_reference, &unreached);
    uint32_t first = search->objects.count + 1;
    for (uint32_t at = 1; at <= list->count && !search_is_over(search); at++)
        if (word(list->entries[at].address, 0) > list->entries[at].parent)
            add_root(search, list->entries[at].address, ROOT_UNNAMED);
    explore(search, first);
    /* Instances come before containers, as a path through their attributes has names. */
    for (int instances = 1; instances >= 0; instances--)
        for (uint32_t at = 1; at <= list->count && !search_is_over(search); at++) {
            if (instances && py_kind_of(list->entries[at].address) != PY_OTHER)
                continue;
            first = search->objects.count + 1;
            add_root(search, list->entries[at].address, ROOT_GARBAGE);
            explore(search, first);
        }
    list_free(&unreached.list);
}

/* Some targets may be in use just now, or lie where the search cannot look. Half are enough. */
static bool has_enough(const struct search *search)
{
    for (size_t group = 0; group < MS_HOLDER_GROUPS; group++) {
        size_t asked = 0, found = 0;
        for (size_t at = group * MS_GROUP_TARGETS; at < (group + 1) * MS_GROUP_TARGETS; at++) {
            asked += search->targets[at].size != 0;
            found += search->targets[at].holder != 0;
        }
        if (asked && found * 2 <= asked)
            return false;
    }
    return true;
}

static int add_if_hook(py_object object, void *context)
{
    struct search *search = context;
    uint32_t number = list_find(&search->hooks, object);
    if (number)
        list_add(search, &search->objects, search->hooks.entries[number]);
    return search_is_over(search);
}

/* Only an object that the cycle collector tracks is sure to be alive. */
static void explore_hooks(struct search *search)
{
    while (search->hooks_done < search->hooks.count && !has_enough(search) && !search->stopped) {
        uint32_t first = search->objects.count + 1;
        search->hooks_done = search->hooks.count;
        py_each_tracked(add_if_hook, search);
        explore(search, first);
    }
}

static void take_targets(struct search *search, const struct ms_holder_question *question)
{
    for (size_t at = 0; at < MS_COUNT(search->targets); at++) {
        struct ms_target asked = question->targets[at / MS_GROUP_TARGETS][at % MS_GROUP_TARGETS];
        if (!asked.size)
            continue;
        search->targets[at] = (struct target){asked.address, asked.size};
        size_t place = search->target_count++;
        for (; place && search->sorted[place - 1]->address > asked.address; place--)
            search->sorted[place] = search->sorted[place - 1];
        search->sorted[place] = &search->targets[at];
    }
}

bool search_run(struct search *search, const struct ms_holder_question *question)
{
    *search = (struct search){.deadline = now() + MAX_PAUSE_NS};
    take_targets(search, question);
    py_forget_types();

    /* All globals are entries from the start, so that no path crosses into another module. */
    py_object modules = PyImport_GetModuleDict(), module;
    add_root(search, py_module_globals(py_dict_value(modules, "__main__")), ROOT_GLOBALS);
    uint32_t last_of_main = search->objects.count;
    for (ssize_t at = 0; PyDict_Next(modules, &at, NULL, &module);)
        add_root(search, py_module_globals(module), ROOT_GLOBALS);
    add_frames(search, ROOT_GLOBALS);
    uint32_t last_of_globals = search->objects.count;

    explore_globals(search, 1, last_of_main);
    if (!has_enough(search)) {
        uint32_t first = search->objects.count + 1;
        add_frames(search, ROOT_FRAME);
        explore(search, first);
    }
    explore_hooks(search);
    if (!has_enough(search))
        explore_globals(search, last_of_main + 1, last_of_globals);
    explore_hooks(search);
    if (has_enough(search) || search->stopped)
        return false;
    explore_unreached(search);
    return !search->stopped && !search->has_gaps;
}

void search_free(struct search *search)
{
    list_free(&search->objects);
    autograd_free(search);
}
