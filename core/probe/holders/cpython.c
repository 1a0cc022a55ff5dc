/* SPDX-License-Identifier: Apache-2.0 */
#include "cpython.h"
#include "wire/utf8.h"

#include <memscope/types.h>

#include <string.h>

enum { MODULE_DICT = 16 };
enum { TYPE_FLAGS = 168, TYPE_TRAVERSE = 184, TYPE_METHODS = 232 };
enum { TYPE_MEMBERS = 240, TYPE_DICT = 264, TYPE_DICT_OFFSET = 288 };
enum { INLINE_VALUES = 1 << 2, MANAGED_DICT = 1 << 4, HEAP_TYPE = 1 << 9, STRING_TYPE = 1 << 28 };
enum { TYPE_IS_COLLECTED = 328, COLLECTED_TYPE = 1 << 14, EXCEPTION_TYPE = 1 << 30 };
#define METACLASS (1u << 31)
enum { GC_HEADER = 16, GENERATION_SIZE = 24, GENERATIONS = 3 };
enum { MANAGED_DICT_POINTER = -24, MANAGED_VALUES_IN_3_11 = -32 }; /* before the object */

/* PyMemberDef */
struct member {
    const char *name;
    enum { MEMBER_OBJECT = 6, MEMBER_OBJECT_EX = 16 } type;
    ssize_t offset;
    int flags;
    const char *doc;
};

IF_PYTHON extern char PyDict_Type, PyList_Type, PyTuple_Type, PySet_Type, PyFrozenSet_Type,
    PyByteArray_Type, PyModule_Type, PyType_Type, PyFunction_Type, PyCell_Type, PyFrame_Type,
    PyGen_Type, PyCoro_Type, PyAsyncGen_Type, PyTraceBack_Type, PyCode_Type;
IF_PYTHON extern const unsigned long Py_Version;
IF_PYTHON extern char _PyRuntime; /* NOLINT(bugprone-reserved-identifier) */

/* Python's own types are known by address, as Cython has a "generator" with another layout. */
static const struct {
    enum py_kind kind;
    const char *type;
    const char *name;
} known_types[] = {
    {PY_DICT, &PyDict_Type},
    {PY_LIST, &PyList_Type},
    {PY_TUPLE, &PyTuple_Type},
    {PY_SET, &PySet_Type},
    {PY_SET, &PyFrozenSet_Type},
    {PY_BYTE_ARRAY, &PyByteArray_Type},
    {PY_MODULE, &PyModule_Type},
    {PY_TYPE, &PyType_Type},
    {PY_FUNCTION, &PyFunction_Type},
    {PY_CELL, &PyCell_Type},
    {PY_FRAME, &PyFrame_Type},
    {PY_GENERATOR, &PyGen_Type},
    {PY_GENERATOR, &PyCoro_Type},
    {PY_GENERATOR, &PyAsyncGen_Type},
    {PY_TRACEBACK, &PyTraceBack_Type},
    {PY_DEQUE, .name = "collections.deque"},
    {PY_ARRAY, .name = "array.array"},
    {PY_BYTES_IO, .name = "_io.BytesIO"},
    {PY_STRING_IO, .name = "_io.StringIO"},
    {PY_NUMPY, .name = "numpy.ndarray"},
    {PY_TENSOR, .name = "torch._C.TensorBase"},
    {PY_TENSOR, .name = "torch._C._TensorBase"},
    {PY_STORAGE, .name = "torch._C.StorageBase"},
};

static struct cached_type {
    py_object type;
    enum py_kind kind;
} cached_types[512];

static const struct ms_python_layout *layout(void)
{
    return &ms_interpreter->layout;
}

static uint32_t int_at(uintptr_t base, uintptr_t offset)
{
    return *(const uint32_t *)(base + offset);
}

void py_forget_types(void)
{
    memset(cached_types, 0, sizeof cached_types);
}

