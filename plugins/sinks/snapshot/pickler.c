/* SPDX-License-Identifier: Apache-2.0 */
#include "pickler.h"

/* As in Python. memory_viz passes a batch as the arguments of one call. */
#define BATCH_ITEMS 1000
#define PROTOCOL 4
#define NS_PER_US 1000

/* An opcode and its argument of that many bytes. */
static void put_opcode(struct pickler *pickler, enum pickle_opcode opcode, uint64_t argument,
                       size_t bytes)
{
    char *at = spool_begin(&pickler->out);
    *at++ = (char)opcode;
    put_word(at, argument);
    spool_end(&pickler->out, at + bytes);
}

void pickle_opcode(struct pickler *pickler, enum pickle_opcode opcode)
{
    put_opcode(pickler, opcode, 0, 0);
}

bool pickler_open(struct pickler *pickler, ms_instance *self, const char *name)
{
    *pickler = (struct pickler){0};
    if (!spool_open(&pickler->out, self, name))
        return false;
    put_opcode(pickler, OP_PROTO, PROTOCOL, 1);
    return true;
}

void pickler_close(struct pickler *pickler)
{
    if (pickler->out.self)
        pickle_opcode(pickler, OP_STOP);
    spool_close(&pickler->out);
    ms_map_free(&pickler->memo, NULL);
}

void pickle_integer(struct pickler *pickler, int64_t integer)
{
    if (integer >= 0 && integer <= UINT8_MAX) {
        put_opcode(pickler, OP_BININT1, (uint64_t)integer, 1);
    } else if (integer == (int32_t)integer) {
        put_opcode(pickler, OP_BININT, (uint64_t)integer, 4);
    } else {
        size_t bytes = (size_t)(64 - __builtin_clrsbll(integer) + 7) / 8;
        pickle_opcode(pickler, OP_LONG1);
        put_opcode(pickler, (enum pickle_opcode)bytes, (uint64_t)integer, bytes);
    }
}

/* Refers to the object if it has been written. */
static bool recall(struct pickler *pickler, const void *object)
{
    uintptr_t known = (uintptr_t)ms_map_get(&pickler->memo, (uintptr_t)object);
    if (known > UINT8_MAX + 1)
        put_opcode(pickler, OP_LONG_BINGET, known - 1, 4);
    else if (known)
        put_opcode(pickler, OP_BINGET, known - 1, 1);
    return known;
}

static void memoize(struct pickler *pickler, const void *object)
{
    pickle_opcode(pickler, OP_MEMOIZE);
    ms_map_put(&pickler->memo, (uintptr_t)object, (void *)(pickler->memo.count + 1));
}

void pickle_text(struct pickler *pickler, const char *text)
{
    if (recall(pickler, text))
        return;
    put_opcode(pickler, OP_BINUNICODE, strlen(text), 4);
    spool_end(&pickler->out, buffer_text(&pickler->out.text, spool_begin(&pickler->out), text));
    memoize(pickler, text);
}

void pickle_begin_dict(struct pickler *pickler)
{
    put_opcode(pickler, OP_EMPTY_DICT, OP_MARK, 1);
}

void pickle_end_dict(struct pickler *pickler)
{
    pickle_opcode(pickler, OP_SETITEMS);
}

void pickle_item(struct pickler *pickler, size_t *count)
{
    if (*count % BATCH_ITEMS == 0)
        put_opcode(pickler, *count ? OP_APPENDS : OP_EMPTY_LIST, OP_MARK, 1);
    ++*count;
}

void pickle_end_list(struct pickler *pickler, size_t count)
{
    pickle_opcode(pickler, count ? OP_APPENDS : OP_EMPTY_LIST);
}

void pickle_number_field(struct pickler *pickler, const char *key, uint64_t number)
{
    pickle_text(pickler, key);
    pickle_integer(pickler, (int64_t)(number & INT64_MAX));
}

void pickle_text_field(struct pickler *pickler, const char *key, const char *text)
{
    pickle_text(pickler, key);
    pickle_text(pickler, text);
}

void pickle_time_field(struct pickler *pickler, uint64_t nanoseconds)
{
    pickle_number_field(pickler, "time_us", nanoseconds / NS_PER_US);
}

static void pickle_frame(struct pickler *pickler, const ms_frame *frame)
{
    if (recall(pickler, frame))
        return;
    const ms_name *file = frame->file ?: frame->module;
    pickle_begin_dict(pickler);
    pickle_text_field(pickler, "name", frame->function ? frame->function->text : "??");
    pickle_text_field(pickler, "filename", file ? file->text : "??");
    pickle_number_field(pickler, "line", frame->line);
    pickle_end_dict(pickler);
    memoize(pickler, frame);
}

void pickle_frames_field(struct pickler *pickler, const ms_stack *stack)
{
    pickle_text(pickler, "frames");
    if (stack && recall(pickler, stack))
        return;
    size_t count = 0;
    for (const ms_stack *call = stack; call; call = call->caller) {
        pickle_item(pickler, &count);
        pickle_frame(pickler, call->frame);
    }
    pickle_end_list(pickler, count);
    if (stack)
        memoize(pickler, stack);
}
