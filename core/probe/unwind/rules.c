/* SPDX-License-Identifier: Apache-2.0 */
#include "rules.h"
#include "wire/byte_reader.h"

#include <dwarf.h>

#define WORD sizeof(uintptr_t)

uint64_t ms_rules[MS_RULE_SLOTS];
static uint64_t overflow[MS_RULE_SLOTS][2];

static bool fits(uint64_t bytes, uint64_t max_words)
{
    return bytes % WORD == 0 && bytes / WORD <= max_words;
}

/* Matches `fp + offset`, or with `loaded` the word there. */
static bool is_fp_expression(const struct ms_recovery *rule, bool loaded, uint64_t *offset)
{
    struct ms_reader program = {rule->expression, rule->expression + rule->size};
    bool matches = ms_read_byte(&program) == DW_OP_breg0 + MS_REG_FP;
    *offset = ms_read_sleb(&program);
    return matches && (!loaded || ms_read_byte(&program) == DW_OP_deref) && !program.failed &&
           !ms_read_more(&program);
}

static uint32_t realigned_rule(const struct ms_cfi_row *row)
{
    const struct ms_recovery *fp = &row->registers[MS_REG_FP];
    uint64_t cfa_at, fp_at;
    if (MS_CALL_PUSHES_RETURN && is_fp_expression(&row->cfa, true, &cfa_at) &&
        fits(-cfa_at, UINT16_MAX) && fp->kind == MS_AT_EXPRESSION &&
        is_fp_expression(fp, false, &fp_at) && fp_at == 0)
        return MS_RULE_REALIGNED | (uint32_t)(-cfa_at / WORD);
    return MS_RULE_GENERAL;
}

static uint32_t plain_rule(const struct ms_cfi_row *row)
{
    const struct ms_recovery *fp = &row->registers[MS_REG_FP];
    uint64_t size = row->cfa.offset, return_at = size + row->registers[MS_REG_RETURN].offset;
    if ((row->cfa.reg != MS_REG_SP && row->cfa.reg != MS_REG_FP) || !fits(size, UINT16_MAX) ||
        return_at >= size || !(MS_CALL_PUSHES_RETURN || fits(return_at, 127)))
        return MS_RULE_GENERAL;
    uint64_t rule = size / WORD | (row->cfa.reg == MS_REG_FP ? MS_RULE_FROM_FP : 0);
    if (!MS_CALL_PUSHES_RETURN)
        rule |= return_at / WORD << 20;
    if (fp->kind == MS_UNCHANGED)
        return (uint32_t)rule;
    uint64_t below = return_at - (size + fp->offset);
    if (fp->kind != MS_AT_OFFSET || !below || below > return_at || !fits(below, 15))
        return MS_RULE_GENERAL;
    return (uint32_t)(rule | below / WORD << 16);
}

uint32_t ms_rule_of(const struct ms_cfi *cfi)
{
    const struct ms_cfi_row *row = &cfi->row;
    const struct ms_recovery *link = &row->registers[MS_REG_RETURN];
    if (link->kind == MS_UNDEFINED || link->kind == MS_UNCHANGED)
        return MS_RULE_LAST;
    if (cfi->signal_frame || link->kind != MS_AT_OFFSET ||
        (MS_CALL_PUSHES_RETURN && link->offset != -WORD) ||
        row->registers[MS_REG_SP].kind != MS_UNCHANGED)
        return MS_RULE_GENERAL;
    if (row->cfa.kind == MS_IS_EXPRESSION)
        return realigned_rule(row);
    return row->cfa.kind == MS_IS_REGISTER ? plain_rule(row) : MS_RULE_LAST;
}

/* The index and the tag together still identify the address. */
static uint64_t *overflow_set(uintptr_t pc)
{
    return overflow[MS_RULE_INDEX(pc) ^ ms_mix(0, MS_RULE_TAG(pc)) >> 48];
}

uint32_t ms_rule_find_overflow(uintptr_t pc)
{
    uint64_t *ways = overflow_set(pc);
    for (int way = 0; way < 2; way++) {
        uint64_t entry = MS_LOAD(ways[way]);
        if (entry >> 32 == MS_RULE_TAG(pc))
            return (uint32_t)entry;
    }
    return 0;
}

void ms_rule_insert(uintptr_t pc, uint32_t rule)
{
    if (MS_RULE_TAG(pc) > UINT32_MAX)
        return;
    uint64_t entry = MS_RULE_TAG(pc) << 32 | rule, empty = 0;
    if (__atomic_compare_exchange_n(&ms_rules[MS_RULE_INDEX(pc)], &empty, entry, false,
                                    __ATOMIC_RELEASE, __ATOMIC_RELAXED) ||
        empty == entry)
        return;
    uint64_t *ways = overflow_set(pc);
    MS_STORE(ways[1], MS_LOAD(ways[0]));
    MS_STORE(ways[0], entry);
}

void ms_rules_forget(void)
{
    ms_clear_table(ms_rules, sizeof ms_rules);
    ms_clear_table(overflow, sizeof overflow);
}
