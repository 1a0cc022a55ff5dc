"""The heap as the default pipeline samples it, and Python's small objects."""

import ctypes.util
import subprocess
import sys

import pytest
from harness import BUILD, compile_c, need
from hosted import ALLOCATING, FORKING
from pythons import PYTHONS, python_of, torch_python

SAMPLED = BUILD / "t/programs/host/sampled"
MIB = 2**20
OTHER_ALLOCATORS = [
    pytest.param(name, marks=pytest.mark.unsanitized) for name in ("jemalloc", "tcmalloc_minimal")
]


def preloading(library):
    return {"LD_PRELOAD": need(ctypes.util.find_library(library), library)} if library else {}


def peak_sites(run, pool):
    (peak,) = [peak for peak in run.summary["report"]["peaks"] if peak["pool"] == pool]
    return {site["site"]: site["bytes"] for site in peak["sites"]}


def held_at(run, pool, place):
    return sum(size for site, size in peak_sites(run, pool).items() if place in site)


@pytest.mark.parametrize("library", [None, *OTHER_ALLOCATORS])
def test_small_blocks_are_estimated_and_large_ones_are_exact(memscope, library):
    run = memscope("--", SAMPLED, "known_sizes", env=preloading(library))
    for function, size in {"keep_small": 64, "keep_resized": 48, "keep_aligned": 32}.items():
        assert held_at(run, "HEAP", function) == pytest.approx(size * MIB, rel=0.22)
    assert held_at(run, "HEAP", "keep_large") == 128 * 100_000
    assert run.pool("HEAP")["sampled"] is True
    assert "HEAP on cpu peaked at about" in run.stderr and "accesses" not in run.stderr
    assert run.summary["capture"]["events"] < 20_000  # of 3 million calls
    assert sum(pool["peak_bytes"] for pool in run.pools("MMAP")) < MIB  # not malloc's arenas


@pytest.mark.parametrize("library", [None, *OTHER_ALLOCATORS])
def test_every_sample_meets_its_free(memscope, library):
    pool = memscope("--", SAMPLED, "all_freed", env=preloading(library)).pool("HEAP")
    assert pool["peak_bytes"] == pytest.approx(47 * MIB, rel=0.05)
    assert pool["unmatched_frees"] == 0
    assert pool["live_blocks"] <= 2  # libc's and the allocator's own


@pytest.mark.unsanitized
def test_a_block_outlives_a_failed_realloc(memscope):
    pool = memscope("--", SAMPLED, "failed_realloc").pool("HEAP")
    assert (pool["peak_bytes"], pool["live_bytes"]) == (2 * MIB, MIB)


@pytest.mark.unsanitized
def test_malloc_places_and_keeps_what_it_would_without_memscope(memscope):
    alone = subprocess.run([SAMPLED, "layout"], capture_output=True, text=True, check=True)
    run = memscope("--", SAMPLED, "layout")
    assert run.stdout == alone.stdout
    assert run.pool("HEAP")["allocations"] > 10_000


@pytest.mark.parametrize("output", ["trace.pb.zst", "memscope_dump_*.csv"])
def test_a_replay_knows_that_the_pool_was_sampled(memscope, output):
    live = memscope("--format=csv", "--", SAMPLED, "known_sizes")
    pool = memscope("replay", live.file(output)).pool("HEAP")
    assert (pool["sampled"], pool["peak_bytes"]) == (True, live.pool("HEAP")["peak_bytes"])


def test_compare_shows_no_change_that_sampling_explains(memscope):
    base, same = (memscope("--", SAMPLED, "known_sizes").folder for _ in range(2))
    other = memscope("--", SAMPLED, "all_freed").folder
    assert "keep_small" not in memscope("compare", base, same).stdout
    assert "keep_small" in memscope("compare", base, other).stdout


def test_the_heap_pipeline_is_exact(memscope):
    pool = memscope("-c", "heap", "--", ALLOCATING, "load", 1000, 0).pool("HEAP")
    assert not pool.get("sampled")
    assert pool["live_blocks"] >= 1000


@pytest.mark.unsanitized
def test_a_small_helper_gets_no_pool(memscope):
    assert memscope("--", ALLOCATING, "load", 100, 100).pools("HEAP") == []


