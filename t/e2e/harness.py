"""Drives the real binary, and reads what it wrote."""

import csv
import json
import mmap
import os
import resource
import subprocess
from functools import cached_property, partial
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MEMSCOPE_BUILD", SOURCE)).resolve()
MEMSCOPE = BUILD / "bin/memscope"
PLUGINS = BUILD / "lib/memscope"
INCLUDE = SOURCE / "core/include"
DEMO_TRAIN = BUILD / "t/programs/demo_train"
# Where .ci/run puts the large optional packages.
OPTIONAL = Path(os.environ.get("MEMSCOPE_OPTIONAL", "/opt/memscope-ci"))
# The page size that traced programs see.
PAGE_SIZE = int(os.environ.get("QEMU_PAGESIZE", mmap.PAGESIZE))


def need(present, what):
    """Skips for want of an optional package, except in CI, which must have them all."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return present


class Run:
    def __init__(self, done, output):
        self.status = done.returncode
        self.stdout = done.stdout
        self.stderr = done.stderr
        self.folder = (output / "latest").resolve()

    @cached_property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    @cached_property
    def rows(self):
        """The rows of the csv sink's dump."""
        return self.csv_rows("memscope_dump_*.csv")

    @property
    def unwrapped(self):
        """Standard error with one space between words, wherever the digest broke its lines."""
        return " ".join(self.stderr.split())

    def csv_rows(self, pattern):
        csv.field_size_limit(1 << 24)
        with self.file(pattern).open(newline="", encoding="utf-8") as table:
            return list(csv.DictReader(table, strict=True))

    def file(self, pattern):
        (path,) = self.folder.glob(pattern)
        return path

    def pools(self, name, **fields):
        return _matching(self.summary["pools"], pool=name, **fields)

    def pool(self, name, **fields):
        (pool,) = self.pools(name, **fields)
        return pool

    def findings(self, kind, **fields):
        return _matching(self.summary["findings"], kind=kind, **fields)

    def growing(self, **fields):
        """The leaks, and then the findings of growth."""
        return self.findings("leak", **fields) + self.findings("growth", **fields)


def latest_run(folder):
    """The outputs of a memscope that was started in `folder` in some other way."""
    return Run(subprocess.CompletedProcess([], None, "", ""), folder / "memscope-out")


def _matching(items, **fields):
    return [item for item in items if all(item.get(k) == v for k, v in fields.items())]


def run_memscope(folder, *args, status=0, env=None, timeout=120, **popen):
    """Runs memscope in `folder`, and checks its status unless that is None."""
    done = subprocess.run(
        [MEMSCOPE, *map(str, args)],
        cwd=folder,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        check=False,
        **popen,
    )
    assert status is None or done.returncode == status, done.stderr
    return Run(done, Path(folder) / "memscope-out")


def compile_c(output, *args, compiler="cc"):
    """Builds a program or plugin as a user would."""
    subprocess.run([compiler, "-g", "-O1", f"-I{INCLUDE}", "-o", output, *args], check=True)
    return output


def compile_library(output, *args, **keywords):
    return compile_c(output, "-shared", "-fPIC", *args, **keywords)


def limited(which, soft, hard=None):
    """A `preexec_fn` that sets a resource limit."""
    return partial(resource.setrlimit, which, (soft, hard or soft))
