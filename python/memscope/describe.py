# SPDX-License-Identifier: Apache-2.0
"""Names the owner of memory, for the decompose analyzer."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, Protocol, overload

from . import _probe, _scopes
from ._context import Context

# msMemScope's levels of an owner, from the outermost.
FRAMEWORK, COMPONENT, PROCESS, DETAIL_1, DETAIL_2 = range(5)
USER_DEFINED_1, USER_DEFINED_2, USER_DEFINED_3 = range(5, 8)

# As the decompose analyzer knows them.
_CATEGORIES = {
    COMPONENT: b"user_component",
    PROCESS: b"user_process",
    DETAIL_1: b"user_detail_1",
    DETAIL_2: b"user_detail_2",
}


class Tensor(Protocol):
    def data_ptr(self) -> int: ...


class Scope(Context):
    """Owns what the thread or asyncio task allocates inside it. Scopes nest."""

    def __init__(self, owner: str) -> None:
        self.owner = owner

    def _begin(self) -> None:
        _scopes.begin(_scope_of(self.owner, USER_DEFINED_1))

    def _end(self) -> None:
        _scopes.end(_scope_of(self.owner, USER_DEFINED_1))


def _addresses(obj: Any) -> list[int]:
    if isinstance(obj, int):
        return [obj]
    if not hasattr(obj, "data_ptr"):
        raise TypeError(f"expected a tensor or an address, not {type(obj).__name__}; try owner=...")
    if isinstance(obj, getattr(sys.modules.get("torch"), "Tensor", ())):
        from ._tensors import addresses

        return addresses(obj)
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


def _check(label: object, level: object) -> None:
    if not isinstance(label, str) or not isinstance(level, int):
        raise TypeError(f"expected a label and its level, not {label!r} and {level!r}")
    if not FRAMEWORK <= level <= USER_DEFINED_3:
        raise ValueError(f"a level runs from {FRAMEWORK} to {USER_DEFINED_3}, not {level}")


def _scope_of(label: str, level: int) -> _scopes.Scope:
    return _CATEGORIES.get(level, b"user"), _probe.encode(label)


def describe_label(label: str, level: int) -> None:
    """Begins a scope that replaces any other of its level. The pool is the FRAMEWORK level."""
    _check(label, level)
    if _probe.ready() and level != FRAMEWORK:
        _scopes.begin(_scope_of(label, level))


def undescribe_label(label: str, level: int) -> None:
    """Ends that scope. Those that began after it stay."""
    _check(label, level)
    if _probe.ready() and level != FRAMEWORK:
        _scopes.end(_scope_of(label, level))


def describe_addr(addr: int, labels: Iterable[tuple[str, int] | tuple[int, str]]) -> None:
    """Labels a block with one label for each level. A pair may have either of the two first."""
    by_level: dict[Any, Any] = {}
    for first, second in labels:
        label, level = (first, second) if isinstance(first, str) else (second, first)
        _check(label, level)
        by_level[level] = label
    names = [label for level, label in sorted(by_level.items()) if label and level != FRAMEWORK]
    if names:
        describer(addr, "@".join(names))
