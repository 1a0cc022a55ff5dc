/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Marks where a Python program has ended and its interpreter begins to free the globals. The frees
 * ask for it, so that no code of ours has to run in the interpreter.
 */
#include "probe/runtime.h"
#include "probe/unwind/interpreter.h"

#include <errno.h>
#include <string.h>

/* The first is the name since 3.13. Both only read a variable. */
IF_PYTHON int Py_IsFinalizing(void);
IF_PYTHON int _Py_IsFinalizing(void); /* NOLINT(bugprone-reserved-identifier) */

int (*_Atomic ms_python_finalizing)(void);

/* An application that embeds Python may outlive it, or start it again. */
__attribute__((constructor)) static void watch_python(void)
{
    if (!strncmp(program_invocation_short_name, "python", strlen("python")))
        ms_python_finalizing = Py_IsFinalizing ?: _Py_IsFinalizing;
}

void ms_python_report_shutdown(void)
{
    if (atomic_exchange(&ms_python_finalizing, NULL))
        ms_probe_emit(&(ms_probe_event){.kind = MS_SYSTEM, .name = name_key(MS_PYTHON_SHUTDOWN)});
}
