/* SPDX-License-Identifier: Apache-2.0 */
/* Turns what the stack capture of a process defines into interned stacks. */
#ifndef MS_SYMBOLS_SYMBOLS_H
#define MS_SYMBOLS_SYMBOLS_H

#include <memscope/plugin.h>

struct ms_symbols;      /* for the run: files and what has been read from them */
struct ms_symbols_view; /* for one process */

/* Frames in the `hidden` files, memscope's own probes, are left out. */
struct ms_symbols *ms_symbols_new(ms_instance *core, ms_list hidden);
void ms_symbols_free(struct ms_symbols *symbols);

struct ms_symbols_view *ms_symbols_view_new(struct ms_symbols *symbols, ms_process *process);
void ms_symbols_view_free(struct ms_symbols_view *view);

/* `data` is an 8-byte aligned private copy, but not to be trusted. False if it is malformed. */
bool ms_symbols_define(struct ms_symbols_view *view, const void *data, size_t size);

/* NULL for an unknown key. Called for every allocation. */
const ms_stack *ms_symbols_stack(struct ms_symbols_view *view, uint64_t key);
size_t ms_symbols_stack_count(const struct ms_symbols_view *view);

/* Whether there are more stacks than the CPU's cache holds, so that a prefetch helps. */
bool ms_symbols_are_many(const struct ms_symbols_view *view);
void ms_symbols_prefetch(const struct ms_symbols_view *view, uint64_t key);

#endif
