"""The ranks of one live job are spread over several collectors, and still give one report."""

import json
import os
import resource
import shutil
import signal
import sys
import tempfile
import threading
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import pytest
from ascend import SCRIPT
from browser import history_of
from harness import DEMO_TRAIN, SOURCE, limited, need
from hosted import (
    FAULTY,
    children_of,
    eventually,
    notices,
    outputs,
    preloading_collector,
    read,
)
from pythons import torch_python, write_script
from running import MIB, PROGRAM, live_bytes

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


@pytest.fixture
def launch(start, tmp_path):
    """launch(OPTION...) starts three ranks under three collectors. Rank N is in shard N."""

    def launch_ranks(*options, **keywords):
        write_script(tmp_path, PROGRAM, "rank.py")
        launcher = [sys.executable, write_script(tmp_path, LAUNCHER)]
        job = start("-j", "3", *options, program=launcher, **keywords)
        job.ask = lambda rank, line: job.do(f"ask({rank}, {line!r})")
        job.do("0")
        assert shard_count(job) == 2
        return job

    return launch_ranks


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


def has_ended(pid):
    return b") Z " in (read(f"/proc/{pid}/stat") or b") Z ")


def ranks_in(run):
    return {each["rank"]: each for each in run.summary["processes"] if each["rank"] is not None}


def device_results(run):
    """What does not change from run to run."""
    pools = [
        [pool[key] for key in ("rank", "pool", "device", "allocations", "peak_bytes", "live_bytes")]
        for pool in run.summary["pools"]
        if pool["device"] != "cpu"
    ]
    findings = [
        [finding.get(key) for key in ("rank", "kind", "subject", "line", "blocks", "bytes")]
        for finding in run.summary["findings"]
        if finding["device"] not in ("cpu", None)
    ]
    endings = [[each["rank"], each["ending"], each["status"]] for each in ranks_in(run).values()]
    return sorted(pools), sorted(findings, key=str), sorted(endings)


def test_any_number_of_collectors_gives_the_results_of_one(memscope):
    job = at_once(f"ASCEND_RT_VISIBLE_DEVICES={rank} {DEMO_TRAIN}" for rank in range(5))
    one = memscope("-j", 1, "--", *job)
    assert shard_count(one) == 0 and len(one.findings("leak")) == 5
    for count in (2, 5, 9):
        run = memscope("-j", count, "--", *job)
        assert shard_count(run) == min(count, 5) - 1
        assert device_results(run) == device_results(one)
        assert run.summary["capture"]["complete"] and not notices(run, "untraced")
        assert len(history_of(run)["tracks"]) == len(history_of(one)["tracks"])


def test_a_replay_finds_every_shard(memscope, tmp_path):
    ranks = (f"ASCEND_RT_VISIBLE_DEVICES={rank} {DEMO_TRAIN}" for rank in range(3))
    early = in_order(["/bin/true"] * 3)[-1]  # so that all shards have begun before any step
    live = memscope("-j", 3, "-o", "job", "--", "sh", "-c", f"{early}; {at_once(ranks)[-1]}")
    live.folder = (tmp_path / "job/latest").resolve()
    recording = live.folder / "trace.pb.zst"
    for arguments in ([live.folder], ["job"], [recording], ["--format", "csv", recording]):
        replay = memscope("replay", *arguments)
        assert device_results(replay) == device_results(live)
        assert replay.summary["capture"]["events"] == live.summary["capture"]["events"]
    memscope("compare", f"{recording}@rank=0", f"{recording}@rank=2")
    alone = memscope("replay", shutil.copy(recording, tmp_path), status=125)
    assert "lacks the ranks of 2 of the run's 2 other collectors" in alone.unwrapped
    assert len(memscope("replay", live.folder / "shard-2").findings("leak")) == 1
    assert memscope("replay", "--at", "step:30", recording).summary["capture"]["complete"]
    shutil.rmtree(live.folder / "shard-1")
    for moment in ([], ["--at", "step:30"]):
        assert (
            "lacks the ranks of 1 of"
            in memscope("replay", *moment, recording, status=125).unwrapped
        )


