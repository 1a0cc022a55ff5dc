/* SPDX-License-Identifier: Apache-2.0 */
#include "probe/runtime.h"

#include <errno.h>

ms_key ms_probe_stack(void)
{
    struct ms_writer *writer = writer_enter();
    if (!writer)
        return 0;
    int saved_errno = errno;
    if (!writer->scratch)
        writer->scratch = ms_map_pages(MS_STACK_SCRATCH);
    errno = saved_errno;
    /* Also outside the capture window, where a failed request still gets its stack. */
    const struct ms_settings *settings = &ms_runtime.settings;
    ms_key stack = writer->scratch
                       ? ms_stack_capture(writer, writer->scratch, settings->native_depth,
                                          settings->python_depth, false)
                       : 0;
    writer_leave(writer);
    return stack;
}

ms_probe_caller ms_probe_set_caller(ms_probe_caller caller)
{
    ms_probe_caller before = ms_stack_caller;
    ms_stack_caller = caller;
    return before;
}
