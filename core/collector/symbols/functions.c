/* SPDX-License-Identifier: Apache-2.0 */
#include "symbols/functions.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

/* A bucket covers 2^shift bytes: the fewest that keep the number of buckets within these. */
enum { MIN_SHIFT = 8, SYMBOLS_PER_BUCKET = 4, EXTRA_BUCKETS = 4096 };

static uint64_t end_of_code(Elf *image)
{
    uint64_t end = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (header && header->sh_flags & SHF_EXECINSTR && header->sh_addr + header->sh_size > end)
            end = header->sh_addr + header->sh_size;
    }
    return end;
}

void ms_functions_index(struct ms_functions *functions, Elf *image, Elf_Scn *table)
{
    Elf_Data *data = table ? elf_getdata(table, NULL) : NULL;
    size_t count = data && data->d_buf ? data->d_size / sizeof(Elf64_Sym) : 0;
    if (!count || count > UINT32_MAX)
        return;
    uint64_t end = end_of_code(image);
    unsigned shift = MIN_SHIFT;
    while (shift < 63 && end >> shift > count / SYMBOLS_PER_BUCKET + EXTRA_BUCKETS)
        shift++;
    *functions = (struct ms_functions){
        .image = image,
        .names = elf64_getshdr(table)->sh_link,
        .symbols = data->d_buf,
        .bucket_count = (end >> shift) + 1,
        .buckets = ms_alloc((end >> shift) + 1, sizeof(uint32_t)),
        .next = ms_alloc(count, sizeof(uint32_t)),
        .shift = shift,
    };
    for (uint32_t i = 1; i < count; i++) {
        const Elf64_Sym *symbol = &functions->symbols[i];
        unsigned type = ELF64_ST_TYPE(symbol->st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF ||
            symbol->st_value >= end)
            continue;
        uint32_t *bucket = &functions->buckets[symbol->st_value >> shift];
        functions->next[i] = *bucket;
        *bucket = i;
        if (symbol->st_size > functions->longest)
            functions->longest = symbol->st_size;
    }
}

void ms_functions_free(struct ms_functions *functions)
{
    free(functions->buckets);
    free(functions->next);
}

/* Among aliases, the name that a programmer would have written: strdup, not __GI___strdup. */
static bool is_plainer(const char *name, const char *other)
{
    size_t underscores = strspn(name, "_"), others = strspn(other, "_");
    return underscores != others ? underscores < others : strlen(name) < strlen(other);
}

static const char *find_in_bucket(const struct ms_functions *functions, size_t bucket,
                                  uint64_t address)
{
    const char *best = NULL;
    for (uint32_t i = functions->buckets[bucket]; i; i = functions->next[i]) {
        const Elf64_Sym *symbol = &functions->symbols[i];
        if (address - symbol->st_value >= symbol->st_size)
            continue;
        const char *name = elf_strptr(functions->image, functions->names, symbol->st_name);
        if (name && *name && (!best || is_plainer(name, best)))
            best = name;
    }
    return best;
}

const char *ms_functions_find(const struct ms_functions *functions, uint64_t address)
{
    size_t bucket = address >> functions->shift;
    if (bucket >= functions->bucket_count)
        return NULL;
    size_t first =
        (address > functions->longest ? address - functions->longest : 0) >> functions->shift;
    const char *name;
    while (!(name = find_in_bucket(functions, bucket, address)) && bucket > first)
        bucket--;
    return name;
}
