"""Refusals, resets and unmapped memory, and what frameworks leave unreported, on the simulator."""

import pytest
from ascend import MIB, SCRIPT, counts, each_layout, printed, rows, simulated
from events import RECLAIMED, events, with_events
from harness import BUILD, compile_c
from recorded import figures, notices

pytestmark = simulated
GIB_DEVICE = {"ASCEND_SIM_CAPACITY": "1G"}
ACCESSES = "--events=alloc,free,access"


@pytest.fixture
def run_script(memscope, tmp_path):
    def run(commands, *options, **env):
        arguments = *with_events(tmp_path), *options, "--", SCRIPT, commands
        return memscope(*arguments, env={**GIB_DEVICE, **env})

    return run


@each_layout
@pytest.mark.parametrize(
    ("command", "call", "result"),
    [
        ("stream s", "aclrtCreateStream", 207001),
        ("context", "aclrtCreateContext", 507033),
        ("launch MatMul", "aclrtBinaryGetFunction", 107000),
    ],
)
def test_a_refusal_of_the_runtimes_own_memory(run_script, layout, command, call, result):
    run = run_script(f"malloc a 1023M; try {command}", ASCEND_SIM_RUNTIME_BYTES=MIB, **layout)
    assert printed(run) == [result]
    (failure,) = events(run, "oom")
    assert (failure.name, failure.size, failure.device) == (call, 65536, "npu:0")
    assert failure.labels == {"module": "RUNTIME"}


def test_a_call_that_fails_for_another_reason_is_no_refusal(run_script):
    run = run_script("try malloc a 2G; try bad_launch MatMul")
    assert [failure.name for failure in events(run, "oom")] == ["aclrtMallocAlign32"]


def test_a_request_for_exactly_the_free_bytes_fails_by_its_padding(run_script):
    (failure,) = events(run_script("malloc a 24M; try padded_malloc b 1000M"), "oom")
    assert failure.size == 1000 * MIB
    assert failure.labels == {"driver_bytes": str(1000 * MIB + 32)}


def test_pieces_that_were_mapped_are_no_part_of_a_later_request(run_script):
    commands = "reserve v 1G; create a 500M; map v a; create b 200M; create c 200M"
    run = run_script(f"{commands}; try create d 200M; release b; release c")
    assert "CANN@APP 500 MiB, CANN@APP@failed_request 400 MiB" in run.stderr
    (failure,) = events(run, "oom")
    assert (failure.size, failure.labels) == (200 * MIB, {"unmapped_bytes": str(400 * MIB)})


def test_a_reset_frees_the_blocks_of_its_device_alone(run_script, memscope):
    before = "device 1; malloc other 5M; host_malloc pinned 1M; device 0; malloc a 300M"
    before += "; reserve v 1G; create h 100M; map v h; create idle 100M; pool_malloc t 100M"
    after = "device 0; malloc b 700M; create h 100M; map v h; unmap v; release h; pool_free t"
    run = run_script(f"{before}; reset; {after}")
    assert counts(run.pool("HAL", device="npu:0")) == (6, 5, 0, 700 * MIB)
    assert run.pool("HAL", device="npu:0")["peak_bytes"] == 800 * MIB
    assert counts(run.pool("PTA")) == (1, 1, 0, 0)
    assert run.pool("HAL", device="npu:1")["live_bytes"] == 5 * MIB
    assert run.pool("HOST_PINNED")["live_bytes"] == MIB
    assert len([free for free in events(run, "free") if free.flags & RECLAIMED]) == 5
    assert figures(memscope("replay", run.file("*.pb*"))) == figures(run)


def test_a_reset_closes_the_memory_of_other_processes(run_script):
    run = run_script("malloc a 2M; ipc_export a; ipc_open i; reset")
    assert counts(run.pool("IPC")) == (1, 1, 0, 0)


def test_a_leak_outlasts_the_reset_that_ends_the_program(run_script):
    run = run_script("repeat 400; at 3 malloc a 1M; sleep 3; end; reset")
    (leak,) = run.growing()
    assert any(frame.startswith("site_3") for frame in leak["stack"])


def test_the_size_of_the_runtimes_own_block_may_have_a_unit(run_script):
    run = run_script("meminfo", ASCEND_SIM_RUNTIME_BYTES="20M")
    assert printed(run) == [1004 * MIB, 1024 * MIB]


def test_the_runtimes_own_blocks_are_not_the_users_unfreed(run_script):
    run = run_script("stream s; at 2 malloc a 1M", ASCEND_SIM_RUNTIME_BYTES=20 * MIB)
    (unfreed,) = run.findings("unfreed", pool="HAL")
    assert unfreed["bytes"] == MIB


SLEEP = "unmap v; release h; unmap v+300M; release i"
WAKE = "create h 300M; map v h; create i 300M; map v+300M i"


