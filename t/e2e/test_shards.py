"""The runs of a job are analyzed apart and merged: from saved results, on cores, under mpirun."""

import os
import random
import re
import time

import pytest
from browser import history_of
from harness import DEMO_TRAIN, MEMSCOPE, Run
from installed import mpirun
from jobs import MIB, training
from recorded import random_script
from scripted import Script

ANALYZERS = ["leak", "decompose", "inefficiency", "oom", "cache", "allocator"]
# A sink that needs every event keeps a replay in one piece.
UNSPLIT = ["--format", "csv"]


@pytest.fixture
def record(memscope, tmp_path):
    """record(script, ...) makes a run of each script in the folder `job`, all on one clock."""
    # A round number in the future, so that curves are always cut at the same events.
    second = f"scripted.second={int(time.time()) | 0xFFFF}"

    def run_each(*scripts):
        for script in scripts:
            options = ["-o", "job", "--set", second]
            script.run(memscope, tmp_path, ANALYZERS, ["protobuf", "html"], options, status=None)

    return run_each


def files(tmp_path, name):
    return sorted({path.resolve() for path in tmp_path.glob(f"job/*/{name}")})


def was_split(run):
    return not (run.folder / "trace.pb.zst").exists()


def result(run):
    return run.summary, history_of(run)


def runs_of(script):
    """A script for each rank. No two events have the same time."""
    runs = {}
    for number, event in enumerate(script.events):
        runs.setdefault(event["rank"], Script()).events.append({**event, "time": 2048 * number})
    return list(runs.values())


def random_job(seed):
    """Ranks that train, differ and leak, and runs of every kind of event, all at once."""
    chance = random.Random(seed)
    ranks = chance.randrange(2, 6)
    runs = runs_of(training(ranks, chance.randrange(2, 14), odd_rank=chance.randrange(ranks)))
    for number in range(chance.randrange(1, 3)):
        script = random_script(seed * 10 + number, 400)
        for event in script.events:
            event.update(host=f"{event['host']}-{number}", rank=10 * (number + 1) + event["rank"])
        runs.append(script)
    for number, run in enumerate(runs):
        for event in run.events:
            if number < ranks and chance.random() < 0.1 and event["stack"]:
                event["size"] += chance.randrange(4096)
    turns = [run for run in runs for _ in run.events]
    chance.shuffle(turns)
    events = {id(run): iter(run.events) for run in runs}
    for number, run in enumerate(turns):
        next(events[id(run)])["time"] = 2048 * (number + 1)
    return runs


@pytest.mark.parametrize("seed", range(4))
def test_any_number_of_shards_gives_the_result_of_one_replay(memscope, record, tmp_path, seed):
    record(*random_job(seed))
    recordings = files(tmp_path, "trace.pb.zst")
    whole = memscope("replay", *UNSPLIT, *recordings)
    assert not was_split(whole) and whole.summary["findings"] and history_of(whole)["tracks"]
    for arguments in (["-j", 1, *recordings], ["-j", 3, *recordings], ["job"]):
        split = memscope("replay", *arguments)
        assert was_split(split)
        assert split.summary == whole.summary
        assert history_of(split) == history_of(whole)


def test_saved_results_need_no_recording(memscope, record, tmp_path):
    record(*runs_of(training(4, odd_rank=2)))
    whole = memscope("replay", *UNSPLIT, "job")
    for recording in files(tmp_path, "trace.pb.zst"):
        recording.unlink()
    merged = memscope("replay", "--fail-on", "leak", "job", status=23)
    assert sorted(finding["rank"] for finding in merged.findings("leak")) == [0, 1, 2, 3]
    assert "rank 2 ends step 12 at 40 MiB above" in merged.unwrapped
    assert result(merged) == result(whole)
    refused = memscope("replay", "--set", "leak.warmup_steps=3", "job", status=125)
    assert "results.bin: its folder holds no recording" in refused.stderr


