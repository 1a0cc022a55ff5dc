/* SPDX-License-Identifier: Apache-2.0 */
#include "module.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RUNTIME_NAME "libmemscope-probe.so"
#define MAX_OBJECTS 65536
#define HINTS 1024
#define MAX_LIST_SEARCHES 8 /* while other threads change the list */

/* struct dl_find_object, which headers before glibc 2.35 lack. */
struct found_object {
    uint64_t flags;
    uintptr_t start, end;
    const struct link_map *map;
    uint64_t rest[16];
};

typedef int object_finder(void *address, struct found_object *found);

static object_finder *finder;
/* Without _dl_find_object(): the object last found in each range of addresses. */
static const struct link_map *hints[HINTS];

void ms_module_use_finder(void *find_object)
{
    MS_STORE(finder, (object_finder *)find_object);
}

static bool describe(const struct link_map *map, uintptr_t start, struct ms_module *module)
{
    *module = (struct ms_module){.name = map->l_name ? map->l_name : "", .bias = map->l_addr};
    if (map == _r_debug.r_map) {
        module->headers = (const Elf64_Phdr *)getauxval(AT_PHDR);
        module->header_count = getauxval(AT_PHNUM);
        return true;
    }
    const Elf64_Ehdr *file = (const Elf64_Ehdr *)start;
    if (memcmp(file->e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    module->headers = (const Elf64_Phdr *)(start + file->e_phoff);
    module->header_count = file->e_phnum;
    /* An editor such as patchelf may have moved the headers from the first page. */
    size_t size = file->e_phnum * sizeof(Elf64_Phdr);
    return file->e_phoff + size <= 4096 || ms_readable((uintptr_t)module->headers, size);
}

/* Another thread may be unlinking and freeing entries, so each is checked before it is read. */
static bool entry_readable(const struct link_map *map)
{
    return (uintptr_t)map % sizeof(void *) == 0 && ms_readable((uintptr_t)map, sizeof *map);
}

static bool entry_holds(const struct link_map *map, uintptr_t address, struct ms_module *module)
{
    if (!map || !entry_readable(map))
        return false;
    const struct link_map *before = map->l_prev;
    if (map != _r_debug.r_map &&
        !(entry_readable(before) && before->l_next == map && map->l_addr <= address &&
          ms_readable(map->l_addr, sizeof(Elf64_Ehdr))))
        return false;
    return describe(map, map->l_addr, module) && ms_module_bytes_left(module, address);
}

/* The entry loaded closest below the address. False if the list changed during the search. */
static bool nearest_entry(uintptr_t address, const struct link_map **nearest)
{
    const struct link_map *before = NULL, *map = _r_debug.r_map;
    uintptr_t best = 0;
    *nearest = map;
    for (unsigned count = 0; map; before = map, map = MS_LOAD(map->l_next)) {
        if (++count > MAX_OBJECTS || !entry_readable(map) || map->l_prev != before)
            return false;
        uintptr_t bias = map->l_addr;
        if (bias <= address && bias > best) {
            best = bias;
            *nearest = map;
        }
    }
    return true;
}

/* dl_iterate_phdr() would wait for ever in a child forked while another thread was inside it. */
static bool find_in_list(uintptr_t address, struct ms_module *module)
{
    const struct link_map **hint = &hints[(address >> 18) % HINTS];
    if (entry_holds(MS_LOAD_RELAXED(*hint), address, module))
        return true;
    for (int attempt = 0; attempt < MAX_LIST_SEARCHES; attempt++) {
        const struct link_map *map;
        bool settled = nearest_entry(address, &map);
        if (entry_holds(map, address, module)) {
            MS_STORE(*hint, map);
            return true;
        }
        if (settled && attempt)
            break;
    }
    return false;
}

bool ms_module_find(uintptr_t address, struct ms_module *module)
{
    object_finder *find = MS_LOAD(finder);
    struct found_object found;
    if (!find)
        return find_in_list(address, module);
    return find((void *)address, &found) == 0 && describe(found.map, found.start, module);
}

const Elf64_Phdr *ms_module_header(const struct ms_module *module, uint32_t type)
{
    for (size_t i = 0; i < module->header_count; i++)
        if (module->headers[i].p_type == type)
            return &module->headers[i];
    return NULL;
}

struct ms_span ms_module_span(const struct ms_module *module)
{
    struct ms_span span = {UINTPTR_MAX, 0};
    for (size_t i = 0; i < module->header_count; i++) {
        const Elf64_Phdr *segment = &module->headers[i];
        uintptr_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && start < span.low)
            span.low = start;
        if (segment->p_type == PT_LOAD && start + segment->p_memsz > span.high)
            span.high = start + segment->p_memsz;
    }
    return span;
}

size_t ms_module_bytes_left(const struct ms_module *module, uintptr_t address)
{
    for (size_t i = 0; i < module->header_count; i++) {
        const Elf64_Phdr *segment = &module->headers[i];
        uintptr_t inside = address - module->bias - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_R && inside < segment->p_memsz)
            return segment->p_memsz - inside;
    }
    return 0;
}

