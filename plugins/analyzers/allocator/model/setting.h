/* SPDX-License-Identifier: Apache-2.0 */
/* The settings of PyTorch's caching allocators, in the syntax of PYTORCH_NPU_ALLOC_CONF. */
#ifndef MS_ALLOCATOR_SETTING_H
#define MS_ALLOCATOR_SETTING_H

#include <memscope/types.h>

#define MIB (UINT64_C(1) << 20)
#define NO_LIMIT UINT64_MAX
#define OCTAVES 16 /* ranges of sizes from 1 MiB, each twice the last */

enum vendor { VENDOR_CUDA, VENDOR_NPU };

struct setting {
    enum vendor vendor;
    bool expandable;
    uint64_t max_split;     /* or NO_LIMIT */
    uint64_t max_unsplit;   /* how much too large a block for an oversize request may be */
    uint64_t large_segment; /* for requests of 1 to 10 MiB */
    uint64_t large_page;    /* of an expandable segment */
    uint64_t alignment;     /* of large blocks in an expandable segment, or 0 */
    bool gigabyte_pages;
    double collect_above; /* garbage_collection_threshold, or 0 */
    double fraction;
    uint32_t divisions[OCTAVES];
};

/*
 * `default` and an empty text mean no setting. Returns NULL, or why the vendor's allocator would
 * reject the text, which the caller frees.
 */
char *setting_parse(struct setting *setting, enum vendor vendor, const char *text);

/* Whether the two place every block alike. */
bool setting_same(const struct setting *a, const struct setting *b);
/* Whether real traces have confirmed all of the rules that it brings into play. */
bool setting_is_confirmed(const struct setting *setting);

/* The pairs of a valid text that are not about splitting, rounding or releasing; or NULL. */
char *setting_other_pairs(enum vendor vendor, const char *text);

/* The environment variable that holds the setting. */
const char *setting_variable(enum vendor vendor);

#endif
