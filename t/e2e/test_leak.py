"""The leak analyzer: which sites leak, how fast, and which only seem to."""

import csv
import json
import random
from collections import deque

import pytest
from loops import SAMPLE
from recorded import CASES
from workload import KIB, MIB, MILLISECOND, Workload, by_function, function_of, rates


def test_real_leak(memscope):
    run = memscope("replay", CASES / "train-leak.csv")
    (leak,) = run.findings("leak")
    expected = json.loads((CASES / "train-leak.json").read_text())["leak_bytes_per_step"]
    assert (leak["pool"], leak["blocks"], leak["bytes"]) == ("PTA", 8, 8 * expected)
    assert leak["details"]["bytes_per_step"] == expected
    assert (leak["severity"], leak["details"]["rule"]) == ("problem", "fixed_interval")
    assert "record_gpu_cases.py:40" in leak["message"]
    assert not run.findings("growth")


@pytest.mark.parametrize("without", ["stacks", "steps"])
@pytest.mark.parametrize("case", ["train-clean", "train-window", "train-leak"])
def test_real_runs_with_less_to_go_on(memscope, tmp_path, case, without):
    with (CASES / f"{case}.csv").open(newline="") as full:
        rows = list(csv.reader(full))
    if without == "stacks":
        rows[1:] = [[*row[:10], "", ""] for row in rows[1:]]
    else:
        rows = [row for row in rows if row[1] != "MSTX"]
    with (tmp_path / "dump.csv").open("w", newline="") as dump:
        csv.writer(dump).writerows(rows)
    run = memscope("replay", "dump.csv")
    assert [f["bytes"] for f in run.findings("leak")] == [2 * MIB] * (case == "train-leak")
    assert not run.findings("growth")


@pytest.mark.parametrize("case", ["train-clean", "train-window", "oom-fragmented"])
def test_real_runs_without_a_leak(memscope, case):
    run = memscope("replay", CASES / f"{case}.csv")
    assert not run.growing()
    assert [f["blocks"] for f in run.findings("bounded")] == [3] * (case == "train-window")


@pytest.mark.parametrize(
    ("case", "status"), [("train-clean", 0), ("train-leak", 23), ("oom-fragmented", 23)]
)
def test_ci_pipeline(memscope, case, status):
    memscope("replay", "-c", "ci", CASES / f"{case}.csv", status=status)


@pytest.mark.parametrize(("budget", "status"), [(197132288, 0), (197132287, 23)])
def test_peak_budget(memscope, budget, status):
    memscope("replay", f"--fail-on=peak={budget}", CASES / "train-clean.csv", status=status)


@pytest.mark.parametrize("inside_last_step", [False, True])
def test_leak_freed_just_before_exit(judge, inside_last_step):
    work = Workload()
    kept = []
    for step in work.steps(10):
        kept.append(work.new(3 * KIB, "keep"))
        if step == 10 and inside_last_step:
            work.drop(*kept)
    if not inside_last_step:
        work.drop(*kept)
    (leak,) = judge(work).findings("leak")
    assert leak["blocks"] == 10
    assert (leak["details"]["bytes_per_step"], leak["details"]["freed"]) == (3 * KIB, 1)


@pytest.mark.parametrize("offset", [0, 1, 5])
def test_every_tenth_step_of_thirty(judge, offset):
    work = Workload()
    kept = [work.new(KIB, "keep") for step in work.steps(30) if step % 10 == offset]
    (leak,) = judge(work).findings("leak")
    assert (leak["blocks"], leak["details"]["bytes_per_step"]) == (len(kept), KIB / 10)


def test_leak_between_steps(judge):
    work = Workload()
    for _ in range(8):
        with work.step():
            pass
        work.new(KIB, "log")
    assert rates(judge(work)) == {"log": KIB}


def test_leak_that_strikes_at_random(judge):
    dice = random.Random(1)
    work = Workload()
    kept = [work.new(KIB, "retry") for _ in work.steps(400) if dice.random() < 0.2]
    assert rates(judge(work)) == {"retry": pytest.approx(len(kept) * KIB / 400, rel=0.05)}


def test_leak_that_shares_its_site_with_a_cache(judge):
    work = Workload()
    for step in work.steps(60):
        for _ in range(1 + 20 * (step < 12)):
            work.new(KIB, "both")
    (leak,) = judge(work).findings("leak")
    assert leak["details"]["bytes_per_step"] == KIB
    assert leak["blocks"] <= 60


