"""An ACL program's blocks are all counted, however it is threaded, forked or ended."""

import signal
import subprocess
import sys
from collections import Counter

import pytest
from ascend import (
    EVERYTHING,
    MIB,
    REAL,
    SCRIPT,
    SIMULATOR,
    counts,
    own_blocks,
    printed,
    rows,
    simulated,
    trace,
)
from harness import DEMO_TRAIN


@pytest.mark.brief
def test_the_stack_under_test_is_the_one_that_was_asked_for():
    listing = subprocess.run(["ldd", SCRIPT], capture_output=True, text=True, check=True).stdout
    for library in ("libascendcl.so", "libruntime.so", "libascend_hal.so"):
        (line,) = (line for line in listing.splitlines() if line.split()[0] == library)
        assert ("/sim/lib64/" in line) != REAL, line


def test_two_threads_reuse_each_others_addresses(acl_script):
    loop = "thread; repeat 5000; malloc a 4K; free a; end; end;"
    run = acl_script(2 * loop, "--call-stack", "none")
    live = set()
    blocks = own_blocks(run, "MALLOC", "FREE")
    for row in blocks:
        assert (row.address in live) == (row.event == "FREE")
        assert "inferred" not in row.attr
        live ^= {row.address}
    assert Counter(row.event for row in blocks) == {"MALLOC": 10000, "FREE": 10000}
    assert run.pool("HAL")["unmatched_frees"] == 0


@simulated
def test_twenty_children_are_forked_while_a_thread_allocates(acl_script):
    run = acl_script(
        """malloc inherited 1K
        thread; until_join; malloc a 4K; free a; end; end
        repeat 20; fork; repeat 10; malloc b 2K; free b; end; malloc kept 512; free inherited; end
        end; join""",
        "--format=db",
        "--call-stack=none",
    )
    (rounds,) = printed(run)
    parent = run.summary["processes"][0]["pid"]
    assert counts(run.pool("HAL", pid=parent)) == (rounds + 1, rounds, 0, 1024)
    children = [counts(pool) for pool in run.pools("HAL") if pool["pid"] != parent]
    assert children == 20 * [(11, 10, 0, 512)]
    assert run.summary["capture"]["complete"]


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("die kill", 128 + signal.SIGKILL),
        ("die term", 128 + signal.SIGTERM),
        ("die abort", 128 + signal.SIGABRT),
        ("die segv", 128 + signal.SIGSEGV),
        ("die _exit", 0),
        ("exec true", 0),
    ],
)
def test_every_live_block_is_reported_after_a_sudden_end(acl_script, ending, status):
    run = acl_script(f"repeat 1000; at 3 malloc a 1K; end; {ending}", status=status)
    blocks = own_blocks(run)
    assert len({row.address for row in blocks}) == 1000
    assert all("site_3" in row.stack for row in blocks)
    internal = len(rows(run, "MALLOC")) - len(rows(run, "FREE")) - 1000
    assert sum(pool["live_blocks"] for pool in run.summary["pools"]) == 1000 + internal
    assert REAL or internal == 0
    assert run.summary["capture"]["complete"]


def test_only_the_chosen_steps_are_shown_and_totals_stay_right(acl_script):
    steps = "".join(f"step; pool_malloc b{n} {n}K; mark m{n};" for n in range(1, 6))
    run = acl_script(steps + "pool_free b1", "--steps", "2,4-5")
    shown = [(row.event, row.size) for row in rows(run, "MALLOC", "FREE") if row.type == "PTA"]
    assert shown == [("MALLOC", 2560), ("MALLOC", 4608), ("MALLOC", 5632), ("FREE", 1536)]
    assert [row.name for row in rows(run, "MSTX") if row.type == "Mark"] == ["m2", "m4", "m5"]
    assert counts(run.pool("PTA")) == (5, 1, 0, 16384)


def test_a_deferred_capture_shows_what_lies_between_start_and_stop(acl_script):
    run = acl_script(
        "malloc a 1K; capture start; malloc b 2K; free a; capture stop; malloc c 3K; free b",
        "--collect-mode=deferred",
    )
    shown = [(row.event, row.size) for row in own_blocks(run, "MALLOC", "FREE")]
    assert shown == [("MALLOC", 2048), ("FREE", 1024)]
    assert run.pool("HAL")["unmatched_frees"] == 0


