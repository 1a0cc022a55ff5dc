"""The default pipeline on the simulated Ascend stack: its verdicts, live and replayed."""

import subprocess
import sys

import pytest
from ascend import SCRIPT
from harness import MEMSCOPE, compile_c, latest_run
from workload import MIB

SMALL_DEVICE = {"ASCEND_SIM_CAPACITY": "1G"}
TRAIN = "repeat {}; step; pool_malloc a 4M; at 1 pool_malloc kept {}; pool_free a; end"


def verdicts(memscope, script, *options):
    """Runs the script, and checks that its recording gives the same findings."""
    live = memscope(*options, "--", SCRIPT, script, env=SMALL_DEVICE, status=None)
    findings = live.summary["findings"]
    assert memscope("replay", live.file("trace.pb.zst")).summary["findings"] == findings
    return live


def test_leak_with_steps(memscope):
    (leak,) = verdicts(memscope, TRAIN.format(30, 3000)).findings("leak")
    assert (leak["pool"], leak["blocks"], leak["details"]["bytes_per_step"]) == ("PTA", 30, 3072)
    assert leak["details"]["steps_until_full"] == pytest.approx(1020 * MIB / 3072, rel=0.001)


def test_leak_without_steps(memscope):
    script = "repeat 400; malloc a 4M; at 1 malloc kept 4K; free a; sleep 1; end"
    (leak,) = verdicts(memscope, script).findings("leak")
    assert any(frame.startswith("site_1 ") for frame in leak["stack"])
    assert leak["details"]["bytes_per_second"] <= 4096 * 1000


@pytest.mark.parametrize(
    ("script", "causes"),
    [
        (TRAIN.format(300, "30M"), ["leak"]),
        ("rt_malloc h 700M 3; pool_malloc a 100M; pool_malloc b 400M", ["outside_pool"]),
        ("pool_malloc a 700M; pool_malloc b 400M", ["exhausted"]),
        ("malloc a 700M; malloc b 400M", ["exhausted"]),
        (
            "pool_malloc a 900M; pool_free a; pool_malloc a 440M; pool_malloc pin 20M; pool_free a;"
            "pool_malloc b 600M",
            ["fragmentation"],
        ),
        ("pool_malloc a 700M; pool_free a; pool_malloc b 800M", []),
    ],
)
def test_oom(memscope, script, causes):
    assert [oom["details"]["cause"] for oom in verdicts(memscope, script).findings("oom")] == causes


def test_copies_are_accesses(memscope):
    script = "at 1 malloc early 8M; malloc t 32M; fill t 1K; free t; fill early 1K"
    run = verdicts(memscope, script, "--events=alloc,free,access")
    (early,) = run.findings("early_allocation")
    assert early["details"]["peak_saving_bytes"] == 8 * MIB


SERVER = """
import time
kept = []
for request in range(400):
    kept.append(bytes(20000))
    bytearray(100000)
    time.sleep(0.002)
"""


@pytest.mark.parametrize(("ending", "kind"), [("", "leak"), ("kept.clear()", "growth")])
def test_pythons_shutdown_does_not_mend_a_leak(memscope, tmp_path, ending, kind):
    (tmp_path / "server.py").write_text(SERVER + ending)
    live = memscope("-c", "heap", "--", sys.executable, "server.py")
    for run in live, memscope("replay", live.file("trace.pb.zst")):
        found = [f for f in run.summary["findings"] if f["analyzer"] == "leak"]
        (kept,) = [f for f in found if "server.py:5)" in f["message"] and f["blocks"] > 300]
        assert kept["kind"] == kind
        assert kept["bytes"] == pytest.approx(400 * 20000, rel=0.02)
        assert bool(run.findings("leak")) == (kind == "leak")


PARENT = """
import os, signal, subprocess, sys
program = "import os, sys; print(flush=True); sys.stdin.read(); os.kill(os.getpid(), 9)"
helper = subprocess.Popen(
    [sys.executable, "-S", "-c", program], stdin=-1, stdout=-1, start_new_session=True
)
helper.stdout.readline()
{}
helper.wait()
"""


@pytest.mark.parametrize(
    ("ending", "severity", "status"),
    [
        ("helper.kill()", "info", 0),
        ("os.killpg(helper.pid, signal.SIGKILL)", "info", 0),
        ("helper.stdin.close()", "problem", 23),
    ],
)
def test_helper_that_the_job_kills_passes_the_gate(memscope, ending, severity, status):
    job = ["--", sys.executable, "-S", "-c", PARENT.format(ending)]
    live = memscope("-c", "heap", "--fail-on=oom", *job, status=status)
    assert [oom["severity"] for oom in live.findings("oom")] == [severity]
    memscope("replay", "--fail-on=oom", live.file("trace.pb.zst"), status=status)


@pytest.mark.parametrize(("work", "judged"), [("sleep 1", True), ("launch MatMul", False)])
def test_blocks_that_a_plain_kernel_may_use_are_not_judged(memscope, work, judged):
    script = f"malloc in 8M; malloc scratch 8M; fill in 1K; {work}; free scratch; free in"
    run = verdicts(memscope, script, "--events=alloc,free,access")
    assert bool(run.findings("unused_allocation")) == judged
    assert any("not judged" in str(notice) for notice in run.summary["notices"]) != judged


# A child of pytest itself would start with the peak of its parent.
PEAK_OF = r"""
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **arguments)
{
    int status;
    struct rusage usage;
    if (!fork())
        return execv(arguments[1], arguments + 1);
    wait4(-1, &status, 0, &usage);
    printf("%ld", usage.ru_maxrss);
    return status != 0;
}
"""


def test_a_million_accesses_to_one_block_add_no_memory(tmp_path):
    (tmp_path / "peak_of.c").write_text(PEAK_OF)
    peak_of = compile_c(tmp_path / "peak_of", tmp_path / "peak_of.c")
    (tmp_path / "analyzers.yaml").write_text("sinks: []\n")

    def peak(accesses):
        options = ["-c", "analyzers.yaml", "--events=alloc,free,access"]
        script = f"malloc a 1M; repeat {accesses}; fill a 64; end"
        command = [peak_of, MEMSCOPE, *options, "--", SCRIPT, script]
        kibibytes = int(subprocess.check_output(command, cwd=tmp_path))
        summary = latest_run(tmp_path).summary
        assert summary["capture"]["events"] > accesses
        return kibibytes << 10

    # The shorter run has been once around the ring.
    assert peak(1_300_000) - peak(300_000) < 2 * MIB
