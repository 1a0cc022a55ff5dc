"""Whatever goes wrong in memscope, the job runs to its end and the evidence is kept."""

import subprocess

import pytest
from harness import MEMSCOPE
from hosted import (
    ALLOCATING,
    FAULTY,
    FORKING,
    MISBEHAVING,
    kill_with_children,
    notices,
    tallied,
    tallies,
    under_mount,
)
from scripted import Script

IMPATIENT = {"MEMSCOPE_PATIENCE": 1}


def replayed(memscope, tmp_path, status):
    return memscope("replay", *tallied(tmp_path)[:2], "memscope-out/latest", status=status)


@pytest.mark.parametrize(
    ("fault", "point", "cause"),
    [
        ("segfault", "event", "crashed with signal 11"),
        ("abort", "event", "crashed with signal 6"),
        ("overflow", "event", "crashed with signal 11"),
        ("hang", "event", "hung"),
        ("segfault", "process_end", "crashed"),
        ("segfault", "finish", "crashed"),
        ("hang", "close", "hung"),
    ],
)
@pytest.mark.unsanitized
def test_a_faulty_plugin_costs_only_itself(memscope, tmp_path, fault, point, cause):
    pipeline = tallied(tmp_path, [{FAULTY: {"fault": fault, "point": point}}], ["protobuf"])
    run = memscope(*pipeline, ALLOCATING, "load", 1000, 100_000, status=125, env=IMPATIENT)
    assert run.stdout == "done\n"
    assert f"faulty: the plugin {cause}" in run.stderr
    assert tallies(run) == [(101_000, 1000)]
    assert tallies(replayed(memscope, tmp_path, 0)) == [(101_000, 1000)]


@pytest.mark.parametrize("point", ["request", "process_begin"])
@pytest.mark.unsanitized
def test_a_plugin_that_crashes_while_the_program_waits_for_a_reply(memscope, tmp_path, point):
    pipeline = tallied(tmp_path, [{FAULTY: {"point": point}}])
    run = memscope(*pipeline, FORKING, "deferred", status=125, timeout=60)
    assert run.stdout == "done\n"
    assert "faulty: the plugin crashed" in run.stderr
    assert tallies(run) == [(5, 5)] * 12
    assert all(process["ending"] in ("exit", "exec") for process in run.summary["processes"])


@pytest.mark.unsanitized
def test_an_event_that_crashes_two_plugins_reaches_the_others_whole(memscope, tmp_path):
    faulty = [{f"{FAULTY}@{name}": {"point": "thread_name"}} for name in "ab"]
    run = memscope(*tallied(tmp_path, faulty, ["csv"]), ALLOCATING, "load", 7, 0, status=125)
    assert len(notices(run, "failure")) == 2
    assert [row["Name"] for row in run.rows if row["Event Type"] == "THREAD_NAME"] == ["allocating"]


@pytest.mark.unsanitized
def test_a_plugin_that_crashes_as_it_opens_is_a_refusal(memscope, tmp_path):
    run = memscope(*tallied(tmp_path, [{FAULTY: {"point": "open"}}]), "echo", "ran", status=125)
    assert run.stdout == ""
    assert "faulty: the plugin crashed" in run.stderr


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("kill", "ended by signal 9"), ("exit", "'faulty' exited"), ("stop", "hung")],
)
def test_the_job_outlives_its_collector(memscope, tmp_path, fault, cause):
    pipeline = tallied(tmp_path, [{FAULTY: {"fault": fault, "after": 1000}}], ["protobuf"])
    script = '"$0" load 1000 500000 1500 && "$0" load 1 500000'
    run = memscope(*pipeline, "sh", "-c", script, ALLOCATING, status=125, env=IMPATIENT)
    assert run.stdout == "done\ndone\n"
    assert cause in run.stderr
    assert not run.summary["capture"]["complete"]
    assert run.summary["capture"]["events"] >= 1000
    assert cause in notices(run, "loss")[0]
    replay = replayed(memscope, tmp_path, 125)
    assert tallies(replay) == [(1000, 1000)]
    assert not replay.summary["capture"]["complete"]


@pytest.mark.unsanitized
def test_the_programs_own_failure_comes_first(memscope, tmp_path):
    pipeline = tallied(tmp_path, [{FAULTY: {"point": "finish"}}])
    assert "crashed" in memscope(*pipeline, "sh", "-c", "exit 3", status=3).stderr


def test_everything_killed_at_once_leaves_a_recording_that_names_the_leak(memscope, tmp_path):
    command = [MEMSCOPE, "-c", "heap", "--", MISBEHAVING, "leaking"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as job:
        while int(job.stdout.readline()) < 1500:
            pass
        kill_with_children(job.pid)
    run = memscope("replay", "memscope-out/latest", status=125)
    (leak,) = run.findings("leak")
    assert any(frame.startswith("leaking (") for frame in leak["stack"])
    assert leak["blocks"] >= 1000  # a second holds at most 500


def test_threads_that_stop_or_die_in_mid_record_hold_up_nobody(memscope, tmp_path):
    run = memscope(*tallied(tmp_path), MISBEHAVING, "halted_threads")
    assert tallies(run) == [(60_010, 10)]


@pytest.mark.parametrize("seed", range(6))
def test_a_program_that_scribbles_over_its_rings(memscope, seed):
    run = memscope("-c", "heap", "--", MISBEHAVING, "scribbling", seed, status=125)
    assert run.stdout == "done\n"
    assert "wrote over" in run.stderr
    assert not run.summary["capture"]["complete"]


def test_a_tiny_dev_shm_does_no_harm(tmp_path):
    mount = "mount -t tmpfs -o size=4k none /dev/shm"
    command = under_mount(mount, MEMSCOPE, *tallied(tmp_path), ALLOCATING, "trading")
    subprocess.run(command, cwd=tmp_path, check=True)
    assert '"allocations": 200000' in (tmp_path / "memscope-out/latest/summary.json").read_text()


def test_a_pool_in_a_family_of_system_blocks_is_not_its_own_segment(memscope, tmp_path):
    script = Script(family="HAL")
    script.alloc(1 << 30, 4096, pool="HAL")
    script.alloc((1 << 30) + 512, 512, pool="PTA")
    script.free(1 << 30, pool="HAL", flags=["reclaimed"])
    run = script.run(memscope, tmp_path)
    assert (run.pool("HAL")["live_bytes"], run.pool("PTA")["live_bytes"]) == (0, 0)
    assert run.pool("PTA")["peak_bytes"] == 512
