/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The peak that a pool would have under a library's setting. Such memory is allocated inside the
 * library, so its line is nothing that the user could change.
 */
#include "decompose.h"

#include <stdlib.h>

#define MAX_LEVELS (1 << 20)

void find_setting(struct decompose *d, struct account *account)
{
    struct settings *settings = &account->in_pool->settings;
    const char *role = account_role(d, account);
    const char *use = account->purpose->given_by_user ? NULL : account->purpose->told.use;
    if (!account->in_pool->holds_tensors)
        return;
    if (role && !use && !strcmp(role, "gradient")) {
        account->total = &settings->gradient_bytes;
    } else if (!role && use && !strcmp(use, "communication@buckets")) {
        account->total = &settings->bucket_bytes;
        settings->view_peak = settings->view_peak ?: account->in_pool->pool->peak_bytes;
    } else if (!role && use && !strcmp(use, "evaluation@outputs")) {
        account->total = &settings->output_bytes;
        settings->preprocessed_peak =
            settings->preprocessed_peak ?: account->in_pool->pool->peak_bytes;
    }
    settings->is_followed = settings->view_peak || settings->preprocessed_peak;
}

/* The peak if gradients were views of DDP's buckets, with all that is known by now. */
static uint64_t peak_with_views(const struct settings *settings)
{
    uint64_t peak = settings->view_peak, found = 0;
    for (size_t at = 0; at < settings->levels.count; at++) {
        const struct level *level = &settings->levels.items[at];
        found += level->found_bytes;
        uint64_t gradients = level->gradient_bytes + (found - level->found_before);
        peak = most(peak, excess(level->bytes, least(gradients, level->bucket_bytes)));
    }
    return peak;
}

static void settle(struct settings *settings)
{
    settings->view_peak = peak_with_views(settings);
    settings->levels.count = 0;
    settings->found_bytes = 0;
}

void settings_alloc(const struct account *account, const ms_block *block)
{
    struct settings *settings = &account->in_pool->settings;
    uint64_t bytes = account->in_pool->pool->live_bytes;
    if (settings->preprocessed_peak)
        settings->preprocessed_peak =
            most(settings->preprocessed_peak, excess(bytes, settings->output_bytes));
    if (settings->view_peak && bytes > settings->view_peak)
        *MS_ARRAY_PUSH(settings->levels) =
            (struct level){block->id, bytes, settings->gradient_bytes, settings->bucket_bytes,
                           settings->found_bytes};
    if (account->part == ACTIVATIONS || settings->levels.count == MAX_LEVELS) {
        settle(settings);
        settings->settled_block_id = block->id;
    }
}

/*
 * A gradient is labelled only at the optimizer's step, and DDP would have replaced it soon after it
 * was made. Not so one from an earlier backward pass, which may have run under no_sync().
 */
void settings_relabel(const struct account *from, const struct account *to, const ms_block *block)
{
    struct settings *settings = &to->in_pool->settings;
    if (to->total != &settings->gradient_bytes || from->total == to->total ||
        block->id <= settings->settled_block_id)
        return;
    size_t low = 0, high = settings->levels.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (settings->levels.items[middle].block_id > block->id)
            high = middle;
        else
            low = middle + 1;
    }
    if (low == settings->levels.count)
        return;
    settings->levels.items[low].found_bytes += block->size;
    settings->found_bytes += block->size;
}

void settings_end(struct settings *settings)
{
    settle(settings);
    free(settings->levels.items);
    memset(&settings->levels, 0, sizeof settings->levels);
}

/* DeepSpeed has buckets too. */
static bool runs_ddp(const ms_pool *pool)
{
    for (const ms_site *site = pool->sites; site; site = site->next)
        if (site->stack && site->stack->frame->file &&
            !fnmatch("*/torch/nn/parallel/distributed.py", site->stack->frame->file->text, 0))
            return true;
    return false;
}

static void report_setting(const struct decompose *d, const ms_pool *pool, uint64_t peak,
                           const char *setting, const char *change)
{
    uint64_t saving = notable_saving(pool, peak);
    if (!peak || !saving)
        return;
    char *message = ms_format("%s would lower the peak by about %s.", change, BYTES(saving));
    struct details details = {0};
    detail_text(&details, "setting", setting);
    report_with(d->self,
                (ms_finding){.kind = "library_setting",
                             .severity = MS_ADVICE,
                             .message = message,
                             .pool = pool,
                             .bytes = saving,
                             .subject = setting,
                             .peak_saving_bytes = saving},
                &details);
    free(message);
}

void report_settings(const struct decompose *d, const struct pool_usage *in_pool)
{
    const struct settings *settings = &in_pool->settings;
    report_setting(d, in_pool->pool, settings->preprocessed_peak, "preprocess_logits_for_metrics",
                   "The Trainer keeps the outputs of all evaluation batches. Giving it a "
                   "`preprocess_logits_for_metrics` that returns little, such as an argmax,");
    if (settings->view_peak && runs_ddp(in_pool->pool))
        report_setting(d, in_pool->pool, peak_with_views(settings), "gradient_as_bucket_view",
                       "DDP's buckets are a second copy of the gradients. Passing it "
                       "`gradient_as_bucket_view=True`");
}
