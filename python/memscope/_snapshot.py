# SPDX-License-Identifier: Apache-2.0
"""Records a device's totals at one moment."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from . import _probe
from ._context import Context


def _record_device(kind: str, backend: Any, index: int, name: str) -> None:
    free, total = backend.mem_get_info(index)
    reserved, allocated = backend.memory_reserved(index), backend.memory_allocated(index)
    figures = {
        "reserved": reserved,
        "max_reserved": backend.max_memory_reserved(index),
        "allocated": allocated,
        "max_allocated": backend.max_memory_allocated(index),
        "total": total,
        "free": free,
        "device_rate": f"{100 * (total - free) / total:.6f}",
        "reserved_rate": f"{100 * allocated / (reserved or 1):.6f}",
    }
    text = "\n".join(f"{key}={value}" for key, value in figures.items())
    device = _probe.device_code(kind, index)
    _probe.c.ms_annotate_snapshot(device, _probe.encode(name), text.encode(), total, free)


@_probe.Feature("take_snapshot")
def _record(mask: Sequence[int] | None, name: str) -> None:
    for kind in ("npu", "cuda"):
        backend = getattr(sys.modules.get("torch"), kind, None)
        # Asking about any device but the current one would create a context on it.
        if backend and backend.is_initialized():
            if mask is None or backend.current_device() in mask:
                _record_device(kind, backend, backend.current_device(), name)
            return
    agreed, text = _probe.request("host_totals")
    if agreed:
        device = _probe.device_code("cpu", 0)
        _probe.c.ms_annotate_snapshot(device, _probe.encode(name), text.encode(), 0, 0)


def take_snapshot(
    device_mask: int | Sequence[int] | None = None, name: str = "Memory Snapshot"
) -> None:
    """Records the current device if the mask holds it, or the host where no device is in use."""
    if _probe.ready():
        _record([device_mask] if isinstance(device_mask, int) else device_mask, name)


class TakeSnapshot(Context):
    """Takes a snapshot before and after, as a decorator or in a `with`."""

    def __init__(
        self, device_mask: int | Sequence[int] | None = None, name: str = "Memory Snapshot"
    ) -> None:
        self.device_mask = device_mask
        self.name = name

    def _begin(self) -> None:
        take_snapshot(self.device_mask, f"{self.name} Start")

    def _end(self) -> None:
        take_snapshot(self.device_mask, f"{self.name} End")
