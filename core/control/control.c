/* SPDX-License-Identifier: Apache-2.0 */
#include "control/control.h"

#include <string.h>

bool ms_control_handle(struct ms_host *host, ms_process *process, const char *request, char **reply)
{
    (void)process;
    /* Any answer tells the program that its earlier records have been read. */
    if (strcmp(request, "sync") == 0)
        return true;
    if (strcmp(request, "flush") == 0) {
        ms_host_flush(host);
        return true;
    }
    *reply = ms_format("unknown request '%.*s'", (int)strcspn(request, "\n"), request);
    return false;
}
