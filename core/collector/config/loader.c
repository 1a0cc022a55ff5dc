/* SPDX-License-Identifier: Apache-2.0 */
#include "config/loader.h"

#include "config/folders.h"
#include "config/options.h"
#include "util/util.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DESCRIPTOR "memscope_plugin"

enum { MAX_STATE_SIZE = 1 << 30 };

const char *ms_role_name(ms_role role)
{
    return role == MS_SOURCE ? "source" : role == MS_ANALYZER ? "analyzer" : "sink";
}

/* An empty entry does not mean the current folder, as it does in PATH. */
static void add_environment(struct ms_arena *arena, const char **folders, size_t *count, char *list)
{
    for (char *entry; (entry = strsep(&list, ":"));) {
        char *folder = *entry ? realpath(entry, NULL) : NULL;
        if (folder)
            folders[(*count)++] = ms_arena_keep(arena, folder);
    }
}

ms_refusal ms_search_path(struct ms_arena *arena, ms_list first, ms_list *path)
{
    const char *variable = getenv("MEMSCOPE_PLUGIN_PATH");
    char *list = ms_arena_keep(arena, strdup(variable ? variable : ""));
    const char **folders =
        ms_arena_keep(arena, ms_alloc(first.count + strlen(list) + 1, sizeof *folders));
    size_t count = 0;
    for (; count < first.count; count++) {
        char *folder = realpath(first.items[count], NULL);
        if (!folder)
            return ms_format("--plugin-dir: %s: %s", first.items[count], strerror(errno));
        folders[count] = ms_arena_keep(arena, folder);
    }
    add_environment(arena, folders, &count, list);
    folders[count++] = ms_arena_keep(arena, ms_plugin_folder());
    *path = (ms_list){folders, count};
    return NULL;
}

static char *existing_file(struct ms_arena *arena, const char *folder, const char *name)
{
    const char *suffix = ms_has_suffix(name, ".so") ? "" : ".so";
    char *file = ms_arena_keep(arena, ms_format("%s/%s%s", folder, name, suffix));
    return access(file, F_OK) == 0 ? file : NULL;
}

static char *respelled_file(struct ms_arena *arena, const char *folder, const char *name)
{
    struct ms_names names = {0};
    ms_folder_names(arena, folder, ".so", &names);
    int position = ms_name_position(names.items, name);
    char *file = position < 0 ? NULL : existing_file(arena, folder, names.items[position]);
    free(names.items);
    return file;
}

char *ms_plugin_find(struct ms_arena *arena, ms_list path, const char *name)
{
    char *file = NULL;
    for (size_t i = 0; !file && i < path.count; i++) {
        file = existing_file(arena, path.items[i], name);
        if (!file)
            file = respelled_file(arena, path.items[i], name);
    }
    return file;
}

static bool read_symbol(Elf *elf, const GElf_Sym *symbol, uint32_t *value)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_getscn(elf, symbol->st_shndx);
    Elf_Data *data = gelf_getshdr(section, &header) ? elf_rawdata(section, NULL) : NULL;
    if (!data)
        return false;
    uint64_t offset = symbol->st_value - header.sh_addr;
    if (offset > data->d_size || data->d_size - offset < sizeof *value)
        return false;
    if (data->d_buf)
        memcpy(value, (const char *)data->d_buf + offset, sizeof *value);
    return true;
}

static bool find_abi(Elf *elf, uint32_t *abi)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (name && symbol.st_shndx != SHN_UNDEF && strcmp(name, DESCRIPTOR) == 0)
                return read_symbol(elf, &symbol, abi);
        }
    }
    return false;
}

/*
 * Reads the ABI from the file, because dlopen() would run the constructors of whatever it is, and
 * would blame a plugin of another ABI for a missing symbol. Returns why it is no plugin, or NULL.
 */
static const char *read_abi(const char *file, uint32_t *abi)
{
    int descriptor = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return strerror(errno);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    const char *fault = elf_kind(elf) != ELF_K_ELF ? "it is not a shared library"
                        : !elf_nextscn(elf, NULL)  ? "the file is truncated"
                        : !find_abi(elf, abi)      ? "it exports no " DESCRIPTOR " (see MS_PLUGIN)"
                                                   : NULL;
    elf_end(elf);
    close(descriptor);
    return fault;
}

