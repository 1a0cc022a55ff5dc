# SPDX-License-Identifier: Apache-2.0
"""The base of what serves both as a decorator and in a `with`."""

from __future__ import annotations

import abc
import functools
import inspect
from typing import Any, Callable, TypeVar, cast

from . import _probe

Function = TypeVar("Function", bound=Callable[..., Any])
Self = TypeVar("Self", bound="Context")


class Context(abc.ABC):
    @abc.abstractmethod
    def _begin(self) -> None: ...

    @abc.abstractmethod
    def _end(self) -> None: ...

    def _for_call(self) -> Context:
        """Calls may overlap on several threads, so a context with state makes a new one."""
        return self

    def __enter__(self: Self) -> Self:
        if _probe.ready():
            self._begin()
        return self

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:
        if _probe.ready():
            self._end()

    def __call__(self, function: Function) -> Function:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            with self._for_call():
                return function(*args, **kwargs)

        @functools.wraps(function)
        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            with self._for_call():
                return await function(*args, **kwargs)

        return cast(Function, awaiting if inspect.iscoroutinefunction(function) else wrapper)
