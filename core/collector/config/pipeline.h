/* SPDX-License-Identifier: Apache-2.0 */
/* A pipeline that is ready to run: plugins loaded, options parsed, every name checked. */
#ifndef MS_CONFIG_PIPELINE_H
#define MS_CONFIG_PIPELINE_H

#include "config/node.h"
#include "wire/settings.h"

#include <memscope/plugin.h>

#include <stdio.h>

#define MS_DEFAULT_OUTPUT "memscope-out"

enum { MS_ANALYZER_PRIORITY = 100, MS_SINK_PRIORITY = 0 };

struct ms_stage {
    const ms_plugin *plugin; /* fields past its own size read as zero */
    char *name;              /* shown in messages and as a finding's analyzer */
    char *path;              /* absolute */
    void *state;             /* state_size bytes, with the options filled in */
    int priority;
    const char *written; /* as the description names it: a name or a path, and any @LABEL */
    const ms_struct_sizes *sizes; /* NULL for a stage that is built into the core */
    bool only_needed;             /* nobody listed it, but another stage `needs` it */
};

struct ms_pipeline {
    char *output;
    char *probe_runtime;      /* absolute path of the library that all probes share */
    struct ms_stage **stages; /* sources, analyzers, then sinks, each in the order written */
    size_t stage_count;
    struct ms_settings settings;
    ms_list fail_on;      /* kinds of finding */
    uint64_t peak_budget; /* bytes that no pool's peak may pass; 0 for none */
    uint64_t jobs;        /* shards that are analyzed at once; 0 if the user did not say */
    uint32_t shard;       /* of a live run: its number, or 0 in the first collector */
    bool quiet;
    bool analysis_chosen; /* by the program */

    ms_list search_path;         /* folders of plugins; the built-in one is last */
    const struct ms_node *gates; /* fail_on as written, until ms_pipeline_settle() */
    size_t stage_capacity;
    struct ms_arena arena; /* owns all that the pipeline points at, but the array of stages */
};

/* An empty pipeline with the default settings. Free it also after a refusal. */
ms_refusal ms_pipeline_init(struct ms_pipeline *pipeline, ms_list plugin_folders);
void ms_pipeline_free(struct ms_pipeline *pipeline);

/* Fills it from a file or the name of a shipped pipeline; NULL is the default one. */
ms_refusal ms_pipeline_read(struct ms_pipeline *pipeline, const char *description);

/*
 * Loads `word`, a name or a path relative to `folder` (or NULL), as a stage with default options
 * that is not yet in the pipeline. `role` is an ms_role, or MS_ANY_ROLE.
 */
ms_refusal ms_stage_load(struct ms_pipeline *pipeline, const struct ms_node *word,
                         const char *folder, int role, struct ms_stage **stage);
enum { MS_ANY_ROLE = -1 };

/* Puts a stage after the others of its role. Stages never move in memory. */
void ms_pipeline_insert(struct ms_pipeline *pipeline, struct ms_stage *stage);

/* Loads a stage and inserts it. */
ms_refusal ms_pipeline_add(struct ms_pipeline *pipeline, const struct ms_node *word,
                           const char *folder, int role, struct ms_stage **stage);

/* Gives the first stage of the plugin named `word`, which is added if there is none. */
ms_refusal ms_pipeline_require(struct ms_pipeline *pipeline, const struct ms_node *word, int role,
                               struct ms_stage **stage);

/* Takes a stage out of the list. It stays valid until the pipeline is freed. */
void ms_pipeline_remove(struct ms_pipeline *pipeline, size_t position);

ms_refusal ms_stage_set(struct ms_pipeline *pipeline, struct ms_stage *stage,
                        const struct ms_node *key, const struct ms_node *value);

/* Sets a map of options on each stage that `name` names. See doc/description.md. */
ms_refusal ms_pipeline_set(struct ms_pipeline *pipeline, const struct ms_node *name,
                           const struct ms_node *options);

ms_refusal ms_pipeline_set_output(struct ms_pipeline *pipeline, const struct ms_node *folder);

/* Adds the analyzers that its stages need and that nobody listed. */
ms_refusal ms_pipeline_add_needed(struct ms_pipeline *pipeline);

/* Once the stages are final: sets the level they imply, `fail_on` and `peak_budget`. */
ms_refusal ms_pipeline_settle(struct ms_pipeline *pipeline);
/* The last part of that, which turns `gates` into `fail_on` and `peak_budget`. */
ms_refusal ms_pipeline_parse_gates(struct ms_pipeline *pipeline);

/* Writes YAML that reads back as the same pipeline. */
void ms_pipeline_print(const struct ms_pipeline *pipeline, FILE *out);
void ms_stage_print(const struct ms_pipeline *pipeline, const struct ms_stage *stage, FILE *out);

static inline bool ms_pipeline_has_gate(const struct ms_pipeline *pipeline)
{
    return pipeline->fail_on.count || pipeline->peak_budget;
}

#endif
