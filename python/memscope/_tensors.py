# SPDX-License-Identifier: Apache-2.0
"""Finds the memory of tensors without running an operator or a subclass's code."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def _dense_parts(tensor: object) -> Iterator[torch.Tensor]:
    if not isinstance(tensor, torch.Tensor):
        return
    if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        if torch._C._has_storage(tensor) and not torch._is_functional_tensor(tensor):
            yield tensor
    else:  # a wrapper such as DTensor holds its tensors as attributes
        for inner in [getattr(tensor, "_local_tensor", None), *vars(tensor).values()]:
            yield from _dense_parts(inner)


def dense_parts(tensor: object) -> list[torch.Tensor]:
    with torch._C.DisableTorchFunction():
        return list(_dense_parts(tensor))


def addresses(tensor: object) -> list[int]:
    with torch._C.DisableTorchFunction():
        return [part.data_ptr() for part in _dense_parts(tensor)]


def plain_addresses(tensors: list[Any]) -> list[int] | None:
    """None unless all are plain and dense. Needs DisableTorchFunction."""
    if set(map(type, tensors)).issubset(_PLAIN):
        with contextlib.suppress(RuntimeError):  # one has no storage
            return list(map(torch.Tensor.data_ptr, tensors))
    return None


def is_most_of_block(tensor: torch.Tensor) -> bool:
    return bool(2 * tensor.numel() * tensor.element_size() > tensor.untyped_storage().nbytes())


def blocks(tensor: Any) -> list[tuple[int, bool]]:
    """Each address, and whether the tensor is most of its block. Needs DisableTorchFunction."""
    plain = type(tensor) in _PLAIN and torch._C._has_storage(tensor)
    parts = (tensor,) if plain else _dense_parts(tensor)
    return [(part.data_ptr(), is_most_of_block(part)) for part in parts]
