/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How to step over the frame at a return address, in 32 bits, and the cache of these rules.
 * An entry is one word, an address tag above the rule, so threads share it with no lock.
 */
#ifndef MS_UNWIND_RULES_H
#define MS_UNWIND_RULES_H

#include "cfi.h"

/*
 * Distances are in words. The base is the stack pointer, or with MS_RULE_FROM_FP the frame pointer.
 * All that a plain rule reads lies between its base and the CFA.
 */
#define MS_RULE_SIZE(rule) ((uintptr_t)(uint16_t)(rule))     /* from the base up to the CFA */
#define MS_RULE_FP_SLOT(rule) ((uintptr_t)(rule) >> 16 & 15) /* below the return slot; 0: none */
#define MS_RULE_RETURN_SLOT(rule) ((uintptr_t)(rule) >> 20 & 127) /* above the base; aarch64 */

#define MS_RULE_FROM_FP (1U << 27)
#define MS_RULE_HIDDEN (1U << 28) /* memscope's own frame, or a null return address */
/* GCC's realigned frame: the CFA is saved MS_RULE_SIZE below the frame pointer. */
#define MS_RULE_REALIGNED (1U << 29)
#define MS_RULE_LAST (1U << 30)    /* no caller, or none that can be found */
#define MS_RULE_GENERAL (1U << 31) /* needs ms_step() */

#define MS_RULE_SLOTS 65536
#define MS_RULE_INDEX(pc) ((uint16_t)((pc) >> MS_CODE_ALIGNMENT_BITS))
/* Never 0, which marks an empty entry. */
#define MS_RULE_TAG(pc) (((pc) >> (16 + MS_CODE_ALIGNMENT_BITS)) + 1)

/* Indexed by the address itself. Each lookup waits for the one before, so a hash adds latency. */
extern uint64_t ms_rules[MS_RULE_SLOTS] __attribute__((visibility("hidden")));

uint32_t ms_rule_of(const struct ms_cfi *cfi);

/* For an address whose slot in ms_rules holds another address. 0 if it is not known. */
uint32_t ms_rule_find_overflow(uintptr_t pc);
void ms_rule_insert(uintptr_t pc, uint32_t rule);
void ms_rules_forget(void);

#endif
