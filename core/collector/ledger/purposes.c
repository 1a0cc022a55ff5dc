/* SPDX-License-Identifier: Apache-2.0 */
/* What the frames of well-known frameworks say about the memory that is allocated under them. */
#include "ledger/ledger.h"

#include <fnmatch.h>
#include <string.h>

struct pattern {
    const char *file; /* both are shell patterns */
    const char *function;
    ms_purpose purpose;
    bool only_innermost; /* the Python functions that it calls allocate for other purposes */
};

#define ANY_FILE "*"
#define GATHERED .use = "model@weight@gathered"
#define SHARD .use = "model@weight@shard"
#define MASTER_COPY .use = "model@optimizer_state@master_weight"
#define BUFFERS .use = "model@param_and_grad_buffers"
#define BUCKETS .use = "communication@buckets"
#define COMMUNICATION .use = "communication"
#define KV_CACHE .use = "kv_cache"
#define GRAPHS .use = "graphs"
#define DATA .use = "data_loading"
#define EVALUATION .stage = "evaluation"
#define FORWARD .pass = "forward"

/* The first that matches a frame counts. doc/peak.md lists the frameworks' versions. */
/* clang-format off */
static const struct pattern patterns[] = {
    {"*module.py", "*_call_impl", {FORWARD}},
    {"*/torch/autograd/__init__.py", "backward", {.pass = "backward"}},
    {"*/torch/autograd/__init__.py", "grad", {.pass = "backward"}},
    {"*/torch/optim/optimizer.py", "wrapper", {.pass = "optimizer"}},
    {"*/torch/nn/parallel/distributed.py", "_ddp_init_helper", {BUCKETS}},
    /* It builds the buckets anew after the first step, and also moves the inputs to the device. */
    {"*/torch/nn/parallel/distributed.py", "_pre_forward", {BUCKETS}, .only_innermost = true},
    {"*/torch/distributed/distributed_c10d.py", "*", {COMMUNICATION}},
    {"*/fsdp/_flat_param.py", "shard", {SHARD}},
    {"*/fsdp/_flat_param.py", "_alloc_padded_unsharded_flat_param", {GATHERED}},
    {"*/fsdp/_runtime_utils.py", "_reduce_grad", {COMMUNICATION}},
    {"*/_fsdp_param.py", "_init_sharded_param", {SHARD}},
    {"*/_fsdp_param.py", "init_all_gather_outputs", {GATHERED}},
    {"*/_fsdp_param.py", "alloc_all_gather_outputs", {GATHERED}},
    {"*/_fsdp_collectives.py", "foreach_all_gather", {COMMUNICATION}},
    {"*/_fsdp_collectives.py", "foreach_reduce", {COMMUNICATION}},
    {"*/torch/utils/data/dataloader.py", "_next_data", {DATA}},
    {"*/torch/utils/data/_utils/worker.py", "_worker_loop", {DATA}},
    {"*/torch/utils/data/_utils/pin_memory.py", "_pin_memory_loop", {DATA}},
    {"*/torch/_dynamo/convert_frame.py", "_compile", {.use = "compilation"}},
    {"*/torch/fx/_lazy_graph_module.py", "real_recompile", {.use = "compilation"}},
    {"*/torch/_inductor/compile_fx.py", "compile_fx*", {.use = "compilation"}},
    {"*/torch/_inductor/cudagraph_trees.py", "_record", {GRAPHS}},
    {"*/graphs.py", "make_graphed_callables", {GRAPHS}},

    {"*/transformers/cache_utils.py", "*", {KV_CACHE}},
    {"*/transformers/trainer_pt_utils.py", "torch_pad_and_concatenate", {.use = "evaluation@outputs"}},
    {"*/transformers/trainer.py", "evaluation_loop", {EVALUATION}},
    {"*/transformers/trainer.py", "compute_loss", {FORWARD}},
    {"*/transformers/trainer.py", "get_batch_samples", {DATA}},
    {"*/transformers/trainer.py", "_save_checkpoint", {.stage = "saving"}},
    {"*/transformers/generation/utils.py", "generate", {.stage = "generation"}},

    /* Lightning runs the whole step inside the optimizer's, as its closure. */
    {"*lightning*/strategies/strategy.py", "training_step", {FORWARD}},
    {"*lightning*/loops/evaluation_loop.py", "run", {EVALUATION}},
    {"*lightning*/loops/prediction_loop.py", "run", {.stage = "prediction"}},

    {"*/deepspeed/runtime/zero/partition_parameters.py", "_all*gather*", {GATHERED}},
    {"*/deepspeed/runtime/zero/partition_parameters.py", "all_gather_coalesced", {GATHERED}},
    {"*/deepspeed/runtime/zero/partition_parameters.py", "_partition_param", {SHARD}},
    {"*/deepspeed/runtime/zero/stage3.py", "_create_fp16_partitions_*", {SHARD}},
    {"*/deepspeed/runtime/zero/stage3.py", "_create_fp32_partitions", {MASTER_COPY}},
    {"*/deepspeed/runtime/zero/stage3.py", "__avg_scatter_*", {COMMUNICATION}},
    {"*/deepspeed/runtime/zero/stage*.py", "allreduce_bucket", {COMMUNICATION}},
    {"*/deepspeed/runtime/zero/stage_1_and_2.py", "setup_buckets", {BUCKETS}},

    {"*/megatron/core/distributed/param_and_grad_buffer.py", "__init__", {BUFFERS}},
    {"*/megatron/core/optimizer/distrib_optimizer.py", "_build_model_and_main_param_groups", {MASTER_COPY}},
    {"*/megatron/core/pipeline_parallel/p2p_communication.py", "_communicate", {COMMUNICATION}},
    {"*/megatron/core/pipeline_parallel/schedules.py", "forward_step", {FORWARD}},
    {"*/megatron/core/transformer/cuda_graphs.py", "create_cudagraphs", {GRAPHS}},
    {"*/megatron/training/training.py", "evaluate", {EVALUATION}},
    {"*/megatron/training/checkpointing.py", "save_checkpoint", {.stage = "saving"}},
    {"*/mindspeed/*", "*param_and_grad_buffer_init*", {BUFFERS}},
    {"*/mindspeed/*/comm_utils.py", "async_*", {COMMUNICATION}},

    /* vllm and vllm_ascend */
    {"*/vllm*/worker/*", "initialize_kv_cache*", {KV_CACHE}},
    {"*/vllm*/worker/*", "_allocate_kv_cache*", {KV_CACHE}},
    {"*/vllm*/worker/*", "load_model", {.use = "model@weight"}},
    {"*/vllm*/worker/*", "capture_model", {GRAPHS}},
    {"*/vllm*/worker/*", "*init_worker_distributed_environment", {COMMUNICATION}},
    {"*/vllm*/worker/*", "profile_run", {.stage = "profiling", FORWARD}},
    {"*/vllm*/worker/*", "execute_model", {FORWARD}},

    {"*/verl/workers/*", "generate_sequences", {.stage = "rollout"}},
    {"*/verl/workers/*", "compute_*log_prob", {.stage = "log_prob"}},
    {"*/verl/workers/*", "update_weights", {.stage = "weight_sync"}},
    {"*/verl/trainer/*", "_validate", {EVALUATION}},

    /* Names that say the same in any program. Only these apply to native frames. */
    {ANY_FILE, "*alloc*_kv_cache*", {KV_CACHE}},
    {ANY_FILE, "init*_kv_cache*", {KV_CACHE}},
    {ANY_FILE, "capture_*graphs", {GRAPHS}},
};
/* clang-format on */

