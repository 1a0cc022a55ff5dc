/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A pickle makes a container empty and fills it later. Here its items stay on the stack until the
 * container is first used, and it then becomes a value. Only a cycle fills one after its first use.
 */
#include "unpickle.h"

#include "../../common/pickle_opcodes.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 256 << 10,
    LONGEST_OPCODE = 16, /* with its argument, apart from text */
    MAX_PROTOCOL = 5,
    MAX_OPEN = 65536,
    MAX_MEMO_GAP = 256,
};

/* Takes the stack from `start`, which is a placeholder, to `end`. */
struct container {
    size_t start, end;
    size_t memo_slot; /* plus 1, or 0 */
    unsigned type;
    value finished; /* VALUE_UNSET until its first use */
};

struct machine {
    struct pickle *pickle;
    struct values *values;
    const uint8_t *at, *end;
    bool drained;
    uint64_t file_size;
    value *stack;
    size_t height, stack_capacity;
    uint32_t *memo;
    size_t memo_count, memo_capacity;
    size_t marks[MAX_NESTING + 1]; /* heights of the stack; the first is 0 */
    size_t mark_count;
    size_t open_count;
    struct container open[MAX_OPEN];
    uint8_t buffer[BUFFER_BYTES + LONGEST_OPCODE];
};

static uint64_t offset(const struct machine *m)
{
    return m->pickle->bytes_read - (uint64_t)(m->end - m->at);
}

/* The file is padded with zeros, so a fault past its end is only a sign that it is truncated. */
static void fail(struct machine *m, const char *what)
{
    if (m->at > m->end)
        values_fail(m->values, "is truncated: it ends at byte %" PRIu64 ", before the pickle's end",
                    m->pickle->bytes_read);
    values_fail(m->values, "%s, at byte %" PRIu64, what, offset(m));
}

static void refill(struct machine *m)
{
    if (m->drained)
        return;
    size_t held = (size_t)(m->end - m->at);
    m->at = memmove(m->buffer, m->at, held);
    while (!m->drained && held < BUFFER_BYTES) {
        ssize_t got = read(m->pickle->fd, m->buffer + held, BUFFER_BYTES - held);
        if (got < 0)
            values_fail(m->values, "cannot be read: %s", strerror(errno));
        m->drained = got <= 0;
        held += (size_t)MAX(got, 0);
        m->pickle->bytes_read += (size_t)MAX(got, 0);
    }
    m->end = memset(m->buffer + held, 0, LONGEST_OPCODE);
    ms_progress(m->pickle->self, m->pickle->path, m->pickle->bytes_read, m->file_size);
}

static inline uint64_t take_number(struct machine *m, unsigned bytes)
{
    uint64_t word;
    memcpy(&word, m->at, sizeof word);
    m->at += bytes;
    return bytes ? le64toh(word) & UINT64_MAX >> (64 - 8 * bytes) : 0;
}

/* A ninth byte is the sign of an unsigned 64-bit number. */
static value take_integer(struct machine *m, unsigned bytes)
{
    if (bytes > 9 || (bytes == 9 && m->at[8])) {
        fail(m, "has an integer of more than 64 bits");
        return VALUE_NONE;
    }
    uint64_t integer = take_number(m, MIN(bytes, 8));
    m->at += bytes == 9;
    if (bytes && bytes < 8 && integer >> (8 * bytes - 1))
        integer |= UINT64_MAX << 8 * bytes;
    return value_of_integer(m->values, integer);
}

/* Text past MS_MAX_TEXT bytes is dropped. */
static value take_text(struct machine *m, uint64_t length)
{
    if (m->end - m->at < MS_MAX_TEXT)
        refill(m);
    size_t kept = MIN(length, MS_MAX_TEXT);
    const ms_name *name = m->end - m->at < (ptrdiff_t)kept
                              ? NULL
                              : ms_intern_bytes(m->pickle->self, (const char *)m->at, kept);
    while (m->end - m->at < (int64_t)length && !m->drained) {
        length -= (uint64_t)(m->end - m->at);
        m->at = m->end;
        refill(m);
    }
    m->at += MIN((int64_t)length, m->end - m->at + 1);
    return name ? value_of_name(m->values, name) : VALUE_NONE;
}

