# SPDX-License-Identifier: Apache-2.0
"""Marks a step at each optimizer step, and labels what the optimizer holds."""

from __future__ import annotations

import functools
import sys
import threading
from types import FrameType
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from . import _labels, _operators, _probe

feature = _probe.Feature("marking of optimizer steps")

# The optimizers that have stepped in this iteration, each known by its first parameter.
_stepped: set[int] = set()
_thread = threading.local()
_hooked = False
_STEP_WRAPPER = Optimizer.profile_hook_step(lambda: None).__code__


def _is_nested() -> bool:
    """Whether this step is part of another, as with ZeRO or a call of super().step()."""
    frame: FrameType | None = sys._getframe()
    wrappers = 0
    while frame:
        wrappers += frame.f_code is _STEP_WRAPPER
        frame = frame.f_back
    return wrappers > 1


def _opens_iteration(optimizer: Optimizer) -> bool:
    key = next((id(p) for group in optimizer.param_groups for p in group["params"]), 0)
    opens = not _stepped or key in _stepped
    if opens:
        _stepped.clear()
    _stepped.add(key)
    return opens


@feature
def _before_step(optimizer: Optimizer, args: object, kwargs: object) -> None:
    _labels.label_parameters(optimizer)
    # A step that raised has left its phase open.
    if not getattr(_thread, "in_phase", False):
        _thread.in_phase = True
        _probe.c.ms_annotate_scope_begin(b"phase", b"optimizer")


@feature
def _after_step(optimizer: Optimizer, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
    if len(args) > 1 or kwargs:  # a closure has made the gradients since
        _labels.label_parameters(optimizer)
    _labels.label_state(optimizer)
    if _is_nested():
        return
    if getattr(_thread, "in_phase", False):
        _thread.in_phase = False
        _probe.c.ms_annotate_scope_end()
    if _opens_iteration(optimizer):
        _probe.c.ms_probe_step(_probe.STEP_GUESSED, _probe.STEP_NEXT)
        _operators.describe_late_operators()


@feature
def _on_optimizer() -> None:
    global _hooked
    _stepped.clear()  # one that is made later starts a new stage of the job
    if not _hooked:
        _hooked = True
        # Under torch.compile the hooks still run, untraced. A step breaks the graph in any case.
        register_optimizer_step_pre_hook(torch._disable_dynamo(_before_step))
        register_optimizer_step_post_hook(torch._disable_dynamo(_after_step))
        _probe.c.ms_probe_step(_probe.STEP_GUESSED, _probe.STEP_FIRST)


@feature
def install() -> None:
    prepare = Optimizer._patch_step_function  # each optimizer calls it when it is made or loaded

    @functools.wraps(prepare)
    def prepare_and_hook(self: Optimizer, *args: Any) -> None:
        prepare(self, *args)
        _on_optimizer()

    Optimizer._patch_step_function = prepare_and_hook