@pytest.mark.unsanitized
@pytest.mark.parametrize("pipeline", ["default", "heap"])
def test_malloc_does_not_read_the_environment(memscope, pipeline):
    run = memscope("-c", pipeline, "--", SAMPLED, "stale_environment")
    assert [pool["peak_bytes"] // MIB for pool in run.pools("HEAP")] == [2, 2]


def test_an_interval_out_of_range_is_refused(memscope):
    run = memscope("--set", "heap.sample=100", "--", "true", status=125)
    assert "sample must be 0, or from 1 KiB to 1 GiB" in run.stderr


@pytest.mark.parametrize(
    ("program", "scenario"),
    [
        *[(ALLOCATING, name) for name in ("family", "trading", "short_threads", "many_threads")],
        *[(ALLOCATING, name) for name in ("in_handlers", "outside_main")],
        *[(FORKING, name) for name in ("each_way", "raw_clone", "worker_that_vforks")],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sampling_is_harmless(memscope, program, scenario):
    run = memscope("--set", "heap.sample=1KiB", "--", program, scenario)
    assert run.stdout.endswith("done\n")
    assert not any(pool["unmatched_frees"] for pool in run.pools("HEAP"))
    assert run.summary["capture"]["complete"]


LEAKING = """
void *malloc(unsigned long), *volatile kept;
int main(void) { for (int i = 0; i < 32768; i++) kept = malloc(1024); }
"""


def test_a_program_built_with_address_sanitizer_is_sampled(memscope, tmp_path):
    (tmp_path / "checked.c").write_text(LEAKING)
    program = compile_c(tmp_path / "checked", "-fsanitize=address", tmp_path / "checked.c")
    run = memscope("--", program, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert run.pool("HEAP")["live_bytes"] == pytest.approx(32 * MIB, rel=0.02)


def test_a_program_with_its_own_malloc_runs_and_is_reported(memscope, tmp_path):
    (tmp_path / "own.c").write_text(
        "static char heap[40 << 20]; static unsigned long used;\n"
        "void *malloc(unsigned long size) { return heap + (used += size + 15 & ~15) - size; }\n"
        "void free(void *block) {}\n" + LEAKING
    )
    run = memscope("--", compile_c(tmp_path / "own", "-rdynamic", tmp_path / "own.c"))
    assert run.pools("HEAP") == []
    assert "own has its own malloc" in run.stderr


def test_a_reservation_counts_while_it_is_committed(memscope):
    run = memscope("--", SAMPLED, "reservations")
    assert (run.pool("MMAP")["peak_bytes"], run.pool("MMAP")["live_bytes"]) == (8 * MIB, 5 * MIB)
    assert held_at(run, "MMAP", "commit") == 8 * MIB


OBJECTS = """\
import sys
kept = [None] * 400_000
def scratch():
    return len([str(number) * 9 for number in range(20_000)])
def keep(at):
    kept[at] = "%060d" % at
for at in range(len(kept)):
    keep(at)
    if at % 10_000 == 0:
        scratch()
print(len(kept) * sys.getsizeof(kept[0]))
"""


def check_small_objects(memscope, tmp_path, python, *options):
    (tmp_path / "job.py").write_text(OBJECTS)
    run = memscope(*options, "--", python, "job.py")
    assert held_at(run, "PYTHON", "keep (job.py:6)") == pytest.approx(int(run.stdout), rel=0.2)
    assert held_at(run, "PYTHON", "job.py:4") < 4 * MIB  # though it opens every arena
    assert run.pool("PYTHON")["sampled"] is True
    assert run.pool("PYTHON")["peak_reserved_bytes"] > int(run.stdout)
    assert sum(pool["peak_bytes"] for pool in run.pools("MMAP")) < MIB


@pytest.mark.parametrize("folder", PYTHONS)
def test_small_objects_belong_to_their_own_line(memscope, tmp_path, folder):
    check_small_objects(memscope, tmp_path, python_of(folder))


def test_small_objects_under_the_heap_pipeline(memscope, tmp_path):
    check_small_objects(memscope, tmp_path, sys.executable, "-c", "heap")


@pytest.mark.parametrize(
    "setting", ["PYTHONMALLOC=malloc", "PYTHONMALLOC=debug", "PYTHONTRACEMALLOC=1"]
)
def test_objects_count_once_under_pythons_other_allocators(memscope, setting):
    job = (
        "import tracemalloc; tracemalloc.stop(); tracemalloc.start(); tracemalloc.stop()\n"
        "for _ in range(2): kept = None; kept = [bytes(400) for _ in range(100_000)]"
    )
    run = memscope("--", sys.executable, "-c", job, env=dict([setting.split("=")]))
    peak = sum(pool["peak_bytes"] for pool in run.summary["pools"])
    assert 43_000_000 < peak < 53_000_000


def test_a_large_object_that_shrinks_counts_once(memscope):
    job = (
        "import os; reader, writer = os.pipe()\n"
        "kept = [os.write(writer, bytes(400)) and os.read(reader, 4000) for _ in range(50_000)]"
    )
    run = memscope("--", sys.executable, "-c", job)
    assert run.pool("PYTHON")["peak_bytes"] < 5 * MIB
    assert run.pool("HEAP")["peak_bytes"] > 15 * MIB


def test_tensors_are_not_counted_in_the_heap_as_well(memscope):
    job = "import torch\nkept = [torch.empty(n) for n in [1024] * 20_000 + [1 << 22] * 8]"
    run = memscope("--", torch_python(), "-c", job)
    assert run.pool("TORCH")["peak_bytes"] >= 20_000 * 4096 + 128 * MIB
    assert held_at(run, "HEAP", "<string>:2") < 16 * MIB  # their descriptors


@pytest.mark.unsanitized
@pytest.mark.parametrize("pipeline", [[], ["-c", "heap"]])
def test_a_memory_error_is_a_failed_request(memscope, pipeline):
    script = "def load(): return bytearray(1 << 50)\nload()"
    run = memscope(*pipeline, "--", sys.executable, "-c", script, status=1)
    (oom,) = run.findings("oom", pool="HEAP")
    assert oom["bytes"] == (1 << 50) + 1
    assert "load (<string>:1)" in oom["message"]
    assert "No request for memory failed" not in run.stderr
