"""A job that runs ten times as long takes no more of the collector's memory, live or replayed."""

import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from harness import MEMSCOPE, run_memscope
from hosted import ENDLESS, children_of, notices
from pythons import torch_python

SLACK = 4 << 20
SLACK_PART = 20  # the limit on stacks follows samples of the resident size, so it varies a little
REPEAT = 'n=$1; shift; while [ $((n -= 1)) -ge 0 ]; do "$@" >/dev/null; done'
# Nearly each call takes its own path through 16 lines, and the last block makes the peak.
PYTHON_STACKS = """
import random, sys
def descend(left):
    return random.choice(lines)(left - 1) if left else bytearray(1000)
lines = [eval("\\n" * number + "lambda left: descend(left)") for number in range(16)]
for _ in range(int(sys.argv[1])):
    descend(7)
def load(): return bytearray(8 << 20)
kept = load()
"""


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
    "stacks": (500_000, endless("stacks")),
    "frames": (500_000, lambda n: ["-c", "heap", "--", sys.executable, "-c", PYTHON_STACKS, n]),
}


def peak_of(pid):
    """The highest resident size so far of a memscope process or of those that it has started."""
    with suppress(OSError, TypeError):
        if Path(f"/proc/{pid}/exe").samefile(MEMSCOPE):
            own = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]
            return max([int(own) << 10, *map(peak_of, children_of(pid))])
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
        assert large[0] <= small[0] + max(SLACK, small[0] // SLACK_PART)
        assert large[1] <= small[1] * 1.1


def test_the_shortest_stacks_still_name_the_line(tmp_path):
    run = run_memscope(tmp_path, *JOBS["frames"][1](600_000), timeout=None)
    assert notices(run, "limit")[-1].endswith("3 native frames and 2 Python frames")
    assert run.summary["report"]["peaks"][0]["sites"][0]["site"] == "load (<string>:8)"


def test_pytorch_alone_meets_no_limit(tmp_path):
    script = "import torch; torch.optim.AdamW(torch.nn.Linear(2, 2).parameters()).step()"
    run = run_memscope(tmp_path, "-c", "heap", "--", torch_python(), "-c", script, timeout=None)
    assert run.pool("HEAP")["allocations"] > 500_000
    assert not notices(run, "limit")
