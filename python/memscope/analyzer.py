# SPDX-License-Identifier: Apache-2.0
"""Runs memscope's analyzers on a recording, or on a dump of msMemScope's."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Dict

# A finding as summary.json holds it.
Finding = Dict[str, Any]


def _command() -> str:
    """The memscope that this copy of the package was installed with, else the one on PATH."""
    import shutil

    beside = os.path.join(os.path.dirname(__file__), *[os.pardir] * 4, "bin")
    command = shutil.which("memscope", path=beside) or shutil.which("memscope")
    if not command:
        raise FileNotFoundError("the memscope command is not on PATH")
    return command


def _untraced_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "MEMSCOPE_SOCKET"}


def _analyze(path: str | os.PathLike[str], analyzer: str, options: dict[str, Any]) -> list[Finding]:
    import json
    import subprocess
    import tempfile

    os.stat(path)
    with tempfile.TemporaryDirectory(prefix="memscope-") as folder:
        description = os.path.join(folder, "pipeline.yaml")
        with open(description, "w", encoding="utf-8") as file:
            json.dump({"analyzers": [{analyzer: options}], "sinks": []}, file, ensure_ascii=False)
        done = subprocess.run(
            [_command(), "replay", "-c", description, "-o", folder, os.path.abspath(path)],
            env=_untraced_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        summary = {}
        with contextlib.suppress(FileNotFoundError):
            with open(os.path.join(folder, "latest", "summary.json"), encoding="utf-8") as file:
                summary = json.load(file)
    if done.returncode:
        # The recording of a job that was killed, or still runs, still has useful findings.
        if not summary or summary["capture"]["complete"] or not summary["capture"]["events"]:
            raise ValueError(done.stderr.decode(errors="replace").strip())
        warnings.warn(f"{path} is incomplete, and so may the findings be", stacklevel=3)
    findings: list[Finding] = summary["findings"]
    return findings


def check_leaks(
    input_path: str | os.PathLike[str], mstx_info: str | None = None, start_index: int = 0
) -> list[Finding]:
    """The findings of the leak analyzer.

    With `mstx_info`, it also takes three marks in a row with that text, from number `start_index`,
    and reports the blocks allocated between the first two and not freed by the third.
    """
    options = {} if mstx_info is None else {"marks": [mstx_info], "start_index": start_index}
    return _analyze(input_path, "leak", options)


def check_inefficient(
    input_path: str | os.PathLike[str],
    mem_size: int = 0,
    inefficient_type: str | Sequence[str] | None = None,
    idle_threshold: int = 3000,
) -> list[Finding]:
    """The findings of the inefficiency analyzer for blocks of at least `mem_size` bytes."""
    options: dict[str, Any] = {"min_bytes": mem_size, "idle_ops": idle_threshold}
    if inefficient_type is not None:
        options["patterns"] = inefficient_type
    return _analyze(input_path, "inefficiency", options)


@dataclasses.dataclass
class LeaksConfig:
    """The arguments of check_leaks()."""

    input_path: str | os.PathLike[str]
    mstx_info: str | None = None
    start_index: int = 0


@dataclasses.dataclass
class InefficientConfig:
    """The arguments of check_inefficient()."""

    input_path: str | os.PathLike[str]
    mem_size: int = 0
    inefficient_type: str | Sequence[str] | None = None
    idle_threshold: int = 3000


class LeaksAnalyzer:
    def analyze(self, config: LeaksConfig) -> list[Finding]:
        return check_leaks(**vars(config))


class InefficientAnalyzer:
    def analyze(self, config: InefficientConfig) -> list[Finding]:
        return check_inefficient(**vars(config))


_ANALYZERS: dict[str, tuple[type[Any], Callable[..., list[Finding]]]] = {
    "leaks": (LeaksConfig, check_leaks),
    "inefficient": (InefficientConfig, check_inefficient),
}


def _analyzer(name: str) -> tuple[type[Any], Callable[..., list[Finding]]]:
    if name not in _ANALYZERS:
        raise ValueError(f"unknown analyzer {name!r}; choose from {', '.join(_ANALYZERS)}")
    return _ANALYZERS[name]


def list_analyzers() -> list[str]:
    """The names that analyze() takes."""
    return list(_ANALYZERS)


def get_analyzer_config(analyzer_type: str) -> dict[str, Any]:
    """Under `parameters`, the keywords that analyze() takes for this analyzer."""
    config, _ = _analyzer(analyzer_type)
    names = [field.name for field in dataclasses.fields(config)]
    return {"config_class": config.__name__, "parameters": names}


def analyze(analyzer_type: str, **keywords: Any) -> list[Finding]:
    """Calls check_leaks() for "leaks", and check_inefficient() for "inefficient"."""
    _, check = _analyzer(analyzer_type)
    return check(**keywords)