/* A class that Python code makes may have any name. It is a heap type with no table of methods. */
static bool has_name(py_object type, const char *name)
{
    return name && !strcmp((const char *)word(type, TYPE_NAME), name) &&
           (!(word(type, TYPE_FLAGS) & HEAP_TYPE) || word(type, TYPE_METHODS));
}

static enum py_kind kind_of_type(py_object type)
{
    /* A pybind11 class looks like a Python class. A wrong match does no harm in autograd.c. */
    if (!strcmp((const char *)word(type, TYPE_NAME), "torch._C._autograd.SavedTensor"))
        return PY_SAVED_TENSOR;
    for (; type; type = word(type, TYPE_BASE))
        for (size_t at = 0; at < MS_COUNT(known_types); at++)
            if (type == (py_object)known_types[at].type || has_name(type, known_types[at].name))
                return known_types[at].kind;
    return PY_OTHER;
}

enum py_kind py_kind_of(py_object object)
{
    py_object type = type_of(object);
    struct cached_type *cached = &cached_types[ms_hash_address(type) % MS_COUNT(cached_types)];
    if (cached->type != type)
        *cached = (struct cached_type){type, kind_of_type(type)};
    return cached->kind;
}

bool py_is_type(py_object object)
{
    return word(type_of(object), TYPE_FLAGS) & METACLASS;
}

