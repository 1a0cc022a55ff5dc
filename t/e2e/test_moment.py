"""`memscope replay --at`."""

import pytest
from harness import run_memscope
from jobs import MIB, texts
from scripted import Script

SECOND = 10**9
POOL = {"pool": "PTA", "device": "npu:0"}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Step N of each rank lasts a second. Rank 1 peaks at 110 + N MiB, and at 400 in step 3."""
    script = Script()
    for rank in (0, 1):
        script.alloc(1 << 32, 100 * MIB, stack=["build a.py:1"], pid=10 + rank, rank=rank, **POOL)
    for step in range(1, 21):
        script.time = step * SECOND
        for rank in (0, 1):
            script.defaults.update(pid=10 + rank, rank=rank)
            size = 297 if step == 3 and rank else 5 + 5 * rank
            script.step_begin(id=step)
            script.alloc((2 << 32) + step * MIB, MIB, stack=["keep a.py:2"], **POOL)
            script.alloc(3 << 32, size * MIB, stack=["forward a.py:3"], **POOL)
            script.free(3 << 32, **POOL)
            script.step_end(id=step)
    script.alloc(4 << 32, MIB, pid=99, rank=2, **POOL)
    folder = tmp_path_factory.mktemp("moment")
    description = script.pipeline(folder, sinks=["protobuf"])
    return run_memscope(folder, "replay", "-c", description, "script.jsonl").folder


def live(run):
    return [pool["live_bytes"] // MIB for pool in run.pools("PTA")]


def test_a_step_is_shown_at_its_own_peak(memscope, recording):
    run = memscope("replay", "--at", "step:12", recording)
    assert live(run) == [112, 122]
    assert texts(run, "live") == [
        "PTA on npu:0 holds 122 MiB in step 12.",
        "build (a.py:1)",
        "keep (a.py:2)",
        "forward (a.py:3)",
    ]
    assert run.pool("PTA", rank=1)["peak_bytes"] == 400 * MIB
    assert run.summary["capture"]["running"] and run.summary["capture"]["complete"]
    assert [process["ending"] for process in run.summary["processes"]] == ["running"] * 2
    assert run.findings("leak", rank=1)[0]["bytes"] <= 12 * MIB
    assert not run.findings("unfreed")
    assert "122 MiB in step 12" in run.file("report.html").read_text()


def test_a_later_peak_is_left_out(memscope, recording):
    run = memscope("replay", "--at", "step:2", recording)
    assert [pool["peak_bytes"] // MIB for pool in run.pools("PTA")] == [107, 112]
    assert live(memscope("replay", "--at", "step:3", recording))[1] == 400


def test_a_time_counts_from_the_first_process(memscope, recording):
    run = memscope("replay", "--at", "7.5s", recording)
    assert live(run) == [107, 107]
    assert "running for 7.5 s" in run.stderr


@pytest.mark.parametrize(("events", "held"), [(1, [100]), (5, [106, 100]), (6, [101, 100])])
def test_an_event_is_the_last_one_taken(memscope, recording, events, held):
    run = memscope("replay", "--at", f"event:{events}", recording)
    assert run.summary["capture"]["events"] == events
    assert live(run) == held


def test_the_last_event_is_a_moment(memscope, recording):
    assert live(memscope("replay", "--at", "event:203", recording)) == [120, 120, 1]


@pytest.mark.parametrize(
    ("moment", "cause"),
    [
        ("step:21", "its last step is 20"),
        ("event:204", "ends before that, after 20 s and 203 events"),
        ("99s", "ends before that"),
        *[(bad, "such as step:12") for bad in ("12", "step:0", "step:", "-1s", "nans", "event:x")],
    ],
)
def test_a_moment_that_is_none_is_refused(memscope, recording, tmp_path, moment, cause):
    assert cause in memscope("replay", f"--at={moment}", recording, status=125).stderr
    assert not list(tmp_path.glob("memscope-out/*"))


def test_a_moment_before_the_first_kept_event_is_incomplete(memscope, tmp_path):
    script = Script()
    script.alloc(1 << 32, MIB, flags=["restated"], **POOL)
    script.alloc(2 << 32, MIB, time=5 * SECOND, **POOL)
    description = script.pipeline(tmp_path)
    run = memscope("replay", "-c", description, "--at", "2s", "script.jsonl", status=125)
    assert "events start after this moment" in run.stderr
