"""The driver source: task records joined to the device's task log."""

import os
from collections import Counter
from dataclasses import dataclass

import pytest
from ascend import KERNEL, OLD_LAYOUT, SCRIPT, needs_kernel, printed, rows, simulated, trace
from harness import compile_c

pytestmark = needs_kernel
SOURCES = "runtime, mstx, driver"
MS = 1_000_000
NO_TIMES = "no device times"


@dataclass
class Kernel:
    name: str
    device: str
    stream: int
    task: int
    launched: int
    runs: list


@pytest.fixture
def driver(acl_script):
    def run(commands, *options, sources=SOURCES, **keywords):
        return acl_script(commands, *options, sources=sources, **keywords)

    return run


def kernels(run):
    """The launches that have an id, each with the (start, end) of its runs on the device."""
    times = (int(r["Timestamp(ns)"]) for r in run.rows if r["Event"] == "KERNEL_LAUNCH")
    found = {}
    for row, time in zip(rows(run, "KERNEL_LAUNCH"), times):
        same = (row.name, row.device, int(row.attr["streamId"]), int(row.attr["taskId"]))
        key = row.attr.get("launch_id")
        if row.type == "KERNEL_LAUNCH":
            if key:
                assert key not in found
                found[key] = Kernel(*same, time, [])
            continue
        kernel = found.setdefault(key, Kernel(*same, 0, []))
        assert (kernel.name, kernel.device, kernel.stream, kernel.task) == same
        if row.type == "KERNEL_EXECUTE_START":
            kernel.runs.append(())
        kernel.runs[-1] += (int(row.attr["device_time"]),)
    return list(found.values())


def launches(run):
    return [row.name for row in rows(run, "KERNEL_LAUNCH") if row.type == "KERNEL_LAUNCH"]


def marks(run):
    return [int(row["Timestamp(ns)"]) for row in run.rows if row["Event Type"] == "Mark"]


def timed(run):
    return [(kernel.name, len(kernel.runs)) for kernel in kernels(run)]


@pytest.mark.brief
def test_a_launch_is_one_event_with_its_name(driver):
    run = driver(f"stream s; stream_id s; launch {KERNEL} s; launch {KERNEL} s; sync s")
    assert launches(run).count(KERNEL) == 2
    first, second = (kernel for kernel in kernels(run) if kernel.name == KERNEL)
    assert [first.stream, second.stream] == printed(run) * 2
    assert second.task > first.task


@pytest.mark.brief
def test_a_kernel_runs_between_its_launch_and_the_synchronisation(driver):
    run = driver(f"stream s; repeat 3; launch {KERNEL} s; sync s; mark done; sleep 5; end")
    if "has no profiling channel" in run.stderr and os.environ.get("MEMSCOPE_REAL_CANN"):
        pytest.skip("the driver has no task log")
    seen = [kernel for kernel in kernels(run) if kernel.name == KERNEL]
    assert len(seen) == 3
    for kernel, done in zip(seen, marks(run)):
        ((start, end),) = kernel.runs
        assert kernel.launched - MS < start < end < done + MS


@simulated
@pytest.mark.parametrize(
    "env",
    [
        {"ASCEND_SIM_CHIP": 1},
        {"ASCEND_SIM_CHIP": 5},
        {"ASCEND_SIM_CHIP": 15},
        {"ASCEND_SIM_EXPANDED_IDS": 1},
        {"ASCEND_SIM_BROKEN_POLL": 1},
        OLD_LAYOUT,
    ],
    ids=str,
)
def test_each_format_gives_the_devices_times_however_reads_are_cut(driver, env):
    env = {**env, "ASCEND_SIM_READ_BYTES": 100, "ASCEND_SIM_TASK_NS": 50_000}
    run = driver("stream s; repeat 50; launch Add; launch Größe s; end; sync; mark done", env=env)
    assert timed(run) == [("Add", 1), ("Größe", 1)] * 50
    for kernel in kernels(run):
        ((start, end),) = kernel.runs
        assert kernel.launched - MS < start < marks(run)[0]
        assert end - start == pytest.approx(50_000, rel=0.01)
    assert NO_TIMES not in run.stderr


@simulated
@pytest.mark.parametrize("chip", [5, 15])
def test_task_ids_wrap(driver, chip):
    env = {"ASCEND_SIM_CHIP": chip, "ASCEND_SIM_TASK_NS": 100}
    run = driver("repeat 33000; launch Even; launch Odd; end; sync", env=env)
    seen = kernels(run)
    assert [(kernel.name, len(kernel.runs)) for kernel in seen] == [("Even", 1), ("Odd", 1)] * 33000
    assert [kernel.runs for kernel in seen] == sorted(kernel.runs for kernel in seen)


@simulated
def test_a_fast_device_clock_does_not_drift(driver):
    commands = "repeat 4; sleep 120; repeat 40; launch Add; end; sync; mark done; end"
    run = driver(commands, env={"ASCEND_SIM_DRIFT_PPM": 50_000})
    assert (len(kernels(run)), len(marks(run))) == (160, 4)
    for kernel in kernels(run):
        assert kernel.launched - 2 * MS < kernel.runs[0][0]
    for last, done in zip(kernels(run)[39::40], marks(run)):
        assert last.runs[0][1] < done + 5 * MS  # it has gained 24 ms by the end