const char *py_type_name(py_object type)
{
    const char *name = (const char *)word(type, TYPE_NAME), *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

/* As PyObject_IS_GC(), which is no function in 3.8. */
static bool has_gc_header(py_object object)
{
    int (*is_collected)(py_object) = (int (*)(py_object))word(type_of(object), TYPE_IS_COLLECTED);
    return word(type_of(object), TYPE_FLAGS) & COLLECTED_TYPE &&
           (!is_collected || is_collected(object));
}

bool py_has_referents(py_object object)
{
    if (!word(type_of(object), TYPE_TRAVERSE) || !has_gc_header(object))
        return false;
    bool is_tracked = word(object, -GC_HEADER);
    return is_tracked || (!(word(type_of(object), TYPE_FLAGS) & HEAP_TYPE) &&
                          (py_kind_of(object) == PY_DICT || py_kind_of(object) == PY_TUPLE));
}

int py_traverse(py_object object, py_visitor *visit, void *context)
{
    typedef int traverser(py_object, py_visitor *, void *);
    return ((traverser *)word(type_of(object), TYPE_TRAVERSE))(object, visit, context);
}

py_object py_tuple_item(py_object tuple, size_t position)
{
    return word(tuple + position * 8, layout()->tuple_items);
}

bool py_text(py_object string, char *text, size_t size)
{
    *text = '\0';
    if (!string || !(word(type_of(string), TYPE_FLAGS) & STRING_TYPE))
        return false;
    uint32_t state = int_at(string, STRING_STATE);
    if (!(state & STRING_COMPACT))
        return false;
    size_t width = state >> 2 & 7;
    uintptr_t from =
        string + (state & STRING_ASCII ? layout()->ascii_size : layout()->compact_size);
    size_t length = py_length(string);
    if (state & STRING_ASCII && length < size) {
        memcpy(text, (const void *)from, length + 1);
        return true;
    }
    char *end = text;
    for (size_t left = length; left; left--, from += width) {
        if ((size_t)(end - text) + MS_MAX_UTF8_BYTES >= size) {
            *text = '\0';
            return false;
        }
        uint32_t character = 0;
        memcpy(&character, (const void *)from, width);
        end = ms_put_utf8(end, character);
    }
    *end = '\0';
    return true;
}

py_object py_dict_value(py_object dict, const char *name)
{
    char text[256];
    py_object key, value;
    for (ssize_t position = 0; dict && PyDict_Next(dict, &position, &key, &value);)
        if (py_text(key, text, sizeof text) && !strcmp(text, name))
            return value;
    return 0;
}

py_object py_dict_key(py_object dict, py_object value)
{
    py_object key, found;
    for (ssize_t position = 0; PyDict_Next(dict, &position, &key, &found);)
        if (found == value)
            return key;
    return 0;
}

py_object py_module_globals(py_object module)
{
    return module && py_kind_of(module) == PY_MODULE ? word(module, MODULE_DICT) : 0;
}

static bool has_managed_dict(py_object object)
{
    return layout()->minor >= 11 && word(type_of(object), TYPE_FLAGS) & MANAGED_DICT;
}

/* In 3.12, a managed dict's pointer with its lowest bit set leads to the inline values instead. */
py_object py_attributes(py_object object)
{
    intptr_t offset = (intptr_t)word(type_of(object), TYPE_DICT_OFFSET);
    if (has_managed_dict(object))
        return word(object, MANAGED_DICT_POINTER) & 1 ? 0 : word(object, MANAGED_DICT_POINTER);
    return offset > 0 ? word(object, offset) : 0;
}

/* From 3.11, an object's attributes are an array whose keys belong to its class. */
static uintptr_t inline_values(py_object object)
{
    enum { VALUES_ARE_VALID = 3, VALUES_ITEMS = 8 };
    if (!has_managed_dict(object))
        return 0;
    if (layout()->minor == 11)
        return word(object, MANAGED_VALUES_IN_3_11);
    if (layout()->minor == 12)
        return word(object, MANAGED_DICT_POINTER) & 1 ? word(object, MANAGED_DICT_POINTER) + 1 : 0;
    uintptr_t values = object + word(type_of(object), TYPE_SIZE);
    bool is_inline = word(type_of(object), TYPE_FLAGS) & INLINE_VALUES &&
                     *(const uint8_t *)(values + VALUES_ARE_VALID);
    return is_inline ? values + VALUES_ITEMS : 0;
}

py_object py_inline_attribute(py_object object, py_object value)
{
    enum { KEYS_LOG_INDEX_BYTES = 9, KEYS_COUNT = 24, KEYS_INDICES = 32, ENTRY_SIZE = 16 };
    uintptr_t values = inline_values(object);
    uintptr_t keys = values ? word(type_of(object), layout()->type_shared_keys) : 0;
    if (!keys)
        return 0;
    uintptr_t entries = keys + KEYS_INDICES + (1ul << *(uint8_t *)(keys + KEYS_LOG_INDEX_BYTES));
    for (intptr_t at = 0; at < (intptr_t)word(keys, KEYS_COUNT); at++)
        if (word(values, at * 8) == value)
            return word(entries, at * ENTRY_SIZE);
    return 0;
}

const char *py_member(py_object object, py_object value)
{
    for (py_object type = type_of(object); type; type = word(type, TYPE_BASE))
        for (const struct member *member = (const void *)word(type, TYPE_MEMBERS);
             member && member->name; member++)
            if ((member->type == MEMBER_OBJECT || member->type == MEMBER_OBJECT_EX) &&
                word(object, member->offset) == value)
                return member->name;
    return NULL;
}

py_object py_class_file(py_object type)
{
    char name[256];
    if (!py_text(py_dict_value(word(type, TYPE_DICT), "__module__"), name, sizeof name))
        return 0;
    py_object module = py_dict_value(PyImport_GetModuleDict(), name);
    return py_dict_value(py_module_globals(module), "__file__");
}

uintptr_t py_top_frame(uintptr_t thread)
{
    /* 3.11.0 frees the locals of a frame while the frame is still on the stack. */
    if (layout()->minor == 11 && Py_Version >> 8 == 0x030b00)
        return 0;
    if (layout()->state_frame)
        return word(thread, layout()->state_frame);
    uintptr_t cframe = word(thread, layout()->state_cframe);
    return cframe ? word(cframe, layout()->cframe_frame) : 0;
}

py_object py_handled_exception(uintptr_t thread)
{
    uintptr_t handling = word(thread, layout()->thread_exception_info);
    py_object exception = handling ? word(handling, layout()->exception_info_value) : 0;
    return exception && word(type_of(exception), TYPE_FLAGS) & EXCEPTION_TYPE ? exception : 0;
}

uintptr_t py_frame_in(py_object object)
{
    enum { FRAME_OBJECT_DATA = 24, STATE_BEFORE_FRAME = 5, EXECUTING = 0 };
    enum py_kind kind = py_kind_of(object);
    if (kind == PY_FRAME)
        return layout()->minor < 11 ? object : word(object, FRAME_OBJECT_DATA);
    if (kind != PY_GENERATOR || layout()->minor < 11)
        return 0;
    uintptr_t frame = object + layout()->generator_frame;
    return *(const int8_t *)(frame - STATE_BEFORE_FRAME) <= EXECUTING ? frame : 0;
}

struct py_frame py_read_frame(uintptr_t frame)
{
    struct py_frame read = {.caller = word(frame, layout()->frame_previous)};
    if (layout()->minor >= 12 &&
        *(const uint8_t *)(frame + layout()->frame_owner) >= MS_OWNED_BY_LOOP)
        return read;
    py_object code = ms_python_object(word(frame, layout()->frame_code));
    if (!code || type_of(code) != (py_object)&PyCode_Type)
        return read;
    read.code = code;
    read.globals = word(frame, layout()->frame_globals);
    read.locals = (const uintptr_t *)(frame + layout()->frame_locals);
    read.local_count = py_read_code(code).variable_count;
    return read;
}

/* Before 3.11 there are three tuples: of the locals, the cells and the variables of a closure. */
static py_object variable_names(py_object code, size_t part)
{
    enum { NAMES_BEFORE_FILE = 16 };
    static const uint8_t tuples[] = {72, 88, 80};
    if (layout()->minor >= 11)
        return part ? 0 : word(code, layout()->code_file - NAMES_BEFORE_FILE);
    return part < MS_COUNT(tuples) ? word(code, tuples[part]) : 0;
}

struct py_code py_read_code(py_object code)
{
    struct py_code read = {word(code, layout()->code_name), word(code, layout()->code_file),
                           int_at(code, layout()->code_first_line),
                           int_at(code, layout()->code_argument_count)};
    py_object names;
    for (size_t part = 0; (names = variable_names(code, part)); part++)
        read.variable_count += py_length(names);
    return read;
}

py_object py_variable_name(py_object code, size_t position)
{
    py_object names;
    for (size_t part = 0; (names = variable_names(code, part)); part++) {
        if (position < py_length(names))
            return py_tuple_item(names, position);
        position -= py_length(names);
    }
    return 0;
}

static uintptr_t first_generation(void)
{
    enum { GENERATIONS_IN_3_8 = 368, DEBUG_OFFSET_OF_GC = 88, GC_GENERATIONS = 24 };
    uintptr_t runtime = (uintptr_t)&_PyRuntime, state = PyInterpreterState_Main();
    if (layout()->minor == 8)
        return runtime ? runtime + GENERATIONS_IN_3_8 : 0;
    if (layout()->minor >= 14)
        return runtime ? state + word(runtime, DEBUG_OFFSET_OF_GC) + GC_GENERATIONS : 0;
    /* In the interpreter's state, a pointer to the first generation follows the last one. */
    uintptr_t end = state + (layout()->minor < 13 ? 2048 : 16384);
    for (uintptr_t at = state; at < end; at += 8)
        if (word(at, (intptr_t)GENERATIONS * GENERATION_SIZE) == at)
            return at;
    return 0;
}

/* Some releases of 3.14 keep a flag in the lowest bit. */
static uintptr_t next_tracked(uintptr_t link)
{
    return word(link, 0) & ~(uintptr_t)1;
}

bool py_each_tracked(py_visitor *visit, void *context)
{
    uintptr_t first = first_generation();
    for (uintptr_t generation = 0; first && generation <= GENERATIONS; generation++) {
        /* The one past the last is for gc.freeze(). Before 3.14 it lies behind that pointer. */
        uintptr_t head = first + generation * GENERATION_SIZE +
                         (generation == GENERATIONS && layout()->minor < 14 ? 8 : 0);
        for (uintptr_t link = next_tracked(head); link != head; link = next_tracked(link))
            if (visit(link + GC_HEADER, context))
                return false;
    }
    return first;
}
