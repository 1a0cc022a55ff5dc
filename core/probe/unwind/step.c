/* SPDX-License-Identifier: Apache-2.0 */
#include "step.h"
#include "wire/byte_reader.h"

#include <dwarf.h>
#include <signal.h>
#include <ucontext.h>

#define OPERANDS (sizeof((struct ms_stepper *)0)->operands / sizeof(uintptr_t))

struct evaluation {
    struct ms_stepper *stepper;
    struct ms_reader program;
    unsigned depth;
};

static bool load(struct ms_stepper *stepper, uintptr_t address, uintptr_t *value)
{
    if (address % sizeof *value)
        return false;
    if (!ms_span_holds(stepper->readable, address)) {
        if (!ms_readable(address, sizeof *value))
            return false;
        stepper->readable = (struct ms_span){address & -(uintptr_t)4096, (address | 4095) + 1};
    }
    *value = ms_word_at(address);
    return true;
}

static bool get_register(const struct ms_registers *frame, unsigned reg, uintptr_t *value)
{
    if (reg >= MS_REG_COUNT || !(frame->known >> reg & 1))
        return false;
    *value = frame->values[reg];
    return true;
}

static void push(struct evaluation *evaluation, uintptr_t value)
{
    if (evaluation->depth == OPERANDS)
        evaluation->program.failed = true;
    else
        evaluation->stepper->operands[evaluation->depth++] = value;
}

static uintptr_t pop(struct evaluation *evaluation)
{
    evaluation->program.failed |= !evaluation->depth;
    return evaluation->depth ? evaluation->stepper->operands[--evaluation->depth] : 0;
}

static bool combine(uint8_t operation, uintptr_t left, uintptr_t right, uintptr_t *result)
{
    switch (operation) {
    case DW_OP_plus:
        *result = left + right;
        return true;
    case DW_OP_minus:
        *result = left - right;
        return true;
    case DW_OP_mul:
        *result = left * right;
        return true;
    case DW_OP_and:
        *result = left & right;
        return true;
    case DW_OP_shl:
        *result = left << (right & 63);
        return true;
    case DW_OP_ge:
        *result = (intptr_t)left >= (intptr_t)right;
        return true;
    default:
        return false;
    }
}

/* The operations that compilers, linkers and libc's assembly use to describe frames. */
static bool operate(struct evaluation *evaluation, uint8_t operation)
{
    struct ms_reader *program = &evaluation->program;
    uintptr_t value = 0;
    bool done = true;
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31) {
        value = operation - DW_OP_lit0;
    } else if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31) {
        done = get_register(&evaluation->stepper->frame, operation - DW_OP_breg0, &value);
        value += ms_read_sleb(program);
    } else if (operation >= DW_OP_const1u && operation <= DW_OP_const8s) {
        unsigned size = 1U << (operation - DW_OP_const1u) / 2;
        value = operation & 1 ? ms_read_signed(program, size) : ms_read_unsigned(program, size);
    } else if (operation == DW_OP_constu || operation == DW_OP_consts) {
        value = ms_read_leb(program, operation == DW_OP_consts);
    } else if (operation == DW_OP_plus_uconst) {
        value = pop(evaluation) + ms_read_uleb(program);
    } else if (operation == DW_OP_deref) {
        done = load(evaluation->stepper, pop(evaluation), &value);
    } else if (operation == DW_OP_drop) {
        pop(evaluation);
        return true;
    } else {
        uintptr_t right = pop(evaluation);
        done = combine(operation, pop(evaluation), right, &value);
    }
    push(evaluation, value);
    return done;
}

static bool evaluate(struct ms_stepper *stepper, const struct ms_recovery *rule, uintptr_t cfa,
                     uintptr_t *value)
{
    struct evaluation evaluation = {stepper, {rule->expression, rule->expression + rule->size}};
    push(&evaluation, cfa);
    while (ms_read_more(&evaluation.program))
        if (!operate(&evaluation, ms_read_byte(&evaluation.program)))
            return false;
    *value = pop(&evaluation);
    return !evaluation.program.failed;
}

static bool recover(struct ms_stepper *stepper, const struct ms_recovery *rule, uintptr_t cfa,
                    uintptr_t *value)
{
    switch (rule->kind) {
    case MS_AT_OFFSET:
        return load(stepper, cfa + rule->offset, value);
    case MS_IS_OFFSET:
        *value = cfa + rule->offset;
        return true;
    case MS_IS_REGISTER:
        if (!get_register(&stepper->frame, rule->reg, value))
            return false;
        *value += rule->offset;
        return true;
    case MS_AT_EXPRESSION:
        return evaluate(stepper, rule, cfa, value) && load(stepper, *value, value);
    case MS_IS_EXPRESSION:
        return evaluate(stepper, rule, cfa, value);
    default:
        return false;
    }
}

bool ms_step(struct ms_stepper *stepper, const struct ms_cfi *cfi)
{
    struct ms_registers *frame = &stepper->frame, *caller = &stepper->caller;
    uintptr_t cfa;
    if (!recover(stepper, &cfi->row.cfa, 0, &cfa))
        return false;
    *caller = *frame;
    caller->values[MS_REG_SP] = cfa;
    for (unsigned reg = 0; reg < MS_REG_COUNT; reg++) {
        const struct ms_recovery *rule = &cfi->row.registers[reg];
        if (rule->kind == MS_UNCHANGED)
            continue;
        caller->known &= ~(1U << reg);
        caller->known |= (uint32_t)recover(stepper, rule, cfa, &caller->values[reg]) << reg;
    }
    if (!get_register(caller, MS_REG_RETURN, &caller->pc))
        return false;
    caller->pc = ms_strip_signature(caller->pc);
    caller->known &= ~(1U << MS_REG_RETURN);
    caller->interrupted = cfi->signal_frame;
    *frame = *caller;
    return frame->pc != 0;
}

#ifdef __aarch64__

/* The kernel's trampoline has no usable CFI: `mov x8, #__NR_rt_sigreturn; svc #0`. */
bool ms_is_signal_return(uintptr_t pc)
{
    return ms_readable(pc, 8) && ms_word_at(pc) == UINT64_C(0xd4000001d2801168);
}

bool ms_step_signal(struct ms_stepper *stepper)
{
    struct ms_registers *frame = &stepper->frame;
    uintptr_t context = frame->values[MS_REG_SP] + sizeof(siginfo_t);
    /* x0 to x30, sp and pc follow the fault address. */
    uintptr_t saved = context + offsetof(ucontext_t, uc_mcontext) + sizeof(uintptr_t);
    for (unsigned reg = 0; reg < MS_REG_COUNT; reg++, saved += sizeof(uintptr_t))
        if (!load(stepper, saved, &frame->values[reg]))
            return false;
    frame->known = UINT32_MAX;
    frame->interrupted = true;
    return load(stepper, saved, &frame->pc);
}

#else

/* libc's trampoline has CFI, like any other function. */
bool ms_is_signal_return(uintptr_t pc)
{
    (void)pc;
    return false;
}

bool ms_step_signal(struct ms_stepper *stepper)
{
    (void)stepper;
    return false;
}

#endif
