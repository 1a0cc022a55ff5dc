"""How long a user waits for each answer, on a small input and a large one."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cases import HERE, MANY, MEMSCOPE, case, load, traced
from measure import Command, Cost, duration, measure, run_in, show

LONG_JOB_EVENTS = 10**9
SECONDS_TO_FILL = 3  # for a job's blocks and stacks to be there
SHAPES: dict[str, dict[str, int]] = {
    "the standard load": {},
    "1 M live blocks": {"live": 1_000_000},
    "1 M distinct stacks": {"path_bits": 20, "depth": 24},
    "64 processes": {"processes": 64},
}


def show_cost(label: str, cost: Cost) -> None:
    show(label, f"{duration(cost.wall):>9} wall {cost.resident / 2**20:6.0f} MiB")


@case
def status() -> None:
    """`memscope status` on a job that does nothing but allocate"""
    for label, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            command = [
                str(word) for word in traced(["-q"], load("device", LONG_JOB_EVENTS, **shape))
            ]
            with subprocess.Popen(command, cwd=folder, start_new_session=True) as job:
                try:
                    time.sleep(SECONDS_TO_FILL)
                    cost = measure([MEMSCOPE, "status", f"{folder}/memscope-out/latest"])
                finally:
                    os.killpg(job.pid, signal.SIGTERM)  # the load's children too
            show(label, duration(cost.wall))


@case
def moment() -> None:
    """`replay --at` the middle of a recording"""
    for events in (20_000, MANY):
        with tempfile.TemporaryDirectory() as folder:
            run_in(folder, traced([], load("device", events)))
            at = ["--at", f"event:{events // 2}", f"{folder}/memscope-out/latest"]
            show_cost(f"{events:,} events", measure([MEMSCOPE, "replay", *at]))


@case
def predictions() -> None:
    """`whatif` and `fit` on snapshots of a training loop"""
    for events in (15_000, 1_500_000):
        with tempfile.TemporaryDirectory() as folder:
            runs = {batch: Path(folder, f"{batch}.pickle") for batch in (2, 3)}
            for batch, file in runs.items():
                run_in(folder, [sys.executable, HERE / "make_snapshot.py", file, events, 20, batch])
            named = [f"{batch}={file}" for batch, file in runs.items()]
            commands: dict[str, Command] = {
                "replay": ["replay", runs[2]],
                "whatif": ["whatif", runs[2]],
                "fit": ["fit", "--capacity", "64GiB", *named],
            }
            for label, words in commands.items():
                show_cost(f"{label}, {events:,} events", measure([MEMSCOPE, *words]))


@case
def holders() -> None:
    """the longest pause of a leaking script, which is the search for the leak's holder"""
    for objects in (10_000, 300_000, 3_000_000):
        job = [sys.executable, HERE / "leak_among_objects.py", objects]
        show(f"{objects:,} other objects", duration(measure(traced([], job)).reported))


@case
def page() -> None:
    """the size of report.html, and the time that Chromium takes to open it"""
    if not shutil.which("chromium"):
        show("chromium", "missing")
        return
    sys.path.append(str(HERE.parent / "e2e"))
    from browser import Page, chromium

    for label, shape in {**SHAPES, "512 processes": {"processes": 512}}.items():
        with tempfile.TemporaryDirectory() as folder:
            run_in(folder, traced([], load("device", MANY, **shape)))
            file = Path(folder, "memscope-out/latest/report.html")
            empty = Path(folder, "empty.html")
            empty.write_text("<!doctype html><p>empty")
            with chromium(Path(folder, "profile")) as browser:
                Page(browser, empty)  # the browser's own start is no part of the figure
                start = time.perf_counter()
                Page(browser, file)
                opening = duration(time.perf_counter() - start)
            show(label, f"{opening:>9} {file.stat().st_size / 2**20:6.1f} MiB")
