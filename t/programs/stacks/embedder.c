/* SPDX-License-Identifier: Apache-2.0 */
/* embedder LIBPYTHON SCRIPT: an application that loads Python as a plugin. */
#include <dlfcn.h>

int main(int count, char **arguments)
{
    void *python = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    int (*run)(int, char **) = python ? dlsym(python, "Py_BytesMain") : 0;
    return !run || run(count - 1, arguments + 1);
}
