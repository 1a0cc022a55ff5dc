"""The leak analyzer's findings: phases, one row for a leak, savings, estimates, the all-clear."""

import random
import re
import sys

import pytest
from harness import SOURCE, compile_library
from jobs import answers
from pythons import write_script
from workload import KIB, MIB, MILLISECOND, Workload, function_of

SAMPLE = {"flags": ["sampled"], "labels": {"estimated": "true"}}
MODULE_CALL = "_call_impl /site-packages/torch/nn/modules/module.py:9"


@pytest.fixture
def judge(memscope, tmp_path):
    def run(work, *analyzers, **arguments):
        return work.run(memscope, tmp_path, ["leak", *analyzers], **arguments)

    return run


def train(work, steps, size=10 * MIB):
    for _ in work.steps(steps):
        for _ in range(3):
            work.drop(work.new(size, "train", time=work.time + MILLISECOND))


def evaluate(work, batches, keep):
    for batch in range(1, batches + 1):
        work.drop(work.new(KIB, "batch", time=work.time + 10 * MILLISECOND))
        keep(batch)


def concatenate(work, batches):
    whole = []

    def grow(batch):
        whole.append(work.new(batch * MIB, "cat"))
        work.drop(*whole[:-1], time=work.time + batch * MILLISECOND)
        del whole[:-1]

    evaluate(work, batches, grow)
    return whole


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


@pytest.mark.parametrize("batches", range(5, 12))
def test_the_saving_of_a_leak_by_epoch_takes_in_the_last_epoch(judge, batches):
    work = Workload()
    for _ in range(3):
        train(work, 10)
        for _ in range(batches):
            work.new(4 * MIB, "outputs"), work.new(4 * MIB, "targets")
    run = judge(work)
    saving = sum(leak["peak_saving_bytes"] for leak in run.findings("leak"))
    assert saving >= run.pool("PTA")["peak_bytes"] - 10 * MIB - 8 * MIB


@pytest.mark.parametrize("freed", [False, True])
def test_a_list_that_is_resized_at_the_leaking_line_hides_no_blocks(judge, freed):
    work = Workload()
    kept = []
    for step in work.steps(100):
        kept.append(work.new(MIB, "append"))
        if step == 10:
            items = work.new(KIB, "append")
        if step == 30:
            work.drop(items)
    work.drop(*kept * freed)
    (leak,) = judge(work).findings("leak")
    assert leak["bytes"] == 100 * MIB
    assert leak["peak_saving_bytes"] == pytest.approx(99 * MIB, abs=KIB)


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


def test_one_line_in_two_pools_is_one_row(judge):
    work = Workload("HEAP", device="cpu")
    for _ in work.steps(10):
        for path, pool in (("keys", "HEAP"), ("values", "HEAP"), ("state", "MMAP")):
            work.new(MIB, stack=[f"{path} /site-packages/lib.py:1", "serve app.py:3"], pool=pool)
    (leak,) = judge(work).growing()
    assert (leak["pool"], leak["bytes"], leak["details"]["sites"]) == ("HEAP", 30 * MIB, 3)
    assert (leak["details"]["bytes_per_step"], leak["peak_saving_bytes"]) == (3 * MIB, 27 * MIB)
    assert "the peak on the host by 27 MiB" in leak["remedy"]


