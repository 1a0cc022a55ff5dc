"""Growth in one phase of a job: its start-up, an evaluation, or a loop after the last step."""

import pytest
from loops import MODULE_CALL, SAMPLE, concatenate, evaluate, train
from workload import KIB, MIB, MILLISECOND, Workload, function_of


@pytest.mark.parametrize("steps", [1, 20])
def test_loop_after_the_last_step(judge, steps):
    work = Workload()
    train(work, steps)
    evaluate(work, 100, lambda _: work.new(MIB, "total"))
    (leak,) = judge(work, options=["--fail-on=leak"], status=23).growing()
    assert (function_of(leak), leak["bytes"]) == ("total", 100 * MIB)
    assert leak["details"]["after_step"] == steps
    assert leak["details"]["bytes_per_second"] == pytest.approx(100 * MIB, rel=0.01)
    assert leak["peak_saving_bytes"] == 90 * MIB


def test_loop_after_the_last_step_without_stacks(judge):
    work = Workload()
    for _ in work.steps(8):
        work.drop(work.new(MIB))
    evaluate(work, 300, lambda _: work.new(MIB))
    (leak,) = judge(work).growing()
    assert (leak["kind"], leak["bytes"]) == ("leak", 300 * MIB)


def test_window_after_the_last_step_is_bounded(judge):
    work = Workload()
    train(work, 8)
    window = []

    def slide(_):
        window.append(work.new(MIB, "window"))
        work.drop(*window[:-20])
        del window[:-20]

    evaluate(work, 100, slide)
    run = judge(work)
    assert [(f["kind"], f["bytes"]) for f in run.summary["findings"]] == [("bounded", 20 * MIB)]


def test_one_forward_pass_after_the_steps_is_no_phase(judge):
    work = Workload()
    for _ in work.steps(8):
        work.drop(*[work.new(MIB, "train", time=work.time + 20 * MILLISECOND) for _ in range(60)])
    for _ in range(30):
        work.drop(work.new(KIB, "scratch"))
        work.new(4 * MIB, "predict", time=work.time + 20 * MILLISECOND)
    assert not judge(work).growing()


@pytest.mark.parametrize("rounds", [1, 3])
def test_evaluation_between_steps_that_sets_the_peak(judge, rounds):
    work = Workload()
    for number in range(rounds):
        train(work, 4)
        work.drop(*concatenate(work, 12 + number))
    train(work, 4)
    run = judge(work)
    (growth,) = run.growing()
    peak = run.pool("PTA")["peak_bytes"]
    assert (growth["kind"], function_of(growth), growth["bytes"]) == ("growth", "cat", peak)
    assert growth["peak_saving_bytes"] == peak - 10 * MIB
    assert f"after step {4 * rounds} and set the peak" in growth["message"]


def test_a_phase_counts_what_each_line_held_at_the_peak(judge):
    work = Workload()
    train(work, 4)
    outputs, scores = [], []

    def gather(batch):
        if batch < 30:
            outputs.append(work.new(4 * MIB, "outputs"))
        else:
            work.drop(outputs.pop())
        scores.append(work.new(MIB, "scores"))

    evaluate(work, 36, gather)
    work.drop(*outputs, *scores)
    train(work, 4)
    run = judge(work)
    peak = run.pool("PTA")["peak_bytes"]
    assert 0.99 * peak <= sum(growth["bytes"] for growth in run.growing()) <= peak


@pytest.mark.parametrize("goes_on", [False, True])
def test_long_work_on_the_gathered_outputs_does_not_hide_them(judge, goes_on):
    work = Workload()
    train(work, 4)
    whole = concatenate(work, 24)
    for _ in range(400):
        work.drop(work.new(KIB, "metrics", time=work.time + MILLISECOND))
        if goes_on:
            work.drop(*whole)
            whole = [work.new(24 * MIB, "cat")]
    work.drop(*whole)
    train(work, 4)
    # A buffer that is still replaced, but by none that is larger, has levelled off.
    assert [function_of(found) for found in judge(work).growing()] == ["cat"] * (not goes_on)


@pytest.mark.parametrize(("kept_mib", "rows"), [(2, 1), (8, 2)])
def test_what_malloc_keeps_of_a_phase_is_no_second_row(judge, kept_mib, rows):
    work = Workload("TORCH", device="cpu")
    train(work, 4)
    work.drop(*concatenate(work, 60))
    for sample in range(40):
        train(work, 1)
        text = f"block_bytes={10 * MIB}\nmalloc_free_bytes={sample * kept_mib * MIB}\n"
        work.resident(size=300 * MIB, text=text, time=work.time + 500 * MILLISECOND)
    found = judge(work).growing()
    assert len(found) == rows and "set the peak" in found[0]["message"]


