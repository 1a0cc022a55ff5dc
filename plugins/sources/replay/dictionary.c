/* SPDX-License-Identifier: Apache-2.0 */
#include "dictionary.h"

#include "../../common/sources/reader_limits.h"

#include <stdlib.h>

static const void *look_up_required(struct dictionary *all, const entry_list *entries,
                                    uint64_t number)
{
    return look_up(all, entries, number ? number : UINT64_MAX);
}

static void add_frame(struct dictionary *all, const Memscope__Frame *message)
{
    ms_frame frame = {.function = look_up(all, &all->names, message->function),
                      .file = look_up(all, &all->names, message->file),
                      .module = look_up(all, &all->names, message->module),
                      .offset = message->offset,
                      .line = message->line,
                      .flags = message->flags};
    *MS_ARRAY_PUSH(all->frames) = ms_frame_intern(all->self, &frame);
}

static void add_stack(struct dictionary *all, uint32_t frame_number, uint32_t caller_distance)
{
    const ms_frame *frame = look_up_required(all, &all->frames, frame_number);
    const ms_stack *caller = look_up(all, &all->stacks, all->stacks.count + 1 - caller_distance);
    if (caller && caller->depth >= MAX_STACK_DEPTH)
        all->fault = "a stack is deeper than the limit";
    if (!all->fault)
        *MS_ARRAY_PUSH(all->stacks) = ms_stack_push(all->self, caller, frame);
}

static void add_label(struct dictionary *all, const Memscope__Label *message)
{
    const ms_name *key = look_up_required(all, &all->names, message->key);
    const ms_name *value = look_up_required(all, &all->names, message->value);
    const ms_label *next = look_up(all, &all->labels, message->next);
    if (count_labels(next) >= MAX_LABELS)
        all->fault = "a block has more labels than the limit";
    if (!all->fault)
        *MS_ARRAY_PUSH(all->labels) = ms_label_with(all->self, next, key, value);
}

static void add_allocator(struct dictionary *all, const Memscope__Allocator *message)
{
    const ms_name *name = look_up_required(all, &all->names, message->name);
    const ms_name *family = look_up(all, &all->names, message->family);
    uint32_t level = message->level < MS_LEVEL_FOREIGN ? message->level : MS_LEVEL_FOREIGN;
    if (!all->fault)
        *MS_ARRAY_PUSH(all->allocators) =
            ms_allocator_get(all->self, name->text, family ? family->text : NULL, level);
}

static void add_process(struct dictionary *all, const Memscope__Process *message)
{
    if (ms_map_get(&all->processes, message->id))
        return;
    struct recorded_process *process = ms_alloc(1, sizeof *process);
    process->facts = (ms_process){.host = ms_intern(all->self, message->host),
                                  .command = ms_intern(all->self, message->command),
                                  .pid = message->pid,
                                  .parent_pid = message->parent_pid,
                                  .rank = message->rank,
                                  .forked = message->forked,
                                  .begin_time = message->begin_time};
    ms_map_put(&all->processes, message->id, process);
}

void dictionary_add(struct dictionary *all, const Memscope__Batch *batch)
{
    while (all->folded_ids.count)
        free(ms_map_remove(&all->processes, all->folded_ids.items[--all->folded_ids.count]));
    if (batch->restart) {
        all->names.count = all->frames.count = all->stacks.count = 0;
        all->labels.count = all->allocators.count = 0;
    }
    if (batch->n_stack_frame != batch->n_stack_caller)
        all->fault = "the two columns of its stacks differ in length";
    for (size_t i = 0; i < batch->n_names; i++)
        *MS_ARRAY_PUSH(all->names) = ms_intern(all->self, batch->names[i]);
    for (size_t i = 0; i < batch->n_frames; i++)
        add_frame(all, batch->frames[i]);
    for (size_t i = 0; i < batch->n_stack_frame && !all->fault; i++)
        add_stack(all, batch->stack_frame[i], batch->stack_caller[i]);
    for (size_t i = 0; i < batch->n_labels && !all->fault; i++)
        add_label(all, batch->labels[i]);
    for (size_t i = 0; i < batch->n_allocators; i++)
        add_allocator(all, batch->allocators[i]);
    for (size_t i = 0; i < batch->n_processes; i++)
        add_process(all, batch->processes[i]);
}

void dictionary_free(struct dictionary *all)
{
    free(all->names.items);
    free(all->frames.items);
    free(all->stacks.items);
    free(all->labels.items);
    free(all->allocators.items);
    free(all->folded_ids.items);
    ms_map_free(&all->processes, free);
}
