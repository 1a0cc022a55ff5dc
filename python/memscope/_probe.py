# SPDX-License-Identifier: Apache-2.0
"""The C functions that memscope has preloaded, and a guard that keeps our errors from the job."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

# From <memscope/probe.h> and <memscope/types.h>.
WANT_MEMORY, WANT_OPS, WANT_OP_ACCESS, WANT_COSTLY_OPS = 1, 2, 8, 32
STEP_GUESSED, STEP_CALLED = 1, 2
STEP_NEXT, STEP_FIRST = 2, 3
DEVICE_TYPES = {"cpu": 1, "npu": 2, "cuda": 3}
_CONVERTERS = {"npu": "ascend_named_device", "cuda": "cuda_named_device"}

# The result, then the arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "ms_holders_before_exit": (None,),
    "ms_probe_may_want": (c_uint32,),
    "ms_probe_notice": (None, c_char_p, c_char_p),
    "ms_probe_rank": (None, c_int),
    "ms_probe_request": (c_bool, c_char_p, c_char_p, c_size_t),
    "ms_probe_step": (None, c_int, c_int),
    "ms_annotate_start": (None,),
    "ms_annotate_stop": (None,),
    "ms_annotate_label": (None, c_void_p, c_char_p),
    "ms_probe_name": (c_uint64, c_char_p, c_size_t),
    "ms_annotate_module": (None, c_size_t, c_uint64),
    "ms_annotate_module_call": (None, c_size_t),
    "ms_annotate_pairs": (None, c_void_p, c_size_t),
    "ms_annotate_scope_begin": (None, c_char_p, c_char_p),
    "ms_annotate_scope_end": (None,),
    "ms_annotate_range_begin": (c_uint64, c_char_p),
    "ms_annotate_range_end": (None, c_uint64),
    "ms_annotate_snapshot": (None, c_uint32, c_char_p, c_char_p, c_uint64, c_uint64),
    "ms_python_calls_wanted": (c_bool,),
    "ms_python_calls_start": (c_bool, c_size_t, c_char_p),
    "ms_python_calls_follow": (None, c_size_t, c_size_t),
    "ms_python_calls_stop": (None,),
    "ms_watch_configure": (None, c_char_p),
    "ms_watch_add": (c_bool, c_uint32, c_uint64, c_uint64, c_char_p, c_int64),
    "ms_watch_remove": (None, c_uint64),
    "ms_watch_wanted": (c_bool,),
    "ms_torch_describe": (None, c_char_p, c_char_p, c_char_p, c_char_p, c_bool),
    "ms_torch_has_undescribed": (c_bool,),
    "ms_torch_measure": (None, c_void_p, c_void_p, c_void_p),
    "ms_torch_observe": (c_bool,),
    "ms_torch_report_late_observer": (None,),
    "ms_torch_track": (None, c_void_p, c_void_p, c_bool, c_bool),
    "ms_torch_observe_rejections": (None, c_void_p, c_void_p, c_bool),
    "ms_torch_follow_streams": (None, c_void_p),
    "ms_torch_begin_capture": (None, c_char_p),
    "ms_torch_end_capture": (None,),
    "ms_torch_report_failure": (None, c_uint32, *[c_uint64] * 5),
    "ms_torch_report_fatal_request": (None, c_uint64, c_uint64),
    "ms_torch_report_settings": (None, c_char_p),
    "ascend_named_device": (c_uint32, c_uint32),
    "cuda_named_device": (c_uint32, c_uint32),
}

# Calls through `c` keep the GIL, so that they do not change how the program's threads take turns.
# Calls through `waiting` release it, as they may wait for the collector.
c = ctypes.PyDLL(None)
waiting = ctypes.CDLL(None)
for _name, (_result, *_arguments) in _SIGNATURES.items():
    for _library in (c, waiting) if hasattr(c, _name) else ():
        getattr(_library, _name).restype = _result
        getattr(_library, _name).argtypes = _arguments

present = hasattr(c, "ms_annotate_start")
_warned = False


def compiling() -> bool:
    """Whether torch.compile is tracing the caller. A call into C would break its graph."""
    # The module may be only half imported.
    is_compiling = getattr(sys.modules.get("torch._dynamo"), "is_compiling", None)
    return is_compiling is not None and is_compiling()


def ready() -> bool:
    """Whether a capture call has anything to do."""
    global _warned
    if compiling():
        return False
    if not present and not _warned:
        _warned = True
        print(
            "memscope: nothing is captured; run the program as: memscope -- python ...",
            file=sys.stderr,
        )
    return present


def encode(text: object) -> bytes:
    return str(text).replace("\0", " ").encode(errors="replace")


def notice(text: str, topic: str = "python") -> None:
    """Tells the user, in the report, what is not captured."""
    c.ms_probe_notice(encode(topic), encode(text))


def device_code(kind: str, index: int | None) -> int:
    """The device as all sources number it. `index` is the program's own number."""
    convert = getattr(c, _CONVERTERS[kind], None) if kind in _CONVERTERS else None
    return int(convert(index or 0)) if convert else DEVICE_TYPES[kind] << 16 | (index or 0)


def request(verb: str, **fields: str) -> tuple[bool, str]:
    """Whether the collector agreed, and its answer or the cause."""
    lines = [verb.encode()]
    lines += [f"{key}={value}".encode(errors="surrogateescape") for key, value in fields.items()]
    reply = ctypes.create_string_buffer(4096)
    agreed = waiting.ms_probe_request(b"\n".join(lines), reply, len(reply))
    return agreed, reply.value.decode(errors="surrogateescape")


def traced() -> bool:
    """False once the collector has gone."""
    return bool(c.ms_probe_may_want() & WANT_MEMORY)


class Feature:
    """Decorates functions that must not fail the program. One fault stops all of them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.broken = False

    def __call__(self, function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def guarded(*arguments: Any) -> None:
            if compiling() or self.broken:
                return
            try:
                function(*arguments)
            except Exception as error:
                self.broken = True
                notice(f"{self.name} stopped: {error!r}")

        return guarded
