/* SPDX-License-Identifier: Apache-2.0 */
#include "python.h"
#include "sent.h"

#include <string.h>

#define FIELD(type, object, offset) (*(type *)((object) + (offset)))

/* Offsets and values that all versions share. */
enum { BYTES_CONTENT = 32, TYPE_DEALLOCATOR = 48 };
enum { OWNED_BY_GENERATOR = 1 };

#define MAX_TEXT_LENGTH 2048 /* characters */
#define CACHED_CODES 16384
#define SPARE_FRAMES 64 /* that ms_python_identify() reads, beyond a shim for each of the depth */

typedef void deallocator(void *object);

struct text {
    const void *characters;
    uint32_t length;
    uint16_t width;
};

/* `check` is the object's address xor its key, so a torn entry matches no object. */
static struct cached_code {
    uint64_t check, key;
} cache[CACHED_CODES] __attribute__((aligned(16)));

static deallocator *python_deallocator;
static uint64_t ended_codes;

static struct cached_code *cache_entry(uintptr_t code)
{
    return &cache[ms_hash_address(code) % CACHED_CODES];
}

/* Replaces tp_dealloc of the code type, because another code object may reuse the address. */
static void deallocate_code(void *code)
{
    struct cached_code *entry = cache_entry((uintptr_t)code);
    if ((MS_LOAD_RELAXED(entry->check) ^ MS_LOAD_RELAXED(entry->key)) == (uintptr_t)code)
        MS_STORE(entry->check, 0);
    __atomic_add_fetch(&ended_codes, 1, __ATOMIC_RELEASE);
    MS_LOAD(python_deallocator)(code);
}

/* False if the object is no live code object. */
static bool hook_deallocator(uintptr_t code)
{
    static uintptr_t hooked_type;
    if (!code || !FIELD(intptr_t, code, 0))
        return false;
    uintptr_t type = FIELD(uintptr_t, code, OBJECT_TYPE);
    deallocator **slot = &FIELD(deallocator *, type, TYPE_DEALLOCATOR), *present = MS_LOAD(*slot);
    /* Another tool may have wrapped our deallocator in its own. */
    if (present == deallocate_code ||
        (type == MS_LOAD(hooked_type) && present != MS_LOAD(python_deallocator)))
        return true;
    if (strcmp(FIELD(const char *, type, TYPE_NAME), "code") != 0)
        return false;
    MS_STORE(python_deallocator, present);
    MS_STORE(*slot, deallocate_code);
    MS_STORE(hooked_type, type);
    return true;
}

static struct text text_of(const struct ms_python_layout *layout, uintptr_t string)
{
    uint32_t state = FIELD(uint32_t, string, STRING_STATE);
    uint64_t length = FIELD(uint64_t, string, OBJECT_LENGTH);
    uintptr_t characters = string + layout->compact_size;
    if (!(state & STRING_COMPACT))
        characters = FIELD(uintptr_t, characters, 0);
    else if (state & STRING_ASCII)
        characters = string + layout->ascii_size;
    uint16_t width = state >> 2 & 7;
    if (!characters || !width)
        return (struct text){"", 0, 1};
    return (struct text){(const void *)characters,
                         length < MAX_TEXT_LENGTH ? (uint32_t)length : MAX_TEXT_LENGTH, width};
}

static void define_lines(const struct ms_definition_writer *out, uint64_t key, const uint8_t *table,
                         size_t size)
{
    struct ms_lines_definition *piece = out->buffer;
    const size_t most = MS_MAX_DEFINITION - sizeof *piece;
    for (size_t position = 0; position < size; position += most) {
        uint32_t part = (uint32_t)(size - position < most ? size - position : most);
        *piece = (struct ms_lines_definition){MS_DEFINE_LINES, part, key, position};
        memcpy(piece->bytes, table + position, part);
        ms_writer_define(out->writer, piece, sizeof *piece + part);
    }
}

/* The key follows from the content, so code that is compiled over and over is sent once. */
static uint64_t define_code(const struct ms_python_layout *layout, uintptr_t code,
                            const struct ms_definition_writer *out)
{
    struct text name = text_of(layout, FIELD(uintptr_t, code, layout->code_name));
    struct text file = text_of(layout, FIELD(uintptr_t, code, layout->code_file));
    struct ms_code_definition *definition = out->buffer;
    *definition = (struct ms_code_definition){
        .type = MS_DEFINE_CODE,
        .minor = layout->minor,
        .first_line = FIELD(uint32_t, code, layout->code_first_line),
        .name_length = name.length,
        .file_length = file.length,
        .name_width = name.width,
        .file_width = file.width,
    };
    uint8_t *end = mempcpy(definition->text, name.characters, (size_t)name.length * name.width);
    end = mempcpy(end, file.characters, (size_t)file.length * file.width);
    size_t size = (size_t)(end - (uint8_t *)definition);

    uintptr_t lines = FIELD(uintptr_t, code, layout->code_lines);
    const uint8_t *table = &FIELD(uint8_t, lines, BYTES_CONTENT);
    size_t table_size = FIELD(size_t, lines, OBJECT_LENGTH);
    uint64_t key =
        ms_mix_bytes(ms_mix_bytes(0, definition, size), table, table_size) | MS_WORD_CODE;
    if (!ms_sent_has(key)) {
        definition->key = key;
        ms_writer_define(out->writer, definition, size);
        define_lines(out, key, table, table_size);
        ms_sent_add(key);
    }
    return key;
}

