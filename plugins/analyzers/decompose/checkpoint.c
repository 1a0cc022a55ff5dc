/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The peak that a pool would have if each of a model's repeated layers were checkpointed. What a
 * layer's call leaves behind, apart from its output, would be absent from the end of that call
 * until backward reaches the layer. Its input would stay for as long.
 */
#include "decompose.h"

#include <stdlib.h>

#define MIN_NORM_WIDTH 16       /* times a statistic of a norm, that its output is at least */
#define MIN_RECOMPUTED_TENTHS 9 /* of the bytes that checkpoints would drop */

struct layer_call {
    struct layer_group *group;
    const ms_name *layer;
    uint64_t bytes;
    uint64_t users;      /* its live blocks, and the pool while the call runs */
    struct kept *output; /* the block allocated last, if that is live; see is_statistic() */
    const ms_site *output_site;
    uint64_t input_bytes; /* freed, but its checkpoint would keep them */
    bool is_absent;
};

struct kept {
    struct layer_call *call; /* or NULL */
    uint64_t bytes;
};

static void release(struct layer_call *call)
{
    if (--call->users)
        return;
    call->group->input_bytes -= call->input_bytes;
    free(call);
}

static void raise_peak(struct layer_group *group, uint64_t live_bytes)
{
    group->peak_bytes =
        most(group->peak_bytes, excess(live_bytes + group->input_bytes, group->absent_bytes));
}

void find_layer(struct decompose *d, struct account *account)
{
    const ms_name *path = ms_label_find(account->labels, d->nn_module);
    if (!path || account->part != ACTIVATIONS || account->purpose->told.stage)
        return;
    const char *dot = strchr(path->text, '.');
    while (dot && !layer_number_length(dot + 1))
        dot = strchr(dot + 1, '.');
    if (!dot)
        return;
    size_t length = (size_t)(dot - path->text);
    const ms_name *list = ms_intern_bytes(d->self, path->text, length);
    struct pool_usage *in_pool = account->in_pool;
    struct layer_group *group = in_pool->groups, *end = group + in_pool->group_count;
    while (group < end && group->list != list)
        group++;
    if (group == end && in_pool->group_count == MAX_LAYER_GROUPS)
        return;
    if (group == end)
        in_pool->groups[in_pool->group_count++] =
            (struct layer_group){list, .peak_bytes = in_pool->pool->peak_bytes};
    account->group = group;
    account->layer =
        ms_intern_bytes(d->self, path->text, length + 1 + layer_number_length(dot + 1));
}

/* The layers of transformers cannot be wrapped from outside, but they have a switch. */
static const char *remedy_for(const ms_stack *stack)
{
    for (; stack; stack = stack->caller)
        if (stack->frame->file &&
            !fnmatch("*/transformers/modeling_layers.py", stack->frame->file->text, 0))
            return "Call the model's `gradient_checkpointing_enable()`.";
    return "Call each through `torch.utils.checkpoint.checkpoint()`.";
}

static void end_call(struct pool_usage *in_pool)
{
    struct layer_call *call = in_pool->call;
    if (call->output) {
        call->bytes -= call->output->bytes;
        call->output->bytes = 0;
    }
    call->is_absent = true;
    call->group->absent_bytes += call->bytes;
    call->group->ever_absent_bytes += call->bytes;
    in_pool->call = NULL;
    release(call);
}

/* A norm allocates its output first, and then a small mean and deviation. */
static bool is_statistic(const struct layer_call *call, const ms_block *block)
{
    return call->output && block->site == call->output_site &&
           block->size <= call->output->bytes / MIN_NORM_WIDTH;
}

void checkpoint_alloc(struct decompose *d, const struct account *account, const ms_block *block)
{
    struct pool_usage *in_pool = account->in_pool;
    if (in_pool->call && in_pool->call->layer != account->layer)
        end_call(in_pool);
    if (account->layer && !in_pool->call) {
        in_pool->call = ms_alloc(1, sizeof *in_pool->call);
        *in_pool->call = (struct layer_call){account->group, account->layer, .users = 1};
        account->group->remedy = account->group->remedy ?: remedy_for(block->stack);
    }
    struct layer_call *call = in_pool->call;
    if (call) {
        struct kept *kept = MS_TABLE_AT(&d->kept, block->index, struct kept);
        *kept = (struct kept){call, block->size};
        if (!is_statistic(call, block)) {
            call->output = kept;
            call->output_site = block->site;
        }
        call->bytes += block->size;
        call->users++;
    }
    for (struct layer_group *group = in_pool->groups;
         group < in_pool->groups + in_pool->group_count; group++)
        raise_peak(group, in_pool->pool->live_bytes);
}

void checkpoint_free(struct decompose *d, const struct account *account, const ms_block *block,
                     const struct scope *scope)
{
    struct kept *kept = MS_TABLE_AT(&d->kept, block->index, struct kept);
    struct layer_call *call = kept->call;
    if (!call)
        return;
    struct layer_call *next = account->in_pool->call;
    if (call->output == kept && next && next->group == call->group && next->layer != call->layer) {
        next->input_bytes += block->size;
        next->group->input_bytes += block->size;
    }
    if (call->is_absent && kept->bytes) {
        const char *phase = scope ? scope_phase(scope) : NULL;
        call->is_absent = !phase || strcmp(phase, "backward") != 0;
        call->group->absent_bytes -= call->is_absent ? kept->bytes : call->bytes;
        if (!call->is_absent) {
            /* The layer was recomputed before backward could free any of it. */
            call->group->recomputed_bytes += call->bytes;
            raise_peak(call->group, block->site->pool->live_bytes + block->size);
        }
    }
    call->bytes -= kept->bytes;
    call->output = call->output == kept ? NULL : call->output;
    kept->call = NULL;
    release(call);
}

static void drop_block(ms_block *block, void *state)
{
    struct kept *kept = MS_TABLE_AT(&((struct decompose *)state)->kept, block->index, struct kept);
    if (kept->call)
        release(kept->call);
    kept->call = NULL;
}

void checkpoint_forget(struct decompose *d, struct pool_usage *in_pool)
{
    if (in_pool->group_count)
        ms_pool_each_block(in_pool->pool, drop_block, d);
    if (in_pool->call)
        release(in_pool->call);
    in_pool->call = NULL;
}

void report_checkpoints(const struct decompose *d, const struct pool_usage *in_pool)
{
    const ms_pool *pool = in_pool->pool;
    for (const struct layer_group *group = in_pool->groups;
         group < in_pool->groups + in_pool->group_count; group++) {
        uint64_t saving = notable_saving(pool, group->peak_bytes);
        /* What backward does not use is kept by something else, and would stay. */
        if (!saving ||
            group->recomputed_bytes < group->ever_absent_bytes / 10 * MIN_RECOMPUTED_TENTHS)
            continue;
        char *layers = ms_format("%s.*", group->list->text);
        char *message = ms_format("Checkpointing each of %s would lower the peak by about %s.",
                                  layers, BYTES(saving));
        ms_report(d->self, &(ms_finding){.kind = "checkpoint",
                                         .severity = MS_ADVICE,
                                         .message = message,
                                         .pool = pool,
                                         .bytes = saving,
                                         .subject = layers,
                                         .remedy = group->remedy,
                                         .peak_saving_bytes = saving});
        free(message);
        free(layers);
    }
}
