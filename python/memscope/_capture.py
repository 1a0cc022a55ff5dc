# SPDX-License-Identifier: Apache-2.0
"""What is captured, when, and where its steps and ranges lie."""

from __future__ import annotations

import os
from typing import Any, Sequence, Union

from . import _attach, _probe, tracer
from ._context import Context

Value = Union[str, int, "os.PathLike[str]", Sequence[Union[str, int]]]

_MAX_VALUE_BYTES = 2000
_SET_ONCE = ("data_format", "output", "watch")
_chosen: dict[str, str] = {}
_started = False


def _text(key: str, value: Value) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    items = value if isinstance(value, (list, tuple)) and key != "output" else [value]
    if not all(isinstance(item, str) or type(item) is int for item in items):
        raise TypeError(f"{key} takes a string, not {value!r}")
    text = ",".join(map(str, items))
    if "\n" in text or "\0" in text or len(os.fsencode(text)) > _MAX_VALUE_BYTES:
        raise ValueError(f"{key} takes one line of at most {_MAX_VALUE_BYTES} bytes")
    return os.path.abspath(os.path.expanduser(text)) if key == "output" and text else text


def config(
    *,
    call_stack: Value | None = None,
    level: Value | None = None,
    events: Value | None = None,
    device: Value | None = None,
    analysis: Value | None = None,
    data_format: Value | None = None,
    output: Value | None = None,
    watch: Value | None = None,
) -> None:
    """Chooses what to capture, with the values of the command line, and waits for start().

    Children inherit the choice. `data_format`, `output` and `watch` can be set once. A wrong value
    raises ValueError and changes nothing.
    """
    given = {key: _text(key, value) for key, value in dict(locals()).items() if value is not None}
    if not _probe.ready():
        return
    for key in _SET_ONCE:
        if key in given and _chosen.get(key, given[key]) != given[key]:
            raise ValueError(f"{key} can be set once, and is {_chosen[key]!r} already")
    mode = {} if _started else {"collect_mode": "deferred"}
    agreed, cause = _probe.request("config", **given, **mode)
    if not agreed and _probe.traced():
        raise ValueError(cause)
    _chosen.update((key, given[key]) for key in _SET_ONCE if key in given)
    if "watch" in given:
        os.environ["MEMSCOPE_WATCH"] = given["watch"]
        _probe.c.ms_watch_configure(_probe.encode(given["watch"]))
    _attach.attach()
    if "events" in given:
        tracer.follow_events()


def start() -> None:
    """Opens the capture window of this process."""
    global _started
    if _probe.ready():
        _started = True
        _attach.attach()
        _probe.c.ms_annotate_start()


def stop() -> None:
    """Closes the window, and returns once the sinks have written what they hold."""
    global _started
    if _probe.ready():
        _started = False
        _probe.waiting.ms_annotate_stop()


def step() -> None:
    """Ends a step. From then on an optimizer's steps no longer count."""
    if _probe.ready():
        _attach.step_ends()
        _probe.c.ms_probe_step(_probe.STEP_CALLED, _probe.STEP_NEXT)


def report() -> dict[str, Any]:
    """The summary of the whole job as it stands. It also refreshes summary.json and the page.

    Only the calling thread waits. Outside memscope the result is empty. If no report can be made,
    it is empty too, and a warning gives the cause.
    """
    import json
    import warnings

    if not _probe.ready():
        return {}
    agreed, answer = _probe.request("report")
    if agreed:
        try:
            with open(answer, encoding="utf-8") as file:
                summary: dict[str, Any] = json.load(file)
            return summary
        except OSError as error:
            answer = str(error)
    warnings.warn(f"memscope has no report: {answer}", stacklevel=2)
    return {}


class RecordFunction(Context):
    """Puts a named range on the timeline, as a decorator or in a `with`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._open: list[int] = []

    def _begin(self) -> None:
        self._open.append(_probe.c.ms_annotate_range_begin(_probe.encode(self.name)))

    def _end(self) -> None:
        if self._open:
            _probe.c.ms_annotate_range_end(self._open.pop())

    def _for_call(self) -> RecordFunction:
        return RecordFunction(self.name)
