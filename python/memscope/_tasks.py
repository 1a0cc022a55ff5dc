# SPDX-License-Identifier: Apache-2.0
"""Scopes belong to threads. Here they follow asyncio tasks, which take turns on one thread."""

from __future__ import annotations

import contextvars
import functools
import sys
import threading
from typing import Any

from . import _probe

feature = _probe.Feature("following of asyncio tasks")

_task_scopes: contextvars.ContextVar[tuple[bytes, ...]] = contextvars.ContextVar("memscope")
_thread = threading.local()
_following = False


@feature
def _switch_to(scopes: tuple[bytes, ...]) -> None:
    opened = getattr(_thread, "opened", ())
    if opened == scopes:
        return
    for _ in opened:
        _probe.c.ms_annotate_scope_end()
    for name in scopes:
        _probe.c.ms_annotate_scope_begin(b"user", name)
    _thread.opened = scopes


@feature
def _follow(loop: object) -> None:
    global _following
    _following = True
    asyncio = sys.modules["asyncio"]
    if not isinstance(loop, asyncio.BaseEventLoop):
        _probe.c.ms_probe_notice(b"python", b"scopes cannot follow the tasks of this event loop")
    run = asyncio.Handle._run

    @functools.wraps(run)
    def run_in_scopes(handle: Any) -> None:
        _switch_to(handle._context.get(_task_scopes, ()))
        try:
            run(handle)
        finally:
            _switch_to(())

    asyncio.Handle._run = run_in_scopes


def _running_loop() -> object:
    find = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return find() if find else None


def begin(name: bytes) -> bool:
    """False if no event loop runs on this thread."""
    loop = _running_loop()
    if loop is None:
        return False
    if not _following:
        _follow(loop)
    _task_scopes.set((*_task_scopes.get(()), name))
    _switch_to(_task_scopes.get())
    return True


def end() -> bool:
    """False if the innermost scope is the thread's."""
    if _running_loop() is None:
        return False
    _task_scopes.set(_task_scopes.get(())[:-1])
    _switch_to(_task_scopes.get())
    return True
