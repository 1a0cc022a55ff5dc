/* SPDX-License-Identifier: Apache-2.0 */
/* Tells the layers of one forward pass, which look like a leak, from many passes that are kept. */
#include "oom.h"

#include <stdlib.h>

enum {
    PASS_SECONDS = 2, /* what modules gather within this time may be one forward pass */
    MANY_CALLS = 5,   /* blocks of one line of one module: more than a single call keeps */
};

/* Of the blocks of forward passes whose module is known. */
struct module_bytes {
    uint64_t all;
    uint64_t of_many_calls;
};

static struct module_bytes module_bytes(ms_instance *self, const block_list *blocks)
{
    const ms_name *key = ms_intern(self, "nn_module");
    ms_map groups = {0};
    for (size_t i = 0; i < blocks->count; i++) {
        const ms_block *block = &blocks->items[i].block;
        const ms_name *module = ms_label_find(block->labels, key);
        if (module && is_in_forward_pass(block->stack))
            share_add(&groups, (uint64_t)module->index << 32 | block->site->index,
                      (struct share){0}, block);
    }
    share_list list = shares_listed(&groups);
    struct module_bytes bytes = {0};
    for (size_t i = 0; i < list.count; i++) {
        bytes.all += list.items[i].bytes;
        bytes.of_many_calls += list.items[i].blocks >= MANY_CALLS ? list.items[i].bytes : 0;
    }
    free(list.items);
    return bytes;
}

/* As the state of a recurrent model is, which calls one module many times in a pass. */
static bool is_variable_of_pass(ms_instance *self, const struct holder *holder,
                                const ms_stack *stack)
{
    const ms_name *owner = ms_label_find(holder->labels, ms_intern(self, MS_HOLDER_OWNER));
    for (; owner && is_in_forward_pass(stack); stack = stack->caller)
        if (stack->frame->function == owner)
            return true;
    return false;
}

bool growth_is_one_pass(ms_instance *self, const struct evidence *e)
{
    const struct leaks *leaks = &e->moment->leaks;
    if (leaks->stepped || !is_in_forward_pass(leaks->stack))
        return false;
    struct module_bytes bytes = module_bytes(self, &e->blocks);
    if (bytes.all >= leaks->largest_bytes / 2) {
        if (bytes.of_many_calls < leaks->largest_bytes / 2)
            return true;
        if (e->leak_holder && is_in_forward_pass(e->request->stack))
            return is_variable_of_pass(self, e->leak_holder, leaks->stack);
    }
    return (double)leaks->largest_bytes < leaks->rate * PASS_SECONDS;
}
