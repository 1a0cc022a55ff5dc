/* SPDX-License-Identifier: Apache-2.0 */
/* The input is a description, in YAML or INI. One that is accepted must print, and read back. */
#include "config/loader.h"
#include "fuzz.h"

static struct ms_pipeline bare;

ms_refusal load(struct ms_arena *arena, const struct ms_node *place, const char *file,
                const ms_plugin **plugin) __asm__("__real_ms_plugin_load");
ms_refusal load_own(struct ms_arena *arena, const struct ms_node *place, const char *file,
                    const ms_plugin **plugin) __asm__("__wrap_ms_plugin_load");

/* A description can name any file on the machine. */
ms_refusal load_own(struct ms_arena *arena, const struct ms_node *place, const char *file,
                    const ms_plugin **plugin)
{
    const char *own = bare.search_path.items[bare.search_path.count - 1];
    return strncmp(file, own, strlen(own)) == 0 ? load(arena, place, file, plugin)
                                                : ms_format("%s is not built in", file);
}

/* The pipeline as `memscope check` prints it, or NULL if it is refused. */
static char *check(const void *data, size_t size)
{
    struct ms_pipeline pipeline;
    char *path = fuzz_write("description", data, size);
    ms_refusal refusal = ms_pipeline_init(&pipeline, (ms_list){0})
                             ?: ms_pipeline_read(&pipeline, path) ?: ms_pipeline_settle(&pipeline);
    char *printed = NULL;
    if (refusal) {
        ms_error("%s", refusal);
    } else {
        FILE *out = open_memstream(&printed, &size);
        ms_pipeline_print(&pipeline, out);
        fclose(out);
    }
    ms_pipeline_free(&pipeline);
    free(refusal);
    free(path);
    return printed;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    INSIST(!ms_pipeline_init(&bare, (ms_list){0}));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *printed = check(data, size);
    char *again = printed ? check(printed, strlen(printed)) : NULL;
    INSIST(!printed || (again && strcmp(printed, again) == 0));
    free(printed);
    free(again);
    return 0;
}