@pytest.mark.parametrize("seed", range(6))
def test_rates_add_up_over_block_sizes(judge, seed):
    dice = random.Random(seed)
    work = Workload()
    sizes = [MIB + dice.randrange(2048) * 512 for _ in range(dice.choice([2, 3, 12]))]
    work.new(sizes[0])
    gains = []
    for step in work.steps(20):
        gains.append(dice.choice(sizes))
        work.new(gains[-1])
        work.new(512)
        if step == 9:
            work.new(100 * MIB)
    run = judge(work)
    leaks = run.findings("leak")
    total = sum(leak["details"]["bytes_per_step"] for leak in leaks)
    assert total == pytest.approx(512 + sum(gains[3:]) / 17, rel=0.02)
    assert sum(gains[2:]) <= sum(leak["bytes"] for leak in leaks) - 20 * 512 <= sum(gains)
    assert sum(f["bytes"] for f in run.summary["findings"]) == run.pool("PTA")["live_bytes"]


def test_leak_by_ever_new_call_paths(judge):
    work = Workload()
    for step in work.steps(12):
        work.new(KIB, stack=["keep train.py:9", *["recurse train.py:5"] * step])
    (leak,) = judge(work).findings("leak")
    assert (function_of(leak), leak["details"]["bytes_per_step"]) == ("keep", KIB)


@pytest.mark.parametrize("tensors_leak", [True, False])
def test_segments_are_no_leak_of_their_own(judge, tensors_leak):
    work = Workload()
    for _ in work.steps(10):
        segment = work.new(2 * MIB, "keep", pool="HAL")
        tensor = work.new(2 * MIB, "keep", at=segment)
        if not tensors_leak:
            work.drop(tensor)
        work.new(4 * KIB, "direct", pool="HAL")
    run = judge(work)
    assert {(f["pool"], function_of(f)) for f in run.findings("leak")} == {
        ("HAL", "direct"),
        *[("PTA", "keep")] * tensors_leak,
    }
    assert [f["bytes"] for f in run.findings("growth")] == [20 * MIB] * (not tensors_leak)
    assert not run.findings("unfreed")


def test_time_until_the_device_is_full(judge):
    work = Workload("HAL")
    work.device_memory(size=1000 * MIB, free_bytes=900 * MIB)
    for _ in work.steps(10):
        work.new(10 * MIB, "keep", time=work.time + 2000 * MILLISECOND)
    (leak,) = judge(work).findings("leak")
    assert leak["details"]["steps_until_full"] == 80
    assert leak["details"]["seconds_until_full"] == pytest.approx(160, rel=0.001)


@pytest.mark.parametrize(("size", "words"), [(512, "for more than a year"), (KIB, "(243 days)")])
def test_a_leak_that_needs_years_to_fill_the_device_says_so(judge, size, words):
    work = Workload("HAL")
    work.device_memory(size=10240 * MIB, free_bytes=10240 * MIB)
    for _ in work.steps(10):
        work.new(size, "keep", time=work.time + 2000 * MILLISECOND)
    (leak,) = judge(work).findings("leak")
    assert words in leak["message"]


def test_short_run_says_so(judge):
    work = Workload()
    for _ in work.steps(4):
        work.new(KIB, "keep")
    run = judge(work)
    assert "too short" in run.stderr
    assert [(f["kind"], f["severity"], f["blocks"]) for f in run.summary["findings"]] == [
        ("unfreed", "info", 4)
    ]
    assert rates(judge(work, warmup_steps=1)) == {"keep": KIB}


def test_chosen_steps(judge):
    work = Workload()
    window = deque()
    for _ in work.steps(40):
        work.new(KIB, "keep")
        window.append(work.new(KIB, "window"))
        if len(window) > 10:
            work.drop(window.popleft())
    run = judge(work, options=["--steps=11-16"])
    assert rates(run) == {"keep": KIB}
    assert run.findings("leak")[0]["blocks"] == 6


def serve(work, requests, handle):
    dice = random.Random(0)
    in_flight = []
    for request in range(requests):
        in_flight.append(work.new(KIB, "request", time=work.time + MILLISECOND))
        handle(request, in_flight)
        while len(in_flight) > dice.randint(0, 30):
            work.drop(in_flight.pop(dice.randrange(len(in_flight))))