enum { UNKNOWN, NO_PATTERN, FIRST_PATTERN };
_Static_assert(MS_COUNT(patterns) + FIRST_PATTERN <= UINT8_MAX, "a frame keeps one byte");

static uint8_t find_pattern(const ms_frame *frame)
{
    for (size_t at = 0; frame->function && frame->file && at < MS_COUNT(patterns); at++)
        if ((frame->flags & MS_FRAME_PYTHON || !strcmp(patterns[at].file, ANY_FILE)) &&
            !fnmatch(patterns[at].function, frame->function->text, 0) &&
            !fnmatch(patterns[at].file, frame->file->text, 0))
            return (uint8_t)(at + FIRST_PATTERN);
    return NO_PATTERN;
}

ms_purpose ms_stack_purpose(ms_instance *self, const ms_stack *stack)
{
    ms_purpose found = {0};
    for (size_t depth = 0; stack; stack = stack->caller) {
        bool is_python = stack->frame->flags & MS_FRAME_PYTHON;
        if (!is_python && stack->frame->flags & MS_FRAME_LIBRARY)
            continue;
        uint8_t *known =
            MS_TABLE_AT(&self->ledger->interned.purposes, stack->frame->index, uint8_t);
        if (*known == UNKNOWN)
            *known = find_pattern(stack->frame);
        depth += is_python;
        if (*known == NO_PATTERN || (patterns[*known - FIRST_PATTERN].only_innermost && depth > 1))
            continue;
        ms_purpose matched = patterns[*known - FIRST_PATTERN].purpose;
        found = (ms_purpose){found.use ?: matched.use, found.stage ?: matched.stage,
                             found.pass ?: matched.pass};
    }
    return found;
}
