/* SPDX-License-Identifier: Apache-2.0 */
#include "ledger/ledger.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Values whose hashes collide take the following keys of the map. */

static const ms_name *intern_valid(ms_map *names, const char *bytes, size_t length, bool add)
{
    uint64_t key = XXH3_64bits(bytes, length);
    for (const ms_name *name; (name = ms_map_get(names, key)); key++)
        if (name->length == length && memcmp(name->text, bytes, length) == 0)
            return name;
    if (!add)
        return NULL;
    ms_name *name = ms_alloc(1, sizeof *name + length + 1);
    *name =
        (ms_name){memcpy(name + 1, bytes, length), (uint32_t)length, (uint32_t)names->count + 1};
    ms_map_put(names, key, name);
    return name;
}

const ms_name *ms_intern_bytes(ms_instance *self, const char *bytes, size_t length)
{
    ms_map *names = &self->ledger->interned.names;
    const ms_name *name = intern_valid(names, bytes, length, false);
    if (!name) {
        char *repaired = ms_utf8_copy(bytes, length);
        name = intern_valid(names, repaired, strlen(repaired), true);
        free(repaired);
    }
    return name;
}

const ms_name *ms_intern(ms_instance *self, const char *text)
{
    return ms_intern_bytes(self, text, strlen(text));
}

const ms_name *ms_name_of_key(ms_instance *self, uint64_t key)
{
    return ms_map_get(&self->ledger->interned.probe_names, key);
}

static const ms_label *prepend_label(ms_map *labels, const ms_label *next, const ms_name *key,
                                     const ms_name *value)
{
    uint64_t hash = ms_scatter((uint64_t)key->index << 32 | value->index) + (uintptr_t)next;
    for (const ms_label *label; (label = ms_map_get(labels, hash)); hash++)
        if (label->key == key && label->value == value && label->next == next)
            return label;
    ms_label *label = ms_alloc(1, sizeof *label);
    *label = (ms_label){key, value, next, (uint32_t)labels->count + 1};
    ms_map_put(labels, hash, label);
    return label;
}

static const ms_label *without_key(ms_map *labels, const ms_label *list, const ms_name *key)
{
    if (!list || list->key == key)
        return list ? list->next : NULL;
    return prepend_label(labels, without_key(labels, list->next, key), list->key, list->value);
}

const ms_label *ms_label_with(ms_instance *self, const ms_label *labels, const ms_name *key,
                              const ms_name *value)
{
    ms_map *all = &self->ledger->interned.labels;
    const ms_name *old = ms_label_find(labels, key);
    if (old == value)
        return labels;
    return prepend_label(all, old ? without_key(all, labels, key) : labels, key, value);
}

const ms_label *ms_labels_merge(ms_instance *self, const ms_label *labels, const ms_label *added)
{
    if (!labels || !added)
        return labels ? labels : added;
    /* Analyzers repeat the same few merges for every block. */
    uint64_t hash = ms_scatter(ms_scatter((uintptr_t)labels) + (uintptr_t)added);
    struct ms_label_merge *cached = &self->ledger->interned.merges[(hash >> 32) % MS_CACHED_MERGES];
    if (cached->labels != labels || cached->added != added) {
        const ms_label *others = ms_labels_merge(self, labels, added->next);
        *cached = (struct ms_label_merge){labels, added,
                                          ms_label_with(self, others, added->key, added->value)};
    }
    return cached->merged;
}

const ms_frame *ms_frame_intern(ms_instance *self, const ms_frame *given)
{
    const ms_frame *frame = &MS_STRUCT_FROM(self, frame, given);
    ms_map *frames = &self->ledger->interned.frames;
    const size_t compared = offsetof(ms_frame, index); /* no padding lies before it */
    uint64_t key = XXH3_64bits(frame, compared);
    for (const ms_frame *known; (known = ms_map_get(frames, key)); key++)
        if (memcmp(known, frame, compared) == 0)
            return known;
    ms_frame *added = ms_alloc(1, sizeof *added);
    *added = *frame;
    added->relevance = ms_frame_relevance(added);
    added->index = (uint32_t)frames->count + 1;
    ms_map_put(frames, key, added);
    return added;
}

static struct ms_stack_node *node_at(struct ms_interned *interned, uint32_t index)
{
    return MS_TABLE_AT(&interned->stacks, index, struct ms_stack_node);
}

/* The upper half of a slot. It also chooses the slot, so that growing reads no node. */
static uint64_t branch_tag(const ms_stack *caller, const ms_frame *frame)
{
    return ms_scatter(ms_scatter((uintptr_t)caller) + (uintptr_t)frame) >> 32;
}

