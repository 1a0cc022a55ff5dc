/* SPDX-License-Identifier: Apache-2.0 */
#include "hook.h"

void *ascend_look_up(void **kept, const char *symbol, const char *const *libraries,
                     void *(*next)(const char *symbol), const char *source)
{
    void *found = ms_probe_search(next, symbol, libraries);
    __atomic_store_n(kept, found, __ATOMIC_RELAXED);
    if (found && source)
        ms_probe_attached(source);
    return found;
}
