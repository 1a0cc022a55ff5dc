/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_COMMON_LABELS_H
#define MS_COMMON_LABELS_H

#include <memscope/plugin.h>

/* As ms_label_with(), for texts that are not yet interned. */
static inline const ms_label *with_label(ms_instance *self, const ms_label *labels, const char *key,
                                         const char *text)
{
    return ms_label_with(self, labels, ms_intern(self, key), ms_intern(self, text));
}

#endif
