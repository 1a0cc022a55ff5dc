# SPDX-License-Identifier: Apache-2.0
"""Controls the memscope memory profiler from the program that it traces.

Outside memscope the capture calls do nothing, after one notice.
"""

from . import _attach, describe, tracer, watcher
from ._capture import RecordFunction, config, report, start, step, stop
from ._frameworks import cleanup_framework_hooks, init_framework_hooks
from ._snapshot import TakeSnapshot, take_snapshot
from .analyzer import (
    Finding,
    analyze,
    check_inefficient,
    check_leaks,
    get_analyzer_config,
    list_analyzers,
)

__all__ = [
    "Finding",
    "RecordFunction",
    "TakeSnapshot",
    "analyze",
    "check_inefficient",
    "check_leaks",
    "cleanup_framework_hooks",
    "config",
    "describe",
    "get_analyzer_config",
    "init_framework_hooks",
    "list_analyzers",
    "report",
    "start",
    "step",
    "stop",
    "take_snapshot",
    "tracer",
    "watcher",
]

_attach.attach()
