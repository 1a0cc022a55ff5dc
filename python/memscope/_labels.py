# SPDX-License-Identifier: Apache-2.0
"""Labels the memory of weights, gradients and optimizer state."""

from __future__ import annotations

import functools
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from . import _modules, _probe
from ._tensors import blocks

feature = _probe.Feature("labelling of weights, gradients and optimizer state")


def _label(tensors: Iterable[tuple[object, str]], role: str) -> None:
    """Each tensor comes with its module's path. A flat buffer of many belongs to no one module."""
    pairs = array("Q")
    with torch._C.DisableTorchFunction():
        for tensor, path in tensors:
            for address, is_whole in blocks(tensor):
                pairs.extend((address, _modules.labels_key(path if is_whole else "", role)))
    _probe.c.ms_annotate_pairs(*pairs.buffer_info())


def _parameters(modules: Iterable[torch.nn.Module]) -> dict[int, tuple[Any, str]]:
    """By id, each with the first module that holds it."""
    found: dict[int, tuple[Any, str]] = {}
    for module in modules:
        own = vars(module).get("_parameters")
        for parameter in own.values() if own else ():
            found.setdefault(id(parameter), (parameter, _modules.path_of(module)))
    return found


def _with_paths(parameters: Iterable[object]) -> list[tuple[Any, str]]:
    known = _parameters(_modules.living())
    return [known.get(id(parameter), (parameter, "")) for parameter in parameters]


def _label_parameters(parameters: list[tuple[Any, str]]) -> None:
    _label(parameters, "weight")
    # Asking any other tensor for its gradient raises a warning.
    with torch._C.DisableTorchFunctionSubclass():
        leaves = [(p, path) for p, path in parameters if isinstance(p, torch.Tensor) and p.is_leaf]
        gradients = [(p.grad, path) for p, path in leaves]
    _label(gradients, "gradient")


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
    _label_parameters(_with_paths(p for group in optimizer.param_groups for p in group["params"]))


@feature
def label_state(optimizer: torch.optim.Optimizer) -> None:
    states = zip(optimizer.state.values(), _with_paths(optimizer.state))
    tensors = [(leaf, path) for state, (_, path) in states for leaf in _leaves([state])]
    _label(tensors, "optimizer_state")


@feature
def label_modules() -> None:
    """Covers the programs that train without an optimizer."""
    _label_parameters(list(_parameters(_modules.living()).values()))


@feature
def _on_parameter(module: torch.nn.Module, name: str, parameter: object) -> None:
    _label([(parameter, _modules.path_of(module))], "weight")


@feature
def _on_child(module: torch.nn.Module, name: str, child: object) -> None:
    _label(_parameters(_modules.adopt(module, name, child)).values(), "weight")


@feature
def _on_new_memory(module: torch.nn.Module) -> None:
    _label(_parameters([module, *_modules.adopt_children(module)]).values(), "weight")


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
    torch.nn.modules.module.register_module_module_registration_hook(_on_child)
    _modules.install()
    _relabel_after("_apply")  # to(), cuda(), half()
    _relabel_after("__setstate__")  # deepcopy(), torch.load()
