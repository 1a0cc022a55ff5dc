"""Which scripted samples of resident memory count as growth."""

import random

import pytest
from workload import KIB, MIB, MILLISECOND, Workload


def judge_samples(judge, samples):
    """Each sample is the text of its parts. They are half a second apart."""
    work = Workload("HEAP", device="cpu")
    for number, text in enumerate(samples):
        work.resident(size=300 * MIB, text=text, time=(number + 1) * 500 * MILLISECOND)
    return judge(work)


def heap(live, free, reused=0):
    figures = {"block": live, "traced": live, "malloc_free": free, "reused": reused}
    return "".join(f"{key}_bytes={size * MIB}\n" for key, size in figures.items())


@pytest.mark.parametrize(("reused", "expected"), [(5, [175 * MIB]), (180, [])])
def test_what_a_burst_leaves_counts_unless_it_is_used_again(judge, reused, expected):
    # One sample falls into the burst itself.
    samples = [heap(10, 0)] * 13 + [heap(200, 0)] + [heap(10, 180, reused)] * 3
    run = judge_samples(judge, samples)
    assert [finding["bytes"] for finding in run.findings("growth")] == expected


def test_a_jump_with_small_rises_around_it_is_no_growth(judge):
    levels = [0, 7, 7, 7, 85, 85, 92, 92]
    samples = [heap(10, free, 92) for free in levels for _ in range(3)] + [heap(10, 92, 92)]
    assert not judge_samples(judge, samples).findings("growth")


def test_a_larger_working_set_is_no_growth_wherever_the_samples_fall(judge):
    # Here they happen to see more and more of it as free.
    free = [10, 10, 10, 10, 30, 50, 70, 90]
    samples = [heap(10, size, 18 if size == 10 else 95) for size in free for _ in range(3)]
    assert not judge_samples(judge, samples).findings("growth")


def test_a_working_set_that_rises_slowly_is_not_kept_by_malloc(judge):
    samples = [heap(10, 10 + 4 * at, 10 + 4 * at) for at in range(32)]
    assert not judge_samples(judge, samples).findings("growth")


@pytest.mark.parametrize("seed", range(3))
def test_holes_grow_beside_a_steady_working_set(judge, seed):
    chance = random.Random(seed)
    seen_free = [chance.randrange(40) for _ in range(48)]
    samples = [heap(50 - free, 5 * at + free, 40) for at, free in enumerate(seen_free)]
    (growth,) = judge_samples(judge, samples).findings("growth")
    assert growth["details"]["rule"] == "resident_rises"
    assert "levels off" not in growth["message"]


def test_holes_of_the_size_of_the_working_set_may_level_off(judge):
    samples = [heap(10, 40 + 2 * at, 90) for at in range(40)]
    (growth,) = judge_samples(judge, samples).findings("growth")
    assert growth["message"].endswith("at this size it often levels off.")


@pytest.mark.parametrize(("traced", "until"), [(False, 20), (True, 20), (False, 6)])
def test_resident_growth(judge, traced, until):
    work = Workload("HEAP", device="cpu")
    for sample in range(20):
        work.resident(size=(50 + 4 * min(sample, until)) * MIB, time=sample * 250 * MILLISECOND)
        if traced:
            work.new(4 * MIB, "keep")
    found = [f for f in judge(work).findings("growth") if "RSS" in f["message"]]
    assert [f["details"]["bytes_per_second"] for f in found] == pytest.approx(
        [16 * MIB] * (not traced and until == 20)
    )


def test_loading_libraries_is_no_resident_growth(judge):
    work = Workload("TORCH", device="cpu")
    for sample in range(20):
        work.resident(size=(10 + 15 * sample) * MIB, time=sample * 250 * MILLISECOND)
    work.new(MIB, "model")
    work.resident(size=300 * MIB, time=5000 * MILLISECOND)
    assert not judge(work).findings("growth")


@pytest.mark.parametrize("samples_after", [0, 1])
def test_loading_before_quick_steps_is_no_resident_growth(judge, samples_after):
    work = Workload("TORCH", device="cpu")
    work.new(MIB, "model")
    for sample in range(20):
        work.resident(size=(10 + 15 * sample) * MIB, time=sample * 250 * MILLISECOND)
    for _ in work.steps(8):
        work.drop(work.new(KIB, "job"))
    for _ in range(samples_after):
        work.resident(size=310 * MIB, time=5000 * MILLISECOND)
    assert not judge(work).findings("growth")


def test_damaged_parts_are_skipped(judge):
    damaged = ["=", "block_bytes", "block_bytes=x\n\nnew_part=7", "code_bytes=4096\nage=-1\n=\n"]
    (table,) = judge_samples(judge, damaged).findings("resident")
    assert table["bytes"] == 4096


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
