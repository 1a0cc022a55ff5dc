# SPDX-License-Identifier: Apache-2.0
"""The probe's scopes are a stack for each thread. Here they end in any order, and follow tasks."""

from __future__ import annotations

import contextvars
import functools
import sys
import threading
from typing import Any, Tuple

from . import _probe

feature = _probe.Feature("following of scopes")

Scope = Tuple[bytes, bytes]  # its category and its name
Scopes = Tuple[Scope, ...]


class _Thread(threading.local):
    own: Scopes = ()  # those that began outside any event loop
    opened: Scopes = ()  # as the probe has them


_task_scopes: contextvars.ContextVar[Scopes] = contextvars.ContextVar("memscope")
_thread = _Thread()
_following = False


@feature
def _switch_to(task_scopes: Scopes) -> None:
    opened, wanted = _thread.opened, _thread.own + task_scopes
    if opened == wanted:
        return
    kept = min(len(opened), len(wanted))
    while opened[:kept] != wanted[:kept]:
        kept -= 1
    for _ in opened[kept:]:
        _probe.c.ms_annotate_scope_end()
    for scope in wanted[kept:]:
        _probe.c.ms_annotate_scope_begin(*scope)
    _thread.opened = wanted


@feature
def _follow(loop: object) -> None:
    global _following
    _following = True
    asyncio = sys.modules["asyncio"]
    if not isinstance(loop, asyncio.BaseEventLoop):
        _probe.notice("scopes cannot follow the tasks of this event loop")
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


def _without(scopes: Scopes, scope: Scope) -> Scopes:
    """Leaves out the innermost that is equal, if there is one."""
    for at in reversed(range(len(scopes))):
        if scopes[at] == scope:
            return scopes[:at] + scopes[at + 1 :]
    return scopes


def begin(scope: Scope) -> None:
    loop = _running_loop()
    if loop is None:
        _thread.own += (scope,)
        _switch_to(())
        return
    if not _following:
        _follow(loop)
    _task_scopes.set((*_task_scopes.get(()), scope))
    _switch_to(_task_scopes.get())


def end(scope: Scope) -> None:
    of_task = () if _running_loop() is None else _task_scopes.get(())
    if scope in of_task:
        of_task = _without(of_task, scope)
        _task_scopes.set(of_task)
    else:
        _thread.own = _without(_thread.own, scope)
    _switch_to(of_task)