@pytest.mark.parametrize("options", [["--set", "leak.warmup_steps=11"], ["--steps", "3-4"]])
def test_other_options_analyze_the_recordings_again(memscope, record, options):
    record(*runs_of(training(3)))
    assert memscope("replay", "job").findings("leak")
    again = memscope("replay", "-j", 2, *options, "job")
    assert was_split(again) and not again.findings("leak")
    assert again.summary == memscope("replay", *UNSPLIT, *options, "job").summary


def test_a_run_without_results_is_replayed_beside_the_others(memscope, record, tmp_path):
    record(*runs_of(training(3)))
    expected = result(memscope("replay", "job"))
    lacking, older, _ = files(tmp_path, "results.bin")
    lacking.unlink()
    # Another build's parts may mean anything. Its trailer has another checksum of the sources.
    (checksum,) = re.findall(rb"[0-9a-f]{64}", older.read_bytes()[-128:])
    older.write_bytes(older.read_bytes()[-128:].replace(checksum, b"0" * 64))
    merged = memscope("replay", "job")
    assert was_split(merged) and result(merged) == expected
    assert not list(merged.folder.glob(".*"))


def test_the_merged_folder_replays_as_the_job(memscope, record):
    record(*runs_of(training(3)))
    merged = memscope("replay", "job")
    assert result(merged) == result(memscope("replay", merged.folder))


