/* SPDX-License-Identifier: Apache-2.0 */
/* What the fuzz targets share. A target aborts, or trips a sanitizer, when it finds a fault. */
#ifndef MS_T_FUZZ_H
#define MS_T_FUZZ_H

#include "report/report.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define INSIST(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *what, const char *file, int line);

struct fuzz_input {
    const uint8_t *data;
    size_t size;
};

/* Cuts up to `size` bytes from the front. */
struct fuzz_input fuzz_cut(struct fuzz_input *input, size_t size);
/* False once too little is left. */
bool fuzz_take(struct fuzz_input *input, void *item, size_t size);

/* Replaces a file in a private folder. The caller frees the path. */
char *fuzz_write(const char *name, const void *data, size_t size);

/* Loads these sources, every analyzer and every sink. */
void fuzz_load(const char *sources);
/* They are ready for a new run. To save time, `choice` picks one sink, unless all are wanted. */
struct ms_pipeline *fuzz_pipeline(size_t choice);
extern bool fuzz_all_sinks;

#endif
