# SPDX-License-Identifier: Apache-2.0
"""Attaches to the caching allocators of torch_npu and CUDA: their trace, failures and settings."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import torch

from . import _probe

_TRACK = "attachAllocatorTraceTracker"
_OBSERVE_REJECTIONS = "attachOomRejectionObserver"
# What the probe reads of a TraceEntry. Newer releases follow it with `mempool_`.
_ENTRY_FIELDS = ["action_", "device_", "addr_", "context_", "stream_", "size_"]
_BASE_HEADERS = ("c10/core/Allocator.h", "c10/core/CachingDeviceAllocator.h")
_COMMON_SETTER = "_accelerator_setAllocatorSettings"


class Backend(NamedTuple):
    kind: str  # as in torch.device
    package: str
    library: str  # a loaded library from which `variable` can be reached
    variable: str  # the mangled name of the pointer to the allocator
    header: str
    interface: str
    native_class: bytes  # a replaced allocator has another, and throws if it is given a tracker
    settings_setter: str


NPU = Backend(
    kind="npu",
    package="torch_npu",
    library="libtorch_npu.so",
    variable="_ZN7c10_npu19NPUCachingAllocator9allocatorE",
    header="torch_npu/csrc/core/npu/NPUCachingAllocator.h",
    interface="NPUAllocator",
    native_class=b"NpuCachingAllocator",
    settings_setter="_npu_npuCachingAllocator_set_allocator_settings",
)
CUDA = Backend(
    kind="cuda",
    package="torch",
    library="libc10_cuda.so",
    variable="_ZN3c104cuda20CUDACachingAllocator9allocatorE",
    header="c10/cuda/CUDACachingAllocator.h",
    interface="CUDAAllocator",
    native_class=b"NativeCachingAllocator",
    settings_setter="_cuda_cudaCachingAllocator_set_allocator_settings",
)

_installed: set[str] = set()
_settings_were_set = False


def _header_paths(backend: Backend) -> list[Path]:
    """A wheel has its headers inside the package, and conda in the environment."""
    packages = [Path(sys.modules[name].__path__[0]) for name in (backend.package, "torch")]
    folders = [folder / "include" for folder in (*packages, Path(sys.prefix))]
    paths: list[Path] = []
    for header in (backend.header, *_BASE_HEADERS):
        paths += [folder / header for folder in folders if (folder / header).exists()][:1]
    return paths


@_probe.Feature("following of the allocator's trace")
def _track(backend: Backend) -> None:
    from . import _streams, _vtable

    headers = _vtable.Headers(_header_paths(backend))
    slots, fields = headers.virtual_methods(backend.interface), headers.fields("TraceEntry")
    library = ctypes.CDLL(backend.library, os.RTLD_NOLOAD)
    allocator = ctypes.c_size_t.in_dll(library, backend.variable).value
    if not allocator or backend.native_class not in _vtable.class_name(allocator):
        return
    if _TRACK not in slots:  # torch_npu has it from release 26.2
        if backend is NPU:
            _streams.follow(library, getattr(torch, backend.kind))
        return
    method = _vtable.find_method(allocator, slots, _TRACK)
    if not method or fields[: len(_ENTRY_FIELDS)] != _ENTRY_FIELDS:
        text = f"streams and requested sizes: the allocator of {backend.package} has a new layout"
        _probe.notice(text)
        return
    has_pool_id = fields[len(_ENTRY_FIELDS) :][:1] == ["mempool_"]
    _probe.c.ms_torch_track(allocator, method, backend is NPU, has_pool_id)
    if _OBSERVE_REJECTIONS in slots:
        method = _vtable.find_method(allocator, slots, _OBSERVE_REJECTIONS)
        _probe.c.ms_torch_observe_rejections(allocator, method, backend is NPU)


def _on_failure(backend: Backend, device: int, size: int, limit: int, available: int) -> None:
    """An exception from here would take the place of the program's own error."""
    module = getattr(torch, backend.kind)
    total, reserved = limit, 0  # with no memory fraction, the limit is the device's size
    with contextlib.suppress(Exception):
        reserved = module.memory_reserved(device)
        total = module.mem_get_info(device)[1]
    code = _probe.device_code(backend.kind, device)
    own_limit = limit if limit < total else 0
    # Without the GIL, so that the search for holders can run before the stack unwinds.
    _probe.waiting.ms_torch_report_failure(code, size, own_limit, reserved, total, available)


def _observe(backend: Backend) -> None:
    extension = sys.modules[backend.package]._C
    # Old releases have no observers, and a replaced allocator refuses them.
    with contextlib.suppress(Exception):
        attach = getattr(extension, f"_{backend.kind}_attach_out_of_memory_observer")
        attach(functools.partial(_on_failure, backend))
        if backend is CUDA:
            ctypes.c_bool.in_dll(_probe.c, "ms_torch_observes_cuda").value = True


def _follow_setter(extension: Any, name: str) -> None:
    if not hasattr(extension, name):
        return
    setter = getattr(extension, name)

    @functools.wraps(setter)
    def set_and_report(settings: str) -> Any:
        global _settings_were_set
        result = setter(settings)
        _settings_were_set = True
        _probe.c.ms_torch_report_settings(_probe.encode(settings))
        return result

    setattr(extension, name, set_and_report)


def _on_start(backend: Backend) -> None:
    """Runs inside the backend's initialisation, which an exception would end."""
    names = f"PYTORCH_{backend.kind.upper()}_ALLOC_CONF", "PYTORCH_ALLOC_CONF"
    settings = next((os.environ[name] for name in names if name in os.environ), "")
    if not _settings_were_set:
        _probe.c.ms_torch_report_settings(_probe.encode(settings))
    _observe(backend)
    _track(backend)


@_probe.Feature("attaching to the caching allocator")
def install() -> None:
    """Attaching would initialise the device, so it waits until the program does that."""
    for backend in (NPU, CUDA):
        module: Any = getattr(torch, backend.kind, None)
        present = torch.version.cuda if backend is CUDA else backend.package in sys.modules
        if present and hasattr(module, "_lazy_call") and backend.kind not in _installed:
            if not _installed:
                _follow_setter(torch._C, _COMMON_SETTER)
            _installed.add(backend.kind)
            _follow_setter(sys.modules[backend.package]._C, backend.settings_setter)
            module._lazy_call(functools.partial(_on_start, backend))