def test_only_the_chosen_events_are_shown(acl_script):
    run = acl_script("malloc a 1K; fill a; free a", "--events=free")
    assert [row.event for row in own_blocks(run, "MALLOC", "FREE")] == ["FREE"]
    assert rows(run, "ACCESS") == []


@simulated
def test_only_the_chosen_device_is_shown(acl_script):
    work = "malloc a 1K; fill a; launch k; pool_malloc p 1K;"
    run = acl_script(f"{work} host_malloc h 1K; device 1; {work}", "--device=npu:1", *EVERYTHING)
    shown = rows(run, "MALLOC", "ACCESS", "KERNEL_LAUNCH")
    assert [row.type for row in shown] == ["HAL", "WRITE", "KERNEL_LAUNCH", "HAL", "PTA"]
    assert {row.device for row in shown} == {"1"}


@pytest.mark.brief
def test_the_hooks_work_when_cann_is_loaded_locally(memscope, tmp_path):
    library = "libascendcl.so" if REAL else SIMULATOR / "libascendcl.so"
    program = f"""if True:
        import ctypes as c
        acl, block, size = c.CDLL("{library}", c.RTLD_LOCAL), c.c_void_p(), c.c_size_t
        assert acl.aclInit(None) == 0 and acl.aclrtSetDevice(0) == 0
        assert acl.aclrtMalloc(c.byref(block), size(1000), 0) == 0
        assert acl.aclrtMemset(block, size(1000), 0, size(10)) == 0
        assert acl.aclrtMalloc(c.byref(c.c_void_p()), size(1 << 40), 0) == 207001
    """
    run = trace(memscope, tmp_path, *EVERYTHING, "--", sys.executable, "-c", program)
    assert [row.size for row in own_blocks(run)] == [1056]
    assert [(row.name, row.size) for row in rows(run, "ACCESS")] == [("aclrtMemset", 10)]
    assert [row.attr["func"] for row in rows(run, "OOM_DETAIL")] == ["aclrtMalloc"]


@simulated
@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_the_hooks_outlive_an_unloading_of_cann(memscope, tmp_path, scope):
    program = f"""if True:
        import _ctypes, ctypes as c, mmap
        in_the_way = []
        for _ in range(3):
            acl = c.CDLL("{SIMULATOR}/libascendcl.so", c.{scope})
            assert acl.aclrtSetDevice(0) == 0
            assert acl.aclrtMalloc(c.byref(c.c_void_p()), c.c_size_t(1000), 0) == 0
            _ctypes.dlclose(acl._handle)
            in_the_way += [mmap.mmap(-1, 4096) for _ in range(1000)]
    """
    run = trace(memscope, tmp_path, "--", sys.executable, "-c", program)
    assert run.pool("HAL")["allocations"] == 3


def test_the_sources_do_nothing_in_a_program_without_cann(memscope, tmp_path):
    program = "import ctypes; print(hasattr(ctypes.CDLL(None), 'aclrtMalloc'))"
    run = trace(memscope, tmp_path, "--", sys.executable, "-c", program)
    assert run.stdout == "False\n"
    assert run.summary["pools"] == []
    assert rows(run, "NOTICE", "SYSTEM") == []


@simulated
def test_device_memory_is_not_counted_as_heap_too(acl_script):
    run = acl_script("malloc a 64M; host_malloc h 32M; reserve r 1G", sources="acl, heap")
    assert run.pool("HAL")["live_bytes"] == 64 * MIB
    assert sum(pool["peak_bytes"] for pool in run.pools("HEAP") + run.pools("MMAP")) < MIB


@simulated
def test_the_demo_finds_its_leak_and_says_that_the_device_is_simulated(memscope):
    run = memscope("--", DEMO_TRAIN)
    assert "simulated" in run.stdout
    (leak,) = run.findings("leak")
    assert (leak["pool"], leak["blocks"]) == ("PTA", 30)
    assert "keep_metrics" in leak["message"]


@simulated
def test_no_advice_is_given_about_the_blocks_that_cann_keeps_for_itself(memscope):
    commands = "rt_malloc cann 8M 7; malloc unused 4M; malloc used 2M; fill used"
    run = memscope(*EVERYTHING, "--", SCRIPT, commands)
    assert [finding["bytes"] for finding in run.findings("unused_allocation")] == [4 * MIB]
