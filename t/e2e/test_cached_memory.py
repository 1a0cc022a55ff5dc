"""The cache analyzer: why a pool's reserved bytes are unused, and which line reserved them."""

import pytest
from failures import figures, refuse, segment, tensor
from workload import MIB, Workload, function_of


@pytest.mark.parametrize(
    ("phase", "advice"), [("forward", "smaller batch"), ("optimizer", "shard")]
)
def test_the_ends_of_rounded_segments_are_no_fragmentation(explain, phase, advice):
    work = Workload()
    with work.scope("phase", phase):
        for _ in range(51):
            start = segment(work, 20 * MIB, "layer")
            for block in range(3):
                work.new(5 * MIB + 512, "layer", at=start + block * (5 * MIB + 512))
        refuse(work, 20 * MIB, 4 * MIB)
    run = explain(work)
    (oom,), (cached,) = run.findings("oom"), run.findings("cached")
    assert oom["details"]["cause"] == "exhausted" and advice in oom["remedy"]
    assert cached["details"]["reason"] == "rounding"
    assert cached["details"]["reason_bytes"] == 51 * (5 * MIB - 3 * 512)


def ever_larger_tensors(cycles):
    work = Workload()
    for cycle in range(cycles):
        work.drop(tensor(work, (40 + 2 * cycle) * MIB, "reload"))
    return work


def test_wholly_free_segments_would_have_served(explain):
    work = ever_larger_tensors(10)
    work.new(500 * MIB, "wake_up", pool="HAL")
    refuse(work, 160 * MIB, 34 * MIB, name="aclrtMallocPhysical")
    (oom,) = explain(work).findings("oom")
    assert figures(oom, "shortfall_bytes") == ["cached", 102 * MIB]
    assert "490 MiB in empty segments, most of them made at reload" in oom["message"]


@pytest.mark.parametrize(("cycles", "grows"), [(4, False), (10, True)])
def test_a_growing_cache_is_found_without_steps(explain, cycles, grows):
    run = explain(ever_larger_tensors(cycles))
    (cached,) = run.findings("cached")
    unused = sum(40 + 2 * cycle for cycle in range(cycles - 1)) * MIB
    assert (function_of(cached), cached["bytes"]) == ("reload", unused)
    assert cached["details"]["reason"] == "wholly_free"
    assert [function_of(found) for found in run.findings("growth")] == ["reload"] * grows


@pytest.mark.parametrize("pinned", [False, True])
def test_emptying_the_cache_alone_is_advised_only_where_it_frees_the_segments(explain, pinned):
    work = Workload()
    start = segment(work, 200 * MIB, "gather")
    whole = work.new(180 * MIB, "gather", at=start, stream=7)
    rest = work.new(20 * MIB, "shard", at=start + 180 * MIB, stream=7)
    work.drop(whole, *[rest] * (not pinned))
    work.new(200 * MIB, "forward", at=segment(work, 200 * MIB, "forward"))
    (cached,) = explain(work).findings("cached")
    assert cached["details"]["reason"] == "other_stream"
    assert ("free those blocks and then empty the cache" in cached["remedy"]) == pinned


REASONS = {
    "pinned": ({}, {}),
    "other_stream": ({"stream": 7}, {}),
    "private_pool": ({"labels": {"private_pool": "0,1"}}, {}),
    "waiting": ({}, {"flags": ["pending"]}),
}


@pytest.mark.parametrize("reason", REASONS)
def test_cached_bytes_get_their_line_and_reason(explain, reason):
    at_alloc, at_free = REASONS[reason]
    work = Workload()
    for _ in range(4):
        start = segment(work, 200 * MIB, "wrap_model")
        whole = work.new(180 * MIB, "wrap_model", at=start, **at_alloc)
        work.new(20 * MIB, "shard", at=start + 180 * MIB, **at_alloc)
        work.drop(whole, **at_free)
    tensor(work, 200 * MIB, "activations")
    refuse(work, 90 * MIB, 24 * MIB)
    run = explain(work)
    (cached,) = run.findings("cached")
    assert (function_of(cached), cached["bytes"]) == ("wrap_model", 720 * MIB)
    assert cached["details"]["reason"] == reason
    why = "of graphs" if reason == "private_pool" else "that this request cannot use"
    message = run.findings("oom")[0]["message"]
    assert "720 MiB" in message and f"{why}, most of it in segments made at wrap_model" in message
    assert "smaller batch" not in run.stderr


def test_emptying_the_cache_is_not_advised_for_the_pools_of_graphs(explain):
    work = Workload()
    for graph in range(10):
        work.drop(tensor(work, 100 * MIB, "capture", labels={"private_pool": str(graph)}))
    refuse(work, 100 * MIB, 24 * MIB, pool="PTA", labels={"final": "1"})
    run = explain(work)
    (oom,) = run.findings("oom")
    assert "1000 MiB unused in the private pools of graphs" in oom["message"]
    assert oom["remedy"].startswith("Let the graphs share one pool")
    assert not run.findings("growth")


def test_segments_that_the_peak_needed_are_no_unused_cache(explain):
    work = Workload()
    work.drop(tensor(work, 500 * MIB, "logits"))
    tensor(work, 2 * MIB, "optimizer")
    assert not explain(work).findings("cached")


def test_a_completed_free_waits_no_longer(explain):
    work = Workload()
    first = tensor(work, 200 * MIB, "copy")
    work.drop(first, flags=["pending"])
    work.free_completed(first, pool="PTA", level=1, device="npu:0")
    tensor(work, 300 * MIB, "activations")
    assert [found["details"]["reason"] for found in explain(work).findings("cached")] == [
        "wholly_free"
    ]
