"""Live jobs whose ranks are spread over several collectors."""

import os
import signal
import sys
import threading
from contextlib import contextmanager
from glob import glob

from hosted import children_of
from pythons import write_script
from running import PROGRAM

GATE = ("--fail-on", "peak=1GiB")

# Starts each rank on its own device. It obeys lines of Python, as they do.
LAUNCHER = """
    import json, os, subprocess, sys

    def launch(rank, *command):
        return subprocess.Popen(
            command or [sys.executable, "rank.py"], stdin=-1, stdout=-1, text=True,
            env={**os.environ, "RANK": str(rank)})

    def ask(rank, line):
        print(line, file=ranks[rank].stdin, flush=True)
        return json.loads(ranks[rank].stdout.readline())

    ranks = []
    for rank in range(3):
        ranks.append(launch(rank))
        ask(rank, f"acl.aclrtSetDevice({rank})")
    for line in sys.stdin:
        print(json.dumps(eval(line)), flush=True)
    for rank in ranks:
        rank.communicate()
"""


def launch_ranks(start, folder, *options, collectors=3, **keywords):
    write_script(folder, PROGRAM, "rank.py")
    launcher = [sys.executable, write_script(folder, LAUNCHER)]
    job = start("-j", str(collectors), *options, program=launcher, **keywords)
    job.ask = lambda rank, line: job.do(f"ask({rank}, {line!r})")
    job.do("0")
    assert shard_count(job) == collectors - 1
    return job


def at_once(commands):
    lines = [f"RANK={rank} {command} &" for rank, command in enumerate(commands)]
    return ["sh", "-c", " ".join([*lines, "wait"])]


def in_order(commands):
    """So rank N is the Nth that memscope meets."""
    return [
        "sh",
        "-c",
        "".join(f"RANK={n} {command}; " for n, command in enumerate(commands)) + ":",
    ]


def shard_count(run):
    return len(list(run.folder.glob("shard-*")))


def collector_of(job, folder):
    """The process that writes the recording in that part of the run's folder."""
    recording = job.folder / folder / "trace.pb.zst"
    pids = children_of(job.process.pid)
    for pid in pids:  # parents first, as the fork that makes a report has the file open too
        if str(recording) in map(os.path.realpath, glob(f"/proc/{pid}/fd/*")):
            return pid
        pids += children_of(pid)
    raise AssertionError(f"nobody writes {recording}")


@contextmanager
def stopped_for(seconds, pid):
    os.kill(pid, signal.SIGSTOP)
    timer = threading.Timer(seconds, os.kill, (pid, signal.SIGCONT))
    timer.start()
    yield
    timer.join()
