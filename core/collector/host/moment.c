/* SPDX-License-Identifier: Apache-2.0 */
#include "host/state.h"

bool ms_moment_admits_time(struct ms_host *host, uint64_t time)
{
    struct ms_moment *moment = host->moment;
    moment->passed |= host->ledger.event_count >= moment->events ||
                      ms_time_in_run(&host->ledger, time) > moment->offset;
    return !moment->passed;
}

bool ms_moment_admits(struct ms_host *host, const ms_event *event)
{
    struct ms_moment *moment = host->moment;
    if (!ms_moment_admits_time(host, event->time))
        return false;
    if (event->kind == MS_ALLOC && event->flags & MS_EVENT_RESTATED)
        moment->has_restated_blocks = true;
    else if (event->kind == MS_ALLOC || event->kind == MS_FREE)
        moment->has_new_blocks = true;
    return true;
}

bool ms_host_read_until(struct ms_host *host, struct ms_moment *moment)
{
    const struct ms_ledger *ledger = &host->ledger;
    host->moment = moment;
    ms_host_read_inputs(host);
    bool ended_first = ms_moment_admits_time(host, ledger->now);
    host->moment = NULL;
    if (host->results.failed && !ledger->first_process)
        return false;
    uint64_t length = ms_time_in_run(ledger, ledger->now);
    if (ended_first && length < moment->offset) {
        ms_fail(&host->core, "--at %s: the run ends before that, after %.6g s and %s events",
                moment->text, (double)length / MS_NS_PER_SECOND,
                ms_count_text(ledger->event_count).text);
        return false;
    }
    if (moment->has_restated_blocks && !moment->has_new_blocks)
        ms_publish(&host->core,
                   &(ms_event){.kind = MS_LOSS,
                               .text = "the input's events start after this moment, so it shows "
                                       "only the blocks that were still live by then"});
    uint64_t time = moment->offset != UINT64_MAX && ledger->first_process
                        ? ledger->first_process->begin_time + moment->offset
                        : 0;
    ms_notice(&host->core, NULL, MS_NOTICE_RUNNING,
              "this is the state at %s, after event %s; what came later is left out", moment->text,
              ms_count_text(ledger->event_count).text);
    host->ledger.now = time > ledger->now ? time : ledger->now;
    host->last_ending = MS_ENDING_RUNNING;
    return true;
}
