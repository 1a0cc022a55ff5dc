/* SPDX-License-Identifier: Apache-2.0 */
#include "symbols/names.h"
#include "config/folders.h"
#include "util/util.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MATCHES(text, patterns) matches((text), (patterns), MS_COUNT(patterns))

typedef char *demangler(const char *mangled, char *buffer, size_t *length, int *status);

/* clang-format off */
static const char *const installed_paths[] = {
    "/lib/*", "/lib64/*", "/usr/lib/*", "/usr/lib64/*", "/usr/libexec/*", "/usr/include/*",
    "/bin/*", "/sbin/*", "/usr/bin/*", "/usr/sbin/*",
    "/usr/local/lib/*", "/usr/local/lib64/*", "/usr/local/include/*",
    "*/include/c++/*", "*/lib/gcc/*", "*/lib/clang/*",
    "*/site-packages/*", "*/dist-packages/*", "*/lib/python3.*/*", "*/lib64/python3.*/*",
    "<frozen *>",
};

/* Wherever they were unpacked. */
static const char *const installed_libraries[] = {
    "libstdc++.so*", "libc++.so*", "libgcc_s.so*", "libgomp*.so*", "linux-vdso.so*",
    "libjemalloc.so*", "libtcmalloc*.so*",
};

static const char *const own_python[] = {"*/lib*/memscope/python/*", "*-packages/memscope/*"};

static const char *const c_runtime[] = {
    "libc.so.*", "libc-2.*.so", "libpthread.so.*", "libpthread-2.*.so", "libdl.so.*", "libm.so.*",
    "ld-linux*", "ld-2.*.so",
};

static const char *const interpreters[] = {"python", "python[23]*", "libpython[23]*"};

static const char *const startup[] = {
    "_start", "__libc_start_*", "start_thread", "thread_start", "clone", "clone3", "__clone*",
};

static const char *const call_glue[] = {
    "_PyEval_*", "PyEval_Eval*", "*PyObject_Call*", "*PyObject_Vectorcall*", "_PyObject_FastCall*",
    "_PyObject_MakeTpCall", "*PyVectorcall_*", "_PyFunction_Vectorcall", "*PyCFunction_*Call*",
    "cfunction_call", "cfunction_vectorcall_*", "method_vectorcall*", "call_function",
    "do_call_core", "function_code_fastcall", "type_call", "slot_tp_call", "vectorcall_*",
};
/* clang-format on */

static bool matches(const char *text, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((*patterns[i] == '*' || *patterns[i] == *text) && fnmatch(patterns[i], text, 0) == 0)
            return true;
    return false;
}

static MS_ARRAY(const char *) listed_patterns;

/* The patterns of frameworks and vendors are in a file, so that users can add their own. */
static void read_listed_patterns(void)
{
    char *folder = ms_pipeline_folder();
    char *path = ms_format("%s/../installed-code.txt", folder);
    FILE *list = fopen(path, "re");
    for (char *line; list && fscanf(list, " %m[^\r\n]", &line) == 1;)
        *MS_ARRAY_PUSH(listed_patterns) = line; /* a comment matches no path */
    if (list)
        fclose(list);
    free(path);
    free(folder);
}

static bool is_listed(const char *text)
{
    static bool is_read;
    if (!is_read)
        read_listed_patterns();
    is_read = true;
    return matches(text, listed_patterns.items, listed_patterns.count);
}

/* Loaded on first use, so that a run on a C program does not load libstdc++. */
static demangler *find_demangler(void)
{
    static demangler *demangle;
    static bool looked_up;
    if (!looked_up) {
        void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
        demangle = library ? (demangler *)dlsym(library, "__cxa_demangle") : NULL;
        looked_up = true;
    }
    return demangle;
}

char *ms_function_name(const char *symbol)
{
    char *name = ms_checked(strndup(symbol, 1 + strcspn(symbol + !!*symbol, ".@")));
    demangler *demangle = ms_is_mangled(name) ? find_demangler() : NULL;
    int status;
    char *demangled = demangle ? demangle(name, NULL, NULL, &status) : NULL;
    if (!demangled)
        return name;
    free(name);
    return demangled;
}

static bool is_in_conda_environment(const char *path)
{
    const char *folder = NULL;
    for (const char *at = path; (at = strstr(at, "/lib/")); at++)
        folder = at;
    if (!folder)
        return false;
    char *marker = ms_format("%.*s/conda-meta", (int)(folder - path), path);
    bool present = access(marker, F_OK) == 0;
    free(marker);
    return present;
}

bool ms_is_installed_source(const char *path)
{
    return MATCHES(path, installed_paths) || is_listed(path);
}

bool ms_is_installed_module(const char *path)
{
    return ms_is_installed_source(path) || ms_is_c_runtime(path) || ms_is_interpreter(path) ||
           MATCHES(basename(path), installed_libraries) || is_listed(basename(path)) ||
           is_in_conda_environment(path);
}

bool ms_is_own_python(const char *path)
{
    return MATCHES(path, own_python);
}

bool ms_is_c_runtime(const char *module_path)
{
    return MATCHES(basename(module_path), c_runtime);
}

bool ms_is_interpreter(const char *module_path)
{
    return MATCHES(basename(module_path), interpreters);
}

bool ms_is_startup(const char *function)
{
    return MATCHES(function, startup);
}

bool ms_is_call_glue(const char *function)
{
    return MATCHES(function, call_glue);
}
