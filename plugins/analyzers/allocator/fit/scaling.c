/* SPDX-License-Identifier: Apache-2.0 */
/* Finds each request of the largest run in the other runs, and from that how its size grows. */
#include "fit.h"

#include <memscope/align.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define MIN_ALIGNED 0.6       /* of the shorter run's requests, for runs of one program */
#define MIN_SHARED_PLACES 0.7 /* of the different places that one of two such runs allocates at */
#define MIN_EXACT 0.9         /* the same if its lines have moved; only exact growth counts then */
#define MAX_IMPLAUSIBLE 0.1   /* of the aligned requests */

/* The requests of a run. */
struct requests {
    uint32_t *codes;
    uint32_t *edited_codes;
    struct sample *samples;
    size_t count;
    size_t given; /* the first so many are from before the recording, in no useful order */
};

struct pairing {
    const struct requests *large;
    const struct requests *small;
    size_t *partners; /* for each large request, a position in the small run + 1, or 0 */
    size_t aligned;
    size_t exact; /* of those, the ones that grow by a power of N */
    size_t implausible;
    double shared_places; /* of the run in which that share is higher */
};

static struct requests requests_of(const struct run *run)
{
    const struct pool_log *log = run->log;
    struct requests requests = {ms_alloc(log->origins.count + 1, sizeof(uint32_t)),
                                ms_alloc(log->origins.count + 1, sizeof(uint32_t)),
                                ms_alloc(log->origins.count + 1, sizeof(struct sample))};
    bool rounded = MS_DEVICE_TYPE(log->device) != MS_DEVICE_CPU && !has_true_sizes(log);
    for (size_t i = 0; i < log->history.entries.count; i++) {
        const struct entry *entry = &log->history.entries.items[i];
        if (entry->kind != ENTRY_ALLOC)
            continue;
        uint64_t slack = BLOCK_GRAIN + NPU_PADDING + (entry->size > SMALL_LIMIT ? SMALL_LIMIT : 0);
        requests.given += entry->flags & ENTRY_GIVEN && requests.given == requests.count;
        requests.codes[requests.count] = log->origins.items[requests.count].code;
        requests.edited_codes[requests.count] = log->origins.items[requests.count].edited_code;
        requests.samples[requests.count++] =
            (struct sample){run->n, most(entry->requested, 1), rounded ? slack : 0};
    }
    return requests;
}

static bool scales_by_a_power(const void *context, size_t large, size_t small)
{
    const struct pairing *pairing = context;
    struct sample pair[] = {pairing->large->samples[large], pairing->small->samples[small]};
    return growth_is_power(pair, MS_COUNT(pair), NULL);
}

static bool is_plausible(const struct sample *large, const struct sample *small)
{
    double ratio = (double)large->n / (double)small->n;
    return large->size + large->slack >= small->size &&
           (double)large->size <=
               (double)small->size * ratio * ratio * ratio + (double)large->slack;
}

/* The requests between two that are aligned. They may grow in some other way, such as N - 1. */
static void align_gap(struct pairing *pairing, size_t large, size_t large_end, size_t small,
                      size_t small_end)
{
    large = most(large, pairing->large->given);
    small = most(small, pairing->small->given);
    if (large >= large_end || small >= small_end)
        return;
    size_t count;
    bool same_length = large_end - large == small_end - small;
    uint8_t *lines = ms_align(pairing->large->codes + large, large_end - large,
                              pairing->small->codes + small, small_end - small, NULL, &count);
    for (size_t i = 0; i < count; i++) {
        /* Requests of unknown origin are all equal, so only their positions can pair them. */
        if (lines[i] == MS_IN_BOTH && (pairing->large->codes[large] || same_length)) {
            pairing->aligned++;
            pairing->implausible +=
                !is_plausible(&pairing->large->samples[large], &pairing->small->samples[small]);
            pairing->partners[large] = pairing->partners[large] ?: small + 1;
        }
        large += lines[i] != MS_IN_OTHER;
        small += lines[i] != MS_IN_BASE;
    }
    free(lines);
}

static uint64_t key_of(uint32_t code, uint64_t size)
{
    return size * UINT64_C(0x9e3779b97f4a7c15) + code;
}

