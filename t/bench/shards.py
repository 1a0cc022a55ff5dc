"""Jobs of many ranks: shards on cores, a cluster's report, and the collectors of a live job."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from cases import MEMSCOPE, case, load, traced
from measure import BUILD, Command, duration, measure, run_in, show

BUSY_RANKS = 16
EVENTS_OF_RANK = 1_000_000
CLUSTER_RANKS = 1024


def run_ranks(folder: str, ranks: int, program: Command) -> None:
    for rank in range(ranks):
        command = ["env", f"RANK={rank}", *traced(["-q", "-o", folder], program)]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)


@case
def shards() -> None:
    """16 busy ranks: their replay by the number of shards at once"""
    rank = load("device", EVENTS_OF_RANK)
    with tempfile.TemporaryDirectory() as job:
        run_ranks(job, BUSY_RANKS, rank)
        recordings = sorted({path.resolve() for path in Path(job).glob("*/trace.pb.zst")})
        for jobs in (1, 2, 4):
            cost = measure([MEMSCOPE, "replay", "-j", jobs, *recordings])
            show(f"replay -j {jobs}", f"{duration(cost.wall)} wall, {duration(cost.cpu)} CPU")
        show("replay, one shard alone", duration(measure([MEMSCOPE, "replay", recordings[0]]).cpu))
        show("merging their saved results", duration(measure([MEMSCOPE, "replay", job]).cpu))


@case
def collectors() -> None:
    """16 busy ranks of one live job, by the number of its collectors"""
    script = Path(__file__).with_name("busy_ranks.py")
    job = [sys.executable, script, BUSY_RANKS, *load("device", EVENTS_OF_RANK)]
    for count in (1, 2, 4, 8, 16):
        cost = measure(traced(["-j", count], job))
        show(
            f"-j {count}",
            f"busiest thread {duration(cost.reported)} CPU; "
            f"all {duration(cost.cpu)} CPU, {duration(cost.wall)} wall",
        )


@case
def cluster() -> None:
    """the report of 1,024 ranks of the demo, each a run of its own, from their saved results"""
    with tempfile.TemporaryDirectory() as job, tempfile.TemporaryDirectory() as folder:
        run_ranks(job, CLUSTER_RANKS, [BUILD / "t/programs/demo_train"])
        cost = run_in(folder, [MEMSCOPE, "replay", job])
        show("time", f"{duration(cost.wall)} wall, {duration(cost.cpu)} CPU")
        show("resident", f"{cost.resident / 2**20:.0f} MiB")
