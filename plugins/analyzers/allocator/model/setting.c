/* SPDX-License-Identifier: Apache-2.0 */
#include "setting.h"

#include <memscope/util.h>

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_SEGMENT (20 * MIB)
#define DEFAULT_NPU_ALIGNMENT (16 << 10)
#define MAX_NUMBER (UINT64_C(1) << 32) /* more MiB than any device has */
#define BOTH_VENDORS (-1)

/* Each reader takes its value from the start of `*text`, and steps over it. */
typedef bool value_reader(struct setting *setting, const char **text);

static bool take(const char **text, const char *word)
{
    bool found = ms_starts_with(*text, word);
    *text += found ? strlen(word) : 0;
    return found;
}

static bool take_number(const char **text, uint64_t min, uint64_t max, uint64_t *number)
{
    if (!isdigit((unsigned char)**text))
        return false;
    *number = strtoull(*text, (char **)text, 10);
    *number = *number < MAX_NUMBER ? *number : MAX_NUMBER;
    return *number >= min && *number <= max;
}

static bool take_size(const char **text, uint64_t min, uint64_t max, uint64_t unit, uint64_t *bytes)
{
    bool valid = take_number(text, min, max, bytes);
    *bytes *= unit;
    return valid;
}

static bool take_real(const char **text, double *number)
{
    const char *start = *text;
    *number = strtod(start, (char **)text);
    return *text != start;
}

static bool take_power_of_two(const char **text, uint64_t min, uint64_t *number)
{
    return take_number(text, min, MAX_NUMBER / 2, number) && !(*number & (*number - 1));
}

static bool read_expandable(struct setting *setting, const char **text)
{
    setting->expandable = take(text, "True");
    return setting->expandable || take(text, "False");
}

static bool read_max_split(struct setting *setting, const char **text)
{
    return take_size(text, 1, MAX_NUMBER, MIB, &setting->max_split);
}

static bool read_max_unsplit(struct setting *setting, const char **text)
{
    return take_size(text, 1, MAX_NUMBER, MIB, &setting->max_unsplit);
}

static bool read_large_segment(struct setting *setting, const char **text)
{
    return take_size(text, 11, MAX_NUMBER, MIB, &setting->large_segment);
}

static bool read_large_page(struct setting *setting, const char **text)
{
    return take_size(text, 20, 512, MIB, &setting->large_page);
}

static bool read_alignment(struct setting *setting, const char **text)
{
    return take_size(text, 0, 16, 1024, &setting->alignment);
}

static bool read_page_size(struct setting *setting, const char **text)
{
    return setting->gigabyte_pages = take(text, "1g");
}

static bool read_threshold(struct setting *setting, const char **text)
{
    return take_real(text, &setting->collect_above) && setting->collect_above > 0 &&
           setting->collect_above < 1;
}

static bool read_fraction(struct setting *setting, const char **text)
{
    return take_real(text, &setting->fraction) && setting->fraction >= 0 && setting->fraction <= 1;
}

static void divide_octaves(struct setting *setting, int first, int end, uint64_t divisions)
{
    for (int octave = first; octave < end; octave++)
        setting->divisions[octave] = (uint32_t)divisions;
}

/* One number for all sizes, or a list such as [64:8,256:4,>:1]. */
static bool read_divisions(struct setting *setting, const char **text)
{
    uint64_t mebibytes = 0, divisions;
    if (!take(text, "[")) {
        if (!take_power_of_two(text, 1, &divisions))
            return false;
        divide_octaves(setting, 0, OCTAVES, divisions);
        return true;
    }
    int previous = -1;
    do {
        bool rest = take(text, ">");
        if ((!rest && !take_power_of_two(text, 1, &mebibytes)) || !take(text, ":") ||
            !take_power_of_two(text, 0, &divisions))
            return false;
        if (rest) {
            divide_octaves(setting, previous < 0 ? 1 : previous + 1, OCTAVES, divisions);
            continue;
        }
        int octave = mebibytes >> OCTAVES ? OCTAVES - 1 : __builtin_ctzll(mebibytes);
        divide_octaves(setting, previous < 0 ? 0 : octave, octave + 1, divisions);
        previous = octave;
    } while (take(text, ","));
    return take(text, "]");
}

static bool read_backend(struct setting *setting, const char **text)
{
    (void)setting;
    return take(text, "native");
}

/* For the keys that do not change where a block on the device goes. */
static bool skip_value(struct setting *setting, const char **text)
{
    (void)setting;
    size_t length = strcspn(*text, ",");
    *text += length;
    return length;
}

