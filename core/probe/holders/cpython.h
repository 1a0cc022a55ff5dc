/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads CPython's objects, with the GIL held. Nothing here allocates, changes a reference count,
 * or runs Python code. The offsets are those of 3.8 to 3.14, on x86-64 and aarch64.
 */
#ifndef MS_HOLDERS_CPYTHON_H
#define MS_HOLDERS_CPYTHON_H

#include "probe/unwind/interpreter.h"

#include <sys/types.h>

enum { TYPE_SIZE = 32, TYPE_BASE = 256 };

typedef uintptr_t py_object;
typedef int py_visitor(py_object object, void *context);

IF_PYTHON int PyDict_Next(py_object dict, ssize_t *position, py_object *key, py_object *value);
IF_PYTHON py_object PyImport_GetModuleDict(void);
IF_PYTHON py_object PyFunction_GetCode(py_object function);
IF_PYTHON py_object PyFunction_GetClosure(py_object function);
IF_PYTHON py_object PyFunction_GetDefaults(py_object function);
IF_PYTHON py_object PyFunction_GetKwDefaults(py_object function);
IF_PYTHON uintptr_t PyInterpreterState_Main(void);
IF_PYTHON uintptr_t PyInterpreterState_ThreadHead(uintptr_t interpreter);
IF_PYTHON uintptr_t PyThreadState_Next(uintptr_t thread);

/* The types that need more than tp_traverse, or that have a place in an answer. */
enum py_kind {
    PY_OTHER,
    PY_DICT,
    PY_LIST,
    PY_TUPLE,
    PY_SET,
    PY_DEQUE,
    PY_BYTE_ARRAY,
    PY_ARRAY,
    PY_BYTES_IO,
    PY_STRING_IO,
    PY_NUMPY,
    PY_TENSOR,
    PY_STORAGE,
    PY_SAVED_TENSOR,
    PY_MODULE,
    PY_TYPE,
    PY_FUNCTION,
    PY_CELL,
    PY_FRAME,
    PY_GENERATOR,
    PY_TRACEBACK,
};

static inline uintptr_t word(uintptr_t base, intptr_t offset)
{
    return ms_word_at(base + (uintptr_t)offset);
}

static inline py_object type_of(py_object object)
{
    return word(object, OBJECT_TYPE);
}

/* Of a tuple or a string. */
static inline size_t py_length(py_object object)
{
    return word(object, OBJECT_LENGTH);
}

/* A new search must not trust the addresses of types that the last one saw. */
void py_forget_types(void);
enum py_kind py_kind_of(py_object object);
bool py_is_type(py_object object);
/* Without its module. */
const char *py_type_name(py_object type);

/* Whether the cycle collector, or for a plain dict or tuple `gc.get_referents`, would enter it. */
bool py_has_referents(py_object object);
int py_traverse(py_object object, py_visitor *visit, void *context);

py_object py_tuple_item(py_object tuple, size_t position);
/* Returns false, and writes "", if the object is no string or does not fit. */
bool py_text(py_object string, char *text, size_t size);
/* The value under a string key, or 0. No key is hashed or compared by Python. */
py_object py_dict_value(py_object dict, const char *name);
py_object py_dict_key(py_object dict, py_object value);
/* The dict of a module's globals. 0 for 0, and for any other object. */
py_object py_module_globals(py_object module);
/* The dict of the object's attributes, or 0 if it has none at present. */
py_object py_attributes(py_object object);
/* The name of the attribute with that value, where it lies outside such a dict. Else 0 or NULL. */
py_object py_inline_attribute(py_object object, py_object value);
const char *py_member(py_object object, py_object value);
/* The source file of a class, or 0. */
py_object py_class_file(py_object type);

/* A frame is a frame object before 3.11, and since then the interpreter's own struct. */
struct py_frame {
    py_object code;
    py_object globals;
    const uintptr_t *locals; /* read them with py_local() */
    size_t local_count;
    uintptr_t caller;
};

uintptr_t py_top_frame(uintptr_t thread);
/* The exception that the thread is handling, or 0. */
py_object py_handled_exception(uintptr_t thread);
/* The frame of a frame object or a generator, or 0. */
uintptr_t py_frame_in(py_object object);
struct py_frame py_read_frame(uintptr_t frame);

static inline py_object py_local(const struct py_frame *frame, size_t position)
{
    return ms_python_object(frame->locals[position]);
}

struct py_code {
    py_object name;
    py_object file;
    uint32_t first_line;
    uint32_t argument_count;
    size_t variable_count; /* the locals, then the cells, then the variables of a closure */
};

struct py_code py_read_code(py_object code);
py_object py_variable_name(py_object code, size_t position);

/* Visits all that the cycle collector tracks. Returns false if it stopped or could not begin. */
bool py_each_tracked(py_visitor *visit, void *context);

#endif
