/* SPDX-License-Identifier: Apache-2.0 */
#include "host/shards/archive.h"

#define MAX_DEFINITION_DEPTH 16384 /* a stack defines its callers first */

enum { NO_OBJECT, NEW_OBJECT, FIRST_OBJECT };

bool ms_archive_loads(const ms_archive *archive)
{
    return archive->loads;
}

bool ms_archive_close(ms_archive *archive)
{
    free(archive->bytes);
    ms_map_free(&archive->numbers, NULL);
    for (size_t kind = 0; kind < MS_OBJECT_KINDS; kind++)
        free(archive->objects[kind].items);
    return !archive->damaged && archive->at == archive->size;
}

/* Returns where the bytes lie in the archive. Saves them from `bytes`, or only skips them. */
static const char *pass(ms_archive *archive, const void *bytes, size_t size)
{
    if (!size)
        return "";
    if (bytes && !archive->loads) {
        archive->bytes = ms_grow(archive->bytes, &archive->size, archive->at + size, 1);
        memcpy(archive->bytes + archive->at, bytes, size);
    }
    archive->at += size;
    return archive->bytes + archive->at - size;
}

static bool has_left(ms_archive *archive, size_t size)
{
    archive->damaged |= archive->loads && size > archive->size - archive->at;
    return !archive->loads || !archive->damaged;
}

void ms_archive_bytes(ms_archive *archive, void *bytes, size_t size)
{
    if (!archive->loads)
        pass(archive, bytes, size);
    else if (has_left(archive, size))
        memcpy(bytes, pass(archive, NULL, size), size);
    else
        memset(bytes, 0, size);
}

size_t ms_archive_count(ms_archive *archive, size_t count)
{
    uint32_t narrow = (uint32_t)count;
    MS_TRANSFER(archive, narrow);
    return has_left(archive, narrow) ? narrow : 0;
}

void ms_archive_curve(ms_archive *archive, ms_curve *curve)
{
    MS_TRANSFER_FIELDS(archive, curve, open_until, shift);
    MS_TRANSFER_ARRAY(archive, curve->points);
}

const char *ms_archive_text(ms_archive *archive, const char *text)
{
    size_t size = ms_archive_count(archive, text && !archive->loads ? strlen(text) + 1 : 0);
    const char *bytes = pass(archive, text, size);
    return !archive->loads ? text : size ? ms_utf8_copy(bytes, size - 1) : NULL;
}

/* ---- Objects ---- */

const void *ms_archive_define(ms_archive *archive, enum ms_object_kind kind, const void *object)
{
    if (!archive->loads)
        ms_map_put(&archive->numbers, (uintptr_t)object,
                   (void *)(FIRST_OBJECT + archive->objects[kind].count));
    return *MS_ARRAY_PUSH(archive->objects[kind]) = object;
}

/* Transfers the object's number. True if it has none yet, so that its definition must follow. */
static bool is_new(ms_archive *archive, enum ms_object_kind kind, const void **object)
{
    uint32_t number = NO_OBJECT;
    if (!archive->loads && *object)
        number =
            (uint32_t)(uintptr_t)ms_map_get(&archive->numbers, (uintptr_t)*object) ?: NEW_OBJECT;
    MS_TRANSFER(archive, number);
    archive->damaged |= number >= FIRST_OBJECT + archive->objects[kind].count ||
                        archive->depth > MAX_DEFINITION_DEPTH;
    if (archive->loads)
        *object = number < FIRST_OBJECT || archive->damaged
                      ? NULL
                      : archive->objects[kind].items[number - FIRST_OBJECT];
    return number == NEW_OBJECT && !archive->damaged;
}

const void *ms_archive_reference(ms_archive *archive, enum ms_object_kind kind, const void *object)
{
    if (is_new(archive, kind, &object))
        archive->damaged = true;
    return object;
}

const ms_name *ms_archive_name(ms_archive *archive, const ms_name *name)
{
    const void *known = name;
    if (!is_new(archive, MS_NAMES, &known))
        return known;
    ms_name given = known ? *(const ms_name *)known : (ms_name){0};
    size_t length = ms_archive_count(archive, given.length);
    const char *bytes = pass(archive, given.text, length);
    return ms_archive_define(archive, MS_NAMES,
                             known ?: ms_intern_bytes(archive->core, bytes, length));
}

const ms_name *ms_archive_required_name(ms_archive *archive, const ms_name *name)
{
    return ms_archive_name(archive, name) ?: ms_intern(archive->core, "");
}

const ms_allocator *ms_archive_allocator(ms_archive *archive, const ms_allocator *allocator)
{
    ms_allocator given = allocator ? *allocator : (ms_allocator){0};
    given.name = ms_archive_required_name(archive, given.name);
    given.family = ms_archive_required_name(archive, given.family);
    MS_TRANSFER(archive, given.level);
    return ms_allocator_get(archive->core, given.name->text, given.family->text, given.level);
}

const ms_label *ms_archive_labels(ms_archive *archive, const ms_label *labels)
{
    const void *known = labels;
    if (!is_new(archive, MS_LABELS, &known))
        return known;
    ms_label given = known ? *(const ms_label *)known : (ms_label){0};
    archive->depth++;
    given.next = ms_archive_labels(archive, given.next);
    archive->depth--;
    given.key = ms_archive_required_name(archive, given.key);
    given.value = ms_archive_required_name(archive, given.value);
    return ms_archive_define(
        archive, MS_LABELS,
        known ?: ms_label_with(archive->core, given.next, given.key, given.value));
}

static const ms_frame *transfer_frame(ms_archive *archive, const ms_frame *frame)
{
    const void *known = frame;
    if (!is_new(archive, MS_FRAMES, &known) && known)
        return known;
    ms_frame given = known ? *(const ms_frame *)known : (ms_frame){0};
    given.function = ms_archive_name(archive, given.function);
    given.file = ms_archive_name(archive, given.file);
    given.module = ms_archive_name(archive, given.module);
    MS_TRANSFER_FIELDS(archive, &given, offset, flags);
    return ms_archive_define(archive, MS_FRAMES, known ?: ms_frame_intern(archive->core, &given));
}

const ms_stack *ms_archive_stack(ms_archive *archive, const ms_stack *stack)
{
    const void *known = stack;
    if (!is_new(archive, MS_STACKS, &known))
        return known;
    ms_stack given = known ? *(const ms_stack *)known : (ms_stack){0};
    archive->depth++;
    given.caller = ms_archive_stack(archive, given.caller);
    archive->depth--;
    given.frame = transfer_frame(archive, given.frame);
    return ms_archive_define(archive, MS_STACKS,
                             known ?: ms_stack_push(archive->core, given.caller, given.frame));
}

const ms_site *ms_archive_site(ms_archive *archive, const ms_site *site)
{
    const void *known = site;
    if (!is_new(archive, MS_SITES, &known))
        return known;
    ms_site given = known ? *(const ms_site *)known : (ms_site){0};
    given.stack = ms_archive_stack(archive, given.stack);
    given.context = ms_archive_name(archive, given.context);
    MS_TRANSFER(archive, given.size);
    MS_TRANSFER(archive, given.hidden);
    return ms_archive_define(archive, MS_SITES,
                             known ?: ms_site_add(ms_pool_state(archive->pool), given));
}
