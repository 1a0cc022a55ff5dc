/* SPDX-License-Identifier: Apache-2.0 */
#include "config/node.h"
#include "unit.h"

#include <stdlib.h>

typedef ms_refusal parser(struct ms_arena *arena, const char *file, const char *bytes, size_t size,
                          struct ms_node **root);

static struct ms_arena arena;

static struct ms_node *parse(parser *reader, const char *text)
{
    struct ms_node *root;
    CU_ASSERT_PTR_NULL_FATAL(reader(&arena, "file", text, strlen(text), &root));
    return root;
}

static bool holds(const struct ms_node *root, const char *section, const char *key,
                  const char *text, unsigned line)
{
    const struct ms_node *map = ms_node_get(root, section);
    const struct ms_node *value = map ? ms_node_get(map, key) : NULL;
    return value && strcmp(value->text, text) == 0 && value->line == line;
}

static void both_formats_give_one_model(void)
{
    struct ms_node *roots[] = {
        parse(ms_yaml_parse, "# note\nCapture:\n  call-stack: c:3 # note\n\n  steps: '1 #2'\n"),
        parse(ms_ini_parse, "; note\n[ Capture ]\ncall-stack = c:3 # note\n\n steps = '1 #2'\n"),
    };
    for (size_t i = 0; i < MS_COUNT(roots); i++) {
        CU_ASSERT(holds(roots[i], "capture", "call_stack", "c:3", 3));
        CU_ASSERT(holds(roots[i], "capture", "steps", "1 #2", 5));
    }
    ms_arena_free(&arena);
}

static void ini_lines_have_any_length(void)
{
    for (int length = 1; length < 450; length++) {
        char *word = ms_arena_keep(&arena, ms_format("%0*d", length, 7));
        char *text = ms_format(";%s\r\n[%s]\r\na=%s ;%s\r\nb: 2", word, word, word, word);
        struct ms_node *root = parse(ms_ini_parse, ms_arena_keep(&arena, text));
        CU_ASSERT(holds(root, word, "a", word, 3) && holds(root, word, "b", "2", 4));
    }
    ms_arena_free(&arena);
}

static void deeper_ini_lines_continue_a_value(void)
{
    struct ms_node *root = parse(ms_ini_parse, "[s]\na =\n  x\n  y,\n  p=1\nb = 1\n   c = 2\n");
    CU_ASSERT(holds(root, "s", "a", "x,y,p=1", 2));
    CU_ASSERT(holds(root, "s", "b", "1", 6) && holds(root, "s", "c", "2", 7));
    ms_arena_free(&arena);
}

static void a_merge_lends_only_missing_keys(void)
{
    struct ms_node *root = parse(ms_yaml_parse, "a: &a {x: 1, y: 1}\n"
                                                "b: &b {y: 2, z: 2}\n"
                                                "c: {<<: [*a, *b], x: 3}\n");
    CU_ASSERT(holds(root, "c", "x", "3", 3));
    CU_ASSERT(holds(root, "c", "y", "1", 1));
    CU_ASSERT(holds(root, "c", "z", "2", 2));
    ms_arena_free(&arena);
}

static void words_keep_their_lines(void)
{
    struct ms_node *root = parse(ms_yaml_parse, "k:\n- a, b\n- peak: 8G\n");
    struct ms_node *words;
    CU_ASSERT_PTR_NULL(ms_node_words(&arena, ms_node_get(root, "k"), &words));
    CU_ASSERT_EQUAL_FATAL(words->count, 3);
    CU_ASSERT(strcmp(words->items[1]->text, "b") == 0 && words->items[1]->line == 2);
    CU_ASSERT(strcmp(words->items[2]->text, "peak:8G") == 0 && words->items[2]->line == 3);
    ms_arena_free(&arena);
}

/* Whatever the text, a parser gives a map or a message with a place. */
static void shuffled_syntax_is_parsed_or_refused(void)
{
    static const char *const pieces[] = {"a", "b",  ": ",  " = ", "\n", "\r", "  ",
                                         "[", "]",  "{",   "}",   "- ", ",",  "\"",
                                         "'", " #", "&x ", "*x ", "<<", "="};
    uint64_t seed = 1;
    for (int round = 0; round < 4000; round++) {
        char text[128] = "";
        char *end = stpcpy(text, round % 2 ? "[s]\n" : "");
        for (uint64_t left = unit_random(&seed) % 24; left; left--)
            end = stpcpy(end, pieces[unit_random(&seed) % MS_COUNT(pieces)]);
        struct ms_node *root;
        ms_refusal refusal =
            (round % 2 ? ms_ini_parse : ms_yaml_parse)(&arena, "f", text, strlen(text), &root);
        CU_ASSERT(refusal ? strncmp(refusal, "f:", 2) == 0 && refusal[2] >= '1' && refusal[2] <= '9'
                          : root->shape == MS_NODE_MAP);
        free(refusal);
        ms_arena_free(&arena);
    }
}

UNIT_MAIN("description", UNIT(both_formats_give_one_model), UNIT(ini_lines_have_any_length),
          UNIT(deeper_ini_lines_continue_a_value), UNIT(a_merge_lends_only_missing_keys),
          UNIT(words_keep_their_lines), UNIT(shuffled_syntax_is_parsed_or_refused))