@pytest.mark.parametrize(
    ("cores", "ranks", "announced", "shards"),
    [(64, 8, 8, 0), (64, 10, 10, 9), (13, 10, 10, 2), (11, 10, 10, 0), (64, 10, None, 2)],
)
def test_by_default_only_many_ranks_with_spare_cores_get_shards(
    memscope, cores, ranks, announced, shards
):
    variables = {**preloading_collector("many_cores.so"), "MANY_CORES": cores}
    if announced:
        variables["LOCAL_WORLD_SIZE"] = announced
    run = memscope("--", *in_order([f"{SCRIPT} 'malloc a 1M'"] * ranks), env=variables)
    assert shard_count(run) == shards
    assert [pool["live_bytes"] for pool in run.pools("HAL")] == [MIB] * ranks


def test_the_children_of_a_rank_stay_with_it(memscope):
    forks = f"{SCRIPT} 'fork; malloc a 1M; end; join; exec /bin/false'"
    drops_rank = f"RANK=1 sh -c 'env -u RANK {SCRIPT} exit\\ 5; :'"
    jobs = in_order(["/bin/true", f"{forks}; {drops_rank}"])
    one, two = (memscope("-j", count, "--", *jobs) for count in (1, 2))

    def endings(run):
        return [(each["rank"], each["ending"], each["status"]) for each in run.summary["processes"]]

    assert sorted(endings(two), key=str) == sorted(endings(one), key=str)
    assert not notices(two, "untraced")
    shard = memscope("replay", two.folder / "shard-1")
    assert {(1, "exec", 0), (1, "exit", 1), (None, "exit", 5)} <= set(endings(shard))
    assert shard.pool("HAL")["live_bytes"] == MIB


def test_a_plugin_that_needs_all_ranks_keeps_one_collector(memscope):
    job = in_order([f"{SCRIPT} 'malloc a 1M'"] * 2)
    run = memscope("-j", 2, "--format", "csv", "--", *job)
    assert shard_count(run) == 0
    assert "the plugin csv needs the events of all ranks" in notices(run, "jobs")[0]
    assert len({row["Process Id"] for row in run.rows if row["Event Type"] == "HAL"}) == 2


def test_status_and_control_cover_every_rank(launch, memscope):
    job = launch("-q")
    job.ask(0, "keep(10 * MIB)")
    job.ask(1, "keep(20 * MIB)")
    job.ask(2, "keep(30 * MIB), leak(40)")
    digest = memscope("status").stdout
    assert "3 ranks" in digest and "leak 1 MiB a step" in digest and "[rank 2]" in digest
    assert "HAL on npu:2 holds 70 MiB in step 41" in digest
    assert live_bytes(job.summary()) == 100 * MIB
    assert {each["ending"] for each in job.summary()["processes"] if each["rank"]} == {"running"}
    memscope("control", job.folder, "stop")
    pid = job.ask(1, "keep(5 * MIB) and __import__('os').getpid()")
    assert job.ask(1, "memscope.report()['capture']['running']")
    assert live_bytes(job.summary()) == 105 * MIB
    run = job.end()
    assert shard_count(run) == 2 and len(run.findings("leak")) == 1
    assert not list(run.folder.rglob(".*"))
    dump = memscope("replay", "--format", "csv", run.folder).rows
    assert str(pid) in [row["Process Id"] for row in dump if "STOP_TRACE" in row.values()]


def test_no_all_clear_is_lost_in_mid_run(launch, memscope):
    job = launch("-q")
    job.ask(1, "keep(100 * MIB), [(fill(), memscope.step()) for _ in range(40)]")
    assert "Nothing grows steadily" in memscope("status").stdout
    job.end()


def test_the_launcher_tells_how_each_rank_ended(launch, memscope):
    job = launch()
    job.ask(2, "keep(MIB)")
    launcher = job.do("os.getpid()")
    job.do("ranks[2].kill(), ranks[2].wait(), ranks.pop().pid")
    job.do("ranks[1].stdin.write('sys.exit(7)\\n'), ranks.pop().communicate()")
    run = job.end()
    for result in (run, memscope("replay", "--set", "leak.top=9", run.folder)):
        ranks = ranks_in(result)
        assert (ranks[1]["ending"], ranks[1]["status"]) == ("exit", 7)
        assert (ranks[2]["ending"], ranks[2]["status"]) == ("signal", signal.SIGKILL)
        (killed,) = (each for each in result.summary["findings"] if each["analyzer"] == "oom")
        assert f" {launcher}" in killed["message"] and killed["details"]["intended"]


def test_a_failed_request_in_a_shard_is_reported_at_once(launch):
    job = launch(env={"MEMSCOPE_REFRESH": "1000"})
    job.ask(2, "keep(1 << 40)")
    eventually(lambda: any(each["kind"] == "oom" for each in job.summary().get("findings", [])))
    assert not notices(job.end(), "shared_device")