def test_server_without_steps(judge):
    work = Workload("HEAP", device="cpu")
    work.new(MIB, "config")
    history, recent, cache = [], deque(), []

    def handle(request, in_flight):
        if request % 50 == 0:
            in_flight.pop()
        history.append(work.new(64, "history"))
        recent.append(work.new(64, "recent"))
        if len(recent) > 600:
            work.drop(recent.popleft())
        if request < 900:
            cache.append(work.new(64, "cache"))

    serve(work, 2000, handle)
    seconds = work.time / 1e9
    work.drop(work.new(8, "shutdown", time=work.time + 3600_000 * MILLISECOND), *history)
    run = judge(work)
    assert rates(run, "bytes_per_second") == {"request": pytest.approx(40 * KIB / seconds, rel=0.1)}
    assert rates(run, "bytes_per_second", "growth") == {
        "history": pytest.approx(2000 * 64 / seconds, rel=0.02)
    }
    assert set(by_function(run.findings("bounded"))) - {"request"} == {"recent", "cache"}
    assert function_of(run.findings("unfreed")[0]) == "config"


def test_growth_freed_long_before_the_end(judge):
    work = Workload("HEAP", device="cpu")
    table = []

    def handle(request, _):
        if request < 600:
            table.append(work.new(64, "table"))
        elif table:
            work.drop(*(table.pop() for _ in range(10)))

    serve(work, 1000, handle)
    run = judge(work)
    assert list(rates(run, "bytes_per_second", "growth")) == ["table"]
    assert not run.findings("leak")


def test_doubling_array_is_a_leak(judge):
    work = Workload("HEAP", device="cpu")
    array = [work.new(8, "array")]

    def handle(request, _):
        if request & (request - 1) == 0 and request:
            array.append(work.new(16 * request, "array"))
            work.drop(array.pop(0))

    serve(work, 3000, handle)
    assert list(rates(judge(work), "bytes_per_second")) == ["array"]


@pytest.mark.parametrize("pause", [1000, 10 * MILLISECOND])
def test_loading_is_no_leak(judge, pause):
    work = Workload("HAL")
    for _ in range(100):
        work.new(MIB, "load", time=work.time + pause)
    work.process_end(id=1, time=work.time + 500 * pause)
    run = judge(work)
    assert [(f["severity"], f["blocks"]) for f in run.summary["findings"]] == [("info", 100)]


@pytest.mark.parametrize(("pause", "leaks"), [(10, []), (3000, ["keep"])])
def test_a_job_that_never_frees_is_loading_only_at_first(judge, pause, leaks):
    work = Workload("HAL")
    for _ in range(1000):
        work.new(MIB, "keep", time=work.time + pause * MILLISECOND)
    work.oom(size=MIB, pool="HAL")
    assert list(rates(judge(work), "bytes_per_second")) == leaks


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"marks": "epoch"}, "first"),
        ({"marks": "epoch", "start_index": 1}, "second"),
        ({"marks": ["other", "epoch", "other"]}, "first"),
    ],
)
def test_between_marks(judge, settings, expected):
    work = Workload("HAL")
    work.new(KIB, "before")
    late = []
    for name in ("first", "second", "third", "fourth"):
        work.mark(text="epoch")
        work.drop(*late)
        work.mark(text="other")
        work.new(KIB, name)
        late = [work.new(KIB, "freed_in_time")]
    (leak,) = judge(work, **settings).findings("leak")
    assert (function_of(leak), leak["bytes"]) == (expected, KIB)


def test_too_few_marks(judge):
    work = Workload()
    work.mark(text="epoch")
    assert "Nothing was checked between marks" in judge(work, marks="epoch").stderr


@pytest.mark.parametrize("pattern", ["known_*", "vendor.py", "*/third_party/*"])
def test_suppression(judge, pattern):
    work = Workload()
    for _ in work.steps(8):
        work.new(KIB, "mine")
        work.new(KIB, stack=["inner lib.py:1", "known_leak /src/third_party/vendor.py:2"])
    run = judge(work, suppress=[pattern])
    assert [function_of(f) for f in run.summary["findings"]] == ["mine"]