static inline void push(struct machine *m, value item)
{
    if (__builtin_expect(m->height == m->stack_capacity, 0))
        m->stack = ms_grow(m->stack, &m->stack_capacity, m->height + 1, sizeof item);
    m->stack[m->height++] = item;
}

static value make(struct machine *m, unsigned type, size_t from, size_t to)
{
    if (type == VALUE_DICT && (to - from) % 2)
        fail(m, "is damaged: a key has no value");
    value made = m->pickle->convert(m->pickle->context, type, m->stack + from, to - from);
    return made != VALUE_UNSET ? made : value_of_items(m->values, type, m->stack + from, to - from);
}

static value finish(struct machine *m, size_t index)
{
    struct container *container = &m->open[index];
    if (container->finished != VALUE_UNSET)
        return container->finished;
    container->finished = make(m, container->type, container->start + 1, container->end);
    if (container->memo_slot && m->memo[container->memo_slot - 1] == value_at(VALUE_OPEN, index))
        m->memo[container->memo_slot - 1] = (uint32_t)container->finished;
    return container->finished;
}

/* Replaces each container from that height up by its value. */
static void finish_from(struct machine *m, size_t height)
{
    size_t first = m->open_count;
    while (first && m->open[first - 1].start >= height)
        first--;
    if (first == m->open_count)
        return;
    size_t to = m->open[first].start;
    for (size_t i = first; i < m->open_count; i++) {
        size_t next = i + 1 < m->open_count ? m->open[i + 1].start : m->height;
        m->stack[to++] = finish(m, i);
        for (size_t from = m->open[i].end; from < next;)
            m->stack[to++] = m->stack[from++];
    }
    m->height = to;
    m->open_count = first;
}

/* The container that ends at that height, above the last mark, or NULL. */
static inline struct container *container_at(struct machine *m, size_t height)
{
    struct container *last = m->open_count ? &m->open[m->open_count - 1] : NULL;
    return last && last->end == height && last->start >= m->marks[m->mark_count] ? last : NULL;
}

/* Finishes the objects at the top of the stack, and returns the height of the first. */
static size_t take_objects(struct machine *m, size_t count)
{
    size_t height = m->height;
    for (; count && height > m->marks[m->mark_count]; count--) {
        const struct container *container = container_at(m, height);
        finish_from(m, height = container ? container->start : height - 1);
    }
    if (count)
        fail(m, "is damaged: an opcode lacks its objects");
    return height;
}

static size_t take_marked(struct machine *m)
{
    if (!m->mark_count) {
        fail(m, "is damaged: an opcode lacks its MARK");
        return m->height;
    }
    finish_from(m, m->marks[m->mark_count]);
    return m->marks[m->mark_count--];
}

/* Starts a container whose first items are on the stack from that height. */
static void begin(struct machine *m, unsigned type, size_t height)
{
    /* A container is never a key, so a dictionary right below it gets no more items. */
    const struct container *below = height == m->height ? container_at(m, height) : NULL;
    if (below && below->type == VALUE_DICT) {
        finish_from(m, below->start);
        height = m->height;
    }
    if (m->open_count == MAX_OPEN) {
        values_fail_for_nesting(m->values);
        return;
    }
    push(m, VALUE_NONE);
    memmove(m->stack + height + 1, m->stack + height, (m->height - 1 - height) * sizeof(value));
    m->open[m->open_count++] = (struct container){height, m->height, 0, type, VALUE_UNSET};
}

/* Gives the objects from that height to the container below them. */
static void extend(struct machine *m, unsigned type, size_t height)
{
    struct container *container = container_at(m, height);
    if (container ? container->finished != VALUE_UNSET
                  : height && type_of(m->stack[height - 1]) >= VALUE_LIST)
        fail(m, "has a cycle: a list or dictionary holds itself");
    else if (!container || container->type != type)
        fail(m, "is damaged: items are added to an object that takes none");
    else
        container->end = m->height;
}

