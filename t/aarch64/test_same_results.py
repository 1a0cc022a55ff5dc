"""The aarch64 build, under the emulator, gives the results of this machine's own build."""

import functools
import json
import os
import subprocess
from pathlib import Path

import pytest
from ascend import EVERYTHING, SCRIPT, rows, trace
from harness import BUILD, PAGE_SIZE, SOURCE, Run, compile_c, run_memscope

NATIVE = Path(os.environ["MEMSCOPE_NATIVE_BUILD"])
EVENTS = ("MALLOC", "FREE", "MOVE", "ACCESS", "KERNEL_LAUNCH", "MSTX", "OOM_DETAIL", "SYSTEM")
CASES = sorted([*SOURCE.glob("t/cases/*.csv"), *SOURCE.glob("t/cases/*.pb.zst")])
PLATFORM = r"""
#include <stdio.h>
#include <unistd.h>
int main(void) { printf("%d %d", getpagesize(), (char)-1); }
"""


@pytest.fixture
def memscope(tmp_path):
    return functools.partial(run_memscope, tmp_path)


@pytest.fixture
def native(tmp_path):
    """Like the fixture `memscope`, for the native build."""
    folder = tmp_path / "native"
    folder.mkdir()

    def run(*arguments, env=None):
        command = [NATIVE / "bin/memscope", *map(str, arguments)]
        environment = {**os.environ, **(env or {})}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
        return Run(done, folder / "memscope-out")

    return run


def events(run):
    varying = ("addr", "new_addr")
    return [
        (r.event, r.type, r.name, r.device, {k: v for k, v in r.attr.items() if k not in varying})
        for r in rows(run, *EVENTS)
    ]


def results(run):
    return {key: run.summary[key] for key in ("findings", "pools")}


def test_the_emulator_has_the_page_size_that_was_asked_for(tmp_path):
    (tmp_path / "platform.c").write_text(PLATFORM)
    program = compile_c(tmp_path / "platform", tmp_path / "platform.c")
    assert subprocess.check_output(program, text=True) == f"{PAGE_SIZE} 255"


def test_the_ascend_sources_report_the_same_events(memscope, native, tmp_path):
    commands = """device 1; stream s; host_malloc h 4K; reserve r 8M
        repeat 2; step; mark "a mark"; malloc a 4M; pool_malloc p 1K; workspace w 1K s
        copy p h 512 h2d; copy_rows a h 64 h2d; copy_batch a h 64; fill a; rt_fill a 8
        launch MatMul s; launch_with rts Add; launch_with stub Mul s
        create x 2M; map r x; release x; unmap r; ipc_export a; ipc_open i; ipc_close
        heap e kv a 8K; region g kv a 100 e; heap_end e kv
        workspace_free; pool_free p; free a; try malloc b 1T; end"""
    env = {"ASCEND_RT_VISIBLE_DEVICES": "2,5"}
    native_script = NATIVE / SCRIPT.relative_to(BUILD)
    expected = events(trace(native, tmp_path, *EVERYTHING, "--", native_script, commands, env=env))
    emulated = events(trace(memscope, tmp_path, *EVERYTHING, "--", SCRIPT, commands, env=env))
    assert emulated == expected
    assert {event[0] for event in expected} == set(EVENTS)


def test_a_kernel_name_that_is_not_ascii(memscope, tmp_path):
    command = (SCRIPT, "launch Größe; sync")  # the vendor's hash depends on the sign of char
    run = trace(memscope, tmp_path, "--", *command, sources="runtime, driver")
    assert [row.name for row in rows(run, "KERNEL_LAUNCH", launch_id="1")] == ["Größe"] * 3


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_replay_has_the_same_results(memscope, native, case):
    assert results(memscope("replay", case)) == results(native("replay", case))


def test_a_recording_from_aarch64_has_the_same_results_on_this_machine(memscope, native):
    live = memscope("--", BUILD / "t/programs/demo_train")
    assert "keep_metrics" in json.dumps(live.findings("leak"))
    assert results(native("replay", live.folder)) == results(live)
