/* SPDX-License-Identifier: Apache-2.0 */
/* Definitions come from the program, which may have scribbled over them. */
#include "symbols/symbols.h"
#include "host/host.h"
#include "probe/unwind/sent.h"
#include "unit.h"
#include "util/util.h"
#include "wire/stack_format.h"

#include <stdlib.h>
#include <string.h>

#define CODE (MS_WORD_CODE | 1)

struct definition {
    uint64_t words[64];
    size_t size;
};

static struct ms_host *host;
static struct ms_symbols *symbols;
static struct ms_symbols_view *view;

static void begin(void)
{
    static struct ms_pipeline quiet = {.quiet = true};
    host = ms_host_open(&quiet, (ms_list){0}, false, NULL);
    symbols = ms_symbols_new(ms_host_core(host), (ms_list){0});
    view = ms_symbols_view_new(symbols, &(ms_process){0});
}

static void end(void)
{
    ms_symbols_view_free(view);
    ms_symbols_free(symbols);
    ms_host_abandon(host);
}

static struct definition compose(const void *head, size_t head_size, const void *tail, size_t size)
{
    struct definition definition = {.size = head_size + size};
    memcpy(mempcpy(definition.words, head, head_size), tail, size);
    return definition;
}

/* From a block of its exact size, so that a sanitizer sees any read past the end. */
static bool define(struct definition definition)
{
    void *copy = memcpy(ms_alloc(definition.size, 1), definition.words, definition.size);
    bool accepted = ms_symbols_define(view, copy, definition.size);
    free(copy);
    return accepted;
}

static struct definition module(const char *name, uint64_t start)
{
    struct ms_module_definition head = {MS_DEFINE_MODULE, 0, strlen(name), start, start,
                                        start + 99};
    return compose(&head, sizeof head, name, strlen(name));
}

static struct definition code(void)
{
    struct ms_code_definition head = {MS_DEFINE_CODE, 10, CODE, 7, 1, 4, 1, 1};
    return compose(&head, sizeof head, "fa.py", 5);
}

static struct definition lines(void)
{
    struct ms_lines_definition head = {MS_DEFINE_LINES, 4, CODE, 0};
    return compose(&head, sizeof head, (uint8_t[]){4, 1, 4, 2}, 4);
}

static struct definition stack(uint64_t key, uint32_t kept, uint32_t added, const uint64_t *words)
{
    struct ms_stack_definition head = {MS_DEFINE_STACK, 0, key, kept, added};
    return compose(&head, sizeof head, words, added * sizeof *words);
}

static void assert_stack(uint64_t key, const char *expected)
{
    char text[256] = "", *at = text;
    for (const ms_stack *call = ms_symbols_stack(view, key); call; call = call->caller) {
        char *frame = ms_frame_text(call->frame);
        at = stpcpy(stpcpy(at, frame), ";");
        free(frame);
    }
    CU_ASSERT_STRING_EQUAL(text, expected);
}

static void stacks_share_their_callers(void)
{
    begin();
    CU_ASSERT(define(module("a", 1000)) && define(code()) && define(lines()) && define(lines()));
    CU_ASSERT(define(stack(1, 0, 3, (uint64_t[]){1002, CODE, MS_WORD_OFFSET | 2})));
    CU_ASSERT(define(stack(2, 2, 2, (uint64_t[]){MS_WORD_OFFSET | 4, 5000})));
    assert_stack(1, "f (a.py:8);?? (a+0x1);");
    assert_stack(2, "[generated code];f (a.py:10);?? (a+0x1);");
    CU_ASSERT_PTR_NULL(ms_symbols_stack(view, 3));
    end();
}

static void a_module_takes_the_place_of_another(void)
{
    begin();
    CU_ASSERT(define(module("a", 1000)) && define(stack(1, 0, 1, (uint64_t[]){1020})));
    CU_ASSERT(define(module("b", 1016)) && define(stack(2, 1, 1, (uint64_t[]){1021})));
    assert_stack(1, "?? (a+0x13);");
    assert_stack(2, "?? (b+0x4);?? (b+0x3);");
    end();
}

static void cut_definitions_are_refused(void)
{
    struct definition whole[] = {module("a", 1000), code(), lines(),
                                 stack(1, 0, 1, (uint64_t[]){1001})};
    begin();
    for (size_t i = 0; i < MS_COUNT(whole); i++) {
        for (struct definition cut = whole[i]; cut.size--;)
            CU_ASSERT_FALSE(define(cut));
        CU_ASSERT(define(whole[i]));
    }
    CU_ASSERT_FALSE(define(stack(2, 2, 1, (uint64_t[]){1001})));
    end();
}

static void damaged_definitions_do_no_lasting_harm(void)
{
    uint64_t seed = 1, words[] = {1002, CODE, MS_WORD_OFFSET | 2};
    struct definition whole[] = {module("a", 1000), code(), lines(), stack(1, 0, 3, words)};
    for (int round = 0; round < 500; round++) {
        begin();
        for (int i = 0; i < 16; i++) {
            struct definition damaged = whole[i % 4];
            ((uint8_t *)damaged.words)[unit_random(&seed) % damaged.size] = unit_random(&seed);
            define(damaged);
        }
        CU_ASSERT(define(whole[0]) && define(stack(9, 0, 1, words)));
        assert_stack(9, "?? (a+0x1);");
        end();
    }
}

static void equal_paths_give_one_stack(void)
{
    enum { FRAMES = 6, DEPTH = 5, PATHS = 6 * 6 * 6 * 6 * 6 };
    static const ms_stack *known[PATHS];
    uint64_t seed = 1;
    begin();
    for (int round = 0; round < 4 * PATHS; round++) {
        uint32_t path = unit_random(&seed) % PATHS;
        const ms_stack *made = NULL;
        for (uint32_t rest = path, i = 0; i < DEPTH; rest /= FRAMES, i++) {
            ms_frame frame = {.line = rest % FRAMES, .flags = rest % 2 ? MS_FRAME_PYTHON : 0};
            const ms_stack *caller = made;
            made = ms_stack_push(ms_host_core(host), caller,
                                 ms_frame_intern(ms_host_core(host), &frame));
            CU_ASSERT(made->caller == caller && made->frame->line == frame.line);
        }
        CU_ASSERT(!known[path] || known[path] == made);
        known[path] = made;
    }
    end();
}

static void the_sent_set_loses_few_keys_and_invents_none(void)
{
    enum { KEYS = 200000 };
    size_t kept = 0, invented = 0;
    for (uint64_t i = 1; i <= KEYS; i++)
        ms_sent_add(ms_scatter(i));
    for (uint64_t i = 1; i <= KEYS; i++) {
        kept += ms_sent_has(ms_scatter(i));
        invented += ms_sent_has(ms_scatter(KEYS + i));
    }
    CU_ASSERT(kept > KEYS * 0.98 && invented == 0);
    ms_sent_forget();
    for (uint64_t i = 1; i <= KEYS; i++)
        invented += ms_sent_has(ms_scatter(i));
    CU_ASSERT_EQUAL(invented, 0);
}

UNIT_MAIN("symbols", UNIT(stacks_share_their_callers), UNIT(a_module_takes_the_place_of_another),
          UNIT(cut_definitions_are_refused), UNIT(damaged_definitions_do_no_lasting_harm),
          UNIT(equal_paths_give_one_stack), UNIT(the_sent_set_loses_few_keys_and_invents_none))
