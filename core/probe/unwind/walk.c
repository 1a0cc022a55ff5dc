/* SPDX-License-Identifier: Apache-2.0 */
#include "walk.h"
#include "rules.h"

#define WORD sizeof(uintptr_t)
#define SEED UINT64_C(0x243f6a8885a308d3)
/* Limits the steps over memscope's own frames, which do not count towards the depth. */
#define MAX_OWN_FRAMES 256

MS_INLINE void enter_stack(struct ms_walk *walk, uintptr_t sp)
{
    uintptr_t thread = ms_thread_pointer();
    if (unlikely(walk->thread != thread)) {
        walk->thread = thread;
        walk->stack = (struct ms_span){0};
    }
    if (unlikely(!ms_span_holds(walk->stack, sp)))
        ms_span_enter(&walk->stack, sp);
}

MS_INLINE bool is_readable_to(struct ms_walk *walk, uintptr_t end)
{
    return !unlikely(end > walk->stack.high) || ms_span_extend(&walk->stack, end);
}

static __attribute__((noinline)) uint32_t compute_rule(struct ms_walk *walk, uintptr_t pc)
{
    if (!pc)
        return MS_RULE_LAST | MS_RULE_HIDDEN;
    uint32_t rule = ms_rule_find_overflow(pc);
    if (rule)
        return rule;
    struct ms_module module;
    rule = MS_RULE_LAST;
    if (ms_is_signal_return(pc)) {
        rule = MS_RULE_GENERAL;
    } else if (ms_module_find(pc - 1, &module)) {
        if (ms_cfi_read(&module, pc - 1, &walk->cfi))
            rule = ms_rule_of(&walk->cfi);
        if (ms_module_is_ours(&module))
            rule |= MS_RULE_HIDDEN;
        else
            walk->on_module(walk, &module);
    }
    ms_rule_insert(pc, rule);
    return rule;
}

MS_INLINE uint32_t rule_at(struct ms_walk *walk, uintptr_t pc)
{
    uint64_t entry = MS_LOAD(ms_rules[MS_RULE_INDEX(pc)]);
    return unlikely(entry >> 32 != MS_RULE_TAG(pc)) ? compute_rule(walk, pc) : (uint32_t)entry;
}

/*
 * Returns `cfa`, by value prediction. The CFA depends on two loads: the return address, and then
 * its rule. It is usually the same as last time at this stack pointer. We return that saved value
 * and only compare it in a branch, so the processor starts on the next frame without waiting.
 */
MS_INLINE uintptr_t predict_cfa(struct ms_walk *walk, uintptr_t sp, uintptr_t cfa)
{
    uintptr_t *saved =
        (uintptr_t *)((char *)walk->last_cfa + (sp & (sizeof walk->last_cfa - WORD)));
    uintptr_t expected = *saved, predicted = expected;
    __asm__("" : "+r"(predicted)); /* or the compiler would see that the two are equal */
    if (unlikely(expected != cfa)) {
        *saved = predicted = cfa;
        __asm__ volatile("");
    }
    return predicted;
}

MS_INLINE void log_read(struct ms_walk_log *log, uintptr_t slot)
{
    if (!log)
        return;
    uint64_t value = ms_strip_signature(ms_word_at(slot)), offset = (slot - log->start.sp) / WORD;
    uint64_t read = value << 16 | offset;
    if (log->count == MS_MAX_READS || MS_READ_VALUE(read) != value ||
        log->start.sp + MS_READ_OFFSET(read) * WORD != slot)
        log->incomplete = true;
    else
        log->reads[log->count++] = read;
}

/* Most code keeps any value in the frame pointer's register, so it is logged only when used. */
MS_INLINE void log_frame_pointer(struct ms_walk_log *log)
{
    if (log && log->fp_slot)
        log_read(log, log->fp_slot);
    else if (log)
        log->uses_start_fp = true;
}

MS_INLINE bool step_plain(struct ms_walk *walk, struct ms_cursor *at, uint32_t rule,
                          struct ms_walk_log *log)
{
    uintptr_t base = at->sp;
    if (unlikely(rule & MS_RULE_FROM_FP)) {
        /* The frame pointer was read from the stack, so it may be any value. */
        if (unlikely(at->fp < at->sp || at->fp > (uintptr_t)INTPTR_MAX))
            return false;
        base = at->fp;
        log_frame_pointer(log);
    }
    uintptr_t cfa = predict_cfa(walk, at->sp, base + MS_RULE_SIZE(rule) * WORD);
    if (!is_readable_to(walk, cfa))
        return false;
    uintptr_t slot = MS_CALL_PUSHES_RETURN ? cfa - WORD : base + MS_RULE_RETURN_SLOT(rule) * WORD;
    uintptr_t saved_fp = ms_word_at(slot - MS_RULE_FP_SLOT(rule) * WORD);
    __asm__("" : "+r"(saved_fp)); /* a conditional move, not a branch to mispredict */
    at->fp = MS_RULE_FP_SLOT(rule) ? saved_fp : at->fp;
    at->pc = ms_strip_signature(ms_word_at(slot));
    at->sp = cfa;
    log_read(log, slot);
    if (log && MS_RULE_FP_SLOT(rule))
        log->fp_slot = slot - MS_RULE_FP_SLOT(rule) * WORD;
    return true;
}

