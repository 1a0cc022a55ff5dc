"""The oom analyzer: one cause for each request that stays failed."""

import json
import random
import signal

import pytest
from recorded import CASES
from workload import KIB, MIB, Workload, function_of

FAILING = ["attention model.py:40"]


@pytest.fixture
def diagnose(memscope, tmp_path):
    return lambda work: work.run(memscope, tmp_path, ["oom"]).findings("oom")


def tensor(work, size, site):
    return work.new(size, site, at=work.new(size, pool="HAL", labels={"module": "APP"}))


def fail(work, size, free=None):
    if free is not None:
        work.device_memory(size=1000 * MIB, free_bytes=free)
    work.oom(size=size, stack=FAILING, name="aclrtMalloc")


def test_real_fragmentation(memscope):
    truth = json.loads((CASES / "oom-fragmented.json").read_text())
    (oom,) = memscope("replay", CASES / "oom-fragmented.csv").findings("oom")
    details = oom["details"]
    assert (details["cause"], oom["pool"], oom["severity"]) == ("fragmentation", "PTA", "problem")
    assert details["request_bytes"] == truth["failed_request_bytes"]
    assert details["largest_free_bytes"] == truth["end_largest_free_block_bytes"]
    assert "record_gpu_cases.py:59" in oom["message"]
    assert [pin["pinned_bytes"] for pin in details["pinning_sites"]] == [900 * MIB]
    assert [segment["used"] for segment in details["segments"]] == [[[0, 4 * MIB]]] * 15


def test_fragmentation_without_the_drivers_rows(memscope, tmp_path):
    rows = (CASES / "oom-fragmented.csv").read_text().replace(",MALLOC,HAL,", ",FREE,HAL,")
    (tmp_path / "dump.csv").write_text(rows)
    (oom,) = memscope("replay", "dump.csv").findings("oom")
    details = oom["details"]
    assert (details["cause"], details["segments_estimated"]) == ("fragmentation", 1)
    assert details["largest_free_bytes"] == 60 * MIB


@pytest.mark.parametrize("sample_first", [True, False])
def test_exhausted(diagnose, sample_first):
    work = Workload()
    work.new(20 * MIB, pool="HAL", labels={"module": "HCCL"})
    tensor(work, 600 * MIB, "weights")
    for _ in work.steps(8):
        tensor(work, 512, "tiny_leak")
    with work.step():
        tensor(work, 300 * MIB, "activations")
        fail(work, 200 * MIB, 50 * MIB if sample_first else None)
        work.device_memory(size=1000 * MIB, free_bytes=50 * MIB)
    (oom,) = diagnose(work)
    details = oom["details"]
    assert (details["cause"], details["shortfall_bytes"]) == ("exhausted", 150 * MIB)
    assert (function_of(oom), details["step"], oom["bytes"]) == ("attention", 9, 200 * MIB)
    for name in ("top_holders", "largest_blocks"):
        assert [entry["bytes"] for entry in details[name][:3]] == [600 * MIB, 300 * MIB, 20 * MIB]
    assert [function_of(b) for b in details["newest_blocks"][:2]] == ["activations", "tiny_leak"]


def test_leak_is_judged_at_the_time_of_the_failure(diagnose):
    work = Workload()
    tensor(work, 300 * MIB, "weights")
    kept = [tensor(work, 40 * MIB, "keep") for _ in work.steps(16)]
    with work.step():
        fail(work, 100 * MIB, 30 * MIB)
        work.drop(*kept)
    for _ in work.steps(20):
        work.drop(work.new(30 * MIB, "smaller", at=kept[0]))
    (oom,) = diagnose(work)
    assert (oom["details"]["cause"], oom["details"]["leaked_bytes"]) == ("leak", 640 * MIB)
    assert "keep (train.py:7)" in oom["message"]


def test_model_that_does_not_fit_is_no_leak(diagnose):
    work = Workload()
    for _ in range(99):
        work.time += 50_000_000
        tensor(work, 10 * MIB, "load")
    fail(work, 20 * MIB, 10 * MIB)
    assert [oom["details"]["cause"] for oom in diagnose(work)] == ["exhausted"]


