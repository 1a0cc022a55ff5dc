# SPDX-License-Identifier: Apache-2.0
"""Labels the memory of weights, gradients and optimizer state."""

from __future__ import annotations

import functools
import weakref
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from . import _probe
from ._tensors import addresses

feature = _probe.Feature("labelling of weights, gradients and optimizer state")

# By id, because a module may define == for itself.
_modules: weakref.WeakValueDictionary[int, torch.nn.Module] = weakref.WeakValueDictionary()


def _label(tensors: Iterable[object], role: bytes) -> None:
    found = array("Q", addresses(tensors))
    _probe.c.ms_annotate_blocks(*found.buffer_info(), b"role=" + role)


def _label_parameters(parameters: list[Any]) -> None:
    _label(parameters, b"weight")
    # Asking any other tensor for its gradient raises a warning.
    with torch._C.DisableTorchFunctionSubclass():
        gradients = [p.grad for p in parameters if isinstance(p, torch.Tensor) and p.is_leaf]
    _label(gradients, b"gradient")


def _leaves(values: Iterable[object]) -> Iterator[object]:
    for value in values:
        if isinstance(value, dict):
            yield from _leaves(value.values())
        elif isinstance(value, (list, tuple)):
            yield from _leaves(value)
        else:
            yield value


@feature
def label_parameters(optimizer: torch.optim.Optimizer) -> None:
    _label_parameters([p for group in optimizer.param_groups for p in group["params"]])


@feature
def label_state(optimizer: torch.optim.Optimizer) -> None:
    _label(_leaves(optimizer.state.values()), b"optimizer_state")


@feature
def label_modules() -> None:
    """Covers the programs that train without an optimizer."""
    modules = [reference() for reference in _modules.valuerefs()]
    _label_parameters([p for m in modules if m is not None for p in m._parameters.values()])


@feature
def _on_parameter(module: torch.nn.Module, name: str, parameter: object) -> None:
    _modules[id(module)] = module
    _label([parameter], b"weight")


@feature
def _on_new_memory(module: torch.nn.Module) -> None:
    parameters = vars(module).get("_parameters")
    if parameters:
        _modules[id(module)] = module
        _label(parameters.values(), b"weight")


def _relabel_after(name: str) -> None:
    method = getattr(torch.nn.Module, name)

    @functools.wraps(method)
    def relabelling(self: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        _on_new_memory(self)
        return result

    setattr(torch.nn.Module, name, relabelling)


@feature
def install() -> None:
    """A forward hook would be simpler, but PyTorch runs and compiles hooked modules differently."""
    torch.nn.modules.module.register_module_parameter_registration_hook(_on_parameter)
    _relabel_after("_apply")  # to(), cuda(), half()
    _relabel_after("__setstate__")  # deepcopy(), torch.load()