MS_INLINE bool step_realigned(struct ms_walk *walk, struct ms_cursor *at, uint32_t rule,
                              struct ms_walk_log *log)
{
    uintptr_t slot = at->fp - MS_RULE_SIZE(rule) * WORD;
    if (slot < at->sp || slot > (uintptr_t)INTPTR_MAX || !is_readable_to(walk, at->fp + WORD))
        return false;
    uintptr_t cfa = ms_word_at(slot);
    if (cfa < at->fp + WORD || !is_readable_to(walk, cfa))
        return false;
    log_frame_pointer(log);
    log_read(log, slot);
    log_read(log, cfa - WORD);
    if (log)
        log->fp_slot = at->fp;
    *at = (struct ms_cursor){ms_word_at(cfa - WORD), cfa, ms_word_at(at->fp)};
    return true;
}

MS_INLINE void finish(struct ms_walk *walk, struct ms_native_frame *end, uintptr_t sp,
                      uint64_t hash)
{
    end->sp = sp;
    walk->count = (uint32_t)(end - walk->frames);
    walk->hash = hash;
}

/* True if it reached the depth or the last frame, by cached rules alone. */
MS_INLINE bool walk_by_rules(struct ms_walk *walk, struct ms_cursor at, uint32_t depth,
                             struct ms_walk_log *log)
{
    struct ms_native_frame *frame = walk->frames, *limit = frame + depth;
    uint64_t hash = SEED;
    uint32_t rule = 0;
    enter_stack(walk, at.sp);
    while (frame < limit) {
        rule = rule_at(walk, at.pc);
        if (!unlikely(rule & MS_RULE_HIDDEN)) {
            *frame++ = (struct ms_native_frame){at.pc, at.sp};
            hash = ms_mix(hash, at.pc);
        }
        if (!unlikely(rule & (MS_RULE_REALIGNED | MS_RULE_LAST | MS_RULE_GENERAL))) {
            if (!step_plain(walk, &at, rule, log))
                break;
        } else if (rule & MS_RULE_GENERAL) {
            ms_walk_uncached(walk, depth);
            return false;
        } else if (rule & MS_RULE_LAST || !step_realigned(walk, &at, rule, log)) {
            break;
        }
    }
    walk->interrupted = false;
    finish(walk, frame, at.sp, hash);
    return frame == limit || rule & MS_RULE_LAST;
}

void ms_walk(struct ms_walk *walk, uint32_t depth)
{
    walk_by_rules(walk, ms_cursor_here(), depth, NULL);
}

bool ms_walk_logged(struct ms_walk *walk, uint32_t depth, struct ms_walk_log *log)
{
    struct ms_walk_log local = *log; /* stays in registers */
    bool complete = walk_by_rules(walk, local.start, depth, &local);
    *log = local;
    return complete && !log->incomplete;
}

void ms_walk_uncached(struct ms_walk *walk, uint32_t depth)
{
    struct ms_registers *at = &walk->stepper.frame;
    at->pc = ms_registers_here(&at->values);
    at->known = MS_SAVED_REGISTERS;
    at->interrupted = walk->interrupted = false;
    enter_stack(walk, at->values[MS_REG_SP]);
    walk->stepper.readable = walk->stack;

    struct ms_native_frame *frame = walk->frames, *limit = frame + depth;
    uint64_t hash = SEED;
    bool more = true;
    for (uint32_t steps = depth + MAX_OWN_FRAMES; more && frame < limit && steps; steps--) {
        uintptr_t pc = at->pc + at->interrupted;
        struct ms_module module;
        bool signal_return = ms_is_signal_return(at->pc);
        bool found = ms_module_find(pc - 1, &module);
        if (!found || !ms_module_is_ours(&module)) {
            *frame++ = (struct ms_native_frame){pc, at->values[MS_REG_SP]};
            hash = ms_mix(ms_mix(hash, pc), found ? walk->on_module(walk, &module) : 0);
        }
        if (signal_return)
            more = ms_step_signal(&walk->stepper);
        else
            more = found && ms_cfi_read(&module, pc - 1, &walk->cfi) &&
                   ms_step(&walk->stepper, &walk->cfi);
        walk->interrupted |= at->interrupted;
    }
    finish(walk, frame, at->values[MS_REG_SP], hash);
}