def test_a_failure_on_a_device_of_two_shards_says_how_to_see_both(launch):
    job = launch()
    job.ask(1, "acl.aclrtSetDevice(2), keep(MIB)")
    job.ask(2, "keep(1 << 40)")
    assert "`memscope replay " in notices(job.end(), "shared_device")[0]


@pytest.mark.parametrize("parent", [None, "/dev/shm"])
def test_a_rank_in_a_shard_configures_the_whole_run(launch, memscope, tmp_path, parent):
    need(not parent or os.access(parent, os.W_OK), "another file system")
    job = launch()
    with tempfile.TemporaryDirectory(dir=parent or tmp_path) as output:
        job.ask(2, f"memscope.config(analysis='decompose', data_format='csv', output='{output}')")
        job.ask(2, "memscope.start(), leak(40)")
        run = job.end()
        moved = Path(output, "latest").resolve()
        assert moved == job.folder.resolve() and moved.parent == Path(output).resolve()
        assert not run.findings("leak") and "Nothing grows steadily" not in run.unwrapped
        assert len(run.csv_rows("shard-2/memscope_dump_*.csv")) >= 40
        assert len(memscope("replay", moved).findings("leak")) == 1


@pytest.mark.parametrize("asking", [0, 1])
def test_what_one_rank_configures_holds_in_every_shard(launch, asking):
    job = launch("--analysis", "decompose")
    job.ask(asking, "memscope.config(analysis='leaks', data_format='csv')")
    job.ask(asking, "memscope.report() and 0")  # by now every shard has the request
    job.ask(2, "leak(40)")
    run = job.end()
    assert run.findings("leak", rank=2) and "Nothing grows steadily" not in run.unwrapped
    rows = run.csv_rows("shard-2/memscope_dump_*.csv")
    assert sum(row["Event"] == "MALLOC" and row["Event Type"] == "HAL" for row in rows) >= 40
    assert "the files of some ranks are in the subfolders" in notices(run, "output")[0]


def test_a_rank_that_kills_those_of_other_collectors_is_no_oom(launch, memscope):
    job = launch("--fail-on", "oom")
    for rank in (0, 1):
        job.ask(rank, "keep(MIB)")
        pid = job.do(f"ranks[{rank}].pid")
        job.ask(2, f"__import__('os').kill({pid}, 9)")
        job.do(f"ranks[{rank}].wait()")
    run = job.end()
    assert [ranks_in(run)[rank]["status"] for rank in range(3)] == [9, 9, 0]
    memscope("replay", "--fail-on", "oom", "--set", "leak.top=9", run.folder)


@contextmanager
def stopped_for(seconds, pid):
    os.kill(pid, signal.SIGSTOP)
    timer = threading.Timer(seconds, os.kill, (pid, signal.SIGCONT))
    timer.start()
    yield
    timer.join()


def test_a_kill_from_a_shard_that_is_behind_is_no_oom(launch):
    job = launch("--fail-on", "oom")
    job.ask(0, "keep(MIB)")
    pid = job.do("ranks[0].pid")
    with stopped_for(0.5, collector_of(job, "shard-2")):
        job.ask(2, f"__import__('os').kill({pid}, 9)")
        job.do("ranks[0].wait()")
    assert ranks_in(job.end())[0]["status"] == 9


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


def test_the_draft_of_a_killed_report_is_deleted(launch):
    job = launch()
    for draft in (".report.html.memscope-draft", "shard-2/..results.bin.memscope-draft"):
        (job.folder / draft).touch()
    (users_file := job.folder / ".checkpoint.part").touch()
    assert [path.name for path in job.end().folder.rglob(".*")] == [users_file.name]


@pytest.mark.parametrize(
    ("second", "status"), [(f"{SCRIPT} 'malloc a 1M; sleep 900'", 0), (":", 125)]
)
def test_all_collectors_judge_together_whether_the_job_was_traced(memscope, second, status):
    untraced = "sh -c 'env -u LD_PRELOAD /bin/true; :'"
    job = in_order([untraced, untraced, second])
    run = memscope("-j", 3, *GATE, "--", *job, status=status)
    assert shard_count(run) and notices(run, "untraced")
    assert any("was not traced" in loss for loss in notices(run, "loss")) == bool(status)


def test_the_shards_leave_descriptors_for_the_ranks(memscope):
    job = at_once([f"{SCRIPT} 'malloc a 1M; sleep 300'"] * 12)
    run = memscope("-j", 12, "--", *job, preexec_fn=limited(resource.RLIMIT_NOFILE, 40))
    assert shard_count(run) == 9 and len(run.pools("HAL")) == 12


