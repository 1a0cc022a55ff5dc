# SPDX-License-Identifier: Apache-2.0
"""Runs the checks, prints a row for each as it ends, and gives the verdict."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import machine
import software
from rows import ABSENT, FAIL, OK, WARN, Row, size_text
from tracing import TracedJob

WIDTH = 100
STATUS_WARNED, STATUS_FAILED, STATUS_INTERRUPTED = 1, 125, 130
# For the jobs whose notices are shown: an analyzer's notice is about the job, not the machine.
NO_ANALYZERS = "--analysis=none"
# The report holds no other part of the environment, which may have secrets in it.
REPORTED_VARIABLES = (
    "ASCEND_HOME_PATH",
    "ASCEND_RT_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "PYTORCH_NPU_ALLOC_CONF",
    "TASK_QUEUE_ENABLE",
)


def _title(memscope: str) -> str:
    version = subprocess.check_output([memscope, "--version"], text=True).split()[1]
    system = f"Linux {platform.release()} {platform.machine()}"
    pages = size_text(os.sysconf("SC_PAGE_SIZE"))
    return f"memscope {version} on {system}, {os.confstr('CS_GNU_LIBC_VERSION')}, {pages} pages"


def _rows(memscope: str, output: str, work: Path) -> Iterator[Row]:
    yield software.python_row(TracedJob(memscope, work, "heap"))
    device = TracedJob(memscope, work, "device")
    cann = software.cann_row(device)
    yield cann
    yield software.device_row(device)
    yield machine.mstx_row(cann.status != ABSENT)
    if find_spec("torch_npu"):
        yield software.torch_npu_row(TracedJob(memscope, work, "torch_npu", NO_ANALYZERS))
    else:
        yield Row(ABSENT, "torch_npu", "Not installed for this Python.")
        if find_spec("torch"):
            yield software.torch_row(TracedJob(memscope, work, "torch", NO_ANALYZERS))
    yield machine.profilers_row()
    yield machine.limits_row()
    yield machine.disk_row(output)


def _wrapped(head: str, text: str) -> str:
    indent = " " * len(head)
    wrapper = textwrap.TextWrapper(WIDTH, head, indent, break_long_words=False)
    wrapper.break_on_hyphens = False
    return wrapper.fill(text)


def _write_report(work: Path, lines: list[str]) -> str:
    variables = [f"{name}={os.environ[name]}" for name in REPORTED_VARIABLES if name in os.environ]
    (work / "doctor.txt").write_bytes(os.fsencode("\n".join([*lines, "", *variables, ""])))
    handle, path = tempfile.mkstemp(prefix="memscope-doctor-", suffix=".tar.gz")
    os.close(handle)
    return shutil.make_archive(path[: -len(".tar.gz")], "gztar", work.parent, work.name)


def _check(memscope: str, output: str, work: Path) -> int:
    lines, statuses = [_title(memscope)], {}
    print(lines[0], flush=True)
    for row in _rows(memscope, output, work):
        statuses[row.label] = row.status
        lines.append(_wrapped(f"{row.status:<6}{row.label:<11}", row.text))
        print(lines[-1], flush=True)
    if FAIL in statuses.values():
        print("memscope does not work correctly here. Please send this file with a bug report:")
        print(f"  {_write_report(work, lines)}")
        print("It has this screen, a few CANN settings, and the test jobs' logs and recordings.")
        return STATUS_FAILED
    if WARN in statuses.values():
        print("No check failed, but read the rows marked warn.")
        return STATUS_WARNED
    on_npu = statuses["Device"] == OK
    print("memscope works here" + (", also on the NPU." if on_npu else ". No NPU was checked."))
    return 0


def main(memscope: str, output: str) -> int:
    # A path need not be text in the terminal's encoding.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[attr-defined]
    try:
        with tempfile.TemporaryDirectory(prefix="memscope-doctor-") as work:
            return _check(memscope, output, Path(work))
    except OSError as error:
        print(f"memscope: doctor cannot go on: {error}", file=sys.stderr)
        return STATUS_FAILED
    except KeyboardInterrupt:
        return STATUS_INTERRUPTED
