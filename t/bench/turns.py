"""Times the steps of one job under several profilers.

A machine's speed drifts by more than a profiler costs. So all copies of the job stay alive, and
take turns at a few steps each.
"""

from __future__ import annotations

import contextlib
import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

STEPS_IN_TURN = 8
WARM_ROUNDS = 3
ANSWER = "turn:"


class Turn(NamedTuple):
    """Seconds for one step."""

    wall: float
    cpu: float


def serve(make_step: Callable[[str], Callable[[], None]]) -> None:
    """The job's side. Each line of its input names a step."""
    step_named = functools.lru_cache(None)(make_step)
    for line in sys.stdin:
        step = step_named(line.strip())
        step()  # the other copies have emptied the processor's caches
        wall, cpu = time.perf_counter(), time.thread_time()
        for _ in range(STEPS_IN_TURN):
            step()
        print(ANSWER, time.perf_counter() - wall, time.thread_time() - cpu, flush=True)


def ask(job: subprocess.Popen[str], name: str) -> Turn:
    assert job.stdin and job.stdout
    print(name, file=job.stdin, flush=True)
    printed = []
    for line in job.stdout:
        if line.startswith(ANSWER):
            return Turn(*(float(word) / STEPS_IN_TURN for word in line.split()[1:]))
        printed.append(line)
    raise SystemExit(f"{job.args!r} failed:\n{''.join(printed)[-2000:]}")


def take_turns(
    commands: Sequence[Sequence[object]], names: Sequence[str], rounds: int
) -> Iterator[tuple[str, list[tuple[Turn, ...]]]]:
    """For each name, the turns of each command."""
    with contextlib.ExitStack() as stack:
        jobs = []
        for command in commands:
            job = subprocess.Popen(
                [str(word) for word in command],
                cwd=stack.enter_context(tempfile.TemporaryDirectory()),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            stack.callback(job.communicate)
            jobs.append(job)
        for name in names:
            turns = [[ask(job, name) for job in jobs] for _ in range(WARM_ROUNDS + rounds)]
            yield name, list(zip(*turns[WARM_ROUNDS:]))
