# SPDX-License-Identifier: Apache-2.0
"""Records each Python call and return, for the timeline and for python_trace_<time>.csv."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from types import FrameType

from . import _probe

# Set where the run has the python_trace sink. _memscope_finder then imports this package.
_VARIABLE = "MEMSCOPE_PYTHON_TRACE"
_running = False


def _follow(frame: FrameType, event: str, argument: object) -> None:
    """The profile function of a new thread. It hands over to the one in C."""
    _probe.c.ms_python_calls_follow(id(_follow), id(frame) if event == "call" else 0)


def start() -> None:
    """Traces all threads of this process, whenever its capture window is open."""
    global _running
    if not _probe.ready() or _running:
        return
    if sys.getprofile() not in (None, _follow) or getattr(threading, "_profile_hook", None):
        _probe.notice("calls are not traced, as another profiler runs")
        return
    _probe.request("config", data_format="python_trace")
    folder = _probe.encode(os.path.dirname(__file__) + os.sep)
    _running = _probe.c.ms_python_calls_start(id(_follow), folder)
    if _running:
        threading.setprofile(_follow)
        atexit.register(stop)
    else:
        _probe.notice("the calls of this Python cannot be traced")


def stop() -> None:
    """Ends the trace. A call that has not returned gets no end time."""
    global _running
    if _running and _probe.ready():
        _running = False
        _probe.c.ms_python_calls_stop()
        atexit.unregister(stop)
        if getattr(threading, "_profile_hook", None) is _follow:
            threading.setprofile(None)


def follow_events() -> None:
    """Starts or stops, as the `events` of this process have `traceback` or lack it."""
    if _probe.c.ms_python_calls_wanted():
        os.environ[_VARIABLE] = "1"
        start()
    elif os.environ.pop(_VARIABLE, None):
        stop()
