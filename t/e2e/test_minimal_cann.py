"""The Ascend sources on t/sim/minimal.c, which shares no code and no file name with CANN."""

import sys

import pytest
from ascend import counts, rows, trace
from harness import SOURCE, compile_c


@pytest.fixture
def minimal(memscope, tmp_path):
    library = compile_c(tmp_path / "libown.so", "-shared", "-fPIC", SOURCE / "t/sim/minimal.c")
    program = f"import ctypes; assert ctypes.CDLL({str(library)!r}).run()"

    def run(sources):
        command = ("--level=kernel", "--", sys.executable, "-c", program)
        return trace(memscope, tmp_path, *command, sources=sources)

    return run


def test_a_local_library_of_any_name_keeps_its_results(minimal):
    run = minimal("acl, runtime")
    assert counts(run.pool("HAL", device="npu:3")) == (1, 1, 0, 0)
    assert [row.attr["req_size"] for row in rows(run, "OOM_DETAIL")] == [str(2 << 30)]
