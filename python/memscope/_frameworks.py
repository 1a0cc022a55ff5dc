# SPDX-License-Identifier: Apache-2.0
"""msMemScope's ready-made hooks for frameworks."""

from __future__ import annotations

import inspect
import sys
import warnings
from types import ModuleType
from typing import Any, NamedTuple

from . import _probe
from ._context import Context
from ._snapshot import take_snapshot

# The decompose analyzer knows these by their frames, so nothing is patched for them.
_DECOMPOSED = [("vllm_ascend", "worker"), ("pytorch", "fsdp1"), ("pytorch", "fsdp2")]

# For each module, the functions that get a snapshot before and after.
_SNAPSHOTS = {
    ("vllm_ascend", "worker"): {
        "vllm_ascend.worker.model_runner_v1": """NPUModelRunner.load_model
            NPUModelRunner.profile_run NPUModelRunner.initialize_kv_cache
            NPUModelRunner.capture_model NPUModelRunner.execute_model""",
        "vllm_ascend.worker.worker": "NPUWorker.compile_or_warm_up_model",
    },
    ("verl", "TaskRunner"): {
        "verl.trainer.main_ppo": """TaskRunner.run TaskRunner.add_actor_rollout_worker
            TaskRunner.add_critic_worker TaskRunner.add_ref_policy_worker
            TaskRunner.add_reward_model_worker""",
    },
    ("mindspeed_llm", "training"): {
        "megatron.core.optimizer": "get_megatron_optimizer",
        "megatron.core.optimizer.distrib_optimizer": "DistributedOptimizer.step_with_ready_grads",
        "megatron.core.optimizer.optimizer": """MegatronOptimizer.step MixedPrecisionOptimizer.step
            Float16OptimizerWithFloat16Params.step FP32Optimizer.step ChainedOptimizer.step""",
        "megatron.core.pipeline_parallel.schedules": "backward_step",
        "megatron.core.tensor_parallel.cross_entropy": "vocab_parallel_cross_entropy",
        "megatron.training.training": "get_model setup_model_and_optimizer",
        "mindspeed_llm.core.models.gpt.gpt_model": """GPTModel.forward
            GPTModel.compute_language_model_loss""",
        "mindspeed_llm.core.pipeline_parallel.dualpipe.gpt_model": "gpt_model_backward",
        "mindspeed_llm.core.transformer.attention": "SelfAttention.forward",
        "mindspeed_llm.core.transformer.mlp": "MLP.forward",
        "mindspeed_llm.core.transformer.moe.moe_layer": "MoELayer.forward",
        "mindspeed_llm.core.transformer.moe.router": "TopKRouter.forward",
        "mindspeed_llm.core.transformer.transformer_block": "TransformerBlock.forward",
        "mindspeed_llm.core.transformer.transformer_layer": "TransformerLayer.forward",
        "mindspeed_llm.training.training": "train train_step",
    },
}


class _Patch(NamedTuple):
    owner: Any
    name: str
    original: Any  # None if the owner only inherits it
    wrapper: Any


# By module: the functions to wrap, whether or not it has been imported.
_wanted: dict[str, str] = {}
_patches: list[_Patch] = []


class _Snapshots(Context):
    def __init__(self, module: str, name: str) -> None:
        self.module, self.name = module, name

    def _take(self, edge: str) -> None:
        if self.module in _wanted:  # a caller may keep the wrapper after the clean-up
            take_snapshot(None, f"{self.module}@{self.name}@{edge}")

    def _begin(self) -> None:
        self._take("Start")

    def _end(self) -> None:
        self._take("End")


@_probe.Feature("snapshots around a framework's functions")
def _wrap_functions(module: ModuleType) -> None:
    missing = []
    for path in _wanted.get(module.__name__, "").split():
        class_name, _, name = path.rpartition(".")
        owner = vars(module).get(class_name) if class_name else module
        function = inspect.getattr_static(owner, name, None)
        if not inspect.isfunction(function):
            missing.append(path)
        elif not any(function is patch.wrapper for patch in _patches):
            wrapper = _Snapshots(module.__name__, f"{class_name}@{name}")(function)
            _patches.append(_Patch(owner, name, vars(owner).get(name), wrapper))
            setattr(owner, name, wrapper)
    if missing:
        text = f"no snapshots of {', '.join(missing)}, which this {module.__name__} lacks"
        _probe.notice(text)


def _add_snapshots(functions: dict[str, str]) -> None:
    _wanted.update(functions)
    finder = sys.modules.get("_memscope_finder")
    for name in functions:
        if name in sys.modules:
            _wrap_functions(sys.modules[name])
        elif finder:
            finder.after_import[name] = _wrap_functions
        else:
            text = "under python -E, -I or -S, import a framework before init_framework_hooks()"
            _probe.notice(text)


def init_framework_hooks(framework: str, version: str, component: str, hook_type: str) -> None:
    """Turns on `decompose`, or takes a `snapshot` around a framework's main functions.

    Any version will do. A choice that is not known gives a warning, and the job goes on.
    """
    known = [(*part, "decompose") for part in _DECOMPOSED]
    known += [(*part, "snapshot") for part in _SNAPSHOTS]
    if (framework, component, hook_type) not in known:
        choices = ", ".join("/".join(choice) for choice in known)
        asked = f"{framework}/{component}/{hook_type}"
        warnings.warn(f"memscope has no hooks for {asked}; it has {choices}", stacklevel=2)
    elif _probe.ready():
        if hook_type == "snapshot":
            _add_snapshots(_SNAPSHOTS[framework, component])
        else:
            _probe.request("decompose")


def cleanup_framework_hooks() -> None:
    """Puts back the functions that init_framework_hooks() has wrapped."""
    _wanted.clear()
    while _patches:
        owner, name, original, wrapper = _patches.pop()
        if vars(owner).get(name) is not wrapper:  # another patch lies on top of ours
            continue
        if original is None:
            delattr(owner, name)
        else:
            setattr(owner, name, original)
