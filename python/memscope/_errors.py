# SPDX-License-Identifier: Apache-2.0
"""Reads the failed request from the error that ended the program.

An old torch_npu or a replaced allocator has no observer. Its error is then the only place that has
the size of the request, and the only sign of a request that the allocator itself refused.
"""

import re

from . import _probe

_UNITS = {"bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
_AMOUNT = rf"(\d{{1,15}}(?:\.\d+)?) ({'|'.join(_UNITS)})"


def _bytes_in(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    return round(float(found[1]) * _UNITS[found[2]]) if found else 0


@_probe.Feature("reading of the fatal error")
def report_failed_request(text: str) -> None:
    size = _bytes_in(f"Tried to allocate {_AMOUNT}", text)
    if size and hasattr(_probe.c, "ms_torch_report_fatal_request"):
        _probe.c.ms_torch_report_fatal_request(size, _bytes_in(f"{_AMOUNT} allowed", text))
