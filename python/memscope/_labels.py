# SPDX-License-Identifier: Apache-2.0
"""Labels the memory of weights, gradients and optimizer state."""

from __future__ import annotations

import functools
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, compress, repeat
from operator import attrgetter, is_not
from typing import Any

import torch

from . import _modules, _probe
from ._tensors import blocks, is_most_of_block, plain_addresses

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


class _Batch:
    """The tensors that some parameters have in one role. Most steps find them where they were."""

    def __init__(self, role: str, owners: tuple[int, ...], counts: tuple[int, ...] = ()) -> None:
        """`owners` are the ids of the parameters, and each has one tensor or else `counts`."""
        known = _parameters(_modules.living())
        paths = [known[owner][1] if owner in known else "" for owner in owners]
        self.role = role
        self.paths = [path for path, count in zip(paths, counts or repeat(1)) for _ in range(count)]
        # Each is replaced as a whole, because threads may share a batch.
        self.keys_by_offsets: tuple[list[int], array[int]] = ([], array("Q"))
        self.pairs_by_addresses: tuple[list[int], array[int]] = ([], array("Q"))

    def keys(self, tensors: list[Any]) -> array[int]:
        """Asking for the size of a block is slow, and new gradients have the old ones' layout."""
        last_offsets, keys = self.keys_by_offsets
        offsets = list(map(torch.Tensor.storage_offset, tensors))
        if offsets != last_offsets:
            paths = (path if is_most_of_block(t) else "" for t, path in zip(tensors, self.paths))
            keys = array("Q", [_modules.labels_key(path, self.role) for path in paths])
            self.keys_by_offsets = offsets, keys
        return keys

    def label(self, tensors: list[Any]) -> bool:
        """False, with nothing labelled, unless all are plain tensors."""
        last_addresses, pairs = self.pairs_by_addresses
        addresses = plain_addresses(tensors)
        if addresses is None:
            return False
        if addresses != last_addresses:
            keys = self.keys(tensors)
            pairs = keys * 2
            pairs[::2], pairs[1::2] = array("Q", addresses), keys
            self.pairs_by_addresses = addresses, pairs
        _probe.c.ms_annotate_pairs(*pairs.buffer_info())
        return True


_batch = functools.lru_cache(maxsize=32)(_Batch)
_modules.on_change.append(_batch.cache_clear)


def _label_parameters(parameters: list[Any]) -> None:
    owners = tuple(map(id, parameters))
    weights = _batch("weight", owners)
    with torch._C.DisableTorchFunction():
        plain = weights.label(parameters)
        if not plain:
            _label(zip(parameters, weights.paths), "weight")
        # Asking any other tensor for its gradient raises a warning.
        if plain and all(map(attrgetter("is_leaf"), parameters)):
            found = list(map(attrgetter("grad"), parameters))
        else:
            found = [
                p.grad if isinstance(p, torch.Tensor) and p.is_leaf else None for p in parameters
            ]
        present = list(map(is_not, found, repeat(None)))
        gradients = _batch("gradient", tuple(compress(owners, present)))
        if not gradients.label(list(compress(found, present))):
            _label(zip(found, weights.paths), "gradient")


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
    owners, states = tuple(map(id, optimizer.state)), list(optimizer.state.values())
    with torch._C.DisableTorchFunction():
        if set(map(type, states)) == {dict}:
            batch = _batch("optimizer_state", owners, tuple(map(len, states)))
            if batch.label(list(chain.from_iterable(map(dict.values, states)))):
                return
    held = zip(states, _batch("optimizer_state", owners).paths)
    _label([(leaf, path) for state, path in held for leaf in _leaves([state])], "optimizer_state")


@feature
def label_modules() -> None:
    """Covers the programs that train without an optimizer."""
    _label_parameters([parameter for parameter, _ in _parameters(_modules.living()).values()])


@feature
def _on_parameter(module: torch.nn.Module, name: str, parameter: object) -> None:
    _batch.cache_clear()
    _label([(parameter, _modules.path_of(module))], "weight")


@feature
def _on_child(module: torch.nn.Module, name: str, child: object) -> None:
    _label(_parameters(_modules.adopt(module, name, child)).values(), "weight")


@feature
def _on_new_memory(module: torch.nn.Module) -> None:
    _batch.cache_clear()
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
