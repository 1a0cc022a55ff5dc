"""The parts of resident memory, and their growth."""

import random

import pytest
from harness import run_memscope
from hosted import RESIDENT
from workload import KIB, MIB, MILLISECOND, Workload

GROWING = {
    "holes": ("allocator_free", "malloc_free_bytes", "malloc_trim"),
    "holes_in_a_thread": ("allocator_free", "malloc_free_bytes", "MALLOC_ARENA_MAX"),
    "burst": ("allocator_free", "malloc_free_bytes", "malloc_trim"),
    "copies": ("copy_on_write", "copied_bytes", "reference count"),
    "shared": ("shared_memory", "shared_memory_bytes", "unlink"),
    "file": ("mapped_file", "mapped_file_bytes", "drops these pages"),
    "first_touch": ("first_touch", "block_bytes", "stops at"),
}

# A sanitizer has a malloc of its own, and shadow memory.
pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    """They mostly sleep, so one run holds them all. The file lies where no tmpfs does."""
    names = " ".join([*GROWING, "small_leak", "two_phases"])
    script = f'for name in {names}; do "$0" $name "$0.$$" & done; wait'
    folder = tmp_path_factory.mktemp("resident")
    return run_memscope(folder, "--command-line=full", "--", "sh", "-c", script, RESIDENT)


def findings_of(run, scenario, kind):
    """Of the scenario's last process, which is its child if it forks."""
    pids = [p["pid"] for p in run.summary["processes"] if f"/resident {scenario} " in p["command"]]
    return run.findings(kind, pid=pids[-1])


@pytest.mark.parametrize("scenario", GROWING)
def test_each_part_grows_with_its_cause_and_remedy(scenarios, scenario):
    cause, part, advice = GROWING[scenario]
    (growth,) = [f for f in findings_of(scenarios, scenario, "growth") if not f["pool"]]
    assert (growth["analyzer"], growth["details"]["cause"]) == ("leak", cause)
    assert 85 * MIB < growth["bytes"] < 135 * MIB  # the last rounds may come after the last sample
    assert advice in growth["remedy"]
    (table,) = findings_of(scenarios, scenario, "resident")
    assert 85 * MIB < table["details"][part] < 160 * MIB
    assert table["details"]["unexplained_bytes"] < 8 * MIB


def test_the_table_adds_up(scenarios):
    tables = scenarios.findings("resident")
    assert len(tables) >= len(GROWING)
    for table in tables:
        assert sum(part["bytes"] for part in table["details"]["parts"]) == table["bytes"]


def test_a_leak_of_blocks_is_not_reported_again(scenarios):
    found = [f for kind in ("leak", "growth") for f in findings_of(scenarios, "small_leak", kind)]
    assert [f["pool"] for f in found] == ["HEAP"]


def test_one_change_of_level_is_no_growth(scenarios):
    assert not [f for f in findings_of(scenarios, "two_phases", "growth") if not f["pool"]]


def test_a_replay_finds_the_same_parts(scenarios, memscope):
    def resident(run):
        return sorted(f["message"] for f in run.summary["findings"] if not f["pool"])

    assert resident(memscope("replay", scenarios.file("trace.pb.zst"))) == resident(scenarios)


def judge_samples(memscope, tmp_path, samples):
    """Each sample is the text of its parts. They are half a second apart."""
    work = Workload("HEAP", device="cpu")
    for number, text in enumerate(samples):
        work.resident(size=300 * MIB, text=text, time=(number + 1) * 500 * MILLISECOND)
    return work.run(memscope, tmp_path, ["leak"])


def heap(live, free, reused=0):
    figures = {"block": live, "traced": live, "malloc_free": free, "reused": reused}
    return "".join(f"{key}_bytes={size * MIB}\n" for key, size in figures.items())


@pytest.mark.parametrize(("reused", "expected"), [(5, [175 * MIB]), (180, [])])
def test_what_a_burst_leaves_counts_unless_it_is_used_again(memscope, tmp_path, reused, expected):
    # One sample falls into the burst itself.
    samples = [heap(10, 0)] * 13 + [heap(200, 0)] + [heap(10, 180, reused)] * 3
    run = judge_samples(memscope, tmp_path, samples)
    assert [finding["bytes"] for finding in run.findings("growth")] == expected