void ms_plugin_names(struct ms_arena *arena, ms_list path, struct ms_names *names)
{
    struct ms_names files = {0};
    for (size_t i = 0; i < path.count; i++)
        ms_folder_names(arena, path.items[i], ".so", &files);
    for (size_t i = 0; i < files.count; i++) {
        const char *file = ms_plugin_find(arena, path, files.items[i]);
        uint32_t abi;
        if (file && !read_abi(file, &abi))
            ms_names_add(names, files.items[i]);
    }
    free(files.items);
}

static const char *option_fault(const ms_plugin *plugin, const ms_option *option)
{
    size_t size = ms_option_size(option);
    if (!size)
        return "has an unknown type";
    if (option->offset > plugin->state_size || plugin->state_size - option->offset < size)
        return "lies outside state_size";
    if (option->type == MS_OPTION_CHOICE && (!option->choices || !option->choices[0]))
        return "has no choices";
    if (plugin->role != MS_SOURCE && ms_same_name(option->name, ms_priority_option.name))
        return "belongs to memscope";
    return NULL;
}

static ms_refusal check_descriptor(const struct ms_node *place, const char *file,
                                   const ms_plugin *plugin)
{
    if (!plugin->name || !*plugin->name || (unsigned)plugin->role > MS_SINK ||
        plugin->state_size > MAX_STATE_SIZE)
        return ms_refuse(place, "%s: its descriptor lacks a valid name, role or state_size", file);
    for (const ms_option *option = plugin->options; option && option->name; option++) {
        const char *fault = option_fault(plugin, option);
        if (fault)
            return ms_refuse(place, "%s: its option '%s' %s", file, option->name, fault);
    }
    return NULL;
}

/* Copies a list that ends in a NULL first field, from the plugin's item size to the host's. */
static const void *copy_list(struct ms_arena *arena, const void *list, size_t stride, size_t size)
{
    size_t count = 0;
    while (list && *(const char *const *)((const char *)list + count * stride))
        count++;
    char *copy = ms_arena_keep(arena, ms_alloc(count + 1, size));
    for (size_t at = 0; at < count; at++)
        ms_struct_copy(copy + at * size, size, (const char *)list + at * stride, stride);
    return count ? copy : NULL;
}

static const ms_plugin *copy_descriptor(struct ms_arena *arena, const ms_plugin *exported)
{
    /* For a plugin built with the headers of the first release, whose descriptor has no sizes. */
    static const ms_struct_sizes first_sizes = {.option = 64,
                                                .question = sizeof(ms_question),
                                                .chart = sizeof(ms_chart),
                                                .event = 144,
                                                .tensor = 32,
                                                .finding = 104,
                                                .frame = 48,
                                                .process = 96};
    ms_descriptor *copy = ms_arena_keep(arena, ms_alloc(1, sizeof *copy));
    ms_plugin *plugin = ms_struct_copy(&copy->plugin, sizeof *plugin, exported, exported->size);
    const ElfW(Sym) *symbol = NULL;
    dladdr1(exported, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT);
    copy->sizes = first_sizes;
    if (symbol && symbol->st_size > exported->size && exported->size > offsetof(ms_plugin, report))
        ms_struct_copy(&copy->sizes, sizeof copy->sizes, (const char *)exported + exported->size,
                       symbol->st_size - exported->size);
    plugin->options = copy_list(arena, plugin->options, copy->sizes.option, sizeof(ms_option));
    plugin->questions =
        copy_list(arena, plugin->questions, copy->sizes.question, sizeof(ms_question));
    return plugin;
}

ms_refusal ms_plugin_load(struct ms_arena *arena, const struct ms_node *place, const char *file,
                          const ms_plugin **plugin)
{
    uint32_t abi = 0;
    const char *fault = read_abi(file, &abi);
    if (fault)
        return ms_refuse(place, "%s is not a memscope plugin: %s", file, fault);
    if (abi != MS_ABI)
        return ms_refuse(place,
                         "%s was built for plugin ABI %u, and this memscope has ABI %d; "
                         "rebuild it",
                         file, abi, MS_ABI);
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    const ms_plugin *exported = library ? dlsym(library, DESCRIPTOR) : NULL;
    if (!exported)
        return ms_refuse(place, "cannot load a plugin: %s", dlerror());
    *plugin = copy_descriptor(arena, exported);
    return check_descriptor(place, file, *plugin);
}
