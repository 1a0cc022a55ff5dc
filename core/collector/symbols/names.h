/* SPDX-License-Identifier: Apache-2.0 */
/* What the names of functions and files tell. */
#ifndef MS_SYMBOLS_NAMES_H
#define MS_SYMBOLS_NAMES_H

#include <memscope/plugin.h>

static inline bool ms_is_mangled(const char *symbol)
{
    return ms_starts_with(symbol, "_Z");
}

/* Demangled, and without the suffixes of versions and compilers' clones. The caller frees it. */
char *ms_function_name(const char *symbol);

/* Whether it is installed code, as opposed to the user's own. */
bool ms_is_installed_module(const char *path);

/* A file of memscope's Python package. */
bool ms_is_own_python(const char *path);

bool ms_is_c_runtime(const char *module_path);
bool ms_is_interpreter(const char *module_path);

/* A function of libc that starts a program or a thread. */
bool ms_is_startup(const char *function);
/* A function of CPython that only passes a call on. */
bool ms_is_call_glue(const char *function);

#endif
