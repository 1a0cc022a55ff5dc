/* SPDX-License-Identifier: Apache-2.0 */
/* Tells the growth inside one forward pass from many passes that are kept. */
#include "oom.h"

#define PASS_SECONDS 2 /* what modules gather within this time may be one forward pass */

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
    if (e->leak_holder && is_in_forward_pass(e->request->stack))
        return is_variable_of_pass(self, e->leak_holder, leaks->stack);
    return (double)leaks->largest_bytes < leaks->rate * PASS_SECONDS;
}