def test_segments_of_a_suppressed_leak_are_no_growth(judge):
    work = Workload()
    for _ in work.steps(10):
        work.new(2 * MIB, "known", at=work.new(2 * MIB, "known", pool="HAL"))
    run = judge(work, suppress=["known"])
    assert not run.summary["findings"] and "hid 20 MiB" in run.stderr


def test_other_sites_are_summed_up(judge):
    work = Workload()
    for _ in work.steps(8):
        for site in range(1, 6):
            work.new(site * KIB, f"site{site}")
    assert rates(judge(work, top=2)) == {"site5": 5 * KIB, "site4": 4 * KIB, None: 6 * KIB}


def test_server_inside_an_implied_first_step(judge):
    work = Workload()
    work.step_begin(id=1, flags=["implied"])
    serve(work, 500, lambda *_: work.new(64, "keep"))
    assert list(rates(judge(work), "bytes_per_second")) == ["keep"]


@pytest.mark.parametrize("stepped", [False, True])
def test_a_leak_gate_does_not_pass_a_run_that_is_too_short(judge, stepped):
    work = Workload()
    for _ in work.steps(3) if stepped else range(3):
        work.new(MIB, "keep")
    run = judge(work, options=["-q", "--fail-on=leak"], status=125)
    assert "fail_on could not check 'leak': The run is too short" in run.stderr
    judge(work, options=["--fail-on=peak=1GiB"])


def test_a_small_process_with_few_steps_does_not_fail_a_leak_gate(judge):
    work = Workload()
    for step in (1, 2):
        work.step_begin(id=step, pid=42)
        work.new(KIB, "smoke_test", pid=42)
        work.step_end(id=step, pid=42)
    for _ in work.steps(8):
        work.drop(work.new(MIB, "job"))
    assert "too short" in judge(work, options=["--fail-on=leak"]).stderr


def test_short_helper_process_is_not_worth_a_notice(judge):
    work = Workload()
    work.new(KIB, "helper", pid=42)
    assert "too short" in judge(work).stderr
    for _ in work.steps(8):
        work.drop(work.new(KIB, "job"))
    assert "too short" not in judge(work).stderr


def test_ring_that_fills_slowly_in_a_short_run(judge):
    work = Workload("HEAP", device="cpu")
    ring = deque(work.new(KIB, "ring", time=work.time + 2000) for _ in range(512))
    for _ in range(400):
        work.drop(ring.popleft(), time=work.time + 100)
        ring.append(work.new(KIB, "ring", time=work.time + 100))
    run = judge(work)
    assert [f["kind"] for f in run.summary["findings"]] == ["unfreed"]
    assert "too short" in run.stderr


@pytest.mark.parametrize(("steps", "leaks"), [(12, False), (24, True)])
def test_garbage_that_is_collected_at_odd_intervals(judge, steps, leaks):
    work = Workload()
    garbage = []
    for step in work.steps(steps):
        garbage.append(work.new(MIB, "garbage"))
        while garbage and step in (2, 5):
            work.drop(garbage.pop())
    assert rates(judge(work)) == ({"garbage": MIB} if leaks else {})


def test_high_water_buffer_in_a_short_run(judge):
    work = Workload()
    buffer = work.new(MIB, "workspace")
    for step in work.steps(14):
        if step in (3, 5, 8, 9, 12, 14):
            work.drop(buffer)
            buffer = work.new(step * MIB, "workspace")
    assert [f["kind"] for f in judge(work).summary["findings"]] == ["bounded"]


def test_few_gains_at_odd_times_are_only_growth(judge):
    work = Workload("HEAP", device="cpu")

    def handle(request, _):
        if request in (200, 220, 240, 700, 720, 930, 950, 980):
            work.new(KIB, "phases")
        if request % 100 == 99:
            work.new(KIB, "seldom")
        if request in (130, 200, 380, 450, 520, 700, 770, 840, 910, 980):
            work.new(64, "crumbs")

    serve(work, 1000, handle)
    run = judge(work)
    assert list(rates(run, "bytes_per_second")) == ["seldom"]
    assert list(rates(run, "bytes_per_second", "growth")) == ["phases", "crumbs"]