static void make_tuple(struct machine *m, size_t height)
{
    push(m, VALUE_NONE);
    m->stack[height] = make(m, VALUE_LIST, height, m->height - 1);
    m->height = height + 1;
}

static void memoize(struct machine *m, size_t slot)
{
    if (m->height == m->marks[m->mark_count] || slot > m->memo_count + MAX_MEMO_GAP) {
        fail(m, "is damaged: it stores nothing, or stores it far past the end of the memo");
        return;
    }
    if (slot >= m->memo_capacity)
        m->memo = ms_grow(m->memo, &m->memo_capacity, slot + 1, sizeof *m->memo);
    while (m->memo_count <= slot)
        m->memo[m->memo_count++] = VALUE_UNSET;
    struct container *container = container_at(m, m->height);
    if (!container) {
        m->memo[slot] = value_stored(m->values, m->stack[m->height - 1]);
    } else if (container->memo_slot || container->finished != VALUE_UNSET) {
        m->memo[slot] = (uint32_t)finish(m, m->open_count - 1);
    } else {
        m->memo[slot] = (uint32_t)value_at(VALUE_OPEN, m->open_count - 1);
        container->memo_slot = slot + 1;
    }
}

static inline void recall(struct machine *m, size_t slot)
{
    value item = slot < m->memo_count ? m->memo[slot] : VALUE_UNSET;
    if (__builtin_expect(item == VALUE_UNSET, 0))
        fail(m, "is damaged: it refers to an object that it has not stored");
    else
        push(m, type_of(item) == VALUE_OPEN ? finish(m, index_of(item)) : item);
}

static void refuse(struct machine *m, uint8_t opcode)
{
    /* clang-format off */
    static const char *const runs_code[256] = {
        ['c'] = "GLOBAL", [0x93] = "STACK_GLOBAL", [0x82] = "EXT1", [0x83] = "EXT2",
        [0x84] = "EXT4", ['R'] = "REDUCE", ['b'] = "BUILD", ['i'] = "INST", ['o'] = "OBJ",
        [0x81] = "NEWOBJ", [0x92] = "NEWOBJ_EX", ['P'] = "PERSID", ['Q'] = "BINPERSID",
    };
    static const char *const unused[256] = {
        ['0'] = "POP", ['1'] = "POP_MARK", ['2'] = "DUP", ['F'] = "FLOAT", ['I'] = "INT",
        ['L'] = "LONG", ['S'] = "STRING", ['T'] = "BINSTRING", ['U'] = "SHORT_BINSTRING",
        ['V'] = "UNICODE", ['g'] = "GET", ['p'] = "PUT", ['B'] = "BINBYTES",
        ['C'] = "SHORT_BINBYTES", [0x8b] = "LONG4", [0x8d] = "BINUNICODE8", [0x8e] = "BINBYTES8",
        [0x8f] = "EMPTY_SET", [0x90] = "ADDITEMS", [0x91] = "FROZENSET", [0x96] = "BYTEARRAY8",
        [0x97] = "NEXT_BUFFER", [0x98] = "READONLY_BUFFER",
    };
    /* clang-format on */
    char *what =
        runs_code[opcode]
            ? ms_format("is refused: it has the opcode %s, which would import, call or build an "
                        "object, and no snapshot does that",
                        runs_code[opcode])
        : unused[opcode] ? ms_format("has the opcode %s, which no snapshot has", unused[opcode])
                         : ms_format("is damaged or not a pickle: 0x%02x is not an opcode", opcode);
    fail(m, what);
    free(what);
}

