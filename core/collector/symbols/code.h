/* SPDX-License-Identifier: Apache-2.0 */
/* Python code objects, and the lines of their instructions. */
#ifndef MS_SYMBOLS_CODE_H
#define MS_SYMBOLS_CODE_H

#include "wire/stack_format.h"

#include <memscope/plugin.h>

/* Keys follow from content, so all processes share these. Zeroed but for `core`, it is empty. */
struct ms_codes {
    ms_instance *core;
    ms_map by_key;
};

/* These return false if the definition is malformed. */
bool ms_codes_define(struct ms_codes *codes, const struct ms_code_definition *code, size_t size);
bool ms_codes_add_lines(struct ms_codes *codes, const struct ms_lines_definition *lines,
                        size_t size);
void ms_codes_free(struct ms_codes *codes);

/* NULL for an unknown key, and for memscope's own code. */
const ms_frame *ms_codes_frame(struct ms_codes *codes, uint64_t key, uint32_t offset);

#endif
