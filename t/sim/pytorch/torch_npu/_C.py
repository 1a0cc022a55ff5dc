# SPDX-License-Identifier: Apache-2.0
"""The native half, with the names of torch_npu's extension module."""

import ctypes
import os
from collections.abc import Callable
from ctypes import c_double, c_int64, c_uint64
from pathlib import Path

RELEASE = os.environ.get("ASCEND_SIM_TORCH_NPU", "")

# A search by this handle also finds the allocator and ACL, which the library is linked with.
native = ctypes.CDLL(str(Path(__file__).parent / "lib/libtorch_npu_backend.so"))


class Stats(ctypes.Structure):
    _fields_ = tuple(
        (name, c_uint64)
        for name in (
            *("allocated", "peak_allocated", "reserved", "peak_reserved"),
            *("requested", "pending", "limit"),
        )
    )


native.caching_stats.restype = Stats
native.backend_exchange_stream.restype = c_int64
_observers: list[Callable[[int, int, int, int], None]] = []


@ctypes.CFUNCTYPE(None, c_int64, c_int64, c_int64, c_int64)
def _call_observers(device: int, size: int, limit: int, available: int) -> None:
    for observer in _observers:
        observer(device, size, limit, available)


def _npu_setDevice(device: int) -> None:
    native.aclInit(None)
    if error := native.aclrtSetDevice(device):
        raise RuntimeError(f"aclrtSetDevice failed with {error}")
    native.backend_set_device(device)


def _npu_attach_out_of_memory_observer(observer: Callable[[int, int, int, int], None]) -> None:
    from . import npu

    npu._lazy_init()
    _observers.append(observer)
    native.caching_set_observer(_call_observers)


def _npu_setMemoryFraction(fraction: float, device: int) -> None:
    _npu_setDevice(device)
    native.caching_set_fraction(c_double(fraction))


def _npu_npuCachingAllocator_set_allocator_settings(settings: str) -> None:
    native.caching_set_settings(settings.encode())
