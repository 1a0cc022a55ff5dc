# SPDX-License-Identifier: Apache-2.0
"""The build backend (PEP 517) of `pip install .`, with this machine's compiler and libraries."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import archive

PREFIX = "/usr/local"
# The plugins cannot be in lib/, because `pip install --target` drops that folder.
LAYOUT = [f"pkglibdir={PREFIX}/libexec/memscope"]

CANNOT_BUILD = """
memscope could not be built: {cause}
Building needs a C compiler and some libraries; `./bootstrap build` in a clone installs them.
Without them, install the ready-made wheel, which needs neither; see doc/install.md.
For only the Python calls, add --config-settings=profiler=no to the pip command.
"""


class UnsupportedOperation(Exception):
    """PEP 517 lets a backend make no source package. `make dist` makes ours."""


def _run(command: Sequence[str], folder: Path) -> None:
    """Only warnings and errors are shown."""
    subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True
    )


def install(source: Path, build: Path, options: Sequence[str] = ()) -> Path:
    """Builds and installs below `build`, and returns the prefix there."""
    build.mkdir(parents=True, exist_ok=True)
    if not (build / "Makefile").exists():
        configure = os.path.relpath(source / "configure", build)
        _run([configure, "--quiet", f"--prefix={PREFIX}", *options], build)
    root = build / "root"
    shutil.rmtree(root, ignore_errors=True)
    jobs = os.environ.get("JOBS") or len(os.sched_getaffinity(0))
    _run(["make", "-s", f"-j{jobs}", *LAYOUT, f"DESTDIR={root}", "install"], build)
    return Path(f"{root}{PREFIX}")


def _not_source(folder: str, names: list[str]) -> list[str]:
    """Builds and virtual environments may be large."""
    marks = "config.status", "pyvenv.cfg", "conda-meta"
    made = [name for name in names for mark in marks if os.path.exists(f"{folder}/{name}/{mark}")]
    return [".git", "memscope-out", *made]


def _copy_source(copy: Path) -> Path:
    """The user's tree stays as it is, even if it holds a build of its own."""
    shutil.copytree(archive.SOURCE, copy, symlinks=True, ignore=_not_source)
    if (copy / "config.status").exists():
        _run(["make", "-s", "distclean"], copy)
    if not (copy / "configure").exists():
        _run(["autoreconf", "-fi"], copy)
    return copy


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    folder = Path(wheel_directory)
    profiler = (config_settings or {}).get("profiler", "yes")
    if profiler not in ("yes", "no"):
        sys.exit(f"memscope: the setting profiler is yes or no, and not {profiler!r}")
    if profiler == "no":
        return archive.write(folder, "any", None).name
    with tempfile.TemporaryDirectory(prefix="memscope-") as work:
        try:
            source = _copy_source(Path(work, "source"))
            prefix = install(source, Path(work, "build"), [f"CFLAGS={os.getenv('CFLAGS', '-O2')}"])
        except FileNotFoundError as error:
            sys.exit(CANNOT_BUILD.format(cause=f"{error.filename} is not installed."))
        except subprocess.CalledProcessError as error:
            sys.exit(
                CANNOT_BUILD.format(cause=f"{Path(error.cmd[0]).name} failed, as shown above.")
            )
        return archive.write(folder, f"linux_{platform.machine()}", prefix).name


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    raise UnsupportedOperation("`make dist` makes the source package")
