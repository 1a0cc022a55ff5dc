"""Runs a command until all of its outputs are complete, and prints comparisons."""

from __future__ import annotations

import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

BUILD = Path(os.environ.get("MEMSCOPE_BUILD", ".")).resolve()
REPEATS = int(os.environ.get("REPEATS", "5"))

Command = Sequence[object]
missing_tools: dict[str, str] = {}


def tool(name: str) -> str | None:
    variable = name.upper()
    path = shutil.which(os.environ.get(variable, name))
    if not path:
        missing_tools[name] = variable
    return path


@dataclass
class Cost:
    wall: float
    cpu: float
    resident: float  # of the largest process
    written: float
    reported: float  # the seconds that the program itself printed as spent_ns
    events: float  # as memscope counted them


def run_in(folder: str, command: Command, env: Mapping[str, str] | None = None) -> Cost:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        child = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        log.seek(0)
        printed = log.read()
    if child.returncode:
        raise SystemExit(f"{command} failed:\n{printed[-2000:]}")
    spent = re.search(r"spent_ns=(\d+)", printed)
    summary = Path(folder, "memscope-out/latest/summary.json")
    files = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    return Cost(
        wall,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * 1024,
        sum(path.stat().st_size for path in files),
        int(spent[1]) / 1e9 if spent else 0,
        json.loads(summary.read_text())["capture"]["events"] if summary.exists() else 0,
    )


def in_turn(
    commands: Sequence[Command], env: Mapping[str, str] | None = None, repeats: int = REPEATS
) -> list[list[Cost]]:
    """The runs of each command, each in a new folder. They take turns, so drift hits all alike."""
    runs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(repeats):
        for command, costs in zip(commands, runs):
            with tempfile.TemporaryDirectory() as folder:
                costs.append(run_in(folder, command, env))
    return runs


def measure(command: Command, env: Mapping[str, str] | None = None, repeats: int = REPEATS) -> Cost:
    """The median of each figure."""
    (costs,) = in_turn([command], env, repeats)
    return Cost(*map(statistics.median, zip(*map(astuple, costs))))


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if abs(seconds) >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def show(label: str, text: str) -> None:
    print(f"  {label:<44} {text}", flush=True)


def show_added(label: str, cost: Cost, bare: Cost, count: float = 1, ours: float = 0) -> float:
    """Prints and returns the added wall time for each of `count`, with its ratio to `ours`."""
    wall = (cost.wall - bare.wall) / count
    ratio = f"  {wall / ours:.1f} times memscope's" if ours else ""
    show(label, f"{duration(wall):>9} wall {duration((cost.cpu - bare.cpu) / count):>9} CPU{ratio}")
    return wall