def test_a_lost_shard_costs_the_job_nothing_and_is_reported(launch, memscope):
    job = launch()
    job.ask(1, "keep(10 * MIB)")
    job.ask(2, "leak(40), memscope.report() and 0")
    eventually(
        lambda: len(memscope("replay", job.folder / "shard-2", status=None).findings("leak"))
    )
    os.kill(collector_of(job, "shard-2"), signal.SIGKILL)
    job.ask(2, "[fill() for _ in range(100_000)] and 0")
    assert "lacks the ranks of 1 of" in " ".join(memscope("status", job.folder).stdout.split())
    job.do(f"launch(2, '{SCRIPT}', 'malloc a 3M').wait()")
    run = job.end(status=125)
    assert "shard-2: the collector was ended by signal 9" in run.stderr
    assert "Cannot tell" in run.stderr
    assert live_bytes(run.summary) == 13 * MIB


def test_the_shards_end_with_the_first_collector(launch, memscope):
    job = launch()
    job.ask(2, "leak(40)")
    first, *shards = (collector_of(job, each) for each in (".", "shard-1", "shard-2"))
    others = children_of(first) + shards
    os.kill(first, signal.SIGKILL)
    eventually(lambda: all(map(has_ended, others)))
    job.ask(2, "[fill() for _ in range(100_000)] and 0")
    job.end(status=125)
    assert memscope("replay", job.folder, status=125).growing(rank=2)


@pytest.mark.unsanitized
@pytest.mark.parametrize("fault", ["segfault", "hang"])
def test_a_plugin_that_fails_in_a_shard_is_dropped_there(memscope, tmp_path, fault):
    faulty = {FAULTY: {"fault": fault, "after": 0, "shards": True}}
    pipeline = {"sources": ["heap", "acl", "driver", "mstx"], "analyzers": [faulty, "leak"]}
    (tmp_path / "faulty.yaml").write_text(json.dumps(pipeline))
    job = in_order(["/bin/true", f"{SCRIPT} 'heap_malloc a 777'; RANK=1 {DEMO_TRAIN}"])
    options = ["-j", 2, "-c", "./faulty.yaml"]
    run = memscope(*options, "--", *job, env={"MEMSCOPE_PATIENCE": 3}, status=125)
    assert "memscope: faulty: " in run.stderr and notices(run, "failure")
    assert run.findings("leak", rank=1, pool="PTA")


def test_ranks_that_a_script_leaves_in_the_background(memscope, tmp_path):
    rank = f"{SCRIPT} 'repeat 150; step; malloc a 1M; sleep 10; end' >/dev/null 2>&1"
    script = " ".join(f"RANK={number} nohup {rank} &" for number in range(3))
    assert "the capture goes on" in memscope("-j", 3, "--", "sh", "-c", script).stderr
    run = outputs(tmp_path)
    assert shard_count(run) == 2 and len(run.findings("leak")) == 3
    assert not notices(run, "outlived")


def test_the_shards_share_the_size_limit_of_the_recording(memscope):
    rank = f"{SCRIPT} 'repeat 150000; malloc a 1K; mark {{}}; free a; end'"
    options = ["--set", "protobuf.max_size=512KiB"]
    run = memscope("-j", 4, *options, "--", *at_once([rank] * 4))
    assert "limited to 128 KiB" in notices(run, "size_cap")[0]
    assert sum(path.stat().st_size for path in run.folder.rglob("trace.*")) <= 512 << 10


def test_a_gate_judges_every_rank(memscope):
    job = in_order([f"{SCRIPT} 'malloc a 1M'", f"{SCRIPT} 'malloc a 9M'"])
    run = memscope("-j", 2, "--fail-on", "peak=8MiB", "--", *job, status=23)
    assert shard_count(run) == 1 and run.findings("peak", rank=1)


@pytest.mark.unsanitized
def test_the_ranks_of_torchrun_are_compared_across_shards(memscope):
    example = SOURCE / "doc/examples/pytorch/ranks.py"
    torchrun = [torch_python(), "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    run = memscope("-j", 2, "--", *torchrun, example, env={"PYTHONDONTWRITEBYTECODE": 1})
    assert shard_count(run) == 1
    assert "it holds 7.0 MiB more at <module> (ranks.py:13)" in run.unwrapped
    assert "Nothing grows steadily" in run.unwrapped