static void add_branch_slots(struct ms_interned *interned)
{
    uint64_t *old = interned->branches;
    size_t old_count = old ? interned->branch_mask + 1 : 0;
    size_t mask = interned->branch_mask = interned->branch_mask * 2 | 1023;
    interned->branches = ms_alloc_table(mask + 1, sizeof *old);
    for (size_t from = 0; from < old_count; from++) {
        size_t to = old[from] >> 32 & mask;
        while (old[from] && interned->branches[to])
            to = (to + 1) & mask;
        if (old[from])
            interned->branches[to] = old[from];
    }
    free(old);
}

/* The node if there is one. If not, it notes that the next to be added will be that node. */
static const ms_stack *find_branch(struct ms_interned *interned, const ms_stack *caller,
                                   const ms_frame *frame)
{
    if (interned->branch_count >= interned->branch_mask / 4 * 3)
        add_branch_slots(interned);
    uint64_t tag = branch_tag(caller, frame);
    size_t at = tag & interned->branch_mask;
    for (uint64_t slot; (slot = interned->branches[at]); at = (at + 1) & interned->branch_mask) {
        const ms_stack *known =
            slot >> 32 == tag ? &node_at(interned, (uint32_t)slot)->public : NULL;
        if (known && known->caller == caller && known->frame == frame)
            return known;
    }
    interned->branches[at] = tag << 32 | (interned->stack_count + 1);
    interned->branch_count++;
    return NULL;
}

/* A new stack adds a run of nodes, each right after its caller. Only the first needs hashing. */
static const ms_stack *find_callee(struct ms_interned *interned, const ms_stack *caller,
                                   const ms_frame *frame)
{
    uint32_t following = caller ? caller->index + 1 : 1;
    if (following > interned->stack_count)
        return NULL;
    const ms_stack *next = &node_at(interned, following)->public;
    return next->caller == caller && next->frame == frame ? next
                                                          : find_branch(interned, caller, frame);
}

const ms_stack *ms_stack_push(ms_instance *self, const ms_stack *caller, const ms_frame *frame)
{
    struct ms_interned *interned = &self->ledger->interned;
    const ms_stack *known = find_callee(interned, caller, frame);
    if (known)
        return known;

    uint32_t index = ++interned->stack_count;
    struct ms_stack_node *node = node_at(interned, index);
    node->public = (ms_stack){frame, caller, index, caller ? caller->depth + 1 : 1};
    uint32_t outer = caller ? ((const struct ms_stack_node *)caller)->python_index : 0;
    node->python_index = outer;
    if (frame->flags & MS_FRAME_PYTHON)
        node->python_index =
            ms_stack_push(self, outer ? &node_at(interned, outer)->public : NULL, frame)->index;
    return &node->public;
}

const ms_stack *ms_stack_of_site(struct ms_interned *interned, const ms_stack *stack)
{
    uint32_t python = ((const struct ms_stack_node *)stack)->python_index;
    return python ? &node_at(interned, python)->public : stack;
}

const ms_stack *ms_stack_lead_call(struct ms_interned *interned, const ms_stack *stack)
{
    struct ms_stack_node *node = (struct ms_stack_node *)stack;
    if (!node->lead_index) {
        /* The lead is this frame or the lead of its callers. */
        const ms_stack *outer = stack->caller ? ms_stack_lead_call(interned, stack->caller) : stack;
        ms_stack pair = {stack->frame, &(ms_stack){outer->frame}};
        node->lead_index = (ms_stack_lead(&pair) == stack->frame ? stack : outer)->index;
    }
    return &node_at(interned, node->lead_index)->public;
}

const ms_allocator *ms_allocator_get(ms_instance *self, const char *name, const char *family,
                                     uint32_t level)
{
    ms_map *allocators = &self->ledger->interned.allocators;
    const ms_name *interned = ms_intern(self, name);
    ms_allocator *allocator = ms_map_get(allocators, interned->index);
    if (!allocator) {
        allocator = ms_alloc(1, sizeof *allocator);
        *allocator = (ms_allocator){interned, family ? ms_intern(self, family) : interned,
                                    level < MS_LEVEL_FOREIGN ? level : MS_LEVEL_FOREIGN,
                                    (uint32_t)allocators->count + 1};
        ms_map_put(allocators, interned->index, allocator);
    }
    return allocator;
}

void ms_interned_free(struct ms_interned *interned)
{
    ms_map_free(&interned->names, free);
    ms_map_free(&interned->labels, free);
    ms_map_free(&interned->frames, free);
    ms_map_free(&interned->allocators, free);
    ms_map_free(&interned->probe_names, NULL);
    ms_table_free(&interned->stacks);
    ms_table_free(&interned->purposes);
    free(interned->branches);
}
