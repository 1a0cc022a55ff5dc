/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Follows a Python tensor to its storage, and through its autograd graph to the tensors that the
 * graph has saved. PyTorch's classes differ between releases, so objects are known by their C++
 * type information. Threads without the GIL may free them meanwhile, so the kernel does the
 * reading.
 */
#include "probe/runtime.h"
#include "search.h"

#include <sys/uio.h>

enum { PAGE = 4096, CACHED_PAGES = 256, CACHED_CLASSES = 256, MAX_BASE_CLASSES = 8 };
enum { MIN_NODE_BYTES = 128, MAX_NODE_BYTES = 2048, MAX_VECTOR_BYTES = 1 << 16 };

enum cxx_class { NO_CLASS, OTHER_CLASS, TENSOR, STORAGE, HOOKS, AUTOGRAD_META, NODE, PYTHON_NODE };

struct page {
    uintptr_t address;
    bool readable;
    uintptr_t words[PAGE / sizeof(uintptr_t)];
};

static struct cached_class {
    uintptr_t vtable;
    enum cxx_class class;
} cached_classes[CACHED_CLASSES];

static bool is_pointer(uintptr_t value)
{
    enum { LOWEST_ADDRESS = 0x10000, ADDRESS_BITS = 48 };
    return value >= LOWEST_ADDRESS && value < UINT64_C(1) << ADDRESS_BITS && value % 8 == 0;
}

/* The word at that position of an object, or 0 if it cannot be read. */
static uintptr_t field(struct search *search, uintptr_t object, intptr_t position)
{
    if (!is_pointer(object))
        return 0;
    if (!search->pages && !(search->pages = ms_map_pages(CACHED_PAGES * sizeof(struct page)))) {
        search->stopped = true;
        return 0;
    }
    uintptr_t address = object + (uintptr_t)position * 8, start = address & -(uintptr_t)PAGE;
    struct page *page = &search->pages[start / PAGE % CACHED_PAGES];
    if (page->address != start) {
        page->address = start;
        page->readable =
            syscall(SYS_process_vm_readv, syscall(SYS_getpid), &(struct iovec){page->words, PAGE},
                    1, &(struct iovec){(void *)start, PAGE}, 1, 0) == PAGE;
    }
    return page->readable ? page->words[address % PAGE / 8] : 0;
}

static bool has_text(struct search *search, uintptr_t address, const char *text)
{
    for (;; address++, text++) {
        if ((char)(field(search, address & -(uintptr_t)8, 0) >> address % 8 * 8) != *text)
            return false;
        if (!*text)
            return true;
    }
}

/* The word of a std::type_info that points to its first base class, or one of these. */
enum { NO_BASE = 0, NO_TYPE_INFO = -1 };

/* Type information is itself an object, whose class tells its layout. */
static intptr_t base_position(struct search *search, uintptr_t info)
{
    uintptr_t name = field(search, field(search, field(search, info, 0), -1), 1);
    if (has_text(search, name, "N10__cxxabiv120__si_class_type_infoE"))
        return 2;
    if (has_text(search, name, "N10__cxxabiv121__vmi_class_type_infoE"))
        return 3;
    return has_text(search, name, "N10__cxxabiv117__class_type_infoE") ? NO_BASE : NO_TYPE_INFO;
}

static enum cxx_class class_of_vtable(struct search *search, uintptr_t vtable)
{
    static const char *const names[] = {
        [TENSOR] = "N3c1010TensorImplE",
        [STORAGE] = "N3c1011StorageImplE",
        [HOOKS] = "N5torch8autograd20PySavedVariableHooksE",
        [AUTOGRAD_META] = "N5torch8autograd12AutogradMetaE",
        [NODE] = "N5torch8autograd4NodeE",
        [PYTHON_NODE] = "N5torch8autograd6PyNodeE",
    };
    uintptr_t info = field(search, vtable, -1);
    if (field(search, vtable, -2) || base_position(search, info) == NO_TYPE_INFO)
        return NO_CLASS;
    for (int depth = 0; info && depth < MAX_BASE_CLASSES; depth++) {
        for (enum cxx_class known = TENSOR; known <= PYTHON_NODE; known++)
            if (has_text(search, field(search, info, 1), names[known]))
                return known;
        intptr_t base = base_position(search, info);
        info = base > NO_BASE ? field(search, info, base) : 0;
    }
    return OTHER_CLASS;
}

static enum cxx_class class_of(struct search *search, uintptr_t object)
{
    uintptr_t vtable = field(search, object, 0);
    if (!is_pointer(vtable))
        return NO_CLASS;
    struct cached_class *cached = &cached_classes[ms_hash_address(vtable) % CACHED_CLASSES];
    if (cached->vtable != vtable)
        *cached = (struct cached_class){vtable, class_of_vtable(search, vtable)};
    return cached->class;
}

