# SPDX-License-Identifier: Apache-2.0
"""Keeps the path of each module, as `Class.path` from the outermost module that holds it."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator

from torch.nn import Module

from . import _probe

MAX_MODELS_OF_CLASS = 4  # later ones share the last name


class _Entry:
    __slots__ = ("module", "name", "parent", "path")

    def __init__(self, module: Module) -> None:
        self.module = weakref.ref(module, functools.partial(_forget, id(module)))
        self.parent: weakref.ref[Module] | None = None
        self.name = self.path = ""


# By id, because a module may define == for itself.
_entries: dict[int, _Entry] = {}
# The id of the module that was last given each name with no path. It may have a parent by now.
_models: dict[str, int] = {}
# Called when a module gets a path or ends.
on_change: list[Callable[[], None]] = []


def _publish(address: int, key: int) -> None:
    _probe.c.ms_annotate_module(address, key)
    for listener in on_change:
        listener()


def _forget(address: int, reference: object) -> None:
    if _entries:  # None while Python shuts down
        _entries.pop(address, None)
        _publish(address, 0)


@functools.lru_cache(maxsize=1 << 16)
def labels_key(path: str, role: str = "") -> int:
    text = _probe.encode("nn_module=" + path.replace("\n", " ") + (role and f"\nrole={role}"))
    return int(_probe.c.ms_probe_name(text, len(text)))


def _set_path(module: Module, path: str) -> _Entry:
    entry = _entries.get(id(module)) or _entries.setdefault(id(module), _Entry(module))
    entry.path = path
    _publish(id(module), labels_key(path))
    return entry


def _new_model(module: Module) -> _Entry:
    """Models of one class, such as a student and its teacher, are `Net`, `Net#2` and so on."""
    for number in range(1, MAX_MODELS_OF_CLASS + 1):
        name = type(module).__name__ + (f"#{number}" if number > 1 else "")
        bearer = _entries.get(_models.get(name, 0))
        if not bearer or bearer.path != name:
            break
    _models[name] = id(module)
    return _set_path(module, name)


def path_of(module: Module) -> str:
    return (_entries.get(id(module)) or _new_model(module)).path


def _children(module: Module) -> dict[str, object]:
    children = vars(module).get("_modules")
    return children if isinstance(children, dict) else {}


def adopt(parent: Module, name: str, child: object) -> list[Module]:
    """Returns the modules that it renames. A slice of a Sequential takes none from their owner."""
    entry = _entries.get(id(child))
    owner = entry.parent() if entry and entry.parent else None
    if entry and owner is not None and _children(owner).get(entry.name) is child:
        return []
    return list(_rename(parent, name, child, {id(parent)}))


def _rename(parent: Module, name: str, child: object, seen: set[int]) -> Iterator[Module]:
    if isinstance(child, Module) and id(child) not in seen:
        seen.add(id(child))
        entry = _set_path(child, f"{path_of(parent)}.{name}")
        entry.parent, entry.name = weakref.ref(parent), name
        yield child
        for inner_name, inner in list(_children(child).items()):
            yield from _rename(child, inner_name, inner, seen)


def adopt_children(parent: Module) -> list[Module]:
    """For a copy, whose children were never registered."""
    return [m for name, child in _children(parent).items() for m in adopt(parent, name, child)]


def living() -> list[Module]:
    modules = [entry.module() for entry in list(_entries.values())]
    return [module for module in modules if module is not None]


def install() -> None:
    """In PyTorch 2.0 the call's `self` is no plain local, so it cannot be read."""
    code = getattr(getattr(Module, "_wrapped_call_impl", None), "__code__", None)
    if code and "self" not in code.co_cellvars:
        _probe.c.ms_annotate_module_call(id(code))