/* A request with no partner takes that of one from the same place and of the same size. */
static void share_partners(struct pairing *pairing)
{
    const struct requests *large = pairing->large;
    ms_map known = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < large->count; i++) {
            uint64_t key = key_of(large->codes[i], large->samples[i].size);
            if (pairing->partners[i])
                ms_map_put(&known, key, (void *)pairing->partners[i]);
            else if (pass)
                pairing->partners[i] = (size_t)ms_map_get(&known, key);
        }
    }
    ms_map_free(&known, NULL);
}

/*
 * Blocks from before the recording have no order, so their sizes pair them, each once. Equal sizes
 * go first, since most of these blocks are weights.
 */
static void pair_given(struct pairing *pairing)
{
    const struct requests *large = pairing->large, *small = pairing->small;
    ms_map unpaired = {0}; /* a position + 1, from which `next` leads to the other equal ones */
    size_t *next = ms_alloc(small->given + 1, sizeof *next);
    for (size_t i = 0; i < small->given; i++) {
        uint64_t key = key_of(small->codes[i], small->samples[i].size);
        next[i] = (size_t)ms_map_get(&unpaired, key);
        ms_map_put(&unpaired, key, (void *)(i + 1));
    }
    double scale = 1;
    for (int power = 0; power <= MAX_POWER; power++) {
        for (size_t i = 0; i < large->given; i++) {
            uint64_t size = (uint64_t)llround((double)large->samples[i].size * scale);
            uint64_t key = key_of(large->codes[i], size);
            size_t partner = pairing->partners[i] ? 0 : (size_t)ms_map_remove(&unpaired, key);
            if (!partner)
                continue;
            pairing->partners[i] = partner;
            pairing->aligned++;
            if (next[partner - 1])
                ms_map_put(&unpaired, key, (void *)next[partner - 1]);
        }
        scale *= (double)small->samples->n / (double)large->samples->n;
    }
    ms_map_free(&unpaired, NULL);
    free(next);
}

/* Two models have much of backward and the optimizer in common, but few of their stacks. */
static double shared_places(const struct requests *large, const struct requests *small)
{
    ms_map in_large = {0}, in_small = {0};
    size_t shared = 0;
    for (size_t i = 0; i < large->count; i++)
        ms_map_put(&in_large, large->codes[i], large);
    for (size_t i = 0; i < small->count; i++) {
        shared += !ms_map_get(&in_small, small->codes[i]) && ms_map_get(&in_large, small->codes[i]);
        ms_map_put(&in_small, small->codes[i], small);
    }
    double share = (double)shared / (double)most(least(in_large.count, in_small.count), 1);
    ms_map_free(&in_large, NULL);
    ms_map_free(&in_small, NULL);
    return share;
}

static struct pairing pair_up(const struct requests *large, const struct requests *small)
{
    struct pairing pairing = {large, small, ms_alloc(large->count + 1, sizeof(size_t))};
    size_t count;
    uint8_t *lines = ms_align(large->codes, large->count, small->codes, small->count,
                              &(ms_pair_filter){scales_by_a_power, &pairing}, &count);
    for (size_t i = 0, x = 0, y = 0; i < count; i++) {
        if (lines[i] == MS_IN_BOTH && x >= large->given) {
            pairing.partners[x] = y + 1;
            pairing.aligned++;
        }
        x += lines[i] != MS_IN_OTHER;
        y += lines[i] != MS_IN_BASE;
    }
    pair_given(&pairing);
    pairing.shared_places = shared_places(large, small);
    pairing.exact = pairing.aligned;
    share_partners(&pairing);
    for (size_t i = 0, x = 0, y = 0, gap_x = 0, gap_y = 0; i <= count; i++) {
        if (i == count || lines[i] == MS_IN_BOTH) {
            align_gap(&pairing, gap_x, x, gap_y, y);
            gap_x = x + 1;
            gap_y = y + 1;
        }
        x += i < count && lines[i] != MS_IN_OTHER;
        y += i < count && lines[i] != MS_IN_BASE;
    }
    share_partners(&pairing);
    free(lines);
    return pairing;
}

