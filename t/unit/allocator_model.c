/* SPDX-License-Identifier: Apache-2.0 */
#include "analyzers/allocator/model/blocks.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

#define KIB UINT64_C(1024)
#define GIB (1024 * MIB)

static const struct arena first = {0}, second = {1}, graph = {2, true};

static struct model model_of(enum vendor vendor, const char *setting, uint64_t room)
{
    struct model model = {{.padding = vendor == VENDOR_NPU ? NPU_PADDING : 0,
                           .ties = TIES_TO_OLDEST,
                           .room = room,
                           .device_bytes = room == NO_LIMIT ? 0 : room}};
    CU_ASSERT_PTR_NULL_FATAL(setting_parse(&model.rules.setting, vendor, setting));
    return model;
}

static struct model_block *take(struct model *model, uint64_t size)
{
    return model_alloc(model, size, first, 0);
}

static uint64_t rounded(enum vendor vendor, const char *setting, uint64_t size)
{
    struct model model = model_of(vendor, setting, NO_LIMIT);
    return model_round(&model.rules, size);
}

static uint64_t reserved_for(enum vendor vendor, const char *setting, uint64_t size)
{
    struct model model = model_of(vendor, setting, NO_LIMIT);
    take(&model, size);
    model_close(&model);
    return model.reserved;
}

static bool rejects(enum vendor vendor, const char *text, const char *cause)
{
    char *error = setting_parse(&(struct setting){0}, vendor, text);
    bool named = error && strstr(error, cause);
    free(error);
    return named;
}

static void requests_are_padded_and_then_rounded(void)
{
    CU_ASSERT_EQUAL(rounded(VENDOR_CUDA, "", 1), 512);
    CU_ASSERT_EQUAL(rounded(VENDOR_CUDA, "", 512), 512);
    CU_ASSERT_EQUAL(rounded(VENDOR_NPU, "", 480), 512);
    CU_ASSERT_EQUAL(rounded(VENDOR_NPU, "", 481), 1024);
    CU_ASSERT_EQUAL(rounded(VENDOR_CUDA, "roundup_power2_divisions:4", 64 * MIB), 64 * MIB);
    CU_ASSERT_EQUAL(rounded(VENDOR_NPU, "roundup_power2_divisions:4", 64 * MIB), 80 * MIB);
    CU_ASSERT_EQUAL(rounded(VENDOR_CUDA, "roundup_power2_divisions:8", 2049), 2560);
}

static void a_list_of_divisions_leaves_the_octaves_between_its_keys_off(void)
{
    const char *list = "roundup_power2_divisions: [64:8, 256:4, >:2]";
    CU_ASSERT_EQUAL(rounded(VENDOR_CUDA, list, 16 * MIB + 1), 18 * MIB);
    CU_ASSERT_EQUAL(rounded(VENDOR_CUDA, list, 64 * MIB + 1), 72 * MIB);
    CU_ASSERT_EQUAL(rounded(VENDOR_CUDA, list, 128 * MIB + 1), 128 * MIB + 512);
    CU_ASSERT_EQUAL(rounded(VENDOR_CUDA, list, 256 * MIB + 1), 320 * MIB);
    CU_ASSERT_EQUAL(rounded(VENDOR_CUDA, list, 128 * GIB + 1), 192 * GIB);
}

static void the_segment_depends_on_the_size_class(void)
{
    CU_ASSERT_EQUAL(reserved_for(VENDOR_CUDA, "", MIB), 2 * MIB);
    CU_ASSERT_EQUAL(reserved_for(VENDOR_NPU, "", MIB), 20 * MIB);
    CU_ASSERT_EQUAL(reserved_for(VENDOR_CUDA, "", 10 * MIB - 512), 20 * MIB);
    CU_ASSERT_EQUAL(reserved_for(VENDOR_CUDA, "", 10 * MIB), 10 * MIB);
    CU_ASSERT_EQUAL(reserved_for(VENDOR_NPU, "", 10 * MIB), 12 * MIB);
    CU_ASSERT_EQUAL(reserved_for(VENDOR_CUDA, "large_segment_size_mb:64", 2 * MIB), 64 * MIB);
    CU_ASSERT_EQUAL(reserved_for(VENDOR_NPU, "page_size:1g", 2 * MIB), GIB);
    CU_ASSERT_EQUAL(reserved_for(VENDOR_NPU, "expandable_segments:True", 10 * MIB), 20 * MIB);
    CU_ASSERT_EQUAL(
        reserved_for(VENDOR_NPU, "expandable_segments:True,segment_size_mb:48", 50 * MIB),
        96 * MIB);
}