static const struct key {
    const char *name;
    value_reader *read;
    const char *expected;
    int vendor;
} keys[] = {
    {"expandable_segments", read_expandable, "True or False", BOTH_VENDORS},
    {"max_split_size_mb", read_max_split, "a whole number", BOTH_VENDORS},
    {"max_non_split_rounding_mb", read_max_unsplit, "a whole number", BOTH_VENDORS},
    {"large_segment_size_mb", read_large_segment, "a whole number above 10", BOTH_VENDORS},
    {"garbage_collection_threshold", read_threshold, "a number between 0 and 1", BOTH_VENDORS},
    {"per_process_memory_fraction", read_fraction, "a number from 0 to 1", BOTH_VENDORS},
    {"roundup_power2_divisions", read_divisions, "a power of two, or a list such as [64:8,>:4]",
     BOTH_VENDORS},
    {"segment_size_mb", read_large_page, "a whole number from 20 to 512", VENDOR_NPU},
    {"base_addr_aligned_kb", read_alignment, "a whole number from 0 to 16", VENDOR_NPU},
    {"page_size", read_page_size, "1g", VENDOR_NPU},
    {"backend", read_backend, "native, which is the only one with a model", VENDOR_CUDA},
    {"multi_stream_lazy_reclaim", skip_value, "a value", VENDOR_NPU},
    {"pin_memory_expandable_segments", skip_value, "a value", VENDOR_NPU},
    {"pinned_mem_register", skip_value, "a value", VENDOR_NPU},
    {"release_lock_on_npumalloc", skip_value, "a value", VENDOR_NPU},
    {"throw_on_npumalloc_oom", skip_value, "a value", VENDOR_NPU},
    {"graph_capture_record_stream_reuse", skip_value, "a value", VENDOR_CUDA},
    {"pinned_num_register_threads", skip_value, "a value", VENDOR_CUDA},
    {"pinned_use_cuda_host_register", skip_value, "a value", VENDOR_CUDA},
    {"release_lock_on_cudamalloc", skip_value, "a value", VENDOR_CUDA},
    {"pinned_max_cached_size_mb", skip_value, "a value", BOTH_VENDORS},
    {"pinned_max_round_threshold_mb", skip_value, "a value", BOTH_VENDORS},
    {"pinned_reserve_segment_size_mb", skip_value, "a value", BOTH_VENDORS},
    {"pinned_use_background_threads", skip_value, "a value", BOTH_VENDORS},
};

static char *read_pair(struct setting *setting, const char **text)
{
    size_t length = strcspn(*text, ":,");
    for (const struct key *key = keys; key < keys + MS_COUNT(keys); key++) {
        if (strlen(key->name) != length || !take(text, key->name))
            continue;
        if (key->vendor != BOTH_VENDORS && key->vendor != (int)setting->vendor)
            return ms_format("%s has no key %s", setting_variable(setting->vendor), key->name);
        if (take(text, ":") && key->read(setting, text) && (!**text || take(text, ",")))
            return NULL;
        return ms_format("%s takes a colon and %s", key->name, key->expected);
    }
    return ms_format("unknown key '%.*s'", length < 80 ? (int)length : 80, *text);
}

/* Fills in what depends on several keys. */
static char *settle(struct setting *setting)
{
    if (!setting->max_unsplit)
        setting->max_unsplit = setting->large_segment;
    if (setting->large_segment != DEFAULT_SEGMENT)
        setting->large_page = setting->large_segment;
    if (setting->gigabyte_pages)
        setting->large_page = 1024 * MIB;
    if (setting->max_split < setting->large_segment ||
        setting->max_unsplit < setting->large_segment)
        return ms_format("%s must be at least %u",
                         setting->max_split < setting->large_segment ? "max_split_size_mb"
                                                                     : "max_non_split_rounding_mb",
                         (unsigned)(setting->large_segment / MIB));
    if (setting->vendor == VENDOR_NPU && setting->expandable &&
        (setting->max_split != NO_LIMIT || setting->collect_above))
        return ms_format("torch_npu rejects expandable_segments together with max_split_size_mb or "
                         "garbage_collection_threshold");
    return NULL;
}

/* The allocators ignore white space. */
static char *without_spaces(const char *text)
{
    char *copy = ms_alloc(strlen(text) + 1, 1);
    for (char *end = copy; *text; text++)
        if (!isspace((unsigned char)*text))
            *end++ = *text;
    if (!strcmp(copy, "default"))
        *copy = '\0';
    return copy;
}

char *setting_other_pairs(enum vendor vendor, const char *text)
{
    char *unspaced = without_spaces(text), *pairs = NULL, *error = NULL;
    for (const char *rest = unspaced; *rest && !error;) {
        const char *start = rest;
        struct setting pair = {vendor};
        error = read_pair(&pair, &rest);
        if (ms_starts_with(start, "expandable_segments") ||
            ms_starts_with(start, "roundup_power2_divisions") || pair.max_split ||
            pair.max_unsplit || pair.collect_above)
            continue;
        ms_append(&pairs, ",", "%.*s", (int)(rest - start) - (rest > start && rest[-1] == ','),
                  start);
    }
    free(error);
    free(unspaced);
    return pairs;
}

char *setting_parse(struct setting *setting, enum vendor vendor, const char *text)
{
    *setting = (struct setting){.vendor = vendor,
                                .max_split = NO_LIMIT,
                                .large_segment = DEFAULT_SEGMENT,
                                .large_page = DEFAULT_SEGMENT,
                                .alignment = vendor == VENDOR_NPU ? DEFAULT_NPU_ALIGNMENT : 0,
                                .fraction = 1};
    char *unspaced = without_spaces(text), *error = NULL;
    for (const char *rest = unspaced; *rest && !error;)
        error = read_pair(setting, &rest);
    free(unspaced);
    return error ? error : settle(setting);
}

bool setting_same(const struct setting *a, const struct setting *b)
{
    return a->expandable == b->expandable && a->max_split == b->max_split &&
           a->max_unsplit == b->max_unsplit && a->large_segment == b->large_segment &&
           a->large_page == b->large_page && a->alignment == b->alignment &&
           a->gigabyte_pages == b->gigabyte_pages && a->collect_above == b->collect_above &&
           a->fraction == b->fraction && !memcmp(a->divisions, b->divisions, sizeof a->divisions);
}

bool setting_is_confirmed(const struct setting *setting)
{
    struct setting plain;
    free(setting_parse(&plain, setting->vendor, ""));
    plain.expandable = setting->expandable;
    plain.fraction = setting->fraction;
    return setting_same(setting, &plain);
}

const char *setting_variable(enum vendor vendor)
{
    return vendor == VENDOR_NPU ? "PYTORCH_NPU_ALLOC_CONF" : "PYTORCH_CUDA_ALLOC_CONF";
}
