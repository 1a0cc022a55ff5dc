# SPDX-License-Identifier: Apache-2.0
"""One row of the doctor's screen."""

from __future__ import annotations

from typing import NamedTuple

OK = "ok"
ABSENT = "-"  # this machine does not have it, and nothing needs it
WARN = "warn"  # something would not be traced or could not be checked, for a known reason
FAIL = "FAIL"  # memscope did not do what it should


class Row(NamedTuple):
    status: str
    label: str
    text: str


def size_text(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(count) < 1024 or unit == "GiB":
            break
        count /= 1024
    return f"{count:.1f}".replace(".0", "") + f" {unit}"