static void a_large_block_keeps_a_rest_of_up_to_one_mebibyte(void)
{
    struct model model = model_of(VENDOR_CUDA, "", NO_LIMIT);
    CU_ASSERT_EQUAL(take(&model, 11 * MIB)->size, 12 * MIB);
    CU_ASSERT_EQUAL(take(&model, 11 * MIB - 512)->size, 11 * MIB - 512);
    model_close(&model);
}

static void the_best_fit_comes_from_the_same_arena(void)
{
    struct model model = model_of(VENDOR_CUDA, "", NO_LIMIT);
    struct model_block *large = model_alloc(&model, 40 * MIB, first, 1 * GIB);
    model_free(&model, model_alloc(&model, 30 * MIB, first, 2 * GIB));
    model_free(&model, large);
    CU_ASSERT_EQUAL(model_alloc(&model, 12 * MIB, second, 3 * GIB)->address, 3 * GIB);
    CU_ASSERT_EQUAL(take(&model, 12 * MIB)->address, 2 * GIB);
    CU_ASSERT_EQUAL(take(&model, 12 * MIB)->address, 2 * GIB + 12 * MIB);
    CU_ASSERT_EQUAL(model.reserved, 82 * MIB);
    model_close(&model);
}

static void the_tie_rule_chooses_between_equal_blocks(void)
{
    static const uint64_t addresses[] = {2 * GIB, 1 * GIB, 3 * GIB};
    static const uint64_t chosen[] = {
        [TIES_BY_ADDRESS] = 1 * GIB, [TIES_TO_OLDEST] = 2 * GIB, [TIES_TO_NEWEST] = 3 * GIB};
    for (uint32_t rule = 0; rule < MS_COUNT(chosen); rule++) {
        struct model model = model_of(VENDOR_CUDA, "", NO_LIMIT);
        struct model_block *blocks[MS_COUNT(addresses)];
        model.rules.ties = rule;
        for (size_t i = 0; i < MS_COUNT(blocks); i++)
            blocks[i] = model_alloc(&model, 16 * MIB, first, addresses[i]);
        for (size_t i = 0; i < MS_COUNT(blocks); i++)
            model_free(&model, blocks[i]);
        CU_ASSERT_EQUAL(take(&model, 16 * MIB)->address, chosen[rule]);
        model_close(&model);
    }
}

static void a_split_limit_keeps_oversize_blocks_whole(void)
{
    struct model model = model_of(VENDOR_CUDA, "max_split_size_mb:32", NO_LIMIT);
    model_free(&model, take(&model, 100 * MIB));
    take(&model, 12 * MIB);
    take(&model, 80 * MIB);
    CU_ASSERT_EQUAL(model.reserved, 192 * MIB);
    CU_ASSERT_EQUAL(take(&model, 82 * MIB)->size, 100 * MIB);
    model_close(&model);
}

static void without_room_oversize_blocks_go_before_the_whole_cache(void)
{
    struct model model = model_of(VENDOR_CUDA, "max_split_size_mb:32", 200 * MIB);
    struct model_block *blocks[] = {take(&model, 80 * MIB), take(&model, 100 * MIB),
                                    take(&model, 16 * MIB)};
    for (size_t i = 0; i < MS_COUNT(blocks); i++)
        model_free(&model, blocks[i]);
    take(&model, 40 * MIB);
    CU_ASSERT(model.reserved == 156 * MIB && model.retries == 0);
    CU_ASSERT_PTR_NOT_NULL(take(&model, 150 * MIB));
    CU_ASSERT(model.reserved == 190 * MIB && model.retries == 1);
    model_close(&model);
}

