"""Ranks that hold memory on another rank's device, or more memory than the others."""

import pytest
from failures import segment, tensor
from jobs import texts
from workload import MIB, Workload


def test_ranks_on_a_device_that_is_not_theirs(explain):
    work = Workload()
    for rank in range(4):
        work.defaults.update(pid=100 + rank, rank=rank, device="npu:0")
        segment(work, 302 * MIB, "init_process_group")
        work.defaults.update(device=f"npu:{rank}")
        tensor(work, 1500 * MIB, "train")
    run = explain(work)
    assert texts(run, "ranks") == [
        "On npu:0, ranks 1-3 each hold 302 MiB, though that is not their device: "
        "most of it from init_process_group (train.py:7)."
    ]
    assert "npu:0 holds up to 2.6 GiB for 4 processes together." in texts(run, "peak")


@pytest.mark.parametrize("mib", [200, 300, 900])
def test_a_checkpoint_that_each_rank_loads_onto_device_0(explain, mib):
    work = Workload()
    for rank in range(3):
        work.defaults.update(pid=100 + rank, rank=rank, device="npu:0")
        tensor(work, mib * MIB, "load")
        work.defaults.update(device=f"npu:{rank}")
        tensor(work, 300 * MIB, "model")
    assert texts(explain(work), "ranks")[0].startswith(f"On npu:0, ranks 1-2 each hold {mib} MiB")


@pytest.mark.parametrize("devices", [[[0, 1], [0, 1]], [[0, 1], [1, 2]], [[0], [0]]])
def test_ranks_that_share_devices_evenly_are_on_their_own(explain, devices):
    work = Workload()
    for rank, numbers in enumerate(devices):
        for number in numbers:
            work.defaults.update(pid=100 + rank, rank=rank, device=f"npu:{number}")
            tensor(work, 300 * MIB, "stage")
    assert "though" not in " ".join(texts(explain(work), "ranks"))


@pytest.mark.parametrize("leaks", [True, False])
def test_ranks_are_compared_at_the_end_of_the_same_step(explain, leaks):
    work = Workload("TORCH", device="cpu", level=0)
    for rank in range(2):
        work.defaults.update(pid=100 + rank, rank=rank)
        work.step_count = 0
        work.new(64 * MIB, "weights")
        work.new(900 * MIB, "imports", pool="HEAP")
        for step in work.steps(12 + rank):
            work.drop(work.new(16 * MIB * (1 + (rank and step == 5)), "bucket"))
            if leaks and rank:
                work.new(MIB // 4, "keep")
    text = texts(explain(work), "ranks")[0]
    if leaks:
        assert text == (
            "In TORCH, rank 1 ends step 12 at 3 MiB above the median of 64 MiB: "
            "it holds 3 MiB more at keep (train.py:7)."
        )
    else:
        assert text.endswith("all ranks hold the same at the end of step 12.")