@pytest.mark.parametrize(("passes", "cause"), [(1, "exhausted"), (90, "leak")])
def test_first_forward_pass_is_no_leak(diagnose, passes, cause):
    work = Workload()
    for _ in range(passes):
        with work.scope("phase", "forward"):
            for _ in range(90 // passes):
                work.drop(work.new(MIB, "temporary", time=work.time + 50_000_000))
                tensor(work, 11 * MIB, "activation")
    fail(work, 20 * MIB, 10 * MIB)
    assert [oom["details"]["cause"] for oom in diagnose(work)] == [cause]


@pytest.mark.parametrize("holder", ["HCCL", "process 77", "other processes or the driver"])
def test_outside_pool(diagnose, holder):
    work = Workload()
    tensor(work, 200 * MIB, "weights")
    if holder == "HCCL":
        work.new(700 * MIB, pool="HAL", labels={"module": "HCCL"})
    elif holder == "process 77":
        work.new(700 * MIB, pool="HAL", pid=77)
    fail(work, 300 * MIB, 100 * MIB)
    (oom,) = diagnose(work)
    assert oom["details"]["cause"] == "outside_pool"
    assert [(h["holder"], h["bytes"]) for h in oom["details"]["outside_holders"]] == [
        (holder, 700 * MIB)
    ]


def test_request_larger_than_the_device(diagnose):
    work = Workload()
    work.new(700 * MIB, pool="HAL", labels={"module": "HCCL"})
    fail(work, 1001 * MIB, 300 * MIB)
    assert [oom["details"]["cause"] for oom in diagnose(work)] == ["exhausted"]


def test_success_on_retry_is_no_oom(diagnose):
    work = Workload()
    cached = tensor(work, 900 * MIB, "temporary")
    work.drop(cached)
    fail(work, 950 * MIB, 100 * MIB)
    work.new(64, pool="HEAP", device="cpu")
    work.new(MIB, "other_thread", pool="HAL", tid=9)
    work.drop(cached, pool="HAL")
    tensor(work, 950 * MIB, "attention")
    assert not diagnose(work)


def test_failed_retry_is_one_oom_in_its_last_state(diagnose):
    work = Workload()
    tensor(work, 500 * MIB, "weights")
    cached = tensor(work, 400 * MIB, "temporary")
    work.drop(cached)
    fail(work, 600 * MIB, 100 * MIB)
    work.drop(cached, pool="HAL")
    fail(work, 600 * MIB, 500 * MIB)
    (oom,) = diagnose(work)
    details = oom["details"]
    assert (details["failures"], details["reserved_bytes"]) == (1, 500 * MIB)
    assert details["shortfall_bytes"] == 100 * MIB


def test_caught_failures_are_counted(diagnose):
    work = Workload("HAL")
    for _ in range(30):
        fail(work, 600 * MIB)
        work.drop(work.new(300 * MIB, "half"), work.new(600 * MIB, "later"))
    assert [oom["details"]["failures"] for oom in diagnose(work)] == [30]


@pytest.mark.parametrize(("number", "leaks"), [("SIGKILL", 1), ("SIGKILL", 0), ("SIGTERM", 1)])
def test_killed_process(diagnose, number, leaks):
    work = Workload("HEAP", device="cpu")
    work.new(100 * MIB, "table")
    for _ in work.steps(10):
        work.new(50 * MIB if leaks else KIB, "keep")
    work.process_end(id=2, status=getattr(signal, number))
    expected = ("leak", "keep") if leaks else ("exhausted", "table")
    found = [(oom["details"]["cause"], function_of(oom)) for oom in diagnose(work)]
    assert found == [expected] * (number == "SIGKILL")


def test_a_tiny_leak_is_no_cause_of_a_kill(diagnose):
    work = Workload("HEAP", device="cpu")
    for _ in work.steps(10):
        work.new(30 * KIB, "keep")
    work.process_end(id=2, status=signal.SIGKILL)
    assert [oom["details"]["cause"] for oom in diagnose(work)] == ["exhausted"]


@pytest.mark.parametrize("seed", range(20))
def test_random_layouts_match_a_naive_model(diagnose, seed):
    dice = random.Random(seed)
    work = Workload()
    work.step_begin(id=1)
    expandable = seed % 2
    labels = {"module": "APP", "alloc_type": "create" if expandable else "alloc"}
    picture, density = "", dice.random()
    for _ in range(dice.randint(1, 12)):
        cells = "".join(dice.choices("#.", [density, 1 - density], k=dice.randint(1, 200)))
        base = (1 << 40) + len(picture.replace("|", "")) * MIB
        work.new(len(cells) * MIB, at=base, pool="HAL", labels=labels)
        for offset, cell in enumerate(cells):
            block = work.new(MIB, f"site{offset % 3}", at=base + offset * MIB)
            if cell == ".":
                work.drop(block)
        picture += cells + "|" * (not expandable)
    free = picture.count(".")
    hole = max(map(len, picture.replace("|", "#").split("#")))
    request = dice.randint(hole + 1, 2 * free + 1)
    fail(work, request * MIB)
    (oom,) = diagnose(work)
    details = oom["details"]
    assert details["cause"] == ("fragmentation" if request <= free else "exhausted")
    assert details["largest_free_bytes"] == hole * MIB
    assert sum(segment["free_bytes"] for segment in details["segments"]) == free * MIB
    pinned = sum(part.count(".") for part in picture.split("|") if "#" in part)
    assert sum(pin.get("pinned_bytes", 0) for pin in details["pinning_sites"]) == pinned * MIB
    assert all(len(segment["used"]) <= 64 for segment in details["segments"])


def test_leak_that_fills_the_device_in_its_fourth_step(diagnose):
    work = Workload()
    for step in work.steps(3):
        tensor(work, 250 * MIB, "keep")
        if step == 1:
            tensor(work, 200 * MIB, "state")
    work.step_begin(id=4)
    fail(work, 250 * MIB)
    (oom,) = diagnose(work)
    assert (oom["details"]["cause"], oom["details"]["leaked_bytes"]) == ("leak", 750 * MIB)
