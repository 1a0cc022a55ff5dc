/* SPDX-License-Identifier: Apache-2.0 */
#include "symbols/file.h"
#include "symbols/debug.h"
#include "symbols/functions.h"
#include "symbols/image.h"
#include "symbols/names.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define DELETED " (deleted)"
#define ENTRY_CODE_SIZE 64 /* _start, whose name a stripped program has lost */

struct ms_file {
    char *path;
    const ms_name *name;
    Elf *image, *debug_image; /* either may be NULL */
    struct ms_functions functions;
    struct ms_debug *debug;
    ms_map places;
    uint64_t stamp;        /* a hash of its inode and its time of modification */
    struct ms_file *older; /* the file that had this path before */
    bool loaded, hidden, installed, c_runtime, interpreter;
};

static uint64_t inode_key(const struct stat *status)
{
    return ms_scatter(status->st_dev) + status->st_ino;
}

void ms_files_hide(struct ms_files *files, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        ms_map_put(&files->hidden, inode_key(&status), files);
}

static void free_file(void *newest)
{
    for (struct ms_file *file = newest, *older; file; file = older) {
        older = file->older;
        ms_map_free(&file->places, free);
        ms_debug_free(file->debug);
        ms_functions_free(&file->functions);
        elf_end(file->debug_image);
        elf_end(file->image);
        free(file->path);
        free(file);
    }
}

void ms_files_free(struct ms_files *files)
{
    ms_map_free(&files->by_identity, free_file);
    ms_map_free(&files->hidden, NULL);
}

static char *path_of(const struct ms_module_definition *module)
{
    char *path = ms_checked(strndup(module->path, module->path_size));
    size_t length = strlen(path);
    if (length > strlen(DELETED) && strcmp(path + length - strlen(DELETED), DELETED) == 0)
        path[length - strlen(DELETED)] = '\0';
    /* Run paths leave names such as site-packages/torch/../../../libc10.so. */
    char *plain = strstr(path, "./") ? realpath(path, NULL) : NULL;
    if (!plain)
        return path;
    free(path);
    return plain;
}

struct ms_file *ms_files_get(struct ms_files *files, const struct ms_module_definition *module,
                             uint32_t pid)
{
    char *path = path_of(module);
    uint64_t identity = XXH64(module->build_id, module->build_id_size,
                              XXH64(path, strlen(path), module->end - module->start));
    struct stat status = {0};
    stat(path, &status);
    uint64_t stamp = XXH64(&status.st_mtim, sizeof status.st_mtim, inode_key(&status));

    /* A file that was rewritten in place has changed under our mapping of it too. */
    struct ms_file *known = ms_map_get(&files->by_identity, identity);
    bool unchanged = known && known->image && (known->stamp == stamp || !status.st_ino);
    Elf *image = unchanged ? NULL : ms_image_of_module(module, path, pid);
    if (known && !image) {
        free(path);
        return known;
    }
    struct ms_file *file = ms_alloc(1, sizeof *file);
    *file = (struct ms_file){
        .path = path,
        .name = ms_intern_bytes(files->core, path, strlen(path)),
        .image = image,
        .stamp = stamp,
        .older = known,
        .hidden = ms_map_get(&files->hidden, inode_key(&status)),
        .installed = ms_is_installed_module(path),
        .c_runtime = ms_is_c_runtime(path),
        .interpreter = ms_is_interpreter(path),
    };
    ms_map_put(&files->by_identity, identity, file);
    return file;
}

static void load(struct ms_files *files, struct ms_file *file)
{
    file->loaded = true;
    if (!file->image)
        return;
    ms_progress(files->core, "reading symbols", 0, 0);
    if (!ms_image_section(file->image, SHT_PROGBITS, ".debug_info"))
        file->debug_image = ms_image_open_debug(file->image, file->path);

    Elf *named =
        ms_image_section(file->debug_image, SHT_SYMTAB, NULL) ? file->debug_image : file->image;
    Elf_Scn *table = ms_image_section(named, SHT_SYMTAB, NULL);
    ms_functions_index(&file->functions, named,
                       table ? table : ms_image_section(named, SHT_DYNSYM, NULL));
    /* Unpacking libc's debug information would slow every run, and users do not edit libc. */
    if (!file->c_runtime)
        file->debug = ms_debug_open(file->debug_image ? file->debug_image : file->image);
}

