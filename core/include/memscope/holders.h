/* SPDX-License-Identifier: Apache-2.0 */
/* Asks a running Python program what keeps some of its memory alive. The rules are plugin.h's. */
#ifndef MEMSCOPE_HOLDERS_H
#define MEMSCOPE_HOLDERS_H

#include <memscope/plugin.h>

#define MS_MAX_HOLDER_SITES 4

/* Keys of the labels in an answer. */
#define MS_HOLDER "holder"             /* the path to the memory, or MS_HOLDER_NATIVE */
#define MS_HOLDER_NAME "holder_name"   /* the variable in that path to change, if there is one */
#define MS_HOLDER_TYPE "holder_type"   /* the class of its object */
#define MS_HOLDER_SCOPE "holder_scope" /* global, local, attribute, class, closure or default */
#define MS_HOLDER_OWNER "holder_owner" /* its module, function or class */
#define MS_HOLDER_VIA "holder_via"     /* any of graph, view, traceback and cycle, with spaces */
#define MS_STORED_AT "stored_at"       /* `file:line`, if one line plainly stores into it */
/* Where the labelled block is the data of a tensor or an array. */
#define MS_HOLDER_SHAPE "holder_shape"             /* as in [64, 1024] */
#define MS_HOLDER_SCALAR_TYPE "holder_scalar_type" /* of a tensor: c10::ScalarType, as a number */
#define MS_HOLDER_DTYPE "holder_dtype"             /* of a NumPy array */
/* The only label of an answer that cannot tell, as the search ran out of time or memory. */
#define MS_HOLDER_UNFINISHED "holder_unfinished"
#define MS_HOLDER_NATIVE "<native>"

/*
 * Whether the process would take a question now. It takes none in a replay, if it is not Python,
 * while it has one open, just before the MS_FLUSH of its exit, or if it has been paused too often.
 *
 * Pass `is_awaited` while you handle an MS_OOM, or an MS_FLUSH that has a process, which is then
 * about to exit. The program waits for the answer at those two, and they have their own limit.
 */
MS_API bool ms_may_find_holders(const ms_process *process, bool is_awaited);

/*
 * Asks about the live blocks of up to MS_MAX_HOLDER_SITES sites of one process. The program looks
 * at its next allocation, or at once if it waits. Each answer is an MS_LABEL on a block of its
 * site, and is recorded. A site may get no answer.
 */
MS_API void ms_find_holders(const ms_site *const *sites, size_t count, bool is_awaited);

#endif
