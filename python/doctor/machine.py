# SPDX-License-Identifier: Apache-2.0
"""The rows that only look at the machine: the mstx library, other profilers, limits and disk."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import shutil
from pathlib import Path

from rows import ABSENT, OK, WARN, Row, size_text

MSTX_LIBRARY = "lib64/libms_tools_ext.so"
MSTX_PROBE = "libascend_kernel_hook.so"
# Below ASCEND_HOME_PATH: the toolkit's own file, then the runtime's from 8.5 and before it.
CANN_VERSION_FILES = (
    "*-linux/ascend_*_install.info",
    "share/info/runtime/version.info",
    "runtime/version.info",
)
DRIVER_VERSION_FILE = Path("/usr/local/Ascend/driver/version.info")
CONTAINER_LIMIT_FILES = ("memory.max", "memory/memory.limit_in_bytes")
NO_LIMIT = 1 << 62  # cgroup v1 shows a number above this
# With less, the recording of a long job soon drops its oldest events.
ENOUGH_DISK = 1 << 30


def has_npu() -> bool:
    return any(Path("/dev").glob("davinci[0-9]*"))


def _version_in(files: list[Path]) -> str | None:
    for file in files:
        with contextlib.suppress(OSError):
            version = re.search(r"^version=(\S+)", file.read_text(errors="replace"), re.I | re.M)
            if version:
                return version[1]
    return None


def cann_description(home: str | None) -> str:
    if not home:
        return "Found, though ASCEND_HOME_PATH is not set"
    files = [file for pattern in CANN_VERSION_FILES for file in sorted(Path(home).glob(pattern))]
    driver = _version_in([DRIVER_VERSION_FILE])
    description = f"{_version_in(files) or 'An unknown version'} in {home}"
    return f"{description}, with driver {driver}" if driver else description


def has_mstx_library() -> bool:
    home = os.environ.get("ASCEND_HOME_PATH")
    return home is not None and os.path.exists(f"{home}/{MSTX_LIBRARY}")


def mstx_row(has_cann: bool) -> Row:
    if has_mstx_library():
        return Row(OK, "mstx", "Its library is there. torch_npu reports its tensors through it.")
    if not has_cann:
        return Row(ABSENT, "mstx", "Not needed without CANN.")
    advice = "Install CANN's toolkit, and run `source set_env.sh`."
    text = f"$ASCEND_HOME_PATH/{MSTX_LIBRARY} is missing, so torch_npu reports no tensors."
    return Row(WARN, "mstx", f"{text} {advice}")


def other_mstx_tool() -> str | None:
    tool = os.environ.get("MSTX_INJECTION_PATH")
    return tool if tool and os.path.basename(tool) != MSTX_PROBE else None


def profilers_row() -> Row:
    preload = os.environ.get("LD_PRELOAD", "").replace(os.environ.get("MEMSCOPE_PRELOAD", ""), "")
    conflicts = []
    if other_mstx_tool():
        conflicts.append(
            f"MSTX_INJECTION_PATH gives tensors and steps to {other_mstx_tool()}; unset it."
        )
    if MSTX_PROBE in preload:
        conflicts.append("LD_PRELOAD holds msMemScope's hooks; remove them.")
    if "libmspti.so" in preload:
        conflicts.append("LD_PRELOAD holds mspti, so memscope cannot time kernels.")
    if "PROFILER_SAMPLECONFIG" in os.environ:
        conflicts.append("This shell runs under msprof, so memscope cannot time kernels.")
    return Row(WARN if conflicts else OK, "Profilers", " ".join(conflicts) or "No other is set up.")


def _container_limit() -> int | None:
    for name in CONTAINER_LIMIT_FILES:
        with contextlib.suppress(OSError, ValueError):
            limit = int(Path("/sys/fs/cgroup", name).read_text())
            return limit if limit < NO_LIMIT else None
    return None


def limits_row() -> Row:
    effects = (
        (resource.RLIMIT_AS, "ulimit -v is {}, so memscope uses smaller buffers."),
        (resource.RLIMIT_FSIZE, "ulimit -f is {}, so a recording keeps only that much."),
    )
    limits = [(resource.getrlimit(kind)[0], effect) for kind, effect in effects]
    texts = [effect.format(size_text(limit)) for limit, effect in limits if limit >= 0]
    status = WARN if texts else OK
    container = _container_limit()
    if container:
        texts.append(f"The container may use {size_text(container)} of host memory.")
    return Row(status, "Limits", " ".join(texts) or "No ulimit on memory or file size.")


def disk_row(output: str) -> Row:
    path = Path(os.path.abspath(output))
    folder = next(folder for folder in (path, *path.parents) if os.path.exists(folder))
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        return Row(WARN, "Disk", f"{path} cannot be written. Choose another folder with -o.")
    free = shutil.disk_usage(folder).free
    text = f"{size_text(free)} is free for {path}."
    if free < ENOUGH_DISK:
        return Row(WARN, "Disk", f"{text} A long job's recording would keep only its last part.")
    return Row(OK, "Disk", text)