@pytest.mark.parametrize(("pause", "ending"), [(1000, "steps."), (1000 * MILLISECOND, "(3 h).")])
def test_forecast_is_round_and_timed_only_by_real_steps(judge, pause, ending):
    work = Workload()
    work.device_memory(size=10669 * MIB, free_bytes=10669 * MIB)
    for _ in work.steps(10):
        work.new(MIB, "keep", time=work.time + pause)
    (leak,) = judge(work).findings("leak")
    assert "full in about 11000 steps" in leak["message"]
    assert leak["message"].endswith(ending)


@pytest.mark.parametrize(("failing_step", "has_forecast"), [(3, True), (None, False)])
def test_only_a_failure_that_ends_the_job_takes_the_forecast_away(
    judge, failing_step, has_forecast
):
    work = Workload()
    work.device_memory(size=10669 * MIB, free_bytes=10669 * MIB)
    for step in work.steps(10):
        work.new(MIB, "keep")
        if step == failing_step:
            work.oom(size=1 << 40, pool="PTA")
    if not failing_step:
        work.oom(size=1 << 40, pool="PTA")
    (leak,) = judge(work).findings("leak")
    assert ("full in about 11000 steps" in leak["message"]) == has_forecast


@pytest.mark.parametrize("bursts", [6, 10])
def test_server_with_pauses_between_its_bursts(judge, bursts):
    work = Workload("HEAP", device="cpu")
    for _ in range(bursts):
        for _ in range(50):
            work.drop(work.new(KIB, "request"))
            work.new(100, "keep")
        work.time += 100 * MILLISECOND
    run = judge(work)
    if bursts == 6:
        assert "too short" in run.stderr
    else:
        assert rates(run, "bytes_per_second") == {"keep": pytest.approx(50000, rel=0.05)}
        assert run.findings("leak")[0]["blocks"] == 500


def test_a_small_cache_that_surely_slows_is_levelling_off(judge):
    work = Workload()
    work.new(100 * MIB, "model")
    for step in work.steps(40):
        for _ in range(20 - step // 3):
            work.new(KIB, "cache")
    run = judge(work)
    (cache,) = run.findings("bounded")
    assert "are levelling off" in cache["message"] and not run.growing()


def test_growth_that_slows_says_by_how_much(judge):
    work = Workload()
    for step in work.steps(22):
        for _ in range(4 if step <= 12 else 2):
            work.new(MIB, "cache")
    (growth,) = judge(work).growing()
    assert (growth["kind"], growth["details"]["decline_percent"]) == ("growth", 50)
    assert "the rate has fallen by 50%" in growth["message"]


def test_a_buffer_that_grows_by_a_factor_leaks(judge):
    work = Workload("HEAP", device="cpu")
    capacity, buffer = 0, None
    for request in range(1, 2000):
        work.drop(work.new(KIB, "request", time=work.time + MILLISECOND))
        if request * 16 * KIB > capacity:
            capacity, old = request * 18 * KIB, buffer
            buffer = work.new(capacity, "write")
            work.drop(*[old] * bool(old))
    assert [function_of(leak) for leak in judge(work).findings("leak")] == ["write"]


def test_the_silence_after_a_burst_lowers_its_rate(judge):
    work = Workload("HEAP", device="cpu")
    for _ in range(100):
        work.drop(work.new(KIB, "request", time=work.time + 6000))
        work.new(3 * KIB, "keep")
    work.process_end(time=work.time + 30_000 * MILLISECOND)
    (leak,) = judge(work).findings("leak")
    assert leak["details"]["bytes_per_second"] == pytest.approx(10 * KIB, rel=0.2)


def test_a_leak_that_ran_faster_at_first_keeps_its_whole_size(judge):
    work = Workload("HEAP", device="cpu")
    for request in range(1000):
        pause = MILLISECOND if request < 300 else 5 * MILLISECOND
        work.drop(
            work.new(KIB, "request", time=work.time + pause, flags=["sampled"]), flags=["sampled"]
        )
        work.new(64 * KIB, "keep", **SAMPLE)
    (leak,) = judge(work).growing()
    assert leak["bytes"] == 1000 * 64 * KIB


def test_the_last_output_of_a_loop_has_not_levelled_off(judge):
    work = Workload()
    output = work.new(16 * MIB, "forward")
    for _ in work.steps(12):
        output, earlier = work.new(16 * MIB, "forward"), output
        work.drop(earlier)
    assert not judge(work).findings("bounded")
