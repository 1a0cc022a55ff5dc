"""The parts of a real program's resident memory, and their growth."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import run_memscope
from hosted import RESIDENT
from workload import MIB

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
    """They mostly sleep, so all run at once. In one run, each would be measured less often."""
    names = [*GROWING, "small_leak", "two_phases"]
    folders = [tmp_path_factory.mktemp(name) for name in names]

    def run(name, folder):
        file = f"{RESIDENT}.{os.getpid()}"  # where no tmpfs is
        return run_memscope(folder, "--", RESIDENT, name, file)

    with ThreadPoolExecutor(len(names)) as threads:
        return dict(zip(names, threads.map(run, names, folders)))


def findings_of(scenarios, scenario, kind):
    """Of the scenario's last process, which is its child if it forks."""
    run = scenarios[scenario]
    return run.findings(kind, pid=run.summary["processes"][-1]["pid"])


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
    tables = [table for run in scenarios.values() for table in run.findings("resident")]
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

    for run in scenarios.values():
        assert resident(memscope("replay", run.file("trace.pb.zst"))) == resident(run)
