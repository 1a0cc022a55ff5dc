"""Runs the scenarios of t/programs/host under the heap source and the tally analyzer."""

import json
import time
from pathlib import Path
from types import SimpleNamespace

from harness import BUILD, Run

ALLOCATING = BUILD / "t/programs/host/allocating"
CONFINED = BUILD / "t/programs/host/confined"
FORKING = BUILD / "t/programs/host/forking"
MISBEHAVING = BUILD / "t/programs/host/misbehaving"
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
    return Run(SimpleNamespace(returncode=None, stdout="", stderr=""), folder / "memscope-out")


def read(path):
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""
