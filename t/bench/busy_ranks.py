"""Runs a command as many ranks, and prints the CPU time of the busiest thread of memscope."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

DRAIN_SECONDS = 0.5  # for the collectors to read the last events


def cpu_of_threads(pid: int) -> Iterator[int]:
    with suppress(OSError):  # the child that makes a report may end meanwhile
        for thread in Path(f"/proc/{pid}/task").iterdir():
            yield int((thread / "schedstat").read_text().split()[0])
            for child in map(int, (thread / "children").read_text().split()):
                if child != os.getpid():
                    yield from cpu_of_threads(child)


count, *command = sys.argv[1:]
ranks = [
    subprocess.Popen(command, env={**os.environ, "RANK": str(rank)}, stdout=subprocess.DEVNULL)
    for rank in range(int(count))
]
if any([rank.wait() for rank in ranks]):
    sys.exit("a rank failed")
time.sleep(DRAIN_SECONDS)
print(f"spent_ns={max(cpu_of_threads(os.getppid()))}")
