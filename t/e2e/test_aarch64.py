"""The probes, built for aarch64 and emulated, report to this machine's collector."""

import platform
import shutil
import signal
import subprocess

import pytest
from ascend import EVERYTHING, MIB, SCRIPT, counts, rows, trace
from harness import BUILD, PLUGINS, need

CROSS = BUILD / "aarch64"
EVENTS = ("MALLOC", "FREE", "MOVE", "ACCESS", "KERNEL_LAUNCH", "MSTX", "OOM_DETAIL", "SYSTEM")
pytestmark = [
    pytest.mark.skipif(platform.machine() == "aarch64", reason="all tests run natively"),
    pytest.mark.unsanitized,
]


@pytest.fixture(scope="module")
def emulator():
    """A command prefix that runs acl_script, with each preloaded probe swapped for its twin."""
    need(shutil.which("aarch64-linux-gnu-gcc"), "gcc-aarch64-linux-gnu")
    need(shutil.which("aarch64-linux-gnu-g++"), "g++-aarch64-linux-gnu")
    qemu = need(shutil.which("qemu-aarch64"), "qemu-user")
    built = subprocess.run(
        ["make", "-C", BUILD, "aarch64"], capture_output=True, text=True, check=False
    )
    assert built.returncode == 0, built.stderr
    swap = """twins=${LD_PRELOAD//"$1"/"$2"}; unset LD_PRELOAD MSTX_INJECTION_PATH
        exec "$3" -L /usr/aarch64-linux-gnu -E "LD_PRELOAD=$twins" "${@:4}" """
    twins = CROSS / "lib/memscope"
    return ["bash", "-c", swap, "-", PLUGINS, twins, qemu, CROSS / "t/programs/acl_script"]


def essence(run):
    """What must not depend on the machine."""
    varying = ("addr", "new_addr")
    return [
        (r.event, r.type, r.name, r.device, {k: v for k, v in r.attr.items() if k not in varying})
        for r in rows(run, *EVENTS)
    ]


def test_the_ascend_probes_report_what_the_native_ones_do(memscope, tmp_path, emulator):
    commands = """device 1; stream s; host_malloc h 4K; reserve r 8M
        repeat 2; step; mark "a mark"; malloc a 4M; pool_malloc p 1K; workspace w 1K s
        copy p h 512 h2d; copy_rows a h 64 h2d; copy_batch a h 64; fill a; rt_fill a 8
        launch MatMul s; launch_with rts Add; launch_with stub Mul s
        create x 2M; map r x; release x; unmap r; ipc_export a; ipc_open i; ipc_close
        heap e kv a 8K; region g kv a 100 e; heap_end e kv
        workspace_free; pool_free p; free a; try malloc b 1T; end"""
    settings = {"env": {"ASCEND_RT_VISIBLE_DEVICES": "2,5"}}
    native = essence(trace(memscope, tmp_path, *EVERYTHING, "--", SCRIPT, commands, **settings))
    emulated = trace(memscope, tmp_path, *EVERYTHING, "--", *emulator, commands, **settings)
    assert essence(emulated) == native
    assert {row[0] for row in native} == set(EVENTS)


def test_threads_stacks_and_a_kill(memscope, tmp_path, emulator):
    commands = 2 * "thread; repeat 3000; malloc a 4K; free a; end; end;"
    commands += "join; repeat 1000; at 5 malloc a 1K; end; die kill"
    run = trace(memscope, tmp_path, "--", *emulator, commands, status=128 + signal.SIGKILL)
    assert counts(run.pool("HAL")) == (7000, 6000, 0, 1000 * 1024)
    stack = rows(run, "MALLOC")[-1].stack
    assert stack.index("rtMalloc") < stack.index("site_5") < stack.index("main")


def test_the_heap_probe(memscope, tmp_path, emulator):
    commands = "repeat 5; at 1 heap_malloc a 1M; end"
    run = trace(memscope, tmp_path, "--", *emulator, commands, sources="heap")
    blocks = rows(run, "MALLOC", size=str(MIB))
    assert [(row.type, "site_1" in row.stack) for row in blocks] == 5 * [("HEAP", True)]


@pytest.mark.parametrize("abi", [0, 1])
def test_the_atb_probe_and_an_exception(memscope, tmp_path, emulator, abi):
    def story(*prefix, build):
        model = (build / "t/programs/atb_model", build / f"t/sim/atb_abi{abi}/libatb.so", "local")
        command = (*prefix, *model, "rounds=3", "throw_at=2", "no_workspace_at=2")
        run = trace(memscope, tmp_path, *EVERYTHING, "--", *command, sources="atb, mstx")
        assert "launches=14 dumps=0 dangling_uses=0" in run.stdout
        seen = rows(run, "OP_LAUNCH", "KERNEL_LAUNCH", "ACCESS")
        return [(r.type, r.name, r.attr.get("size"), r.attr.get("status")) for r in seen]

    emulated = story(*emulator[:-1], build=CROSS)
    assert emulated == story(build=BUILD)
    assert ("ATB_END", "Model", None, "4") in emulated


def test_the_driver_probe(memscope, tmp_path, emulator):
    command = (*emulator, "launch Größe; sync")  # the hash of a name depends on the sign of char
    run = trace(memscope, tmp_path, "--", *command, sources="runtime, driver")
    seen = rows(run, "KERNEL_LAUNCH", launch_id="1")
    assert [row.name for row in seen] == ["Größe"] * 3
