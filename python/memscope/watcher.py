# SPDX-License-Identifier: Apache-2.0
"""Checks chosen memory before and after each operator, to find the one that corrupts it."""

from __future__ import annotations

from typing import Any

from . import _attach, _probe


def _extent(tensor: Any) -> tuple[int, int, int]:
    """The device, the address, and the bytes from the first element to the last."""
    if not hasattr(tensor, "data_ptr"):
        raise TypeError(
            f"expected a tensor, or an address and length=, not {type(tensor).__name__}"
        )
    from ._tensors import dense_parts

    parts = [part for part in dense_parts(tensor) if part.device.type in _probe.DEVICE_TYPES]
    if not parts:
        raise ValueError("only a dense tensor on cpu, npu or cuda can be watched")
    part = parts[0]
    span = 1 + sum((size - 1) * stride for size, stride in zip(part.shape, part.stride()))
    size = span * part.element_size() if part.numel() else 0
    return _probe.device_code(part.device.type, part.device.index), part.data_ptr(), size


def watch(target: Any, *, name: str, length: int | None = None, dump_nums: int = -1) -> None:
    """Watches a tensor, or `length` bytes at an address, for at most `dump_nums` samples."""
    if not _probe.ready():
        return
    device, address, size = (0, target, 0) if isinstance(target, int) else _extent(target)
    if isinstance(target, int) and (length is None or length <= 0 or address <= 0):
        raise ValueError("an address must be positive, and needs a positive length")
    agreed, answer = _probe.request("watch", address=str(address))
    if not agreed:
        _probe.notice(f"{name} is not watched: {answer}", topic="watch")
        return
    size = size if length is None else min(length, size or length)
    if not _probe.c.ms_watch_add(
        device or int(answer), address, size, _probe.encode(name), dump_nums
    ):
        raise ValueError("too many blocks are watched; remove some")
    _attach.attach()


def remove(target: Any, *, length: int | None = None) -> None:
    """Ends the watch that starts at the tensor or the address."""
    if _probe.ready():
        _probe.c.ms_watch_remove(target if isinstance(target, int) else _extent(target)[1])
