# SPDX-License-Identifier: Apache-2.0
"""Streams and the pools of graphs, for a torch_npu whose allocator has no trace hook."""

from __future__ import annotations

import ctypes
import functools
import itertools
from typing import Any

from . import _probe

_CURRENT_STREAM = "_ZN7c10_npu19getCurrentNPUStreamEa"
_captures = _probe.Feature("following of graph captures")
_numbers = itertools.count(1)
# A graph tells the id of its pool only after the capture, and later graphs may then share it.
_pool_names: dict[object, str] = {}
_current_name = ""


@_captures
def _on_begin(pool: object) -> None:
    global _current_name
    _current_name = _pool_names.get(pool) or str(next(_numbers))
    _probe.c.ms_torch_begin_capture(_probe.encode(_current_name))


@_captures
def _on_end(graph: Any) -> None:
    _pool_names[graph.pool()] = _current_name


def _follow_captures(graph_class: Any) -> None:
    begin, end = graph_class.capture_begin, graph_class.capture_end

    @functools.wraps(begin)
    def capture_begin(graph: Any, *arguments: Any, **keywords: Any) -> None:
        begin(graph, *arguments, **keywords)
        _on_begin(arguments[0] if arguments else keywords.get("pool"))

    @functools.wraps(end)
    def capture_end(graph: Any) -> None:
        _probe.c.ms_torch_end_capture()
        end(graph)
        _on_end(graph)

    graph_class.capture_begin, graph_class.capture_end = capture_begin, capture_end


def follow(library: ctypes.CDLL, npu: Any) -> None:
    _probe.c.ms_torch_follow_streams(library[_CURRENT_STREAM])
    if hasattr(npu, "NPUGraph"):  # from release 7.0
        _follow_captures(npu.NPUGraph)
