/* SPDX-License-Identifier: Apache-2.0 */
#include "define.h"

#include <stdlib.h>

#define KNOWN(numbering, object) ((object) ? *number_of(&(numbering), (object)->index) : 0)

static uint32_t assign(struct numbering *numbering, uint32_t index)
{
    return *number_of(numbering, index) = ++numbering->count;
}

static void add(struct definitions *all, uint32_t field, const ProtobufCMessage *message)
{
    put_message(&all->batch->parts[PART_DEFINITIONS], field, message);
}

uint32_t define_name(struct definitions *all, const ms_name *name)
{
    if (!name || KNOWN(all->names, name))
        return KNOWN(all->names, name);
    put_string(&all->batch->parts[PART_DEFINITIONS], BATCH_FIELD(names), name->text, name->length);
    return assign(&all->names, name->index);
}

static uint32_t define_frame(struct definitions *all, const ms_frame *frame)
{
    if (KNOWN(all->frames, frame))
        return KNOWN(all->frames, frame);
    Memscope__Frame message = MEMSCOPE__FRAME__INIT;
    message.function = define_name(all, frame->function);
    message.file = define_name(all, frame->file);
    message.line = frame->line;
    message.module = define_name(all, frame->module);
    message.offset = frame->offset;
    message.flags = frame->flags;
    add(all, BATCH_FIELD(frames), &message.base);
    return assign(&all->frames, frame->index);
}

uint32_t define_stack(struct definitions *all, const ms_stack *stack)
{
    for (; stack && !KNOWN(all->stacks, stack); stack = stack->caller)
        *MS_ARRAY_PUSH(all->undefined) = stack;
    uint32_t number = KNOWN(all->stacks, stack);
    while (all->undefined.count) {
        stack = all->undefined.items[--all->undefined.count];
        uint32_t caller = number;
        number = assign(&all->stacks, stack->index);
        put_number(&all->batch->parts[PART_STACK_FRAME], define_frame(all, stack->frame));
        put_number(&all->batch->parts[PART_STACK_CALLER], number - caller);
    }
    return number;
}

uint32_t define_labels(struct definitions *all, const ms_label *labels)
{
    for (; labels && !KNOWN(all->labels, labels); labels = labels->next)
        *MS_ARRAY_PUSH(all->undefined) = labels;
    uint32_t number = KNOWN(all->labels, labels);
    while (all->undefined.count) {
        labels = all->undefined.items[--all->undefined.count];
        Memscope__Label message = MEMSCOPE__LABEL__INIT;
        message.key = define_name(all, labels->key);
        message.value = define_name(all, labels->value);
        message.next = number;
        add(all, BATCH_FIELD(labels), &message.base);
        number = assign(&all->labels, labels->index);
    }
    return number;
}

uint32_t define_allocator(struct definitions *all, const ms_allocator *allocator)
{
    if (!allocator || KNOWN(all->allocators, allocator))
        return KNOWN(all->allocators, allocator);
    Memscope__Allocator message = MEMSCOPE__ALLOCATOR__INIT;
    message.name = define_name(all, allocator->name);
    message.family = define_name(all, allocator->family);
    message.level = allocator->level;
    add(all, BATCH_FIELD(allocators), &message.base);
    return assign(&all->allocators, allocator->index);
}

/* A process's number must survive definitions_forget(), so it comes from the host's serial. */
uint32_t define_process(struct definitions *all, const ms_process *process)
{
    if (!process)
        return 0;
    if (!KNOWN(all->processes, process)) {
        Memscope__Process message = MEMSCOPE__PROCESS__INIT;
        message.id = process->serial + 1;
        message.host = (char *)(process->host ? process->host->text : "");
        message.command = (char *)(process->command ? process->command->text : "");
        message.pid = process->pid;
        message.parent_pid = process->parent_pid;
        message.rank = process->rank;
        message.forked = process->forked;
        message.begin_time = process->begin_time;
        add(all, BATCH_FIELD(processes), &message.base);
        assign(&all->processes, process->index);
    }
    return process->serial + 1;
}

void definitions_forget(struct definitions *all)
{
    struct numbering *const numberings[] = {&all->names,  &all->frames,     &all->stacks,
                                            &all->labels, &all->allocators, &all->processes};
    for (size_t i = 0; i < MS_COUNT(numberings); i++)
        ms_table_free(&numberings[i]->numbers);
    free(all->undefined.items);
    *all = (struct definitions){.batch = all->batch};
}
