/* SPDX-License-Identifier: Apache-2.0 */
/* The run's names, labels, frames, stacks and allocators, each stored once. */
#ifndef MS_LEDGER_INTERN_H
#define MS_LEDGER_INTERN_H

#include <memscope/plugin.h>

#define MS_CACHED_MERGES 8192

struct ms_label_merge {
    const ms_label *labels, *added, *merged;
};

struct ms_interned {
    ms_map names;  /* by hash */
    ms_map labels; /* by hash */
    ms_map frames; /* by hash */
    ms_map allocators;
    ms_map probe_names; /* by the key that a probe gave them */
    ms_table stacks;
    ms_table purposes;  /* by frame: the pattern that it matches */
    uint64_t *branches; /* the nodes that do not follow their callers: a hash over an index */
    size_t branch_mask;
    size_t branch_count;
    uint32_t stack_count;
    struct ms_label_merge merges[MS_CACHED_MERGES];
};

struct ms_stack_node {
    ms_stack public;
    uint32_t python_index; /* of the stack of its Python frames alone, or 0 */
    uint32_t lead_index;   /* of the node with its lead frame; 0 until that is asked for */
    ms_site *site;         /* one that it has led to, which saves a look-up for that pool */
};

/* The frames that make the stack's site. */
const ms_stack *ms_stack_of_site(struct ms_interned *interned, const ms_stack *stack);

/* The stack from its lead frame outwards. */
const ms_stack *ms_stack_lead_call(struct ms_interned *interned, const ms_stack *stack);

/* Whether it is Python code of a library, beyond basic layers and operators. */
bool ms_frame_is_library_line(const ms_frame *frame);

/* Whether the path is like that of a script that pip writes for a command, such as bin/vllm. */
bool ms_is_command_script(const char *path);

/* `labels` with all of `added`. */
const ms_label *ms_labels_merge(ms_instance *self, const ms_label *labels, const ms_label *added);

void ms_interned_free(struct ms_interned *interned);

/* How well the frame would name a finding. It is never 0. */
uint32_t ms_frame_relevance(const ms_frame *frame);

#endif
