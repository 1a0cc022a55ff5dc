/* SPDX-License-Identifier: Apache-2.0 */
/* An insert-only table with no lock, in which a newer entry hides an older one. */
#include "schemas.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct torch_schema *_Atomic buckets[8192];
static atomic_bool has_undescribed;

static uint64_t hash_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}

static uint64_t hash_operator(const char *name, const char *overload)
{
    return hash_text(hash_text(UINT64_C(0xcbf29ce484222325), name), overload);
}

static struct torch_schema *add(const char *name, const char *overload, const char *arguments,
                                const char *results, bool composite)
{
    size_t room = strlen(name) + strlen(overload) + sizeof("..default");
    if (arguments)
        room += strlen(arguments) + 1 + strlen(results) + 1;
    ms_probe_mute();
    struct torch_schema *schema = calloc(1, sizeof(*schema) + room);
    ms_probe_unmute();
    if (!schema)
        return NULL;

    char *text = (char *)(schema + 1);
    const char *colons = name + strcspn(name, ":");
    schema->name = text;
    text += 1 + snprintf(text, room, "%.*s.%s.%s", (int)(colons - name), name,
                         colons + strspn(colons, ":"), *overload ? overload : "default");
    if (arguments) {
        schema->arguments = text;
        text = stpcpy(text, arguments) + 1;
        schema->results = memcpy(text, results, strlen(results) + 1);
    }
    schema->composite = composite;
    schema->hash = hash_operator(name, overload);

    struct torch_schema *_Atomic *bucket = &buckets[schema->hash % MS_COUNT(buckets)];
    while (!atomic_compare_exchange_weak(bucket, &schema->next, schema))
        continue;
    return schema;
}

struct torch_schema *torch_schema_get(const char *name, const char *overload)
{
    uint64_t hash = hash_operator(name, overload);
    for (struct torch_schema *it = buckets[hash % MS_COUNT(buckets)]; it; it = it->next)
        if (it->hash == hash)
            return it;
    has_undescribed = true;
    return add(name, overload, NULL, NULL, false);
}

void ms_torch_describe(const char *name, const char *overload, const char *arguments,
                       const char *results, bool composite)
{
    add(name, overload, arguments, results, composite);
}

bool ms_torch_has_undescribed(void)
{
    return atomic_exchange(&has_undescribed, false);
}
