"""The heap source, on programs that allocate in every way and at every time."""

import ctypes.util
import re
import shutil
import subprocess
import sys

import pytest
from harness import MEMSCOPE, PAGE_SIZE, Run, compile_c, need
from hosted import ALLOCATING, notices, tallied, tallies, under_mount


@pytest.mark.parametrize(
    ("scenario", "allocated", "live"),
    [
        ("family", 13, 11),
        ("trading", 200_000, 4),
        ("short_threads", 20_000, 10_000),
        ("many_threads", 70_700, 700),
        ("in_handlers", 1000, 1000),
        ("outside_main", 5, 5),
        ("through_origin", 2, 2),
    ],
)
def test_counts_are_exact(memscope, tmp_path, scenario, allocated, live):
    # One arena and no thread cache, so that threads get each other's addresses at once.
    tunables = {"GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"}
    run = memscope(*tallied(tmp_path), ALLOCATING, scenario, env=tunables)
    assert run.stdout == "done\n"
    assert tallies(run) == [(allocated, live)]
    assert run.pool("HEAP")["unmatched_frees"] == 0
    assert (run.summary["capture"]["lost"], run.summary["capture"]["complete"]) == (0, True)


@pytest.mark.unsanitized
def test_a_calloc_whose_size_overflows_is_no_lack_of_memory(memscope):
    script = "from ctypes import *; CDLL(None).calloc(c_size_t((1 << 63) + (1 << 20)), c_size_t(2))"
    assert not memscope("--", sys.executable, "-c", script).findings("oom")


def test_mappings_are_split_moved_and_replaced(memscope, tmp_path):
    pool = memscope(*tallied(tmp_path), ALLOCATING, "mappings").pool("MMAP")
    assert (pool["live_blocks"], pool["live_bytes"]) == (4, 29 * PAGE_SIZE)


def test_a_mapping_that_is_moved_onto_another_replaces_that_part(memscope, tmp_path):
    pool = memscope(*tallied(tmp_path), ALLOCATING, "moved_onto_another").pool("MMAP")
    assert (pool["live_blocks"], pool["live_bytes"]) == (3, 16 * PAGE_SIZE)


@pytest.mark.parametrize("library", ["jemalloc", "tcmalloc_minimal"])
@pytest.mark.parametrize("after_us", [pytest.param(True, marks=pytest.mark.unsanitized), False])
def test_another_allocator_is_traced_or_said_not_to_be(memscope, tmp_path, library, after_us):
    name = need(ctypes.util.find_library(library), library)
    if after_us:
        run = memscope(*tallied(tmp_path), ALLOCATING, "trading", env={"LD_PRELOAD": name})
        assert tallies(run) == [(200_000, 4)]
        assert sum(pool["peak_bytes"] for pool in run.pools("MMAP")) < 2**20  # not its arenas
    else:
        script = f'LD_PRELOAD={name}:$LD_PRELOAD exec "$0" trading'
        run = memscope(*tallied(tmp_path), "sh", "-c", script, ALLOCATING)
        assert tallies(run) == []
        assert name in run.stderr
    assert run.stdout == "done\n"


def test_the_heap_gets_no_advice_to_capture_its_accesses(memscope):
    run = memscope("-c", "heap", "--events=alloc,free,access", "--", ALLOCATING, "load", 1, 9)
    assert notices(run, "inefficiency")[0].endswith("but not to the heap.")


def test_a_deeply_bound_library_keeps_its_binding_and_is_reported(memscope, tmp_path):
    run = memscope(*tallied(tmp_path), ALLOCATING, "deeply_bound")
    assert tallies(run) == []
    assert "libcompanion.so was opened with RTLD_DEEPBIND" in notices(run, "untraced")[0]


def test_growth_through_raw_system_calls_shows_in_the_resident_set(memscope):
    run = memscope("-c", "heap", "--", ALLOCATING, "raw_growth")
    (growth,) = run.growing()
    assert growth["pool"] is None
    assert 100 * 2**20 < growth["bytes"] < 210 * 2**20