def passes_before_training(layers, passes):
    work = Workload()
    stack = ["forward net.py:3", MODULE_CALL, "label train.py:7"]
    for _ in range(passes):
        for layer in range(layers):
            work.new(4 * MIB, stack=stack, labels={"nn_module": f"Net.layers.{layer}"})
    train(work, 10, MIB)
    return work


def test_forward_passes_that_are_kept_before_the_first_step(judge):
    run = judge(passes_before_training(layers=2, passes=20))
    (growth,) = run.growing()
    assert (growth["kind"], growth["details"]["rule"]) == ("growth", "setup")
    assert growth["bytes"] == growth["peak_saving_bytes"] == 160 * MIB
    assert "grew before the first step and set the peak" in growth["message"]


def test_other_growth_before_the_first_step_gets_no_verdict_and_no_all_clear(judge):
    work = passes_before_training(layers=40, passes=1)
    work.new(KIB, "small", pool="HEAP", device="cpu")
    run = judge(work)
    assert not run.growing()
    assert "Nothing grows steadily." not in run.stderr
    assert "One line gathered 160 MiB before it" in run.stderr


def test_evaluation_below_the_peak_is_not_reported(judge):
    work = Workload()
    train(work, 4, 100 * MIB)
    work.drop(*concatenate(work, 12))
    train(work, 4, 100 * MIB)
    assert not judge(work).growing()


def test_evaluation_that_runs_out_of_memory(judge):
    work = Workload()
    train(work, 10)
    concatenate(work, 40)
    work.oom(size=41 * MIB, pool="PTA", stack=["cat train.py:7"])
    run = judge(work, "oom")
    (leak,) = run.findings("leak")
    assert (leak["bytes"], leak["details"]["after_step"]) == (40 * MIB, 10)
    assert run.findings("oom")[0]["details"]["cause"] == "leak"


@pytest.mark.parametrize("cleared", [False, True])
def test_three_epochs(judge, cleared):
    work = Workload()
    for steps in (10, 10, 11):
        train(work, steps)
        outputs = [work.new(MIB, "validate") for _ in range(4)]
        work.drop(*outputs * cleared)
    found = [
        (f["details"]["rule"], f["bytes"], f["peak_saving_bytes"]) for f in judge(work).growing()
    ]
    assert found == [("epochs", 12 * MIB, 8 * MIB)] * (not cleared)


@pytest.mark.parametrize("event", ["PYTHON_SHUTDOWN", "DEVICE_RESET"])
@pytest.mark.parametrize("stepped", [True, False])
def test_program_ends_where_everything_is_freed_for_it(judge, event, stepped):
    work = Workload()
    held = [work.new(8 * MIB, "table"), work.new(9 * MIB, "model", labels={"role": "weight"})]
    window = []
    for _ in work.steps(40) if stepped else range(40):
        held.append(work.new(KIB, "keep", time=work.time + 20 * MILLISECOND))
        window.append(work.new(MIB, "window"))
        work.drop(*window[:-4])
        del window[:-4]
    work.system(name=event, device="npu:0")
    work.drop(*held, *window)
    run = judge(work)
    assert run.findings("unfreed")[0]["details"]["intended"] == 1
    assert run.findings("bounded")[0]["message"].endswith(": 4 MiB in 4 blocks at the end.")
    found = {f["kind"]: (function_of(f), f["bytes"]) for f in run.summary["findings"]}
    assert found == {
        "leak": ("keep", 40 * KIB),
        "bounded": ("window", 4 * MIB),
        "unfreed": ("table", 8 * MIB),
    }


def test_work_after_a_reset_is_judged(judge):
    work = Workload()
    work.drop(work.new(KIB, "probe"))
    work.system(name="DEVICE_RESET", device="npu:0")
    for _ in work.steps(8):
        work.new(KIB, "keep")
    assert [function_of(leak) for leak in judge(work).findings("leak")] == ["keep"]


def test_serving_that_is_shorter_than_loading(judge):
    work = Workload()
    evaluate(work, 1000, lambda _: None)
    evaluate(work, 100, lambda _: work.new(MIB, "session"))
    assert [(f["details"]["rule"], f["bytes"]) for f in judge(work).growing()] == [
        ("late", 100 * MIB)
    ]