def test_a_jump_with_small_rises_around_it_is_no_growth(memscope, tmp_path):
    levels = [0, 7, 7, 7, 85, 85, 92, 92]
    samples = [heap(10, free, 92) for free in levels for _ in range(3)] + [heap(10, 92, 92)]
    assert not judge_samples(memscope, tmp_path, samples).findings("growth")


def test_a_larger_working_set_is_no_growth_wherever_the_samples_fall(memscope, tmp_path):
    # Here they happen to see more and more of it as free.
    free = [10, 10, 10, 10, 30, 50, 70, 90]
    samples = [heap(10, size, 18 if size == 10 else 95) for size in free for _ in range(3)]
    assert not judge_samples(memscope, tmp_path, samples).findings("growth")


def test_a_working_set_that_rises_slowly_is_not_kept_by_malloc(memscope, tmp_path):
    samples = [heap(10, 10 + 4 * at, 10 + 4 * at) for at in range(32)]
    assert not judge_samples(memscope, tmp_path, samples).findings("growth")


@pytest.mark.parametrize("seed", range(3))
def test_holes_grow_beside_a_steady_working_set(memscope, tmp_path, seed):
    chance = random.Random(seed)
    seen_free = [chance.randrange(40) for _ in range(48)]
    samples = [heap(50 - free, 5 * at + free, 40) for at, free in enumerate(seen_free)]
    (growth,) = judge_samples(memscope, tmp_path, samples).findings("growth")
    assert growth["details"]["rule"] == "resident_rises"
    assert "levels off" not in growth["message"]


def test_holes_of_the_size_of_the_working_set_may_level_off(memscope, tmp_path):
    samples = [heap(10, 40 + 2 * at, 90) for at in range(40)]
    (growth,) = judge_samples(memscope, tmp_path, samples).findings("growth")
    assert growth["message"].endswith("at this size it often levels off.")


@pytest.mark.parametrize(("traced", "until"), [(False, 20), (True, 20), (False, 6)])
def test_resident_growth(memscope, tmp_path, traced, until):
    work = Workload("HEAP", device="cpu")
    for sample in range(20):
        work.resident(size=(50 + 4 * min(sample, until)) * MIB, time=sample * 250 * MILLISECOND)
        if traced:
            work.new(4 * MIB, "keep")
    found = [
        f
        for f in work.run(memscope, tmp_path, ["leak"]).findings("growth")
        if "RSS" in f["message"]
    ]
    assert [f["details"]["bytes_per_second"] for f in found] == pytest.approx(
        [16 * MIB] * (not traced and until == 20)
    )


def test_loading_libraries_is_no_resident_growth(memscope, tmp_path):
    work = Workload("TORCH", device="cpu")
    for sample in range(20):
        work.resident(size=(10 + 15 * sample) * MIB, time=sample * 250 * MILLISECOND)
    work.new(MIB, "model")
    work.resident(size=300 * MIB, time=5000 * MILLISECOND)
    assert not work.run(memscope, tmp_path, ["leak"]).findings("growth")


@pytest.mark.parametrize("samples_after", [0, 1])
def test_loading_before_quick_steps_is_no_resident_growth(memscope, tmp_path, samples_after):
    work = Workload("TORCH", device="cpu")
    work.new(MIB, "model")
    for sample in range(20):
        work.resident(size=(10 + 15 * sample) * MIB, time=sample * 250 * MILLISECOND)
    for _ in work.steps(8):
        work.drop(work.new(KIB, "job"))
    for _ in range(samples_after):
        work.resident(size=310 * MIB, time=5000 * MILLISECOND)
    assert not work.run(memscope, tmp_path, ["leak"]).findings("growth")


def test_damaged_parts_are_skipped(memscope, tmp_path):
    damaged = ["=", "block_bytes", "block_bytes=x\n\nnew_part=7", "code_bytes=4096\nage=-1\n=\n"]
    (table,) = judge_samples(memscope, tmp_path, damaged).findings("resident")
    assert table["bytes"] == 4096