static size_t build_id_among(uintptr_t notes, size_t size, size_t alignment, const uint8_t **id)
{
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + at);
        size_t content = (at + sizeof *note + note->n_namesz + alignment - 1) & -alignment;
        if (content + note->n_descsz > size)
            break;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4)) {
            *id = (const uint8_t *)(notes + content);
            return note->n_descsz;
        }
        at = (content + note->n_descsz + alignment - 1) & -alignment;
    }
    return 0;
}

size_t ms_module_build_id(const struct ms_module *module, const uint8_t **id)
{
    size_t size = 0;
    for (size_t i = 0; i < module->header_count && !size; i++) {
        const Elf64_Phdr *segment = &module->headers[i];
        uintptr_t notes = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_NOTE && ms_module_bytes_left(module, notes) >= segment->p_filesz)
            size = build_id_among(notes, segment->p_filesz, segment->p_align == 8 ? 8 : 4, id);
    }
    return size;
}

static const Elf64_Dyn *dynamic_section(const struct ms_module *module)
{
    static const Elf64_Dyn empty = {DT_NULL};
    const Elf64_Phdr *header = ms_module_header(module, PT_DYNAMIC);
    return header ? (const Elf64_Dyn *)(module->bias + header->p_vaddr) : &empty;
}

static const void *dynamic_table(const struct ms_module *module, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = dynamic_section(module); entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != tag)
            continue;
        /* The loader relocates these in place, unless the section is read-only. */
        uintptr_t address = entry->d_un.d_ptr;
        if (!ms_module_bytes_left(module, address))
            address += module->bias;
        return ms_module_bytes_left(module, address) ? (const void *)address : NULL;
    }
    return NULL;
}

void *ms_module_symbol(const struct ms_module *module, const char *name)
{
    const uint32_t *table = dynamic_table(module, DT_GNU_HASH);
    const Elf64_Sym *symbols = dynamic_table(module, DT_SYMTAB);
    const char *names = dynamic_table(module, DT_STRTAB);
    if (!table || !symbols || !names || !table[0])
        return NULL;
    uint32_t bucket_count = table[0], first_hashed = table[1], hash = 5381;
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chain = buckets + bucket_count;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    for (uint32_t i = buckets[hash % bucket_count]; i && i >= first_hashed; i++) {
        if (symbols[i].st_shndx != SHN_UNDEF && !strcmp(names + symbols[i].st_name, name))
            return (void *)(module->bias + symbols[i].st_value);
        if (chain[i - first_hashed] & 1)
            break;
    }
    return NULL;
}

bool ms_module_is_ours(const struct ms_module *module)
{
    if (!*module->name)
        return false;
    if (ms_module_bytes_left(module, (uintptr_t)&finder))
        return true;
    const char *names = dynamic_table(module, DT_STRTAB);
    for (const Elf64_Dyn *entry = dynamic_section(module); names && entry->d_tag; entry++)
        if (entry->d_tag == DT_NEEDED && !strcmp(basename(names + entry->d_un.d_val), RUNTIME_NAME))
            return true;
    return false;
}

static char *put_hex(char *text, uintptr_t number)
{
    for (int shift = (63 - __builtin_clzl(number | 1)) & ~3; shift >= 0; shift -= 4)
        *text++ = "0123456789abcdef"[number >> shift & 15];
    return text;
}

/* The kernel's name for the first segment is right after a chdir, and under an explicit ld.so. */
static ssize_t mapped_path(const struct ms_module *module, char *path, size_t size)
{
    const Elf64_Phdr *first = ms_module_header(module, PT_LOAD);
    if (!first)
        return -1;
    uintptr_t page = (uintptr_t)getpagesize(), start = module->bias + first->p_vaddr;
    char link[64] = "/proc/self/map_files/";
    char *end = put_hex(link + strlen(link), start & -page);
    *end++ = '-';
    put_hex(end, (start + first->p_filesz + page - 1) & -page);
    return readlink(link, path, size);
}

static size_t named_path(const char *name, char *path, size_t size)
{
    long folder = *name != '/' && strchr(name, '/') ? syscall(SYS_getcwd, path, size) : 0;
    size_t length = folder > 0 ? (size_t)folder : 0;
    if (length)
        path[length - 1] = '/';
    size_t name_length = strnlen(name, size - length);
    memcpy(path + length, name, name_length);
    return length + name_length;
}

size_t ms_module_path(const struct ms_module *module, char *path, size_t size)
{
    int saved = errno;
    bool has_stable_path = *module->name == '/' && strncmp(module->name, "/proc/", 6) != 0;
    ssize_t length = has_stable_path ? -1 : mapped_path(module, path, size);
    if (length <= 0 && !*module->name)
        length = readlink("/proc/self/exe", path, size);
    if (length <= 0)
        length = (ssize_t)named_path(module->name, path, size);
    errno = saved;
    return (size_t)length;
}
