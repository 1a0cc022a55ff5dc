/* SPDX-License-Identifier: Apache-2.0 */
/* What each operator does with its arguments, as the Python package reads it from the schema. */
#ifndef MS_TORCH_SCHEMAS_H
#define MS_TORCH_SCHEMAS_H

#include "libtorch.h"

/* One letter for each argument and result. */
enum torch_use {
    USE_NONE = '-',
    USE_READ = 'r',
    USE_WRITE = 'w',
    USE_UPDATE = 'u', /* read and written */
};

struct torch_schema {
    const char *name;      /* aten.add.Tensor */
    const char *arguments; /* NULL until described */
    const char *results;
    bool composite; /* does its work by calling other operators */
    _Atomic ms_key key;
    uint64_t hash;
    struct torch_schema *next;
};

/* Finds or adds the operator that PyTorch calls `name` (aten::add). NULL if memory runs out. */
struct torch_schema *torch_schema_get(const char *name, const char *overload);

/* For the Python package: describes an operator, and tells whether any has run undescribed. */
MS_API void ms_torch_describe(const char *name, const char *overload, const char *arguments,
                              const char *results, bool composite);
MS_API bool ms_torch_has_undescribed(void);

#endif
