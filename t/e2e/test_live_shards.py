"""The ranks of one live job are spread over several collectors, and still give one report."""

import json
import os
import resource
import shutil
import signal
import tempfile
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
from live_shards import at_once, collector_of, in_order, shard_count, stopped_for
from pythons import torch_python
from running import MIB, live_bytes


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
    early = in_order(["env true"] * 3)[-1]  # so that all shards have begun before any step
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
    forks = f"{SCRIPT} 'fork; malloc a 1M; end; join; exec false'"
    drops_rank = f"RANK=1 sh -c 'env -u RANK {SCRIPT} exit\\ 5; :'"
    jobs = in_order(["env true", f"{forks}; {drops_rank}"])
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


def test_a_kill_from_a_shard_that_is_behind_is_no_oom(launch):
    job = launch("--fail-on", "oom")
    job.ask(0, "keep(MIB)")
    pid = job.do("ranks[0].pid")
    with stopped_for(0.5, collector_of(job, "shard-2")):
        job.ask(2, f"__import__('os').kill({pid}, 9)")
        job.do("ranks[0].wait()")
    assert ranks_in(job.end())[0]["status"] == 9


def test_the_draft_of_a_killed_report_is_deleted(launch):
    job = launch()
    for draft in (".report.html.memscope-draft", "shard-2/..results.bin.memscope-draft"):
        (job.folder / draft).touch()
    (users_file := job.folder / ".checkpoint.part").touch()
    assert [path.name for path in job.end().folder.rglob(".*")] == [users_file.name]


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


@pytest.mark.unsanitized
def test_the_ranks_of_torchrun_are_compared_across_shards(memscope):
    example = SOURCE / "doc/examples/pytorch/ranks.py"
    torchrun = [torch_python(), "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    run = memscope("-j", 2, "--", *torchrun, example, env={"PYTHONDONTWRITEBYTECODE": 1})
    assert shard_count(run) == 1
    assert "it holds 7.0 MiB more at <module> (ranks.py:13)" in run.unwrapped
    assert "Nothing grows steadily" in run.unwrapped
