/* SPDX-License-Identifier: Apache-2.0 */
#include "profile.h"

#include "pprof.pb-c.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define ONLY_MAPPING 1
#define ONE(field, item)                                                                           \
    .n_##field = 1, .field = (__typeof__(item)[])                                                  \
    {                                                                                              \
        item                                                                                       \
    }
#define PUT(profile, ...)                                                                          \
    put(profile,                                                                                   \
        &(Pprof__Profile){PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor), __VA_ARGS__})
#define MESSAGE(type, name, ...)                                                                   \
    (Pprof__##type)                                                                                \
    {                                                                                              \
        PROTOBUF_C_MESSAGE_INIT(&pprof__##name##__descriptor), __VA_ARGS__                         \
    }

struct output {
    ProtobufCBuffer buffer;
    gzFile file;
};

static void append(ProtobufCBuffer *buffer, size_t length, const uint8_t *bytes)
{
    gzwrite(((struct output *)buffer)->file, bytes, (unsigned)length);
}

static void put(const struct profile *profile, const Pprof__Profile *part)
{
    pprof__profile__pack_to_buffer(part, &(&(struct output){{append}, profile->file})->buffer);
}

static int64_t string_of(struct profile *profile, const char *text)
{
    uint64_t key = XXH3_64bits(text, strlen(text));
    uintptr_t number = (uintptr_t)ms_map_get(&profile->strings, key);
    if (!number) {
        ms_map_put(&profile->strings, key, (void *)(number = profile->strings.count + 1));
        PUT(profile, ONE(strings, (char *)text));
    }
    return (int64_t)number - 1;
}

static uint64_t function_of(struct profile *profile, const char *name, const char *file)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.name = string_of(profile, name);
    function.file = string_of(profile, file);
    uint64_t key = (uint64_t)function.name << 32 | (uint64_t)function.file;
    function.id = (uintptr_t)ms_map_get(&profile->functions, key);
    if (!function.id) {
        ms_map_put(&profile->functions, key, (void *)(function.id = profile->functions.count + 1));
        PUT(profile, ONE(functions, &function));
    }
    return function.id;
}

static uint64_t add_location(struct profile *profile, const char *name, const char *file,
                             uint32_t number)
{
    Pprof__Line line = MESSAGE(Line, line, function_of(profile, name, file), number);
    Pprof__Location location =
        MESSAGE(Location, location, ++profile->location_count, ONLY_MAPPING, ONE(lines, &line));
    PUT(profile, ONE(locations, &location));
    return location.id;
}

static uint64_t location_of(struct profile *profile, const ms_frame *frame)
{
    uint64_t id = (uintptr_t)ms_map_get(&profile->locations, frame->index);
    if (id)
        return id;
    char *name = frame->function ? ms_format("%s", frame->function->text) : ms_frame_text(frame);
    const ms_name *file = frame->file ?: frame->module;
    id = add_location(profile, name, file ? file->text : "", frame->line);
    ms_map_put(&profile->locations, frame->index, (void *)id);
    free(name);
    return id;
}

void profile_open(struct profile *profile, int fd)
{
    *profile = (struct profile){gzdopen(fd, "wb1")};
    if (!profile->file)
        abort();
    string_of(profile, "");
    /* This keeps pprof from looking for a program to take symbols from. */
    Pprof__Mapping mapping = MESSAGE(Mapping, mapping, ONLY_MAPPING, true);
    PUT(profile, ONE(mappings, &mapping));
}

void profile_add_type(struct profile *profile, const char *name)
{
    Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
    type.name = string_of(profile, name);
    type.unit = string_of(profile, "bytes");
    PUT(profile, ONE(value_types, &type), .default_type = type.name);
}

void profile_add_site(struct profile *profile, const ms_site *site, int64_t *values, size_t count)
{
    profile->stack.count = 0;
    for (const ms_stack *call = site->stack; call; call = call->caller)
        *MS_ARRAY_PUSH(profile->stack) = location_of(profile, call->frame);
    if (!site->stack) {
        char *phrase = ms_site_text(site), *name = ms_format("blocks %s", phrase);
        *MS_ARRAY_PUSH(profile->stack) = add_location(profile, name, "", 0);
        free(name);
        free(phrase);
    }
    const ms_pool *pool = site->pool;
    ms_short_text device = ms_device_text(pool->device), pid, rank = {""};
    snprintf(pid.text, sizeof pid.text, "%u", pool->process->pid);
    if (pool->process->rank >= 0)
        snprintf(rank.text, sizeof rank.text, "%d", pool->process->rank);
    const char *const texts[][2] = {
        {"device", device.text}, {"pid", pid.text}, {"rank", rank.text}};
    Pprof__Label labels[MS_COUNT(texts)], *list[MS_COUNT(texts)];
    size_t used = 0;
    for (size_t at = 0; at < MS_COUNT(texts); at++) {
        if (!*texts[at][1])
            continue;
        labels[at] = MESSAGE(Label, label, string_of(profile, texts[at][0]));
        labels[at].text = string_of(profile, texts[at][1]);
        list[used++] = &labels[at];
    }
    Pprof__Sample sample = MESSAGE(Sample, sample, profile->stack.count, profile->stack.items,
                                   count, values, used, list);
    PUT(profile, ONE(samples, &sample));
}

bool profile_close(struct profile *profile)
{
    ms_map_free(&profile->strings, NULL);
    ms_map_free(&profile->functions, NULL);
    ms_map_free(&profile->locations, NULL);
    free(profile->stack.items);
    int error;
    gzerror(profile->file, &error);
    return gzclose(profile->file) == Z_OK && error == Z_OK;
}
