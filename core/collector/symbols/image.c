/* SPDX-License-Identifier: Apache-2.0 */
#include "symbols/image.h"
#include "util/util.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define SYSTEM_DEBUG_ROOT "/usr/lib/debug"

struct build_id {
    const void *bytes;
    size_t size;
};

static Elf *open_image(const char *path)
{
    /* The path comes from the program, and opening a pipe or a device could block or act. */
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return NULL;
    elf_version(EV_CURRENT);
    Elf *image = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    if (image && (!elf64_getehdr(image) || elf_cntl(image, ELF_C_FDREAD) != 0)) {
        elf_end(image);
        image = NULL;
    }
    close(descriptor);
    return image;
}

static struct build_id build_id_of(Elf *image)
{
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(image, &bytes);
    if (size <= 0)
        return (struct build_id){"", 0};
    return (struct build_id){bytes, size < MS_MAX_BUILD_ID ? (size_t)size : MS_MAX_BUILD_ID};
}

static bool has_build_id(Elf *image, struct build_id wanted)
{
    struct build_id id = build_id_of(image);
    return id.size == wanted.size && memcmp(id.bytes, wanted.bytes, id.size) == 0;
}

static uint64_t end_of(Elf *image)
{
    size_t count = 0;
    uint64_t end = 0;
    const Elf64_Phdr *headers = elf_getphdrnum(image, &count) == 0 ? elf64_getphdr(image) : NULL;
    for (size_t i = 0; headers && i < count; i++)
        if (headers[i].p_type == PT_LOAD && headers[i].p_vaddr + headers[i].p_memsz > end)
            end = headers[i].p_vaddr + headers[i].p_memsz;
    return end;
}

static bool matches(Elf *image, const struct ms_module_definition *module)
{
    if (module->build_id_size)
        return has_build_id(image, (struct build_id){module->build_id, module->build_id_size});
    return end_of(image) == module->end - module->bias;
}

/* Takes `path`. */
static Elf *try_module(char *path, const struct ms_module_definition *module)
{
    Elf *image = open_image(path);
    free(path);
    if (image && matches(image, module))
        return image;
    elf_end(image);
    return NULL;
}

/* Takes `pattern`. */
static Elf *try_each(char *pattern, const struct ms_module_definition *module)
{
    glob_t found = {0};
    Elf *image = NULL;
    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && !image; i++)
        image = try_module(ms_format("%s", found.gl_pathv[i]), module);
    globfree(&found);
    free(pattern);
    return image;
}

Elf *ms_image_of_module(const struct ms_module_definition *module, const char *path, uint32_t pid)
{
    if (*path != '/')
        return NULL;
    Elf *image = try_module(ms_format("%s", path), module);
    /* The process may see another root than we do, or still hold a file that has no name. */
    if (!image)
        image = try_module(ms_format("/proc/%" PRIu32 "/root%s", pid, path), module);
    if (!image)
        image = try_each(ms_format("/proc/%" PRIu32 "/map_files/%" PRIx64 "-*", pid, module->start),
                         module);
    if (!image && module->build_id_size)
        image = try_module(ms_format("/proc/%" PRIu32 "/exe", pid), module);
    if (!image && module->build_id_size)
        image = try_each(ms_format("/proc/%" PRIu32 "/fd/*", pid), module);
    return image;
}

static uint32_t checksum_of(Elf *image)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(image, &size);
    return (uint32_t)crc32_z(0, (const Bytef *)bytes, size);
}

/* Takes `path`. The checksum of a debug link decides only where there is no build id. */
static Elf *try_debug(char *path, struct build_id id, uint32_t checksum)
{
    Elf *debug = open_image(path);
    free(path);
    if (debug && (id.size ? has_build_id(debug, id) : checksum_of(debug) == checksum) &&
        (ms_image_section(debug, SHT_SYMTAB, NULL) ||
         ms_image_section(debug, SHT_PROGBITS, ".debug_info")))
        return debug;
    elf_end(debug);
    return NULL;
}

static Elf *debug_by_id(const char *root, struct build_id id)
{
    char hex[2 * MS_MAX_BUILD_ID + 1];
    if (id.size < 2)
        return NULL;
    for (size_t i = 0; i < id.size; i++)
        snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)id.bytes)[i]);
    return try_debug(ms_format("%s/.build-id/%.2s/%s.debug", root, hex, hex + 2), id, 0);
}

static Elf *debug_by_link(Elf *image, const char *path, const char *root, struct build_id id)
{
    GElf_Word checksum;
    const char *link = dwelf_elf_gnu_debuglink(image, &checksum);
    char *real = link ? realpath(path, NULL) : NULL;
    if (!real)
        return NULL;
    *strrchr(real, '/') = '\0';
    Elf *debug = try_debug(ms_format("%s/.debug/%s", real, link), id, checksum);
    if (!debug)
        debug = try_debug(ms_format("%s%s/%s", root, real, link), id, checksum);
    if (!debug)
        debug = try_debug(ms_format("%s/%s", real, link), id, checksum);
    free(real);
    return debug;
}

Elf *ms_image_open_debug(Elf *image, const char *path)
{
    struct build_id id = build_id_of(image);
    const char *roots[] = {getenv("MEMSCOPE_DEBUG_DIR"), SYSTEM_DEBUG_ROOT};
    Elf *debug = NULL;
    for (size_t i = 0; i < MS_COUNT(roots) && !debug; i++)
        if (roots[i] && !(debug = debug_by_id(roots[i], id)))
            debug = debug_by_link(image, path, roots[i], id);
    return debug;
}

Elf_Scn *ms_image_section(Elf *image, Elf64_Word type, const char *name)
{
    size_t names;
    if (!image || elf_getshdrstrndx(image, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (!header || header->sh_type != type || !header->sh_size)
            continue;
        const char *own_name = elf_strptr(image, names, header->sh_name);
        if (!name || (own_name && strcmp(own_name, name) == 0))
            return section;
    }
    return NULL;
}
