# SPDX-License-Identifier: Apache-2.0
"""The part of `torch.npu` that the tests use."""

import contextlib
import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator
from ctypes import byref, c_int64, c_size_t, c_uint64, c_void_p

import torch

from . import _C
from ._C import native

_initialized = _initializing = False
_queued_calls: list[Callable[[], None]] = []
_private_pools = itertools.count(1)


def _lazy_call(call: Callable[[], None]) -> None:
    if _initialized:
        call()
    else:
        _queued_calls.append(call)


def _lazy_init() -> None:
    global _initialized, _initializing
    if _initialized or _initializing:
        return
    _C._npu_setDevice(native.backend_device())
    _initializing = True
    for call in _queued_calls:
        call()
    _initialized = True


def is_initialized() -> bool:
    return _initialized


def is_available() -> bool:
    return True


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return 4


def current_device() -> int:
    _lazy_init()
    return int(native.backend_device())


def set_device(device: int) -> None:
    _C._npu_setDevice(device)


@contextlib.contextmanager
def device(chosen: int) -> Iterator[None]:
    before = native.backend_device()
    native.backend_set_device(chosen)
    try:
        yield
    finally:
        native.backend_set_device(before)


def manual_seed_all(seed: int) -> None:
    """Random numbers come from the CPU's generator."""


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def get_rng_state(device: object = None) -> torch.Tensor:
    return torch.get_rng_state()


def set_rng_state(state: torch.Tensor, device: object = None) -> None:
    torch.set_rng_state(state)


def synchronize() -> None:
    native.caching_synchronize()


def Stream() -> torch.Stream:
    device, handle = current_device(), c_void_p()
    if error := native.aclrtCreateStream(byref(handle)):
        raise RuntimeError(f"aclrtCreateStream failed with {error}")
    kind = torch._C._autograd.DeviceType.PrivateUse1.value
    return torch.Stream(stream_id=handle.value, device_index=device, device_type=kind)


@contextlib.contextmanager
def stream(chosen: torch.Stream) -> Iterator[None]:
    before = native.backend_exchange_stream(c_int64(chosen.stream_id))
    try:
        yield
    finally:
        native.backend_exchange_stream(c_int64(before))


class NPUGraph:
    """Only the memory is as in a capture: it comes from a private pool."""

    def capture_begin(self, pool: tuple[int, int] | None = None) -> None:
        self._pool = pool or (0, next(_private_pools))
        native.caching_use_private_pool(c_uint64(self._pool[1]))

    def capture_end(self) -> None:
        native.caching_use_private_pool(c_uint64(0))

    def pool(self) -> tuple[int, int]:
        return self._pool


@functools.cache
def _capture_stream() -> torch.Stream:
    return Stream()


@contextlib.contextmanager
def graph(captured: NPUGraph, pool: tuple[int, int] | None = None) -> Iterator[None]:
    with stream(_capture_stream()):
        captured.capture_begin(pool)
        try:
            yield
        finally:
            captured.capture_end()


def empty_cache() -> None:
    native.caching_empty()


def set_per_process_memory_fraction(fraction: float, device: int | None = None) -> None:
    _lazy_init()
    _C._npu_setMemoryFraction(fraction, current_device() if device is None else device)


def mem_get_info(device: int | None = None) -> tuple[int, int]:
    _lazy_init()
    available, total = c_size_t(), c_size_t()
    native.aclrtGetMemInfo(1, byref(available), byref(total))
    return available.value, total.value


def _stats(device: int | None = None) -> ctypes.Structure:
    stats: ctypes.Structure = native.caching_stats(current_device() if device is None else device)
    return stats


def memory_allocated(device: int | None = None) -> int:
    return int(_stats(device).allocated)


def max_memory_allocated(device: int | None = None) -> int:
    return int(_stats(device).peak_allocated)


def memory_reserved(device: int | None = None) -> int:
    return int(_stats(device).reserved)


def max_memory_reserved(device: int | None = None) -> int:
    return int(_stats(device).peak_reserved)