static void a_retry_releases_whole_segments_of_every_stream_but_no_private_one(void)
{
    struct model model = model_of(VENDOR_CUDA, "", 100 * MIB);
    model_free(&model, model_alloc(&model, 30 * MIB, second, 0));
    model_free(&model, model_alloc(&model, 30 * MIB, graph, 0));
    take(&model, 2 * MIB);
    CU_ASSERT_PTR_NULL(take(&model, 52 * MIB));
    CU_ASSERT(model.reserved == 50 * MIB && model.retries == 1);
    CU_ASSERT_PTR_NOT_NULL(take(&model, 50 * MIB));
    model_close(&model);
}

static void garbage_collection_takes_the_oldest_segments_first(void)
{
    struct model model = model_of(
        VENDOR_CUDA, "garbage_collection_threshold:0.5,per_process_memory_fraction:0.5", 400 * MIB);
    struct model_block *old = take(&model, 40 * MIB), *young = take(&model, 50 * MIB);
    model_free(&model, old);
    take(&model, 44 * MIB);
    CU_ASSERT_EQUAL(model.reserved, 134 * MIB);
    model_free(&model, young);
    take(&model, 60 * MIB);
    CU_ASSERT_EQUAL(model.reserved, (134 - 40 + 60) * MIB);
    CU_ASSERT_PTR_NULL(take(&model, 98 * MIB));
    model_close(&model);
}

static void an_expandable_segment_grows_by_the_missing_pages(void)
{
    struct model model = model_of(VENDOR_CUDA, "expandable_segments:True", NO_LIMIT);
    model_free(&model, take(&model, 30 * MIB));
    struct model_block *hole = take(&model, 70 * MIB);
    CU_ASSERT(hole->address == 0 && model.reserved == 80 * MIB);
    take(&model, 2 * MIB);
    model_free(&model, hole);
    /* The open end has 8 MiB and is the better fit, but is used last. */
    CU_ASSERT_EQUAL(take(&model, 4 * MIB)->address, 0);
    model_empty_cache(&model);
    CU_ASSERT_EQUAL(model.reserved, 40 * MIB);
    CU_ASSERT_EQUAL(take(&model, 60 * MIB)->address, 4 * MIB);
    CU_ASSERT_EQUAL(model.reserved, 80 * MIB);
    model_close(&model);
}

static void torch_npu_aligns_large_blocks_in_an_expandable_segment(void)
{
    struct model model = model_of(VENDOR_NPU, "expandable_segments:True", NO_LIMIT);
    take(&model, 2 * MIB);
    CU_ASSERT_EQUAL(take(&model, 2 * MIB)->address, 2 * MIB + 16 * KIB);
    CU_ASSERT_EQUAL(take(&model, MIB)->address, 4 * MIB + 16 * KIB + 512);
    model_close(&model);
}

static void settings_are_rejected_as_the_allocators_do(void)
{
    const char *both = "expandable_segments:True,max_split_size_mb:64";
    CU_ASSERT(rejects(VENDOR_NPU, both, "together"));
    CU_ASSERT(!rejects(VENDOR_CUDA, both, ""));
    CU_ASSERT(rejects(VENDOR_CUDA, "page_size:1g", "has no key page_size"));
    CU_ASSERT(rejects(VENDOR_NPU, "expandable_segments:true", "True or False"));
    CU_ASSERT(rejects(VENDOR_NPU, "expandable_segments=True", "unknown key"));
    CU_ASSERT(rejects(VENDOR_NPU, "max_split_size_mb:19", "at least 20"));
    CU_ASSERT(rejects(VENDOR_NPU, "max_split_size_mb:32,large_segment_size_mb:64", "at least 64"));
    CU_ASSERT(rejects(VENDOR_NPU, "garbage_collection_threshold:1", "between"));
    CU_ASSERT(rejects(VENDOR_NPU, "garbage_collection_threshold:nan", "between"));
    CU_ASSERT(rejects(VENDOR_NPU, "roundup_power2_divisions:3", "power of two"));
    CU_ASSERT(rejects(VENDOR_NPU, "roundup_power2_divisions:[64:8", "power of two"));
    CU_ASSERT(rejects(VENDOR_CUDA, "backend:cudaMallocAsync", "native"));
    char *others = setting_other_pairs(
        VENDOR_NPU, "page_size:1g, roundup_power2_divisions:[2:4,>:2],pinned_mem_register:True");
    CU_ASSERT_STRING_EQUAL(others, "page_size:1g,pinned_mem_register:True");
    free(others);
}

