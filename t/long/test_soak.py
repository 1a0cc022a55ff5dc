"""A billion events from eight processes, under the default pipeline."""

import os
import re
import subprocess
import time
from pathlib import Path

from ascend import counts
from harness import BUILD, MEMSCOPE, latest_run, run_memscope
from hosted import children_of

EVENTS = int(os.environ.get("SOAK_EVENTS", 10**9))
PROCESSES = 8
LIVE = 1024
CAP = 256 << 20
LARGEST_BLOCK = 32 + 255 * 2


def collector_of(supervisor):
    """The one child that leads a session."""
    while True:
        for child in children_of(supervisor):
            if os.getsid(child) == child:
                return child
        time.sleep(0.1)


def private_bytes(supervisor):
    """Samples of the collector's own memory, for as long as it runs. The rings' size is fixed."""
    status = Path(f"/proc/{collector_of(supervisor)}/status")
    samples = []
    try:
        while resident := re.search(r"RssAnon:\s+(\d+) kB", status.read_text()):
            samples.append(int(resident[1]) << 10)
            time.sleep(0.25)
    except (FileNotFoundError, ProcessLookupError):
        pass
    return samples


def test_soak(tmp_path):
    load = [BUILD / "t/bench/load", "device", f"events={EVENTS}", f"processes={PROCESSES}"]
    command = [MEMSCOPE, "--set", f"protobuf.max_size={CAP}", "--", *load, f"live={LIVE}"]
    with subprocess.Popen(command, cwd=tmp_path) as supervisor:
        samples = private_bytes(supervisor.pid)
    assert supervisor.returncode == 0
    run = latest_run(tmp_path)
    capture = run.summary["capture"]
    assert (capture["events"], capture["lost"], capture["complete"]) == (EVENTS, 0, True)
    pools = run.pools("HAL")
    each = EVENTS // 2 // PROCESSES
    assert [counts(pool) for pool in pools] == [(each, each, 0, 0)] * PROCESSES
    assert all(0 < pool["peak_bytes"] <= LIVE * LARGEST_BLOCK for pool in pools)

    early, late = max(samples[: len(samples) // 4]), max(samples)
    print(f"collector: at most {early} bytes in the first quarter, and {late} in all")
    assert late <= early + (2 << 20)

    assert sum(file.stat().st_size for file in run.folder.glob("*.pb.zst")) <= CAP
    (tmp_path / "analyze.yaml").write_text("sinks: []")
    replayed = run_memscope(tmp_path, "replay", "-c", "analyze.yaml", run.folder, timeout=None)
    assert replayed.summary["capture"]["complete"]
    assert replayed.pools("HAL")
    for pool in replayed.pools("HAL"):
        assert pool["frees"] and (pool["unmatched_frees"], pool["live_bytes"]) == (0, 0)


def test_millions_of_idle_intervals_are_not_taken_for_a_hang(tmp_path):
    load = [BUILD / "t/bench/load", "device", "live=1000000", "accessing=1", "events=10000000"]
    arguments = ["--events=alloc,free,access", "--", *load]
    run = run_memscope(tmp_path, *arguments, env={"MEMSCOPE_PATIENCE": 3})
    assert run.findings("temporary_idleness")
