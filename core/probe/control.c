/* SPDX-License-Identifier: Apache-2.0 */
/* Applies `memscope control`. The collector does the same at this process's record of it. */
#include "probe/runtime.h"

void ms_control_apply(struct ms_writer *writer)
{
    static _Atomic uint32_t busy_epoch; /* not a flag, which a fork could leave set */
    uint32_t epoch = atomic_load(&membership()->epoch);
    if (atomic_exchange(&busy_epoch, epoch) == epoch)
        return;
    uint32_t control = atomic_load(&ms_runtime.session->control);
    if (ms_settings_apply_control(&ms_runtime.settings, control)) {
        /* The window opens before the record and closes after it, so no block lacks its stack. */
        if (!ms_runtime.settings.stopped)
            ms_window_update();
        ms_writer_bytes(writer, MS_RECORD_CONTROL, control, 0, "", 0);
        ms_window_update();
    }
    atomic_store(&busy_epoch, 0);
}

void ms_control_enter_and_apply(void)
{
    struct ms_writer *writer = writer_enter();
    if (!writer)
        return;
    ms_control_apply(writer);
    writer_leave(writer);
}
