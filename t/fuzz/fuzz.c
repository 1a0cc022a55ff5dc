/* SPDX-License-Identifier: Apache-2.0 */
#include "fuzz.h"

#include <ftw.h>
#include <unistd.h>

enum { MAX_STAGES = 32 };

bool fuzz_all_sinks;

static char *folder;
static struct ms_pipeline loaded;
static void *first_states[MAX_STAGES];

void fuzz_fail(const char *what, const char *file, int line)
{
    fprintf(stderr, "%s:%d: it does not hold that %s\n", file, line, what);
    abort();
}

/* The real guard would turn a plugin's crash into a message, and carry on. */
bool unguarded(struct ms_host *host, void (*work)(void *),
               void *context) __asm__("__wrap_ms_host_guard");
bool unguarded(struct ms_host *host, void (*work)(void *), void *context)
{
    (void)host;
    work(context);
    return true;
}

struct fuzz_input fuzz_cut(struct fuzz_input *input, size_t size)
{
    struct fuzz_input front = {input->data, size < input->size ? size : input->size};
    *input = (struct fuzz_input){input->data + front.size, input->size - front.size};
    return front;
}

bool fuzz_take(struct fuzz_input *input, void *item, size_t size)
{
    struct fuzz_input front = fuzz_cut(input, size);
    memcpy(item, front.data, front.size);
    return front.size == size;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void remove_folder(void)
{
    remove_tree(folder);
}

char *fuzz_write(const char *name, const void *data, size_t size)
{
    if (!folder) {
        folder = ms_format("%s/memscope-fuzz-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
        INSIST(mkdtemp(folder));
        atexit(remove_folder);
    }
    char *path = ms_format("%s/%s", folder, name);
    FILE *file = fopen(path, "w");
    INSIST(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    return path;
}

void fuzz_load(const char *sources)
{
    char *text = ms_format("sources: [%s]\n"
                           "analyzers: [leak, {leak@marks: {marks: [m]}}, decompose, oom,\n"
                           "  {inefficiency: {idle_ops: 2}}, {watch: {full_content: true}}]\n"
                           "sinks: [protobuf, csv, chrome_json, sqlite, snapshot, html]\n",
                           sources);
    char *path = fuzz_write("all.yaml", text, strlen(text));
    ms_refusal refusal = ms_pipeline_init(&loaded, (ms_list){0})
                             ?: ms_pipeline_read(&loaded, path) ?: ms_pipeline_settle(&loaded);
    if (refusal)
        ms_error("%s", refusal);
    INSIST(!refusal && loaded.stage_count <= MAX_STAGES);
    loaded.output = ms_arena_keep(&loaded.arena, ms_format("%s/out", folder));
    for (size_t at = 0; at < loaded.stage_count; at++) {
        size_t size = loaded.stages[at]->plugin->state_size;
        first_states[at] = memcpy(ms_alloc(size + 1, 1), loaded.stages[at]->state, size);
    }
    free(path);
    free(text);
}

struct ms_pipeline *fuzz_pipeline(size_t choice)
{
    static struct ms_pipeline pipeline;
    static struct ms_stage *stages[MAX_STAGES];
    size_t others = 0;
    for (size_t at = 0; at < loaded.stage_count; at++) {
        stages[at] = loaded.stages[at];
        memcpy(stages[at]->state, first_states[at], stages[at]->plugin->state_size);
        others += stages[at]->plugin->role != MS_SINK;
    }
    remove_tree(loaded.output);
    if (fuzz_all_sinks)
        return &loaded;
    INSIST(others < loaded.stage_count);
    stages[others] = stages[others + choice % (loaded.stage_count - others)];
    pipeline = loaded;
    pipeline.stages = stages;
    pipeline.stage_count = others + 1;
    return &pipeline;
}
