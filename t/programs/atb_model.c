/* SPDX-License-Identifier: Apache-2.0 */
/* atb_model LIBRARY local|global [NAME=NUMBER...]: loads the stand-in for ATB, and runs its model.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    void *atb = dlopen(argv[1], RTLD_NOW | (strcmp(argv[2], "global") ? RTLD_LOCAL : RTLD_GLOBAL));
    int (*run)(char **settings) = atb ? dlsym(atb, "atb_model_run") : NULL;
    if (!run) {
        fprintf(stderr, "atb_model: %s\n", dlerror());
        return 2;
    }
    return run(argv + 3);
}
