/* SPDX-License-Identifier: Apache-2.0 */
/* A run with no program: the sources read their inputs. */
#include "capture/run.h"
#include "host/host.h"

#include <signal.h>

int ms_run_replay(struct ms_pipeline *pipeline, ms_list inputs)
{
    /* A file that grows past the limit is one sink's failure, not the end of the run. */
    signal(SIGXFSZ, SIG_IGN);
    struct ms_host *host = ms_host_open(pipeline, inputs, false, NULL);
    if (!host)
        return MS_STATUS_FAILED;
    ms_host_read(host);
    if (host->failed && !host->first_process) {
        ms_host_abandon(host);
        return MS_STATUS_FAILED;
    }
    /* Only now, as `latest` may be what was read. */
    ms_host_point_latest(host);
    return ms_host_finish(host);
}
