"""The Ascend sources on t/sim/minimal.c, which shares no code and no file name with CANN."""

import sys

import pytest
from ascend import counts, rows, trace
from harness import SOURCE, compile_library


@pytest.fixture
def minimal(memscope, tmp_path):
    library = compile_library(tmp_path / "libown.so", SOURCE / "t/sim/minimal.c")
    program = f"import ctypes; assert ctypes.CDLL({str(library)!r}).run()"

    def run(sources):
        command = ("--level=kernel", "--", sys.executable, "-c", program)
        return trace(memscope, tmp_path, *command, sources=sources)

    return run


def test_a_local_library_of_any_name_keeps_its_results(minimal):
    run = minimal("acl, runtime")
    assert counts(run.pool("HAL", device="npu:3")) == (1, 1, 0, 0)
    assert [row.attr["req_size"] for row in rows(run, "OOM_DETAIL")] == [str(2 << 30)]


def test_the_documented_calls_are_enough_to_describe_a_launch_and_a_device(minimal):
    run = minimal("acl, runtime")
    (launch,) = rows(run, "KERNEL_LAUNCH")
    assert (launch.name, launch.device, launch.attr["streamId"]) == ("add_custom", "3", "7")
    samples = [row for row in rows(run, "SAMPLE") if row.type == "DEVICE_MEMORY"]
    assert {(row.device, int(row.attr["total"]), int(row.attr["free"])) for row in samples} == {
        ("3", 1 << 30, 1 << 28)
    }


@pytest.mark.parametrize("sources", ["acl, runtime, driver", "driver, acl", "driver"])
def test_task_records_start_with_the_public_call_that_opens_a_device(minimal, sources):
    (launch,) = rows(minimal(sources), "KERNEL_LAUNCH")
    assert (launch.device, launch.attr["streamId"], launch.attr["launch_id"]) == ("3", "7", "1")
