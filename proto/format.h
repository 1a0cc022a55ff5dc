/* SPDX-License-Identifier: Apache-2.0 */
/* What the recording's writer and reader share besides the schema. */
#ifndef PROTO_FORMAT_H
#define PROTO_FORMAT_H

#include "recording.pb-c.h"

#define RECORDING_MAGIC "memscope"
#define RECORDING_FORMAT 1

enum { FIELD_MAGIC = 1, FIELD_FORMAT = 2, FIELD_BATCH = 3 }; /* of Recording */

#define COLUMN_BIT(name) ((uint32_t)MEMSCOPE__COLUMN__##name)

#endif