/* People often edit the program between two runs, if only to change N. */
static struct pairing pair_up_runs(const struct requests *large, const struct requests *small)
{
    struct pairing pairing = pair_up(large, small);
    double shorter = (double)least(large->count, small->count);
    if ((double)pairing.aligned >= MIN_EXACT * shorter &&
        pairing.shared_places >= MIN_SHARED_PLACES)
        return pairing;
    struct requests edited_large = *large, edited_small = *small;
    edited_large.codes = large->edited_codes;
    edited_small.codes = small->edited_codes;
    struct pairing edited = pair_up(&edited_large, &edited_small);
    bool better = (double)edited.exact >= MIN_EXACT * shorter;
    free(better ? pairing.partners : edited.partners);
    edited.large = large;
    edited.small = small;
    return better ? edited : pairing;
}

static char *find_refusal(const struct pairing *pairing, const struct run *large,
                          const struct run *small)
{
    size_t shorter = least(pairing->large->count, pairing->small->count);
    if ((double)pairing->aligned < MIN_ALIGNED * (double)shorter)
        return ms_format(
            "%s and %s are not runs of one program: only %zu of %zu requests correspond",
            small->path, large->path, pairing->aligned, shorter);
    if (pairing->shared_places < MIN_SHARED_PLACES)
        return ms_format(
            "%s and %s are not runs of one program: they share only %.0f%% of their stacks",
            small->path, large->path, 100 * pairing->shared_places);
    if ((double)pairing->implausible > MAX_IMPLAUSIBLE * (double)pairing->aligned)
        return ms_format("%s and %s differ in more than N: from %" PRIu64 " to %" PRIu64
                         ", %zu of %zu blocks shrink, or grow faster than N cubed",
                         small->path, large->path, small->n, large->n, pairing->implausible,
                         pairing->aligned);
    return NULL;
}

/* Workspaces grow with N. What other processes hold comes and goes, and is not extended. */
static struct growth outside_growth(const struct scaling *scaling)
{
    const struct run *runs = scaling->runs;
    double slope = (double)excess(runs[0].log->own_outside, runs[1].log->own_outside) /
                   (double)(runs[0].n - runs[1].n);
    if (scaling->run_count == MAX_RUNS && runs[1].log->own_outside < runs[2].log->own_outside)
        slope = 0;
    return (struct growth){{(double)runs[0].log->outside - slope * (double)runs[0].n, slope}};
}

void scaling_find(ms_instance *self, struct scaling *scaling)
{
    struct requests requests[MAX_RUNS] = {requests_of(scaling->runs)};
    struct pairing pairings[MAX_RUNS] = {0};
    for (size_t run = 1; run < scaling->run_count; run++) {
        ms_progress(self, "aligning the runs", run, scaling->run_count);
        requests[run] = requests_of(&scaling->runs[run]);
        pairings[run] = pair_up_runs(requests, &requests[run]);
        if (!scaling->refusal)
            scaling->refusal = find_refusal(&pairings[run], scaling->runs, &scaling->runs[run]);
    }
    bool grows = false;
    scaling->growths = ms_alloc(requests->count + 1, sizeof *scaling->growths);
    for (size_t i = 0; i < requests->count; i++) {
        struct sample samples[MAX_RUNS] = {requests->samples[i]};
        size_t count = 1;
        for (size_t run = 1; run < scaling->run_count; run++)
            if (pairings[run].partners[i])
                samples[count++] = requests[run].samples[pairings[run].partners[i] - 1];
        scaling->unaligned += count < scaling->run_count;
        scaling->growths[i] = growth_fit(samples, count);
        grows |= samples[0].size > samples[count - 1].size;
    }
    if (!scaling->refusal && !grows)
        scaling->refusal = ms_format("no block is larger in %s than in the other runs, so N makes "
                                     "no difference to them",
                                     scaling->runs->path);
    scaling->outside = outside_growth(scaling);
    for (size_t run = 0; run < scaling->run_count; run++) {
        free(requests[run].codes);
        free(requests[run].edited_codes);
        free(requests[run].samples);
        free(pairings[run].partners);
    }
}
