"""One leak is one finding, however many sites, pools and samples it has, and it names one line."""

import random
import sys

import pytest
from harness import SOURCE, compile_library
from loops import MODULE_CALL, SAMPLE, evaluate
from pythons import write_script
from workload import KIB, MIB, MILLISECOND, Workload, function_of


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


@pytest.mark.parametrize("file", ["convert_frame.py", "utils.py"])
def test_a_leak_beneath_the_compiler_is_called_recompiling(judge, file):
    work = Workload()
    stack = [f"_compile /site-packages/torch/_dynamo/{file}:9", "serve app.py:17"]
    for _ in work.steps(12):
        work.new(MIB, stack=stack, pool="HEAP", device="cpu")
    (leak,) = judge(work).findings("leak")
    assert ("TORCH_LOGS=recompiles" in leak["message"]) == (file == "convert_frame.py")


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