/* The opcodes that make or fill a container. False for any other. */
static bool run_container_opcode(struct machine *m, uint8_t opcode)
{
    switch (opcode) {
    case OP_EMPTY_LIST:
    case OP_EMPTY_DICT:
        begin(m, opcode == OP_EMPTY_LIST ? VALUE_LIST : VALUE_DICT, m->height);
        return true;
    case OP_LIST:
    case OP_DICT:
        begin(m, opcode == OP_LIST ? VALUE_LIST : VALUE_DICT, take_marked(m));
        return true;
    case OP_APPEND:
    case OP_APPENDS:
        extend(m, VALUE_LIST, opcode == OP_APPEND ? take_objects(m, 1) : take_marked(m));
        return true;
    case OP_SETITEM:
    case OP_SETITEMS:
        extend(m, VALUE_DICT, opcode == OP_SETITEM ? take_objects(m, 2) : take_marked(m));
        return true;
    case OP_EMPTY_TUPLE:
    case OP_TUPLE:
        make_tuple(m, opcode == OP_TUPLE ? take_marked(m) : m->height);
        return true;
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3:
        make_tuple(m, take_objects(m, opcode - OP_TUPLE1 + 1U));
        return true;
    default:
        return false;
    }
}

static inline void run_opcode(struct machine *m, uint8_t opcode)
{
    switch (opcode) {
    case OP_BINGET:
        recall(m, take_number(m, 1));
        break;
    case OP_LONG_BINGET:
        recall(m, take_number(m, 4));
        break;
    case OP_MEMOIZE:
        memoize(m, m->memo_count);
        break;
    case OP_BINPUT:
    case OP_LONG_BINPUT:
        memoize(m, take_number(m, opcode == OP_BINPUT ? 1 : 4));
        break;
    case OP_MARK:
        if (m->mark_count == MAX_NESTING)
            values_fail_for_nesting(m->values);
        else
            m->marks[++m->mark_count] = m->height;
        break;
    case OP_NONE:
        push(m, VALUE_NONE);
        break;
    case OP_NEWTRUE:
    case OP_NEWFALSE:
        push(m, value_at(VALUE_INTEGER, opcode == OP_NEWTRUE));
        break;
    case OP_BININT1:
    case OP_BININT2:
        push(m, value_at(VALUE_INTEGER, take_number(m, opcode == OP_BININT1 ? 1 : 2)));
        break;
    case OP_BININT:
    case OP_LONG1:
        push(m, take_integer(m, opcode == OP_BININT ? 4 : (unsigned)take_number(m, 1)));
        break;
    case OP_BINFLOAT:
        push(m, value_of_word(m->values, VALUE_REAL, __builtin_bswap64(take_number(m, 8))));
        break;
    case OP_SHORT_BINUNICODE:
    case OP_BINUNICODE:
        push(m, take_text(m, take_number(m, opcode == OP_BINUNICODE ? 4 : 1)));
        break;
    case OP_PROTO:
        if (take_number(m, 1) > MAX_PROTOCOL)
            fail(m, "has a pickle protocol above 5");
        break;
    case OP_FRAME: /* only a hint for buffering */
        take_number(m, 8);
        break;
    default:
        if (!run_container_opcode(m, opcode))
            refuse(m, opcode);
    }
}

value unpickle(struct pickle *pickle)
{
    struct machine *m = ms_alloc(1, sizeof *m);
    struct stat status;
    m->pickle = pickle;
    m->values = pickle->values;
    m->at = m->end = m->buffer;
    m->file_size = fstat(pickle->fd, &status) ? 0 : (uint64_t)status.st_size;
    while (!m->values->fault) {
        if (__builtin_expect(m->end - m->at < LONGEST_OPCODE, 0)) {
            refill(m);
            m->at = MIN(m->at, m->end); /* where the padding reads as a bad opcode */
        }
        uint8_t opcode = *m->at++;
        if (opcode == OP_STOP)
            break;
        run_opcode(m, opcode);
    }
    if (!m->values->fault && (take_objects(m, 1) || m->mark_count))
        fail(m, "is damaged: it stops in the middle of an object");
    value result = m->values->fault ? VALUE_NONE : m->stack[0];
    free(m->stack);
    free(m->memo);
    free(m);
    return result;
}
