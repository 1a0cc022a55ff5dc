"""With several collectors, a job ends at the same time, and a gate gives the same verdict."""

import os
import signal
import sys

import pytest
from ascend import SCRIPT
from hosted import (
    notices,
)
from live_shards import GATE, in_order, shard_count
from pythons import write_script

FAILING = f"{SCRIPT} 'malloc a 1M; exit 3'"
FAILING_IN_TIME = {
    "rank": FAILING,
    "wrapped": f'sh -c "{FAILING}; :"',
    "never waited for": f"{FAILING} & exec sleep 1.5",
}


@pytest.mark.parametrize("case", FAILING_IN_TIME)
def test_a_failure_before_the_launchers_end_does_not_fail_the_gate(memscope, case):
    job = in_order([f"{SCRIPT} 'malloc a 1M'", FAILING_IN_TIME[case]])
    run = memscope("-j", 2, *GATE, "--", *job)
    assert shard_count(run) == 1 and 3 in [each["status"] for each in run.summary["processes"]]
    memscope("replay", *GATE, "--set", "leak.top=9", run.folder)


def test_a_failure_under_a_wrapper_that_nobody_waits_for_does_not_fail_the_gate(memscope):
    rank = f"{SCRIPT} 'malloc a 1M; sleep 400; exit 3'"
    script = f"""RANK=0 {SCRIPT} 'malloc a 1M'; (RANK=1 sh -c "{rank}; :" &) | cat"""
    assert shard_count(memscope("-j", 2, *GATE, "--", "sh", "-c", script)) == 1


def second_in_background(command):
    script = f"RANK=0 {SCRIPT} 'malloc a 1M'; RANK=1 nohup {command} >/dev/null 2>&1 &"
    return ["sh", "-c", script]


def test_a_shards_rank_that_fails_in_the_background_fails_the_gate(memscope):
    job = second_in_background(f'sh -c "sleep 0.5; {FAILING}; :"')
    run = memscope("-j", 2, *GATE, "--", *job, status=125)
    assert shard_count(run) == 1 and "status 3 in the background" in run.stderr


def test_a_shards_untraced_rank_in_the_background_fails_the_gate(memscope):
    job = second_in_background(f"env -u LD_PRELOAD {SCRIPT} 'malloc a 2G; sleep 2000'")
    run = memscope("-j", 2, *GATE, "--", *job, status=125)
    assert shard_count(run) == 1 and "was not traced" in notices(run, "loss")[0]


def spawning(folder, command, environment):
    """A program that starts the command without a fork, and ends at once."""
    text = f"import os; print(os.posix_spawnp({command[0]!r}, {command!r}, {environment}))"
    return f"{sys.executable} {write_script(folder, text)} >pid 2>&1"


def test_an_untraced_job_that_a_shards_rank_spawns_fails_the_gate(memscope, tmp_path):
    rank = spawning(tmp_path, ["sleep", "4"], "{}")
    job = in_order([f"{SCRIPT} 'malloc a 1M'", rank])
    run = memscope("-j", 2, *GATE, "--", *job, env={"MEMSCOPE_IDLE": 20}, status=125)
    assert shard_count(run) == 1 and "was not traced" in notices(run, "loss")[0]


def test_a_job_that_a_shards_rank_spawns_is_traced_by_any_collector(memscope, tmp_path):
    """It joins after its parent has ended, and has no rank."""
    resume = (
        f"sleep 0.5; exec env LD_PRELOAD=$PROBES {SCRIPT} 'malloc a 1M; sleep 3500; malloc b 2G'"
    )
    environment = "{**os.environ, 'RANK': '', 'LD_PRELOAD': '', 'PROBES': os.getenv('LD_PRELOAD')}"
    job = in_order(
        [f"{SCRIPT} 'malloc a 1M'", spawning(tmp_path, ["sh", "-c", resume], environment)]
    )
    run = memscope("-j", 2, *GATE, "--", *job, status=23)
    assert shard_count(run) == 1 and not notices(run, "untraced")


def test_a_shards_process_that_has_no_rank_and_only_sleeps_is_not_waited_for(memscope, tmp_path):
    daemon = "sh -c 'env -u RANK sleep 100 >/dev/null 2>&1 & echo $! >pid'"
    job = in_order([f"{SCRIPT} 'malloc a 1M'", daemon])
    run = memscope("-j", 2, *GATE, "--", *job, timeout=30)
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    assert shard_count(run) == 1 and "sleep" in notices(run, "outlived")[0]


def test_an_untraced_daemon_of_a_shard_is_not_waited_for(memscope, tmp_path):
    """It is traced for a moment between two programs that are not."""
    (tmp_path / "daemon.sh").write_text(
        'echo $$ >pid; sleep 1; exec env LD_PRELOAD="$PROBES" env -u LD_PRELOAD sleep 100'
    )
    job = second_in_background('env -u LD_PRELOAD PROBES="$LD_PRELOAD" sh daemon.sh')
    run = memscope("-j", 2, *GATE, "--", *job, timeout=30)
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    assert shard_count(run) == 1 and any("sleep" in each for each in notices(run, "untraced"))


@pytest.mark.parametrize("collectors", [1, 2])
def test_a_rank_that_has_waited_long_is_followed_through_a_slow_exec(
    memscope, tmp_path, collectors
):
    os.mkfifo(tmp_path / "silent")  # for a pause with no child, which would count as a new process
    slow_start = f"read -t 0.8 <>silent; exec env LD_PRELOAD=$LD_PRELOAD {SCRIPT} 'malloc a 2G'"
    (tmp_path / "rank.sh").write_text(f'sleep 3.5; exec env -u LD_PRELOAD bash -c "{slow_start}"')
    memscope("-j", collectors, *GATE, "--", *second_in_background("sh rank.sh"), status=23)


@pytest.mark.parametrize(
    ("second", "status"), [(f"{SCRIPT} 'malloc a 1M; sleep 900'", 0), (":", 125)]
)
def test_all_collectors_judge_together_whether_the_job_was_traced(memscope, second, status):
    untraced = "sh -c 'env -u LD_PRELOAD /bin/true; :'"
    job = in_order([untraced, untraced, second])
    run = memscope("-j", 3, *GATE, "--", *job, status=status)
    assert shard_count(run) and notices(run, "untraced")
    assert any("was not traced" in loss for loss in notices(run, "loss")) == bool(status)


def test_a_gate_judges_every_rank(memscope):
    job = in_order([f"{SCRIPT} 'malloc a 1M'", f"{SCRIPT} 'malloc a 9M'"])
    run = memscope("-j", 2, "--fail-on", "peak=8MiB", "--", *job, status=23)
    assert shard_count(run) == 1 and run.findings("peak", rank=1)