def test_damaged_results_are_named(memscope, record, tmp_path):
    record(*runs_of(training(2)))
    path = files(tmp_path, "results.bin")[1]
    whole = path.read_bytes()
    flipped = [len(whole) * eighth // 8 + 30 for eighth in range(7)]
    damages = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in flipped]
    expected = memscope("replay", "job").summary
    for damaged in [b"", whole[:-1], whole[: len(whole) // 2], *damages]:
        path.write_bytes(damaged)
        run = memscope("replay", "job", status=None)
        if run.status or len(damaged) < len(whole):
            assert run.status == 125 and "results.bin is damaged, cut short" in run.stderr
        else:  # in the part of a pool that the page does not show
            assert run.summary == expected


def test_a_cut_recording_is_a_loss_of_the_merged_job(memscope, record, tmp_path):
    record(*runs_of(training(2)))
    recordings = files(tmp_path, "trace.pb.zst")
    os.truncate(recordings[0], recordings[0].stat().st_size - 20)
    run = memscope("replay", "-j", 2, *recordings, status=125)
    assert was_split(run) and not run.summary["capture"]["complete"]
    recordings[0].write_bytes(b"no recording, and long enough to be judged")
    assert "trace.pb.zst" in memscope("replay", "-j", 2, *recordings, status=125).stderr


def sharing(fails):
    """Two ranks on npu:0, which together peak at 9 MiB, though each has a higher peak alone."""
    script = Script()
    for rank, size in ((0, 6), (1, 7)):
        script.alloc(1 << 30, size * MIB, pid=50 + rank, rank=rank)
        script.free(1 << 30, pid=50 + rank, rank=rank)
    script.alloc(1 << 30, 4 * MIB, pid=50, rank=0)
    script.alloc(1 << 30, 5 * MIB, pid=51, rank=1)
    script.device_memory(size=10 * MIB, free_bytes=MIB, pid=50, rank=0)
    if fails:
        script.oom(size=2 * MIB, pid=50, rank=0, name="aclrtMalloc")
    for rank in (0, 1):
        script.mark(text="end", pid=50 + rank, rank=rank)
    return runs_of(script)


def test_runs_that_share_a_device_have_one_peak(memscope, record):
    record(*sharing(fails=False))
    run = memscope("replay", "job")
    (device,) = [each for each in run.summary["devices"] if each["device"] == "npu:0"]
    assert was_split(run) and device["peak_bytes"] == 9 * MIB and "peak_is_bound" not in device
    assert "npu:0 holds up to 9 MiB for 2 processes together" in run.stderr


def test_a_peak_from_thinned_curves_says_that_it_is_a_bound(memscope, record):
    script = Script()
    for number in range(7000):
        script.alloc(1 << 30, MIB, pid=50 + number % 2, rank=number % 2)
        script.free(1 << 30, pid=50 + number % 2, rank=number % 2)
    record(*runs_of(script))
    devices = memscope("replay", "job").summary["devices"]
    (device,) = [each for each in devices if each["device"] == "npu:0"]
    assert device["peak_is_bound"] and MIB <= device["peak_bytes"] <= 2 * MIB


def test_a_failed_request_sees_the_other_runs_on_its_device(memscope, record):
    record(*sharing(fails=True), *runs_of(training(3))[1:])
    run = memscope("replay", "job")
    assert was_split(run) and "process 51" in run.findings("oom")[0]["message"]
    assert run.summary == memscope("replay", *UNSPLIT, "job").summary


def test_short_processes_of_all_runs_are_folded(memscope, record):
    script = Script()
    for pid in range(100, 900):
        script.alloc(0x1000, 64, pool="HEAP", device="cpu", pid=pid, rank=pid % 2)
        script.process_end(id=1, pid=pid, rank=pid % 2)
    record(*runs_of(script))
    run = memscope("replay", "job")
    (folded,) = [each for each in run.summary["folded"] if each["program"] == "./app"]
    kept = run.pools("HEAP", host="n1")
    assert len(kept) < 300 and folded["processes"] == 800 - len(kept)
    assert folded["pools"][0]["live_bytes"] == 64 * folded["processes"]


def test_a_plugin_that_knows_no_shards_gets_every_event(memscope, record):
    record(*runs_of(training(3)))
    run = memscope("replay", "-j", 3, "--format", "csv", "job")
    assert len({row["Process Id"] for row in run.rows if row["Event"] == "MALLOC"}) == 3


def test_only_a_run_with_ranks_saves_results(record, tmp_path):
    record(training(1))
    assert files(tmp_path, "summary.json") and not files(tmp_path, "results.bin")


@pytest.mark.parametrize("tasks, options", [(3, []), (6, []), (2, UNSPLIT)])
def test_the_tasks_of_mpirun_make_one_report(memscope, record, tmp_path, tasks, options):
    record(*runs_of(training(4, odd_rank=1)))
    again = ["replay", "--set", "leak.warmup_steps=3", *options, "job"]
    run = Run(mpirun(tmp_path, tasks, MEMSCOPE, *again, "-o", "report"), tmp_path / "report")
    assert sorted(os.listdir(tmp_path / "report")) == [run.folder.name, "latest"]
    assert was_split(run) == (not options)
    assert result(run) == result(memscope(*again, *UNSPLIT))


def test_a_step_of_slurm_needs_only_one_of_its_tasks(memscope, record, tmp_path):
    record(*runs_of(training(3)))
    step = {"SLURM_STEP_NUM_TASKS": 2, "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0}
    again = ["replay", *files(tmp_path, "trace.pb.zst")]
    first = memscope(*again, env={**step, "SLURM_PROCID": 1})
    assert was_split(first) and len(first.findings("leak")) == 3
    late = memscope(*again, env={**step, "SLURM_PROCID": 0})
    assert late.stderr == ""
    assert sorted(os.listdir(first.folder.parent)) == [first.folder.name, "latest"]


def test_the_results_of_a_real_job_are_those_of_its_recordings(memscope, tmp_path):
    mpirun(tmp_path, 2, MEMSCOPE, "-q", "-o", "job", "--", DEMO_TRAIN)
    assert len(files(tmp_path, "results.bin")) == 2
    saved = memscope("replay", "job")
    assert len(saved.findings("leak")) == 2
    assert result(saved) == result(memscope("replay", "-j", 2, *files(tmp_path, "trace.pb.zst")))


@pytest.mark.parametrize("arguments", [["replay", "-j", "0", "job"], ["check", "-j", "2"]])
def test_a_wrong_use_of_j_is_refused(memscope, arguments):
    assert "-j" in memscope(*arguments, status=125).stderr


def test_a_replay_measures_no_process_that_has_a_recorded_pid(memscope, record):
    _large = b"x" * 300 * MIB  # a small process would get no finding
    script = Script(pid=os.getpid())
    for number in range(5000):
        script.resident(size=1 << 30, time=number * 10**8)
    record(script)
    assert memscope("replay", "job").findings("resident") == []