static uint64_t cached_bytes(const struct model *model)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < model->list_count; i++) {
        const struct model_block *block = model->lists[i] ? model->lists[i]->free.first : NULL;
        /* A block that is out of order, or that a search does not find, is not counted. */
        for (; block; block = block->next)
            if ((!block->next || block->size <= block->next->size) &&
                set_search(&model->lists[i]->free, block->size)->size == block->size)
                sum += block->size;
    }
    return sum;
}

static void random_requests_keep_the_books_right(void)
{
    static const char *const settings[] = {
        "",
        "expandable_segments:True",
        "max_split_size_mb:24",
        "expandable_segments:True,roundup_power2_divisions:4",
        "garbage_collection_threshold:0.3,per_process_memory_fraction:0.9",
    };
    uint64_t seed = 1, wrong = 0, failures = 0;
    for (size_t round = 0; round < 2 * MS_COUNT(settings); round++) {
        struct model model = model_of(round % 2, settings[round / 2], 300 * MIB);
        struct model_block *blocks[64] = {0};
        uint64_t used = 0;
        for (int step = 0; step < 5000; step++) {
            struct model_block **block = &blocks[unit_random(&seed) % MS_COUNT(blocks)];
            uint64_t size = 1 + (unit_random(&seed) % (90 * MIB) >> unit_random(&seed) % 12);
            if (*block) {
                used -= (*block)->size;
                model_free(&model, *block);
                *block = NULL;
            } else if ((*block = model_alloc(&model, size, (struct arena){step % 2}, 0))) {
                used += (*block)->size;
                wrong += (*block)->size < size;
            } else {
                failures++;
            }
            wrong += used + cached_bytes(&model) != model.reserved || model.reserved > 300 * MIB;
        }
        for (size_t i = 0; i < MS_COUNT(blocks); i++)
            if (blocks[i])
                model_free(&model, blocks[i]);
        model_empty_cache(&model);
        CU_ASSERT_EQUAL(model.reserved, 0);
        model_close(&model);
    }
    CU_ASSERT(!wrong && failures);
}

UNIT_MAIN("allocator model", UNIT(requests_are_padded_and_then_rounded),
          UNIT(a_list_of_divisions_leaves_the_octaves_between_its_keys_off),
          UNIT(the_segment_depends_on_the_size_class),
          UNIT(a_large_block_keeps_a_rest_of_up_to_one_mebibyte),
          UNIT(the_best_fit_comes_from_the_same_arena),
          UNIT(the_tie_rule_chooses_between_equal_blocks),
          UNIT(a_split_limit_keeps_oversize_blocks_whole),
          UNIT(without_room_oversize_blocks_go_before_the_whole_cache),
          UNIT(a_retry_releases_whole_segments_of_every_stream_but_no_private_one),
          UNIT(garbage_collection_takes_the_oldest_segments_first),
          UNIT(an_expandable_segment_grows_by_the_missing_pages),
          UNIT(torch_npu_aligns_large_blocks_in_an_expandable_segment),
          UNIT(settings_are_rejected_as_the_allocators_do),
          UNIT(random_requests_keep_the_books_right))
