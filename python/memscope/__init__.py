# SPDX-License-Identifier: Apache-2.0
"""Controls the memscope memory profiler from the program that it traces.

Outside memscope the capture calls do nothing, after one notice.
"""

from . import _attach, describe, watcher
from ._capture import RecordFunction, config, report, start, step, stop
from ._offline import Finding, check_inefficient, check_leaks
from ._snapshot import TakeSnapshot, take_snapshot

__all__ = [
    "Finding",
    "RecordFunction",
    "TakeSnapshot",
    "check_inefficient",
    "check_leaks",
    "config",
    "describe",
    "report",
    "start",
    "step",
    "stop",
    "take_snapshot",
    "watcher",
]

_attach.attach()