/* The fields of a TensorImpl or a StorageImpl follow its vtable and its reference counts. */
enum { TENSOR_AUTOGRAD = 1, STORAGE_BYTES = 4, FIRST_RANK = 5, LAST_RANK = 7, RANK_TO_COUNT = 12 };
enum { RANK_TO_DTYPE = 13 };

/* The words before those fields; 0 if the tensor has no storage. */
static intptr_t header_words(struct search *search, uintptr_t tensor)
{
    for (intptr_t words = 2; words <= 3; words++)
        if (class_of(search, field(search, tensor, words)) == STORAGE)
            return words;
    return 0;
}

/* The TensorImpl or StorageImpl of a Python object. In some releases a flag precedes it. */
static uintptr_t implementation_of(struct search *search, py_object object, enum cxx_class class)
{
    for (intptr_t position = 2; position <= 3; position++)
        if (class_of(search, field(search, object, position)) == class)
            return field(search, object, position);
    search->has_gaps = true;
    return 0;
}

/* The shape is found by its product, which is stored behind it. 0 if that fails. */
static uint64_t element_count(struct search *search, uintptr_t tensor, intptr_t header,
                              struct ms_holder_array *facts)
{
    for (intptr_t at = header + FIRST_RANK; at <= header + LAST_RANK; at++) {
        uint64_t rank = field(search, tensor, at), count = 1;
        for (intptr_t axis = 0; rank <= MS_HOLDER_RANK && axis < (intptr_t)rank; axis++)
            count *= (uint64_t)(facts->shape[axis] = (int64_t)field(search, tensor, at + 1 + axis));
        if (rank && rank <= MS_HOLDER_RANK && count == field(search, tensor, at + RANK_TO_COUNT)) {
            facts->rank = (uint32_t)rank;
            facts->scalar_type = (uint16_t)field(search, tensor, at + RANK_TO_DTYPE);
            return count;
        }
    }
    return 0;
}

static void match_data(struct search *search, uintptr_t tensor, uint32_t holder, uint32_t via)
{
    search_match(search, tensor, holder, via);
    intptr_t header = header_words(search, tensor);
    if (!header)
        return;
    uintptr_t storage = field(search, tensor, header);
    search_match(search, storage, holder, via);
    search_match(search, field(search, tensor, header + TENSOR_AUTOGRAD), holder, via);
    struct target *target = search_match(search, field(search, storage, header), holder, via);
    struct ms_holder_array facts = {0};
    uint64_t elements = target ? element_count(search, tensor, header, &facts) : 0;
    if (!elements)
        return;
    if (elements * VIEW_BYTES_PER_ELEMENT > field(search, storage, header + STORAGE_BYTES))
        target->array = facts;
    else if (!via)
        target->via |= MS_VIA_VIEW;
}

static uintptr_t autograd_meta_of(struct search *search, uintptr_t tensor)
{
    intptr_t header = header_words(search, tensor);
    uintptr_t meta = header ? field(search, tensor, header + TENSOR_AUTOGRAD) : 0;
    return class_of(search, meta) == AUTOGRAD_META ? meta : 0;
}

/* An AutogradMeta has a name, whose size depends on the C++ ABI, then `grad` and `grad_fn`. */
static intptr_t gradient_position(struct search *search, uintptr_t meta)
{
    enum { SHORT_NAME = 3, NEW_ABI = 5, OLD_ABI = 2 };
    return field(search, meta, 1) == meta + (uintptr_t)SHORT_NAME * 8 ? NEW_ABI : OLD_ABI;
}

void match_tensor(struct search *search, uint32_t entry)
{
    py_object object = search->objects.entries[entry].address;
    if (py_kind_of(object) == PY_STORAGE) {
        uintptr_t storage = implementation_of(search, object, STORAGE);
        search_match(search, field(search, storage, is_pointer(field(search, storage, 2)) ? 2 : 3),
                     entry, 0);
        return;
    }
    if (py_kind_of(object) == PY_SAVED_TENSOR) {
        /* pybind11 points to the SavedVariable, which begins with its tensor. */
        match_data(search, field(search, field(search, object, 2), 0), entry, MS_VIA_GRAPH);
        return;
    }
    uintptr_t tensor = implementation_of(search, object, TENSOR);
    search->has_gaps |= !header_words(search, tensor); /* such as a sparse one */
    match_data(search, tensor, entry, 0);
    uintptr_t meta = autograd_meta_of(search, tensor);
    uintptr_t gradient = field(search, meta, gradient_position(search, meta));
    if (class_of(search, gradient) == TENSOR)
        match_data(search, gradient, entry, 0);
}