def test_a_pool_lock_held_without_the_gil_cannot_deadlock(memscope, tmp_path):
    script = tmp_path / "contend.py"
    script.write_text(
        "import ctypes, sys, threading\n"
        "def work(library):\n"
        "    for _ in range(20000):\n"
        "        library.keep_under_lock()\n"
        "without_gil = threading.Thread(target=work, args=[ctypes.CDLL(sys.argv[1])])\n"
        "without_gil.start()\n"
        "work(ctypes.PyDLL(sys.argv[1]))\n"
    )
    library = ALLOCATING.parent / "private/libcompanion.so"
    run = memscope("-c", "heap", "--", sys.executable, script, library)
    kept = [f for f in run.summary["findings"] if "work (contend.py:4)" in f["stack"]]
    assert [f["blocks"] for f in kept if f["bytes"] == 20000 * 777] == [20000, 20000]


def test_a_program_built_with_address_sanitizer_runs(memscope, tmp_path):
    source = tmp_path / "checked.c"
    source.write_text("void *malloc(unsigned long), free(void *), *volatile p;\n"
                      "int main(void) { p = malloc(777); free(p); }\n")  # fmt: skip
    program = compile_c(tmp_path / "checked", "-fsanitize=address", source)
    assert tallies(memscope(*tallied(tmp_path), program)) == [(1, 0)]

    # Where no cycle counter is listed, the probe asks libc for the time.
    hide = "mount -t tmpfs none /sys/devices/system/clocksource"
    command = under_mount(hide, MEMSCOPE, *tallied(tmp_path), program)
    done = subprocess.run(command, cwd=tmp_path, check=True)
    assert tallies(Run(done, tmp_path / "memscope-out")) == [(1, 0)]


QUERY = (
    "create table t(a, b);"
    " with recursive n(i) as (select 1 union all select i + 1 from n limit 20000)"
    " insert into t select i, hex(i * i) from n; create index x on t(b); select count(*) from t"
)


@pytest.mark.unsanitized
def test_sqlite_agrees_with_valgrind(memscope, tmp_path):
    command = [need(shutil.which("sqlite3"), "sqlite3"), ":memory:", QUERY]
    valgrind = [need(shutil.which("valgrind"), "valgrind"), "--run-libc-freeres=no"]
    run = memscope("-c", "heap", "--", *command)
    assert run.stdout == "20000\n"
    assert any("sqlite3" in frame for f in run.findings("unfreed") for frame in f["stack"])

    def figures(pattern, *options):
        done = subprocess.run([*valgrind, *options, *command], capture_output=True, text=True)
        return [int(n.replace(",", "")) for n in re.search(pattern, done.stderr, re.S).groups()]

    pool = run.pool("HEAP")
    assert [pool[key] for key in ("live_bytes", "live_blocks", "allocations", "frees")] == figures(
        r"exit: (\S+) bytes in (\S+) blocks.*usage: (\S+) allocs, (\S+) frees"
    )
    assert [pool["peak_bytes"]] == figures(
        r"t-gmax: (\S+) bytes", "--tool=dhat", f"--dhat-out-file={tmp_path}/dhat"
    )


def test_python_runs_unchanged_and_its_line_is_named(memscope, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "import ctypes\n"
        "kept = bytearray(50_000_000)\n"
        "ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))\n"
        "print(len(kept))\n"
    )
    run = memscope("-c", "heap", "--", sys.executable, script)
    assert run.stdout == "50000000\n"
    largest = max(run.findings("unfreed"), key=lambda finding: finding["bytes"])
    assert "<module> (job.py:2)" in largest["stack"]


def test_late_heap_events_share_a_time_within_10_microseconds(memscope):
    script = """if 1:
        import ctypes, time
        malloc = ctypes.CDLL(None).malloc
        for _ in range(80000):
            bytes(1000)
        for size in range(70001, 70021):
            malloc(size)
            time.sleep(0.00002)
    """
    rows = memscope("-c", "heap", "--format=csv", "--", sys.executable, "-c", script).rows
    heap = [(int(r["Timestamp(ns)"]), r["Attr"]) for r in rows if r["Event"] == "MALLOC"]
    spaced = [time for time, attr in heap if re.search(r"size:700[012]\d\b", attr)]
    assert len(spaced) == 20 and all(b - a > 10_000 for a, b in zip(spaced, spaced[1:]))
    times = [time for time, _ in heap]
    assert len(set(times[:10000])) > 9000 and len(set(times[-10000:])) < 5000
