# SPDX-License-Identifier: Apache-2.0
"""Names the owner of memory, for the decompose analyzer."""

from __future__ import annotations

import sys
from typing import Any, Protocol, overload

from . import _probe, _tasks
from ._context import Context


class Tensor(Protocol):
    def data_ptr(self) -> int: ...


class Scope(Context):
    """Owns what the thread or asyncio task allocates inside it. Scopes nest."""

    def __init__(self, owner: str) -> None:
        self.owner = owner

    def _begin(self) -> None:
        name = _probe.encode(self.owner)
        if not _tasks.begin(name):
            _probe.c.ms_annotate_scope_begin(b"user", name)

    def _end(self) -> None:
        if not _tasks.end():
            _probe.c.ms_annotate_scope_end()


def _addresses(obj: Any) -> list[int]:
    if isinstance(obj, int):
        return [obj]
    if not hasattr(obj, "data_ptr"):
        raise TypeError(f"expected a tensor or an address, not {type(obj).__name__}; try owner=...")
    if isinstance(obj, getattr(sys.modules.get("torch"), "Tensor", ())):
        from ._tensors import addresses

        return addresses([obj])
    return [obj.data_ptr()]


@overload
def describer(obj: None = None, owner: str = "") -> Scope: ...
@overload
def describer(obj: int | Tensor, owner: str = "") -> None: ...
def describer(obj: Any = None, owner: str = "") -> Scope | None:
    """Labels a tensor or an address; with neither, gives a decorator that also suits `with`."""
    if obj is None:
        return Scope(owner)
    if _probe.ready():
        for address in _addresses(obj):
            _probe.c.ms_annotate_label(address, _probe.encode(owner))
    return None