static void add_if_known(struct search *search, uintptr_t object)
{
    enum cxx_class class = class_of(search, object);
    if (class == TENSOR || class == HOOKS || class == NODE || class == PYTHON_NODE)
        list_add(search, &search->native, (struct entry){object});
}

/* With glibc's malloc the size precedes the object. With another, the next object ends it. */
static intptr_t words_of_node(struct search *search, uintptr_t node)
{
    uintptr_t chunk = field(search, node, -1) & -(uintptr_t)16;
    intptr_t limit = chunk >= MIN_NODE_BYTES && chunk <= MAX_NODE_BYTES ? (intptr_t)chunk / 8 - 1
                                                                        : MAX_NODE_BYTES / 8;
    for (intptr_t words = MIN_NODE_BYTES / 8; words < limit; words += 2)
        if (class_of(search, node + (uintptr_t)words * 8) != NO_CLASS)
            return words;
    return limit;
}

/* Edges and saved tensors lie in the object itself, or in its vectors. */
static void scan(struct search *search, uintptr_t object, intptr_t words, uint32_t holder)
{
    for (intptr_t at = 1; at < words; at++) {
        uintptr_t begin = field(search, object, at);
        if (!is_pointer(begin))
            continue;
        add_if_known(search, begin);
        uintptr_t end = field(search, object, at + 1), room = field(search, object, at + 2);
        if (at + 2 >= words || end < begin || room < end || class_of(search, begin) != NO_CLASS)
            continue;
        if (room - begin > MAX_VECTOR_BYTES) {
            /* Usually no vector. But the edges of a very wide cat() are missed. */
            search->has_gaps |= class_of(search, field(search, begin, 0)) >= NODE;
            continue;
        }
        search_match(search, begin, holder, MS_VIA_GRAPH);
        for (; begin < end && !search_is_over(search); begin += 8)
            add_if_known(search, field(search, begin, 0));
        at += 2;
    }
}

/* A node of an autograd.Function keeps its saved tensors in its Python object. */
static void scan_python_node(struct search *search, uintptr_t node, intptr_t words, uint32_t holder)
{
    for (intptr_t at = 1; at < words; at++) {
        uintptr_t object = field(search, node, at), type = field(search, object, OBJECT_TYPE / 8);
        for (int depth = 0; is_pointer(type) && depth < MAX_BASE_CLASSES; depth++) {
            if (has_text(search, field(search, type, TYPE_NAME / 8), "torch._C._FunctionBase")) {
                scan(search, object, (intptr_t)field(search, type, TYPE_SIZE / 8) / 8, holder);
                return;
            }
            type = field(search, type, TYPE_BASE / 8);
        }
    }
    search->has_gaps = true;
}

static void add_grad_fn(struct search *search, uintptr_t tensor)
{
    uintptr_t meta = autograd_meta_of(search, tensor);
    add_if_known(search, field(search, meta, gradient_position(search, meta) + 1));
}

/* With saved-tensor hooks, as in a checkpoint, a graph holds Python objects and no tensors. */
static void note_hooks(struct search *search, uintptr_t hooks, uint32_t holder)
{
    enum { PACK_FUNCTION = 1, PACKED_DATA = 3 };
    for (intptr_t at = PACK_FUNCTION; at <= PACKED_DATA; at++)
        if (field(search, hooks, at))
            list_add(search, &search->hooks,
                     (struct entry){field(search, hooks, at), holder, .is_hook = true});
}

void match_graph(struct search *search, uint32_t entry)
{
    uint32_t at = search->native.count;
    add_grad_fn(search, implementation_of(search, search->objects.entries[entry].address, TENSOR));
    while (at++ < search->native.count && !search_is_over(search)) {
        uintptr_t object = search->native.entries[at].address;
        enum cxx_class class = class_of(search, object);
        if (class == TENSOR) {
            match_data(search, object, entry, MS_VIA_GRAPH);
            add_grad_fn(search, object);
            continue;
        }
        search_match(search, object, entry, MS_VIA_GRAPH);
        if (class == HOOKS) {
            note_hooks(search, object, entry);
            continue;
        }
        intptr_t words = words_of_node(search, object);
        scan(search, object, words, entry);
        if (class == PYTHON_NODE)
            scan_python_node(search, object, words, entry);
    }
}

void autograd_free(struct search *search)
{
    list_free(&search->native);
    list_free(&search->hooks);
    ms_unmap(search->pages, CACHED_PAGES * sizeof(struct page));
    memset(cached_classes, 0, sizeof cached_classes);
}
