"""A job that runs ten times as long takes no more of the collector's memory, live or replayed."""

import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from harness import BUILD, MEMSCOPE

ENDLESS = BUILD / "t/programs/host/endless"
SLACK = 4 << 20
REPEAT = 'n=$1; shift; while [ $((n -= 1)) -ge 0 ]; do "$@" >/dev/null; done'


def endless(mode):
    return lambda count: ["-c", "heap", "--", ENDLESS, mode, count]


def repeated(options, *command):
    return lambda count: [*options, "--", "sh", "-c", REPEAT, "sh", count, *command]


# Each count is past the limit that it meets.
JOBS = {
    "ls": (600, repeated(["-c", "heap"], "ls", "/")),
    "python": (300, repeated([], sys.executable, "-Sc", "[str(n) for n in range(20000)]")),
    "forks": (2000, endless("forks")),
    "threads": (20_000, endless("threads")),
    "scopes": (200_000, endless("scopes")),
    "unclosed": (200_000, endless("unclosed")),
    "labels": (200_000, endless("labels")),
    "words": (200_000, endless("words")),
    "sizes": (200_000, endless("sizes")),
    "steps": (200_000, endless("steps")),
    "stacks": (300_000, endless("stacks")),
}


def peak_of(pid):
    """The highest resident size so far of a memscope process or of those that it has started."""
    with suppress(OSError, TypeError):
        if Path(f"/proc/{pid}/exe").samefile(MEMSCOPE):
            own = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            return max([int(own) << 10, *map(peak_of, children)])
    return 0


def measure(folder, *arguments):
    """The peak of resident memory, and the size of summary.json."""
    peak = 0
    with subprocess.Popen([MEMSCOPE, *map(str, arguments)], cwd=folder) as memscope:
        while memscope.poll() is None:
            peak = max(peak, peak_of(memscope.pid))
            time.sleep(0.005)
    assert memscope.returncode == 0
    assert peak
    return peak, (folder / "memscope-out/latest/summary.json").stat().st_size


@pytest.mark.parametrize("job", JOBS)
def test_ten_times_the_job_takes_the_same_memory(tmp_path, job):
    count, arguments = JOBS[job]
    results = {"live": [], "replay": []}
    for size in (count, 10 * count):
        results["live"].append(measure(tmp_path, "-q", *arguments(size)))
        recording = (tmp_path / "memscope-out/latest").resolve()
        results["replay"].append(measure(tmp_path, "replay", "-q", recording))
    for how, (small, large) in results.items():
        print(f"{job} {how}: {small[0] >> 10} to {large[0] >> 10} KiB;", small[1], large[1])
    for small, large in results.values():
        assert large[0] <= small[0] + SLACK
        assert large[1] <= small[1] * 1.1