@simulated
def test_devices_have_their_own_clocks_and_the_drivers_numbers(driver):
    commands = "launch First; sync; device 1; launch Second; sync; mark done"
    run = driver(commands, env={"ASCEND_RT_VISIBLE_DEVICES": "2,5"})
    seen = kernels(run)
    assert [(k.name, k.device, k.task) for k in seen] == [("First", "2", 0), ("Second", "5", 0)]
    assert all(k.launched - MS < k.runs[0][0] < marks(run)[0] + MS for k in seen)


GRAPH = "stream s; graph_begin s; launch Add s; launch Mul s; graph_end g s"


@simulated
def test_a_graphs_kernels_run_many_times(driver):
    run = driver(f"{GRAPH}; repeat 30; graph_run g s; end; sync s")
    assert timed(run) == [("Add", 30), ("Mul", 30)]
    assert launches(run) == ["Add", "Mul"]


@simulated
def test_only_the_windows_kernels_and_graph_runs_are_shown(driver):
    step = "step; sleep 2; graph_run g s; launch Eager s; sync s; sleep 2"
    run = driver(f"{GRAPH}; repeat 5; {step}; end", "--steps=2,4", env={"ASCEND_SIM_TASK_NS": MS})
    assert launches(run) == ["Eager"] * 2
    assert Counter(timed(run)) == {("Add", 2): 1, ("Mul", 2): 1, ("Eager", 1): 2}
    assert NO_TIMES not in run.stderr


@simulated
def test_a_device_that_is_reset_and_opened_again(driver):
    run = driver("launch Before; sync; reset; device 0; launch After; sync; reset")
    assert timed(run) == [("Before", 1), ("After", 1)]


@simulated
def test_a_forked_child_leaves_the_parents_channel_alone(driver):
    child = "fork; device 1; launch Child; sync; exit; end; fork; exit; end; join"
    run = driver(f"launch Before; sync; {child}; launch After; sync")
    assert timed(run) == [("Before", 1), ("Child", 1), ("After", 1)]


@simulated
def test_kernels_left_without_times_are_counted(driver):
    run = driver("repeat 3; launch Add; end; sync; die kill", status=137)
    assert timed(run) == [("Add", 0)] * 3
    assert f"3 kernel launches have {NO_TIMES}" in run.stderr


@simulated
def test_an_unknown_chip_still_has_names(driver):
    run = driver("launch Add; sync", sources="driver", env={"ASCEND_SIM_CHIP": 16})
    assert timed(run) == [("Add", 0)]
    assert run.stderr.count(NO_TIMES) == 1
    assert "unknown format on chip 16" in run.stderr


@simulated
@pytest.mark.parametrize(
    "commands, env, cause",
    [
        ("", {"PROFILER_SAMPLECONFIG": "{}"}, "runs under msprof"),
        ("bare; init; take_channel; device 0", {}, "another profiler holds"),
        ("profiler acl; take_channel", {}, "a profiler of its own"),
        ("profiler callbacks; take_channel", {}, "a profiler of its own"),
    ],
)
def test_it_stands_down_for_another_profiler(driver, commands, env, cause):
    run = driver(f"{commands}; launch Add; sync; device 1; launch Mul; sync", env=env)
    assert run.stderr.count(cause) == 1
    assert (launches(run), kernels(run)) == (["Add", "Mul"], [])


@simulated
def test_it_stands_down_for_mspti(driver, tmp_path):
    (tmp_path / "mspti.c").write_text("int mspti;")
    options = ("-shared", "-Wl,-soname,libmspti.so", tmp_path / "mspti.c")
    run = driver("launch Add", env={"LD_PRELOAD": compile_c(tmp_path / "libmspti.so", *options)})
    assert "has loaded mspti" in run.stderr
    assert (launches(run), kernels(run)) == (["Add"], [])


def test_a_level_without_kernels_is_explained(driver):
    run = driver(f"launch {KERNEL}; sync", "--level=op")
    assert run.stderr.count("`kernel` in --level") == 1
    assert launches(run) == []


LOOK_AT_READER = """
"$0" 'launch Add; sync; sleep 60000' &
until task=$(grep -l memscope-driver /proc/$!/task/*/comm 2>/dev/null); do sleep 0.01; done
sleep 0.3
grep -h -e SigBlk -e ^voluntary "${task%comm}status"
kill $!
"""


@simulated
def test_the_reader_blocks_signals_and_sleeps_when_polls_fail(memscope, tmp_path):
    command = ("--", "sh", "-c", LOOK_AT_READER, SCRIPT)
    run = trace(memscope, tmp_path, *command, sources=SOURCES, env={"ASCEND_SIM_BROKEN_POLL": 1})
    _, blocked, _, sleeps = run.stdout.split()
    assert int(blocked, 16) & 0x7FFBFEFF == 0x7FFBFEFF  # all that can be blocked
    assert int(sleeps) >= 3


@simulated
def test_a_cpu_kernel_keeps_the_name_that_its_launch_gave(driver):
    run = driver("launch_with cpu Unique; launch_with no_key Add; launch Add; sync")
    assert timed(run) == [("Unique", 1), ("KERNEL_AICORE", 1), ("Add", 1)]
