"""How much lower the peak would be without a leak."""

import random
import re

import pytest
from loops import train
from workload import KIB, MIB, Workload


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


@pytest.mark.parametrize("main", [{"device": "npu:0"}, {"pool": "TORCH", "device": "cpu"}])
def test_beside_the_main_pool_the_saving_of_a_leak_on_the_host_says_so(judge, main):
    work = Workload()
    for _ in work.steps(12):
        work.new(2 * MIB, "on_device", **main)
        work.new(MIB, "on_host", pool="HEAP", device="cpu")
    device, host = (leak["remedy"] for leak in judge(work).findings("leak"))
    assert re.search("on_device.* lower the peak by", device)
    assert re.search("on_host.* lower the peak on the host by", host)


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