static void report_missing_names(struct ms_files *files, const struct ms_file *file)
{
    if (!file->image && *file->path == '/' && !files->reported_missing) {
        files->reported_missing = true;
        ms_notice(files->core, NULL, "symbols",
                  "%s was deleted or replaced before it could be read, so its frames show offsets",
                  file->name->text);
    } else if (file->image && !file->installed && !files->reported_stripped && !file->debug &&
               !ms_image_section(file->image, SHT_SYMTAB, NULL)) {
        files->reported_stripped = true;
        ms_notice(files->core, NULL, "symbols",
                  "%s has no symbols, so its frames show offsets; build it with -g and do not "
                  "strip it, or install its debug file",
                  file->name->text);
    }
}

/* Takes `text`. */
static const ms_name *intern(struct ms_files *files, char *text)
{
    const ms_name *name = ms_intern_bytes(files->core, text, strlen(text));
    free(text);
    return name;
}

static const ms_frame *frame_of(struct ms_files *files, const struct ms_file *file,
                                const struct ms_position *position, uint64_t address)
{
    ms_frame frame = {.module = file->name, .offset = address};
    if (position->function)
        frame.function = intern(files, ms_function_name(position->function));
    if (position->file) {
        bool relative = *position->file != '/' && position->folder && *position->folder == '/';
        frame.file = intern(files, ms_format("%s%s%s", relative ? position->folder : "",
                                             relative ? "/" : "", position->file));
        frame.line = position->line;
        frame.offset = 0;
    }
    if (file->installed || (frame.file && ms_is_installed_source(frame.file->text)))
        frame.flags = MS_FRAME_LIBRARY;
    return ms_frame_intern(files->core, &frame);
}

static bool is_startup(const struct ms_file *file, const char *symbol, uint64_t address)
{
    if (symbol)
        return (file->c_runtime || strcmp(symbol, "_start") == 0) && ms_is_startup(symbol);
    return file->c_runtime ||
           (file->image && address - elf64_getehdr(file->image)->e_entry < ENTRY_CODE_SIZE);
}

static struct ms_place *resolve(struct ms_files *files, struct ms_file *file, uint64_t address)
{
    if (!file->loaded)
        load(files, file);
    ms_progress(files->core, "reading symbols", 0, 0);
    struct ms_position positions[MS_MAX_INLINED];
    size_t count = ms_debug_find(file->debug, address, positions);
    if (!count)
        positions[count++] = (struct ms_position){0};
    /* DWARF gives a C++ function with internal linkage only its bare name. */
    const char *symbol = ms_functions_find(&file->functions, address);
    const char *dwarf_name = positions->function;
    if (symbol && (!dwarf_name || (ms_is_mangled(symbol) && !ms_is_mangled(dwarf_name))))
        positions->function = symbol;

    struct ms_place *place = ms_alloc(1, sizeof *place + count * sizeof *place->calls);
    place->startup = is_startup(file, symbol, address);
    place->count = (uint32_t)count;
    for (size_t i = 0; i < count; i++) {
        const ms_frame *frame = frame_of(files, file, &positions[i], address);
        place->calls[i].frame = frame;
        place->calls[i].glue =
            file->interpreter && frame->function && ms_is_call_glue(frame->function->text);
    }
    if (!positions->function && (!place->startup || !file->image))
        report_missing_names(files, file);
    return place;
}

const struct ms_place *ms_file_place(struct ms_files *files, struct ms_file *file, uint64_t address)
{
    static const struct ms_place nowhere;
    if (file->hidden)
        return &nowhere;
    struct ms_place *place = ms_map_get(&file->places, address);
    if (!place) {
        place = resolve(files, file, address);
        ms_map_put(&file->places, address, place);
    }
    return place;
}
