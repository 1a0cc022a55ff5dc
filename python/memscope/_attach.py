# SPDX-License-Identifier: Apache-2.0
"""Attaches to PyTorch, where the pipeline has the torch source and the program has torch."""

import sys

from . import _probe

attached = False


def attach() -> None:
    """Call it again after a change to what is wanted."""
    global attached
    torch = sys.modules.get("torch")
    # torch imports its device backends before it is complete itself.
    if not hasattr(_probe.c, "ms_torch_observe") or not hasattr(torch, "compile"):
        return
    from . import _labels, _operators, _steps

    if not attached:
        attached = True
        _labels.install()
        _steps.install()
    _operators.follow_if_wanted()


def step_ends() -> None:
    if attached:
        from . import _labels, _operators

        _labels.label_modules()
        _operators.describe_strangers()
