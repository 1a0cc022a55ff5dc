"""Runs the scenarios of t/programs/host under the heap source and the tally analyzer."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from harness import BUILD, latest_run, need

ALLOCATING = BUILD / "t/programs/host/allocating"
CHURN = BUILD / "t/programs/host/churn"
CONFINED = BUILD / "t/programs/host/confined"
ENDLESS = BUILD / "t/programs/host/endless"
FORKING = BUILD / "t/programs/host/forking"
MISBEHAVING = BUILD / "t/programs/host/misbehaving"
RESIDENT = BUILD / "t/programs/host/resident"
TALLY = str(BUILD / "t/plugins/tally.so")
FAULTY = str(BUILD / "t/plugins/faulty.so")


def tallied(folder, analyzers=(), sinks=()):
    """The arguments that go before the program."""
    description = {"sources": ["heap"], "analyzers": [*analyzers, TALLY], "sinks": list(sinks)}
    path = folder / "tallied.yaml"
    path.write_text(json.dumps(description))
    return ["-c", path, "--"]


def tallies(run):
    """(allocated, live at the end) for each process that had marked blocks."""
    findings = run.findings("tally")
    assert not any(finding["details"]["inferred_frees"] for finding in findings)
    return [(finding["details"]["allocations"], finding["blocks"]) for finding in findings]


def notices(run, topic):
    return [notice["message"] for notice in run.summary["notices"] if notice["topic"] == topic]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def outputs(folder):
    """Waits for the last summary."""
    eventually(lambda: b'"running": false' in read(folder / "memscope-out/latest/summary.json"))
    return latest_run(folder)


def read(path):
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""


def children_of(pid):
    return [int(child) for child in read(f"/proc/{pid}/task/{pid}/children").split()]


def under_mount(mount, *command):
    """A command line that runs `command` after `mount`, in a mount namespace of its own."""
    isolated = ["unshare", "--mount", "sh", "-c"]
    need(not subprocess.run([*isolated, mount], check=False).returncode, "mount rights")
    return [*isolated, f'{mount} && "$@"', "sh", *command]


def preloading_collector(name):
    """The variables that load a library of t/plugins into memscope, also a sanitized one."""
    return {
        "LD_PRELOAD": str(BUILD / "t/plugins" / name),
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }


def kill_with_children(parent):
    """Stops them all first, so that the collector has no time to finish the outputs."""
    pids = [parent, *children_of(parent)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