@pytest.mark.parametrize(("cache", "kind"), [(900, "growth"), (9, "leak")])
def test_start_up_work_in_the_last_free_bytes(judge, cache, kind):
    work = Workload()
    work.new(cache * MIB, "cache")
    evaluate(work, 35, lambda _: work.new(2 * MIB, "capture"))
    work.oom(size=2 * MIB, pool="PTA")
    assert [finding["kind"] for finding in judge(work).growing()] == [kind]


@pytest.mark.parametrize("in_module", [True, False])
def test_snapshot_of_one_forward_pass(judge, in_module):
    work = Workload()
    work.notice(name="no_times", text="The file has no times.")
    stack = [MODULE_CALL] * in_module + ["run model.py:5"]
    evaluate(work, 40, lambda _: work.new(MIB, stack=stack))
    work.process_end(id=4)
    messages = [finding["message"] for finding in judge(work).summary["findings"]]
    assert messages == ["PTA blocks at run (model.py:5) leak: 40 MiB in 40 blocks."] * (
        not in_module
    )


def test_what_a_start_up_needs_is_no_fix(judge):
    work = Workload()
    work.new(800 * MIB, "load")
    for _ in range(44):
        work.drop(work.new(MIB, "forward", time=work.time + 50 * MILLISECOND))
        work.new(5 * MIB, "capture_graphs")
    work.oom(size=10 * MIB, pool="PTA")
    (growth,) = judge(work).growing()
    assert growth["details"]["rule"] == "startup" and "peak_saving_bytes" not in growth


@pytest.mark.parametrize(("others", "expected"), [(10, ["set_peak"]), (100, [])])
def test_growth_over_steps_that_was_freed_counts_if_it_set_the_peak(judge, others, expected):
    work = Workload()
    work.new(others * MIB, "model")
    garbage = []
    for step in work.steps(50):
        garbage.append(work.new(MIB, "cycle"))
        while step == 41 and len(garbage) > 1:
            work.drop(garbage.pop(0))
    found = judge(work).growing()
    assert [finding["details"]["rule"] for finding in found] == expected
    assert all((f["kind"], f["bytes"]) == ("growth", 40 * MIB) for f in found)


def test_a_stall_after_slow_imports_does_not_end_a_leak(judge):
    work = Workload("HEAP", device="cpu")
    importing = [{"function": "load", "file": "<frozen importlib._bootstrap>", "flags": 3}]
    for _ in range(4):
        work.drop(work.new(KIB, "start"))
        for _ in range(500):
            work.new(8, time=work.time + MILLISECOND)
            work.events[-1]["stack"] = importing
    for _ in range(300):
        work.drop(work.new(KIB, "request", time=work.time + MILLISECOND))
        work.new(64 * KIB, "keep")
    work.drop(work.new(KIB, "finish", time=work.time + 400 * MILLISECOND))
    assert [function_of(leak) for leak in judge(work).findings("leak")] == ["keep"]


@pytest.mark.parametrize(("layers", "leaks"), [(60, 0), (3, 1)])
def test_one_pass_that_runs_out_of_memory_is_no_leak(judge, layers, leaks):
    work = Workload()
    train(work, 5)
    for call in range(60):
        labels = {"nn_module": f"layers.{call % layers}"}
        stack = ["forward model.py:3", MODULE_CALL]
        work.new(10 * MIB, stack=stack, labels=labels, time=work.time + 10 * MILLISECOND)
    work.oom(size=10 * MIB, pool="PTA")
    assert len(judge(work).growing()) == leaks


@pytest.mark.parametrize(("later", "found"), [(10, 0), (20, 1)])
def test_a_few_samples_after_a_set_up_are_no_growth(judge, later, found):
    work = Workload("HEAP", device="cpu")
    for request in range(200):
        scratch = work.new(KIB, "request", time=work.time + 5 * MILLISECOND, flags=["sampled"])
        work.drop(scratch, flags=["sampled"])
        if request < 8:
            for _ in range(3):
                work.new(64 * KIB, "compile", **SAMPLE)
            for _ in range(100):
                work.drop(work.new(KIB, "parse", flags=["sampled"]), flags=["sampled"])
        elif request >= 30 and request % (170 // later) == 0:
            work.new(64 * KIB, "compile", **SAMPLE)
    assert len(judge(work).growing()) == found