static __attribute__((noinline)) uint64_t cache_code(const struct ms_python_layout *layout,
                                                     uintptr_t code,
                                                     const struct ms_definition_writer *out)
{
    if (!hook_deallocator(code))
        return 0;
    uint64_t key = define_code(layout, code, out);
    struct cached_code *entry = cache_entry(code);
    MS_STORE(entry->key, key);
    MS_STORE(entry->check, key ^ code);
    return key;
}

MS_INLINE uint64_t key_of(const struct ms_python_layout *layout, uintptr_t code,
                          const struct ms_definition_writer *out)
{
    struct cached_code *entry = cache_entry(code);
    uint64_t key = MS_LOAD(entry->key);
    return (MS_LOAD_RELAXED(entry->check) ^ key) == code ? key : cache_code(layout, code, out);
}

/* False for a frame that Python's own tracebacks leave out: an incomplete one, or a trampoline. */
MS_INLINE bool read_offset(const struct ms_python_layout *layout, uintptr_t frame, uintptr_t code,
                           uint32_t *offset)
{
    intptr_t bytes;
    if (layout->minor < 11) {
        bytes =
            (intptr_t)FIELD(int, frame, layout->frame_instruction) * (layout->minor < 10 ? 1 : 2);
    } else {
        bytes = (intptr_t)(FIELD(uintptr_t, frame, layout->frame_instruction) - code -
                           layout->code_instructions);
        if (bytes < 2 * (intptr_t)FIELD(int, code, layout->code_first_traceable) &&
            FIELD(uint8_t, frame, layout->frame_owner) != OWNED_BY_GENERATOR)
            return false;
    }
    *offset = bytes < 0 ? 0 : (uint32_t)bytes;
    return true;
}

/* The innermost frame, and where the version has them the innermost _PyCFrame. */
static uintptr_t top_frame(const struct ms_interpreter *python, uintptr_t *cframe)
{
    const struct ms_python_layout *layout = &python->layout;
    uintptr_t state = python->finalizing() ? 0 : (uintptr_t)python->thread_state();
    if (!state)
        return 0;
    *cframe = layout->state_cframe ? MS_LOAD(FIELD(uintptr_t, state, layout->state_cframe)) : 0;
    uintptr_t frame =
        layout->state_frame ? MS_LOAD(FIELD(uintptr_t, state, layout->state_frame)) : 0;
    /* Finalization frees the states of daemon threads, though not their frames. */
    if (python->finalizing())
        return 0;
    return layout->state_frame || !*cframe ? frame
                                           : FIELD(uintptr_t, *cframe, layout->cframe_frame);
}

uint64_t ms_python_walk(const struct ms_interpreter *python, struct ms_python_walk *walk,
                        uint32_t depth, const struct ms_definition_writer *out, uint64_t hash)
{
    const struct ms_python_layout *layout = &python->layout;
    struct ms_python_frame *next = walk->frames, *limit = next + depth;
    uintptr_t cframe = 0;
    for (uintptr_t frame = top_frame(python, &cframe); frame && next < limit;
         frame = FIELD(uintptr_t, frame, layout->frame_previous)) {
        uintptr_t native_address = frame;
        /* From 3.12 the loop adds a shim frame on the C stack. Before, a flag marks the entry. */
        bool entry =
            layout->minor >= 12 && FIELD(uint8_t, frame, layout->frame_owner) >= MS_OWNED_BY_LOOP;
        if (!entry) {
            uintptr_t code = ms_python_object(FIELD(uintptr_t, frame, layout->frame_code));
            *next = (struct ms_python_frame){key_of(layout, code, out)};
            if (next->code && read_offset(layout, frame, code, &next->offset)) {
                hash = ms_mix(hash, next->code + next->offset);
                next++;
            }
            entry = layout->minor < 11 ||
                    (layout->minor == 11 && FIELD(bool, frame, layout->frame_is_entry));
            native_address = cframe;
            if (entry && cframe)
                cframe = FIELD(uintptr_t, cframe, layout->cframe_previous);
        }
        if (entry && next > walk->frames && !next[-1].entry) {
            next[-1].entry = true;
            next[-1].native_address = native_address;
        }
    }
    walk->count = (uint32_t)(next - walk->frames);
    return hash;
}

uint64_t ms_python_identify(const struct ms_interpreter *python, uint32_t depth, uint64_t hash)
{
    const struct ms_python_layout *layout = &python->layout;
    uintptr_t cframe = 0, frame = top_frame(python, &cframe);
    hash = ms_mix(ms_mix(hash, depth), MS_LOAD(ended_codes));
    for (uint32_t left = 2 * depth + SPARE_FRAMES; frame && left; left--) {
        /* From 3.11 this is an address inside the code object. */
        if (layout->minor >= 11)
            hash = ms_mix(hash, FIELD(uintptr_t, frame, layout->frame_instruction));
        else
            hash = ms_mix(ms_mix(hash, FIELD(uintptr_t, frame, layout->frame_code)),
                          FIELD(uint32_t, frame, layout->frame_instruction));
        frame = FIELD(uintptr_t, frame, layout->frame_previous);
    }
    return frame ? 0 : hash;
}

uint64_t ms_python_find_self(const struct ms_interpreter *python, uintptr_t code,
                             uint64_t (*find)(uintptr_t self))
{
    const struct ms_python_layout *layout = &python->layout;
    uintptr_t cframe = 0;
    uint64_t found = 0;
    for (uintptr_t frame = top_frame(python, &cframe); frame && !found;
         frame = FIELD(uintptr_t, frame, layout->frame_previous))
        if (ms_python_object(FIELD(uintptr_t, frame, layout->frame_code)) == code)
            found = find(ms_python_object(FIELD(uintptr_t, frame, layout->frame_locals)));
    return found;
}

void ms_python_forget(void)
{
    ms_clear_table(cache, sizeof cache);
}
