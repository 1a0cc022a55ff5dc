# SPDX-License-Identifier: Apache-2.0
"""Attaches to PyTorch, where the pipeline has the torch source and the program has torch."""

import atexit
import sys

from . import _probe

attached = False


def _renew_exit_handlers() -> None:
    """The handler added last runs first, so these precede torch_npu's reset of its devices."""
    for handler in (
        getattr(_probe.waiting, "ms_holders_before_exit", None),
        getattr(sys.modules.get("_memscope_finder"), "read_fatal_error", None),
    ):
        if handler is not None:
            atexit.unregister(handler)
            atexit.register(handler)


def attach() -> None:
    """Call it again after a change to what is wanted."""
    global attached
    _renew_exit_handlers()
    torch = sys.modules.get("torch")
    if not hasattr(_probe.c, "ms_torch_observe"):
        return
    if getattr(torch, "__version__", "").startswith("1."):
        _probe.notice("steps, labels and operators need PyTorch 2")
    if not hasattr(torch, "compile"):  # too old, or still being imported
        return
    from . import _allocators, _labels, _operators, _ranks, _steps

    if not attached:
        attached = True
        _labels.install()
        _ranks.install()
        _steps.install()
    _allocators.install()
    _operators.follow_if_wanted()


def step_ends() -> None:
    if attached:
        from . import _labels, _operators

        _labels.label_modules()
        _operators.describe_late_operators()
