/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Puts the folder of our sitecustomize.py on the path of a Python that is about to start, which
 * takes it off again. Done here, it also survives a script that sets PYTHONPATH for itself.
 */
#include "probe/unwind/interpreter.h"

#include <memscope/probe.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

IF_PYTHON int Py_IsInitialized(void);

__attribute__((constructor)) static void extend_python_path(void)
{
    Dl_info self;
    if (!Py_IsInitialized || Py_IsInitialized() || !dladdr((void *)extend_python_path, &self))
        return;
    const char *slash = strrchr(self.dli_fname, '/');
    const char *old = getenv("PYTHONPATH");
    char *path;
    ms_probe_mute();
    if (slash && asprintf(&path, "%.*s/python%s%s", (int)(slash - self.dli_fname), self.dli_fname,
                          old && *old ? ":" : "", old ? old : "") >= 0) {
        /* A parent that ran with -E or -S has left the folder in place. */
        if (!old || strncmp(old, path, strcspn(path, ":")) != 0)
            setenv("PYTHONPATH", path, 1);
        free(path);
    }
    ms_probe_unmute();
}
