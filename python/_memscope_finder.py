# SPDX-License-Identifier: Apache-2.0
"""Finds the memscope package off the path, and attaches it once the program has imported torch.

This runs in every Python under memscope, so it imports nothing that is not loaded already.
"""

import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import ModuleType


def attach(module: "ModuleType") -> None:
    try:
        __import__("memscope._attach")._attach.attach()
    except Exception as error:
        print(f"memscope: cannot attach to PyTorch: {error!r}", file=sys.stderr)


# What to call once a module has been imported. The package may add to it.
after_import: "dict[str, Callable[[ModuleType], None]]" = {"torch": attach, "torch_npu": attach}


class Finder:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.searching = False

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if name in ("memscope", "msmemscope"):
            return PathFinder.find_spec(name, [self.folder])
        if name not in after_import or self.searching:
            return None
        from importlib.util import find_spec

        self.searching = True
        try:
            spec = None if name in sys.modules else find_spec(name)
        finally:
            self.searching = False
        if spec and hasattr(spec.loader, "exec_module") and hasattr(spec.loader, "__dict__"):
            call_after(spec)
        return spec


def call_after(spec: ModuleSpec) -> None:
    """Wraps the loader's exec_module for one call, so that the module keeps its own loader."""
    loader = spec.loader
    load = loader.exec_module

    def exec_module(module: "ModuleType") -> None:
        loader.exec_module = load
        load(module)
        after_import[spec.name](module)

    loader.exec_module = exec_module


def read_fatal_error() -> None:
    """Skips an error re-raised from another process: it has a cause, or another first line."""
    error = getattr(sys, "last_value", None)
    if isinstance(error, Exception) and error.__cause__ is None and error.args:
        line = error.args[0].partition("\n")[0] if type(error.args[0]) is str else ""
        if "Tried to allocate" in line:
            __import__("memscope._errors")._errors.report_failed_request(line)


def install(folder: str) -> None:
    sys.meta_path.insert(0, Finder(folder))
    was_loaded = "atexit" in sys.modules
    __import__("atexit").register(read_fatal_error)
    # Before 3.10 the module owns the handlers, and the interpreter uses it without a reference.
    if not was_loaded and sys.version_info >= (3, 10):
        del sys.modules["atexit"]


def trace_if_wanted() -> None:
    if "MEMSCOPE_PYTHON_TRACE" in os.environ:
        try:
            __import__("memscope").tracer.follow_events()
        except Exception as error:
            print(f"memscope: cannot trace Python's calls: {error!r}", file=sys.stderr)
