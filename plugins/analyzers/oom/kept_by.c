/* SPDX-License-Identifier: Apache-2.0 */
/* Of the Python objects that keep memory, chooses the one that explains a failure. */
#include "oom.h"

#include <stdlib.h>
#include <string.h>

/* The search that a failure starts has ended by then. */
#define ANSWER_NS UINT64_C(2000000000)

static bool is_at(const struct holder *holder, const ms_name *place)
{
    char *text = ms_site_text(holder->site);
    bool is_same = !strcmp(text, place->text);
    free(text);
    return is_same;
}

/* The time by which the answers belong to a later failure, or to none. */
static uint64_t end_of_answers(const struct failing_process *known, const struct request *request)
{
    uint64_t end = request->time + ANSWER_NS;
    for (size_t at = 0; at < known->failures.count; at++)
        if (known->failures.items[at].request.time > request->time)
            end = least(end, known->failures.items[at].request.time);
    return end;
}

const struct holder *holder_for_failure(ms_instance *self, const struct failing_process *known,
                                        const struct failure *failure, bool is_leak)
{
    const struct request *request = &failure->request;
    const struct holder *best = NULL;
    for (size_t at = 0; at < known->kept_by.count; at++) {
        const struct holder *holder = &known->kept_by.items[at];
        if (!holder_is_known(holder) || holder->site->pool->device != request->device ||
            holder->time > end_of_answers(known, request))
            continue;
        if (is_leak)
            best = is_at(holder, failure->moment.leaks.site) ? holder : best;
        else if (holder->time >= request->time && !holder_is_native(self, holder) &&
                 (!best ||
                  (MS_ORDER(holder_is_left_over(self, holder), holder_is_left_over(self, best))
                       ?: MS_ORDER(holder->bytes, best->bytes)) > 0))
            best = holder;
    }
    return best;
}

void append_holder(ms_instance *self, char **message, const struct holder *holder, bool is_leak)
{
    if (!holder || (!is_leak && !holder_is_left_over(self, holder)))
        return;
    char *phrase = holder_phrase(self, holder), *place = ms_site_text(holder->site);
    if (is_leak)
        ms_append(message, " ", "Those blocks are %s.", phrase);
    else
        ms_append(message, " ", "%s %s are %s.", BYTES(holder->bytes), place, phrase);
    if (holder_advice(self, holder))
        ms_append(message, " ", "%s", holder_advice(self, holder));
    free(phrase);
    free(place);
}
