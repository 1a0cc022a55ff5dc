/* SPDX-License-Identifier: Apache-2.0 */
#include "simulate.h"

#include <stdlib.h>
#include <string.h>

struct player {
    struct model model;
    const struct simulation *simulation;
    struct outcome outcome;
    struct live_block {
        struct model_block *block;
        uint64_t size;
        bool may_hide_rest;
    } * slots;
    uint64_t used;
    uint64_t allocated;
    uint64_t hidden_rests;
    ms_map split_sizes; /* of blocks that were cut from larger ones, and so true requests */
    /* Given segments, by address. Each stays idle until a block shows which list it is of. */
    MS_ARRAY(const struct entry *) unused;
    bool cache_emptied; /* and nothing has happened since */
};

static size_t first_ending_after(const struct player *player, uint64_t address)
{
    size_t low = 0, high = player->unused.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (player->unused.items[middle]->address + player->unused.items[middle]->size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_unused(struct player *player, const struct entry *segment)
{
    if (!player->model.idle)
        player->unused.count = 0;
    size_t position = first_ending_after(player, segment->address);
    (void)MS_ARRAY_PUSH(player->unused);
    const struct entry **at = &player->unused.items[position];
    memmove(at + 1, at, (player->unused.count - 1 - position) * sizeof(struct entry *));
    *at = segment;
    model_change_idle(&player->model, (int64_t)segment->size);
}

/* Removes and returns an unused segment that overlaps the entry, or NULL. */
static const struct entry *take_unused(struct player *player, const struct entry *entry)
{
    if (!player->model.idle)
        player->unused.count = 0; /* the cache was emptied */
    size_t position = first_ending_after(player, entry->address);
    if (position == player->unused.count ||
        player->unused.items[position]->address >= entry->address + entry->size)
        return NULL;
    const struct entry **at = &player->unused.items[position], *segment = *at;
    memmove(at, at + 1, (--player->unused.count - position) * sizeof(struct entry *));
    model_change_idle(&player->model, -(int64_t)segment->size);
    return segment;
}

/* A large block that was not split may be up to SMALL_LIMIT larger than its request. */
static void count_rest(struct player *player, struct live_block *live)
{
    const struct model_block *after = live->block->after;
    if (after && after->state == BLOCK_FREE)
        ms_map_put(&player->split_sizes, live->size, player);
    live->may_hide_rest = !ms_map_get(&player->split_sizes, live->size);
    player->hidden_rests += live->may_hide_rest ? SMALL_LIMIT : 0;
    player->outcome.hidden_rests = most(player->outcome.hidden_rests, player->hidden_rests);
}

static bool play_alloc(struct player *player, const struct entry *entry)
{
    struct model *model = &player->model;
    bool checking = player->simulation->mode == SIMULATE_CHECK;
    uint64_t size = model_round(&model->rules, entry->requested);
    struct model_block *block = NULL;
    for (const struct entry *segment; model->idle && (segment = take_unused(player, entry));)
        model_put_segment(model, arena_of(entry), size <= SMALL_LIMIT, segment->address,
                          segment->size);
    if (checking && entry->flags & ENTRY_GIVEN)
        block = model_put_block(model, arena_of(entry), entry->address, most(size, entry->size));
    if (!block) {
        block =
            model_alloc(model, entry->requested, arena_of(entry), checking ? entry->address : 0);
        player->outcome.tested += checking;
    }
    if (!block)
        return false;
    player->slots[entry->slot] = (struct live_block){block, size};
    if (player->simulation->counts_rests && size > SMALL_LIMIT)
        count_rest(player, &player->slots[entry->slot]);
    player->allocated += block->size;
    player->outcome.peak_allocated = most(player->outcome.peak_allocated, player->allocated);
    player->used += size;
    player->outcome.peak_used = most(player->outcome.peak_used, player->used);
    return !checking || block->address == entry->address ||
           ++player->outcome.misplaced != player->simulation->max_misplaced;
}

/* The program never held the block, so it is freed at once. */
static bool play_failure(struct player *player, const struct entry *entry)
{
    struct model *model = &player->model;
    enum simulation_mode mode = player->simulation->mode;
    if (mode == SIMULATE_SERVED)
        return true;
    uint64_t room = model->rules.room, requested = excess(entry->size, model->rules.padding);
    if (mode == SIMULATE_CHECK)
        model->rules.room = entry->requested;
    struct model_block *block = model_alloc(model, requested, arena_of(entry), 0);
    model->rules.room = room;
    player->outcome.failures++;
    if (block) {
        player->outcome.peak_used =
            most(player->outcome.peak_used, player->used + model_round(&model->rules, requested));
        player->outcome.failures_missed++;
        model_free(model, block);
    }
    return block || mode == SIMULATE_CHECK;
}

static void play_release(struct player *player, const struct entry *entry)
{
    bool checking = player->simulation->mode == SIMULATE_CHECK;
    if (player->cache_emptied || (entry->flags & ENTRY_FORCED && !checking))
        return;
    if (checking && entry->flags & (ENTRY_FORCED | ENTRY_GIVEN) && entry->size &&
        (take_unused(player, entry) ||
         model_drop_segment(&player->model, entry->address, entry->size)))
        return;
    model_empty_cache(&player->model);
    player->cache_emptied = true;
}

static bool play(struct player *player, const struct entry *entry)
{
    switch (entry->kind) {
    case ENTRY_ALLOC:
        player->cache_emptied = false;
        return play_alloc(player, entry);
    case ENTRY_FREE:
        player->cache_emptied = false;
        player->hidden_rests -= player->slots[entry->slot].may_hide_rest ? SMALL_LIMIT : 0;
        player->allocated -= player->slots[entry->slot].block->size;
        player->used -= player->slots[entry->slot].size;
        model_free(&player->model, player->slots[entry->slot].block);
        break;
    case ENTRY_FAILURE:
        player->cache_emptied = false;
        return play_failure(player, entry);
    case ENTRY_SEGMENT:
        if (player->simulation->mode == SIMULATE_CHECK &&
            (entry->flags & (ENTRY_GIVEN | ENTRY_AT_START)) == ENTRY_GIVEN)
            add_unused(player, entry);
        break;
    case ENTRY_RELEASE:
        play_release(player, entry);
        break;
    default:
        break;
    }
    return true;
}

void note_progress(ms_instance *self)
{
    if (self)
        ms_progress(self, "modelling the allocator", 0, 0);
}

struct outcome simulate(ms_instance *self, const struct history *history,
                        const struct simulation *simulation)
{
    struct player player = {{simulation->rules}, simulation, {.passed = true}};
    player.slots = ms_alloc(history->slot_count + 1, sizeof *player.slots);
    size_t count = history->entries.count;
    for (size_t i = 0; simulation->mode == SIMULATE_CHECK && i < count; i++)
        if (history->entries.items[i].flags & ENTRY_AT_START)
            add_unused(&player, &history->entries.items[i]);
    for (size_t point = 0, i = 0; point < CURVE_POINTS && player.outcome.passed; point++) {
        note_progress(self);
        player.model.peak_reserved = player.model.reserved;
        for (size_t end = count * (point + 1) / CURVE_POINTS; i < end && player.outcome.passed; i++)
            player.outcome.passed = play(&player, &history->entries.items[i]);
        player.outcome.peak_reserved =
            most(player.outcome.peak_reserved, player.model.peak_reserved);
        if (simulation->curve)
            simulation->curve[point] = player.model.peak_reserved;
    }
    player.outcome.retries = player.model.retries;
    model_close(&player.model);
    ms_map_free(&player.split_sizes, NULL);
    free(player.slots);
    free(player.unused.items);
    return player.outcome;
}

uint64_t least_room(ms_instance *self, const struct history *history, struct simulation simulation,
                    uint64_t *retries)
{
    simulation.rules.room = NO_LIMIT;
    struct outcome unlimited = simulate(self, history, &simulation);
    uint64_t failing = excess(unlimited.peak_used, 1) / SMALL_SEGMENT;
    uint64_t passing = (unlimited.peak_reserved + SMALL_SEGMENT - 1) / SMALL_SEGMENT;
    *retries = 0;
    while (failing + 1 < passing) {
        uint64_t middle = (failing + passing) / 2;
        simulation.rules.room = middle * SMALL_SEGMENT;
        struct outcome outcome = simulate(self, history, &simulation);
        *(outcome.passed ? &passing : &failing) = middle;
        *retries = outcome.passed ? outcome.retries : *retries;
    }
    return passing * SMALL_SEGMENT;
}
