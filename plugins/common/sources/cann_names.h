/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_PLUGINS_CANN_NAMES_H
#define MS_PLUGINS_CANN_NAMES_H

#include <stdint.h>

/* An mstx range with this text is a step. */
#define STEP_RANGE "step start"

enum page_type { PAGE_NORMAL, PAGE_HUGE, PAGE_GIANT, PAGE_TYPE_COUNT };
#define MODULE_COUNT 77

/* The driver's own names. Numbers out of range give those of 0. */
const char *module_name(uint32_t module);
const char *page_type_name(uint32_t page_type);

#endif
