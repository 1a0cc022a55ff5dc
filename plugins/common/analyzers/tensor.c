/* SPDX-License-Identifier: Apache-2.0 */
#include "tensor.h"

#include <inttypes.h>
#include <string.h>

#define OPERATORS "at::_ops::"
#define DTYPES "torch."

void tensor_facts_add(struct tensor_facts *facts, const ms_event *access)
{
    const ms_tensor *tensor = access->tensor;
    if (facts->rank || !tensor || !tensor->rank || tensor->rank > MAX_SHOWN_RANK ||
        access->size <= access->block->size / 2)
        return;
    facts->dtype = tensor->dtype;
    facts->rank = tensor->rank;
    memcpy(facts->shape, tensor->shape, tensor->rank * sizeof *tensor->shape);
}

struct tensor_words tensor_words_of(ms_instance *self, const struct tensor_facts *facts)
{
    char *shape = NULL;
    for (uint32_t axis = 0; axis < facts->rank; axis++)
        ms_append(&shape, "", "%s%" PRId64 "%s", axis ? ", " : "[", facts->shape[axis],
                  axis + 1 == facts->rank ? "]" : "");
    return (struct tensor_words){facts->dtype ? facts->dtype->text : NULL,
                                 shape ? intern_and_free(self, shape)->text : NULL,
                                 facts->made_by ? facts->made_by->text : NULL};
}

const char *operator_in(ms_instance *self, const ms_stack *stack)
{
    const char *name = NULL;
    for (; stack && !(name && stack->frame->flags & MS_FRAME_PYTHON); stack = stack->caller)
        if (stack->frame->function && ms_starts_with(stack->frame->function->text, OPERATORS))
            name = stack->frame->function->text + strlen(OPERATORS);
    if (!name)
        return NULL;
    /* A capital begins the name of an overload, as in add_Tensor. */
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    length -= length && name[length] != ':' && name[length - 1] == '_';
    return intern_and_free(self, ms_format("aten.%.*s", (int)length, name))->text;
}

char *tensor_phrase(struct tensor_words words)
{
    if (!words.shape)
        return NULL;
    char *text = NULL;
    if (words.dtype)
        text = ms_format("%s", words.dtype + ms_starts_with(words.dtype, DTYPES) * strlen(DTYPES));
    ms_append(&text, " ", "%s", words.shape);
    if (words.made_by)
        ms_append(&text, " ", "from %s", words.made_by);
    return text;
}

void tensor_add_details(struct tensor_words words, struct details *details)
{
    if (words.shape)
        detail_text(details, "shape", words.shape);
    if (words.dtype)
        detail_text(details, "dtype", words.dtype);
    if (words.made_by)
        detail_text(details, "operator", words.made_by);
}