@pytest.mark.parametrize("by_turns", [True, False])
def test_lines_that_are_freed_by_turns_are_one_row(judge, by_turns):
    work = Workload()
    pairs = [(work.new(2 * MIB, "image"), work.new(MIB, "mask")) for _ in work.steps(10)]
    work.system(name="PYTHON_SHUTDOWN")
    for blocks in pairs if by_turns else zip(*pairs):
        work.drop(*blocks)
    leaks = judge(work).growing()
    assert [f["bytes"] // MIB for f in leaks] == ([30] if by_turns else [20, 10])
    assert "mask" in leaks[-1]["message"]


@pytest.mark.parametrize("with_loss", [True, False])
def test_graph_is_one_row_at_its_forward_pass(judge, with_loss):
    work = Workload()
    for step in work.steps(12):
        work.new(3 * MIB, "load")
        work.new(2 * MIB, stack=[MODULE_CALL, "predict train.py:5"])
        if with_loss:
            work.new(512, "loss")
        if step % 3 == 0:
            work.new(MIB, "checkpoint")
    found = [(f["lead"].split()[0], f["bytes"] // MIB) for f in judge(work).growing()]
    graph = [("predict", 60)] if with_loss else [("load", 36), ("predict", 24)]
    assert found == [*graph, ("checkpoint", 4)]


def test_nodes_of_a_graph_in_the_heap_are_one_row(judge):
    dice = random.Random(0)
    work = Workload("HEAP", device="cpu")
    forward = [MODULE_CALL, "predict train.py:5"]
    stacks = [["addmm ops.cc:1", f"layer /site-packages/nn.py:{n}", *forward] for n in (1, 2)]
    stacks += [["mul ops.cc:2", "average train.py:8"], ["log train.py:9"]]
    for _ in work.steps(400):
        work.new(64 * KIB, stack=dice.choice(stacks), **SAMPLE)
    assert [f["lead"].split()[0] for f in judge(work).growing()] == ["predict", "log"]


def spiky_job(seed, leaks):
    dice = random.Random(seed)
    work = Workload()
    for _ in work.steps(25):
        kept = work.new(MIB, "keep")
        work.drop(work.new(dice.randint(1, 40) * MIB, "batch"))
        if not leaks:
            work.drop(kept)
    return work


@pytest.mark.parametrize("seed", range(6))
def test_saving_is_what_the_fix_gives(judge, seed):
    run = judge(spiky_job(seed, leaks=True))
    (leak,) = run.findings("leak")
    peak = run.pool("PTA")["peak_bytes"]
    fixed_peak = judge(spiky_job(seed, leaks=False)).pool("PTA")["peak_bytes"]
    assert leak["peak_saving_bytes"] == peak - fixed_peak


@pytest.mark.parametrize(("samples", "found"), [(320, True), (20, False)])
def test_samples_of_one_line_are_judged_together(judge, samples, found):
    dice = random.Random(samples)
    work = Workload("HEAP", device="cpu")
    kept = set(dice.sample(range(1000), samples))
    for step in work.steps(1000):
        if step - 1 in kept:
            path = f"compile{dice.randrange(200)} /site-packages/lib.py:1"
            work.new(64 * KIB, stack=[path, "serve app.py:3"], **SAMPLE)
    leaks = [(f["lead"], f["bytes"], f["details"]["estimated"]) for f in judge(work).growing()]
    assert leaks == [("serve (app.py:3)", 20 * MIB, 1)] * found


def test_samples_of_many_lines_add_up(judge):
    dice = random.Random(0)
    work = Workload("HEAP", device="cpu")
    for _ in work.steps(320):
        work.new(64 * KIB, f"handler{dice.randrange(100)}", **SAMPLE)
    (leak,) = judge(work).growing()
    assert leak["bytes"] == 20 * MIB and "many other lines" in leak["message"]


def test_named_tuples_belong_to_the_line_that_makes_them(memscope, tmp_path):
    text = """
        import collections, time
        Point, points = collections.namedtuple("Point", "a b c d e f g h"), []
        for _ in range(100):
            points += [Point(*range(8)) for _ in range(1000)]
            time.sleep(0.005)
    """
    run = memscope("--", sys.executable, write_script(tmp_path, text))
    assert [finding["lead"].split()[-1] for finding in run.growing()] == ["(job.py:5)"]


def test_native_function_beneath_a_python_line(memscope, tmp_path):
    compile_library(tmp_path / "libnative.so", SOURCE / "t/long/leaks/native.c")
    text = """
        import ctypes, time
        encode = ctypes.CDLL("./libnative.so").encode_text
        for call in range(20480):
            encode(b"a" * 1023)
            if call % 200 == 0:
                time.sleep(0.01)
    """
    run = memscope("--", sys.executable, write_script(tmp_path, text))
    (found,) = [finding for finding in run.growing() if finding["pool"] == "HEAP"]
    assert found["lead"].endswith("job.py:5)")
    assert found["details"]["native"] == "encode_text in libnative.so"
    assert found["bytes"] == pytest.approx(20 * MIB, rel=0.2)
    assert "estimated" in found["message"]


@pytest.mark.parametrize(("job_seconds", "found"), [(10, False), (0, True)])
def test_short_helper_is_not_the_job(judge, job_seconds, found):
    work = Workload("HEAP", device="cpu")
    train(work, 8)
    helper = {"pid": 42, "parent_pid": 41}
    for _ in range(100):
        work.drop(work.new(KIB, "parse", time=work.time + 10 * MILLISECOND, **helper), **helper)
        work.new(MIB, "tree", **helper)
    work.process_end(id=1, **helper)
    work.process_end(id=1, time=work.time + job_seconds * 1000 * MILLISECOND)
    run = judge(work)
    assert [function_of(f) for f in run.growing()] == ["tree"] * found
    assert ("short helper" in run.stderr) != found


@pytest.mark.parametrize("heap", [True, False])
def test_no_all_clear_unless_the_heap_was_watched(judge, heap):
    work = Workload()
    work.resident(size=500 * MIB)
    train(work, 8)
    if heap:
        work.new(KIB, "config", pool="HEAP", device="cpu")
    row = answers(judge(work))["growth"][0]
    assert (row["tone"] == "good", "heap was not watched" in row["text"]) == (heap, not heap)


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


@pytest.mark.parametrize(("size", "tone"), [(KIB, "good"), (20 * KIB, "advice")])
def test_few_results_that_are_freed_take_no_row(judge, size, tone):
    work = Workload("HEAP", device="cpu")
    results = [work.new(50 * MIB, "model")]
    evaluate(work, 100, lambda _: results.append(work.new(size, "result")))
    work.drop(*results)
    assert [row["tone"] for row in answers(judge(work))["growth"]] == [tone]


def test_no_all_clear_for_a_launcher_alone(judge):
    work = Workload("HEAP", device="cpu")
    evaluate(work, 100, lambda _: None)
    work.new(900 * MIB, "model", pid=42, pool="HAL", device="npu:0")
    assert "too short" in answers(judge(work))["growth"][0]["text"]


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


def test_digest_goes_by_size_and_leaves_out_crumbs(judge):
    work = Workload()
    for step in work.steps(30):
        work.new(8, "crumb")
        work.new(MIB, "keep")
        for _ in range(50 - step):
            work.new(MIB, "cache")
    run = judge(work)
    assert [(f["kind"], function_of(f)) for f in run.growing()] == [
        ("leak", "keep"),
        ("leak", "crumb"),
        ("growth", "cache"),
    ]
    rows = [(row["lead"].split()[0], row.get("more")) for row in answers(run)["growth"]]
    assert rows == [("cache", None), ("keep", 1)]


@pytest.mark.parametrize(("size", "rows"), [(8, 1), (5 * MIB, 2)])
def test_small_blocks_that_are_left_take_no_row(judge, size, rows):
    work = Workload()
    work.new(size, "table")
    train(work, 8)
    assert len(answers(judge(work))["growth"]) == rows


def test_holes_after_a_burst_that_was_measured_at_its_height(judge):
    work = Workload("HEAP", device="cpu")
    work.new(KIB, "config")
    levels = [(0, 0)] * 12 + [(220, 0), (1, 219), (1, 219)]
    for number, (live, free) in enumerate(levels):
        parts = {"block": 20 + live, "traced": 20 + live, "malloc_free": free}
        text = "".join(f"{part}_bytes={size * MIB}\n" for part, size in parts.items())
        work.resident(size=(20 + live + free) * MIB, text=text, time=number * 400 * MILLISECOND)
    work.process_end(id=1, time=work.time + 900 * MILLISECOND)
    (growth,) = judge(work).growing()
    assert (growth["details"]["cause"], growth["bytes"]) == ("allocator_free", 219 * MIB)


@pytest.mark.parametrize("main", [{"device": "npu:0"}, {"pool": "TORCH", "device": "cpu"}])
def test_beside_the_main_pool_the_saving_of_a_leak_on_the_host_says_so(judge, main):
    work = Workload()
    for _ in work.steps(12):
        work.new(2 * MIB, "on_device", **main)
        work.new(MIB, "on_host", pool="HEAP", device="cpu")
    device, host = (leak["remedy"] for leak in judge(work).findings("leak"))
    assert re.search("on_device.* lower the peak by", device)
    assert re.search("on_host.* lower the peak on the host by", host)


@pytest.mark.parametrize("file", ["convert_frame.py", "utils.py"])
def test_a_leak_beneath_the_compiler_is_called_recompiling(judge, file):
    work = Workload()
    stack = [f"_compile /site-packages/torch/_dynamo/{file}:9", "serve app.py:17"]
    for _ in work.steps(12):
        work.new(MIB, stack=stack, pool="HEAP", device="cpu")
    (leak,) = judge(work).findings("leak")
    assert ("TORCH_LOGS=recompiles" in leak["message"]) == (file == "convert_frame.py")


def test_the_saving_of_recompiling_takes_in_the_compilers_bounded_records(judge):
    work = Workload()
    compiling = ["_compile /site-packages/torch/_dynamo/convert_frame.py:9", "serve app.py:17"]
    for step in work.steps(20):
        work.new(4 * MIB, stack=compiling, pool="HEAP", device="cpu")
        if step < 8:
            record = ["record /site-packages/torch/_dynamo/utils.py:3", *compiling]
            work.new(MIB, stack=record, pool="HEAP", device="cpu")
    run = judge(work)
    (leak,), (records,) = run.findings("leak"), run.findings("bounded")
    assert leak["peak_saving_bytes"] == leak["bytes"] - 4 * MIB + records["bytes"]


def test_the_code_that_a_compiled_graph_gets_at_its_first_call_is_in_the_same_row(judge):
    work = Workload()
    compiling = ["_compile /site-packages/torch/_dynamo/convert_frame.py:9", "serve app.py:17"]
    calling = ["real_recompile /site-packages/torch/fx/_lazy_graph_module.py:9", "score app.py:7"]
    for _ in work.steps(12):
        work.new(4 * MIB, stack=compiling, pool="HEAP", device="cpu")
        work.new(MIB, stack=calling, pool="HEAP", device="cpu")
        work.new(2 * MIB, "keep_reply", pool="HEAP", device="cpu")
    compiler, other = judge(work).findings("leak")
    assert (compiler["bytes"], other["bytes"]) == (60 * MIB, 24 * MIB)
    assert compiler["lead"] == "serve (app.py:17)"


def test_small_blocks_in_a_large_pool_take_no_row(judge):
    work = Workload()
    work.drop(work.new(100 * MIB, "load", pool="HEAP", device="cpu"), device="cpu")
    work.new(256 * KIB, "table", pool="HEAP", device="cpu")
    train(work, 8, KIB)
    run = judge(work)
    assert [function_of(finding) for finding in run.findings("unfreed")] == ["table"]
    assert len(answers(run)["growth"]) == 1


def test_one_line_in_the_steps_and_after_them_is_one_row(judge):
    work = Workload()

    def keep(caller):
        work.new(MIB, stack=[f"{caller} /site-packages/lib.py:1", "main app.py:9"])

    for _ in work.steps(20):
        work.drop(work.new(KIB, "train", time=work.time + MILLISECOND))
        keep("train")
    evaluate(work, 100, lambda _: keep("test"))
    (leak,) = judge(work).growing()
    assert leak["bytes"] == 120 * MIB
    assert leak["details"]["bytes_per_second"] == pytest.approx(100 * MIB, rel=0.02)
    assert leak["peak_saving_bytes"] == pytest.approx(119 * MIB, rel=0.01)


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


def test_the_lines_that_one_variable_holds_are_one_row(judge):
    work = Workload("TORCH", device="cpu")
    for _ in work.steps(20):
        tensor = work.new(4 * MIB, "metric")
        nodes = work.new(MIB, "forward", pool="HEAP")
        other = work.new(MIB, "logged")
    for block, name in [(tensor, "total"), (nodes, "total"), (other, "log")]:
        labels = {"holder": name, "holder_name": name, "holder_scope": "global"}
        work.label(block, pool=work.pools[block], labels=labels)
    leaks = judge(work).findings("leak")
    assert {function_of(leak): leak["bytes"] // MIB for leak in leaks} == {
        "metric": 100,
        "logged": 20,
    }


def test_the_last_output_of_a_loop_has_not_levelled_off(judge):
    work = Workload()
    output = work.new(16 * MIB, "forward")
    for _ in work.steps(12):
        output, earlier = work.new(16 * MIB, "forward"), output
        work.drop(earlier)
    assert not judge(work).findings("bounded")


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


@pytest.mark.parametrize(
    "stored_at, caller, saving",
    [
        ("model.py:18", "warm_up model.py:50", 14),
        ("model.py:40", "sanity_check /site-packages/trainer.py:1", 14),
        ("model.py:40", "warm_up model.py:50", 11),
    ],
)
def test_a_saving_includes_what_the_same_code_stored_for_another_caller(
    judge, stored_at, caller, saving
):
    work = Workload()
    statement = ["linear /site-packages/torch/nn/linear.py:5", "validate model.py:18"]
    work.new(3 * MIB, stack=[*statement, caller])
    # Another call in that statement has set up something that no edit frees.
    work.new(5 * MIB, stack=["set_up /site-packages/torch/lazy.py:2", statement[1]])
    for _ in work.steps(12):
        at = work.new(MIB, stack=[*statement, "run /site-packages/trainer.py:2"])
        labels = {"holder": "outputs[*]", "holder_name": "outputs", "stored_at": stored_at}
        work.label(at, labels={**labels, "holder_scope": "global"})
    (leak,) = judge(work).findings("leak")
    assert leak["peak_saving_bytes"] == saving * MIB