def test_sleep_mode_takes_the_memory_from_under_live_blocks(run_script, memscope):
    load = f"reserve v 1G; {WAKE}; heap pool weights v 600M; at 4 region w weights v+1M 500M pool"
    load += "; region dropped weights v+550M 10M pool"
    asleep = "region_end dropped weights; malloc m 900M; heap more weights m 900M"
    asleep += "; region r weights m 900M more; region_end r weights; free m"
    run = run_script(f"{load}; {SLEEP}; {asleep}; {WAKE}")
    pool = run.pool("weights")
    assert (pool["peak_bytes"], pool["peak_reserved_bytes"]) == (900 * MIB, 900 * MIB)
    assert (pool["live_bytes"], pool["unmatched_frees"]) == (500 * MIB, 0)
    (device,) = (item for item in run.summary["devices"] if item["device"] == "npu:0")
    assert device["peak_bytes"] == 900 * MIB
    (kept,) = run.findings("unfreed", pool="weights")
    assert any(frame.startswith("site_4") for frame in kept["stack"])
    assert figures(memscope("replay", run.file("*.pb*"))) == figures(run)


def test_a_block_that_is_only_partly_mapped_again_stays_away(run_script):
    load = f"reserve v 1G; {WAKE}; region w weights v+1M 500M; region x weights v 1M"
    run = run_script(f"{load}; {SLEEP}; create h 300M; map v h")
    assert run.pool("weights")["live_bytes"] == MIB


def test_the_workspaces_of_torch_npu_7_1_are_not_tensors(run_script):
    commands = "pool_malloc a 1000; workspace w 5M; workspace_free; workspace w 9M; pool_free a"
    run = run_script(commands, ASCEND_SIM_TORCH_NPU="7.1")
    assert counts(run.pool("PTA")) == (1, 1, 0, 0)
    assert run.pool("PTA")["peak_bytes"] == 1536
    assert counts(run.pool("PTA_WORKSPACE")) == (2, 1, 0, 10 * MIB)


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"ASCEND_SIM_TORCH_NPU": "6.0"}, "older than release 7.0"),
        ({"ASCEND_HOME_PATH": BUILD}, "libms_tools_ext.so is missing"),
    ],
)
def test_a_missing_pool_is_explained(run_script, env, reason):
    assert reason in notices(run_script("pool_malloc a 1K", **env))
    assert "torch_npu" not in notices(run_script("malloc a 4M", **env))


STEPPING_CHILDREN = """
#include <memscope/annotate.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void)
{
    for (int i = 0; i < 1030; i++, wait(0))
        if (!fork())
            return memscope_step(), 0;
}
"""


@pytest.mark.unsanitized
def test_a_process_after_a_folded_one_is_not_taken_for_torch_npu(memscope, tmp_path):
    (tmp_path / "children.c").write_text(STEPPING_CHILDREN)
    children = compile_c(tmp_path / "children", tmp_path / "children.c")
    each = f"{SCRIPT} 'pool_malloc a 1K'; {SCRIPT} 'malloc a 1K'"
    run = memscope("--", "sh", "-c", f"{children}; for i in 1 2 3 4 5 6; do {each}; done")
    assert str(SCRIPT) in [folded["program"] for folded in run.summary["folded"]]
    assert "torch_npu" not in notices(run)


def test_the_profiler_keeps_its_marks_and_ranges(run_script):
    commands = "mark a; range r b; range s c comm; mark d comm; range_end s comm; range_end r"
    run = run_script(f"{commands}; pool_malloc p 1K", ASCEND_SIM_MSPROF=1)
    assert run.stdout.splitlines() == [
        *("mark default a", "range default b", "range comm c", "mark comm d"),
        *("end comm 102", "end default 101"),
    ]
    assert len(rows(run, "MSTX")) == 6
    assert run.pool("PTA")["allocations"] == 1


def test_a_queued_copy_is_not_charged_to_the_block_that_has_its_address_now(run_script):
    queue = "thread; device 0; thread_name acl_thread; copy_async a b 512 d2d; end; join"
    run = run_script(f"pool_malloc a 1K; pool_malloc b 1K; {queue}; copy a b 512 d2d", ACCESSES)
    assert [access.pool for access in events(run, "access")] == ["", "", "PTA", "PTA"]


def test_the_addresses_decide_the_direction_of_a_default_copy(run_script):
    run = run_script("malloc a 1K; heap_malloc h 1K; copy h a 1K default", ACCESSES)
    assert [access.device for access in events(run, "access")] == ["npu:0", "cpu"]


@pytest.fixture
def mindspore(memscope, tmp_path):
    program = BUILD / "t/programs/mindspore_job"
    return lambda *arguments, **env: memscope(
        *with_events(tmp_path), "--", program, *arguments, env=env
    )


def test_mindspores_batches_are_counted(mindspore):
    pool = mindspore().pool("MINDSPORE")
    assert counts(pool) == (5, 3, 0, 12 * MIB)
    assert pool["peak_bytes"] == 60 * MIB


@pytest.mark.parametrize("arguments", [(), ("batch",)])
def test_mindspores_own_limit_is_a_failure(mindspore, arguments):
    run = mindspore(*arguments)
    (failure,) = events(run, "oom")
    assert (failure.pool, failure.size) == ("MINDSPORE", 150 * MIB)
    assert failure.labels == {"final": "1", "limit_bytes": str(200 * MIB)}
    assert run.pool("MINDSPORE")["peak_reserved_bytes"] == 200 * MIB


def test_mindspore_on_a_full_device_has_no_limit(mindspore):
    piece, final = events(mindspore(ASCEND_SIM_CAPACITY="160M"), "oom")
    assert (piece.size, final.size, final.labels) == (2 * MIB, 150 * MIB, {"final": "1"})
