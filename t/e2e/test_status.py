"""`memscope status`, `memscope control`, and what else asks a job that still runs."""

import os
import re
import signal
import subprocess

import pytest
from ascend import SCRIPT
from harness import BUILD, MEMSCOPE, need
from hosted import eventually, notices, read
from pythons import torch_python, write_script
from running import MIB, live_bytes

ACCESSES = ("--events", "alloc,free,launch,access")


def section(digest, label):
    return re.search(rf"^{label} +(.*(?:\n {{10}}.*)*)", digest, re.M)[1]


def test_status_prints_the_digest_as_it_stands_and_then_the_final_one(start, memscope):
    job = start("-q")
    job.do("keep(100 * MIB), leak(40), fill()")
    digest = memscope("status").stdout
    assert "(running for " in digest.splitlines()[0]
    assert "leak 1 MiB a step" in section(digest, "Growth")
    live = section(digest, "Live")
    assert live.startswith("HAL on npu:0 holds 140 MiB in step 41")
    assert re.search(r"100 MiB +71% .* keep \(", live)
    assert section(digest, "Output").endswith(f"{job.folder.name}/report.html")
    assert live_bytes(job.summary()) == 140 * MIB
    assert "running for" in (job.folder / "report.html").read_text()
    run = job.end()
    assert not (run.folder / ".collector").exists()
    for place in ([], ["memscope-out"], ["memscope-out/latest/"], [run.folder]):
        final = memscope("status", *place).stdout
        assert "running" not in final and "Live" not in final and "Warning" not in final
        assert "leak 1 MiB a step" in section(final, "Growth")


def test_watch_shows_each_rank_until_the_job_ends(start, tmp_path):
    steady = f"RANK=0 {SCRIPT} 'malloc a 8M; repeat 999999; step; sleep 5; end'"
    leaking = f"RANK=1 {SCRIPT} 'device 1; repeat 999999; step; malloc a 4K; sleep 5; end'"
    job = start(program=["sh", "-c", f"{steady} & a=$!; {leaking} & read line; kill $a $!; wait"])
    eventually(lambda: live_bytes(job.summary()) > 8 * MIB)  # both have begun
    with subprocess.Popen(
        [MEMSCOPE, "status", "--watch"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as watch:
        before = ""
        for line in watch.stdout:
            if re.search(r"rank 1 +npu:1 .* peak .* \(\+.*iB\)  [▁-█]+█  growing$", line):
                break
            before = line
        assert re.fullmatch(r"HAL +rank 0 +npu:0 +8 MiB  peak 8 MiB  █+\n", before)
        job.end()
        assert "running" not in watch.stdout.read().split("memscope:")[-1]
    assert watch.returncode == 0


def test_status_says_that_the_report_of_a_killed_job_is_old(start, memscope):
    job = start("--format", BUILD / "t/plugins/refreshing.so")
    job.do("keep(MIB), bool(memscope.report())")
    job.process.send_signal(signal.SIGSTOP)
    os.kill(int(read(job.folder / "state.txt").split()[1]), signal.SIGKILL)
    job.process.kill()
    digest = memscope("status").stdout
    assert "memscope was killed since" in section(digest, "Warning")
    assert "holds 1 MiB" in section(digest, "Live")


def test_only_the_jobs_user_can_ask(start, memscope):
    need(os.geteuid() == 0, "root")
    job = start()
    job.do("keep(MIB)")
    os.chown(job.folder / ".collector", 12345, 12345)
    for command in (["status"], ["control", job.folder, "stop"]):
        assert "only the user who runs a job" in memscope(*command, status=125).stderr
    job.end()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("status", "there is no run in memscope-out/latest"),
        ("status .", "has no running job and no summary"),
        ("status damaged", "holds no digest"),
        ("status a b", "one run at most"),
        ("status --steps 3", "status does not take --steps"),
        ("control . start", "has ended"),
        ("control . pause", "start or stop"),
        ("control . start --events acess", "access"),
        ("control . start --steps 3", "control does not take --steps"),
        ("control", "memscope control RUN start|stop"),
    ],
)
def test_bad_use_is_named(memscope, tmp_path, arguments, cause):
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged/summary.json").write_text('{"report": {"answers": [{"label": 3}]}}')
    assert cause in memscope(*arguments.split(), status=125).stderr


def npu_rows(run, event):
    return [row for row in run.rows if row["Event"] == event and row["Device Id"] == "0"]


def test_control_opens_and_closes_the_window(start, memscope):
    job = start("--collect-mode", "deferred", "--format", "csv")
    job.do("keep(1 * MIB)")
    memscope("control", job.folder, "start")
    job.do("keep(2 * MIB)")
    memscope("control", job.folder, "stop")
    job.do("keep(4 * MIB)")
    run = job.end()
    (row,) = npu_rows(run, "MALLOC")
    assert f"size:{2 * MIB}" in row["Attr"] and "keep" in row["Call Stack(Python)"]
    assert live_bytes(run.summary) == 7 * MIB
    replayed = memscope("replay", "--format", "csv", run.folder)
    assert [row["Attr"] for row in npu_rows(replayed, "MALLOC")] == [row["Attr"]]


def test_status_says_that_the_window_is_closed(start, memscope):
    job = start("--collect-mode", "deferred")
    job.do("keep(2 * MIB)")
    digest = memscope("status").stdout
    assert "window is closed" in section(digest, "Window") and "No data" not in digest
    assert section(digest, "Live").startswith("HAL on npu:0 holds 2 MiB")
    for command, closed in ("start", False), ("stop", True):
        memscope("control", job.folder, command)
        job.do("keep(2 * MIB)")
        assert ("window is closed" in memscope("status").stdout) == closed
    assert "Window" not in job.end().stderr


def test_control_switches_accesses_on_until_the_next_command(start, memscope):
    job = start("--format", "csv")
    job.do("fill()")
    memscope("control", job.folder, "start", *ACCESSES)
    job.do("fill(), fill(), bool(memscope.report()), fill()")
    memscope("control", job.folder, "start")
    job.do("fill()")
    run = job.end()
    assert (len(npu_rows(run, "MALLOC")), len(npu_rows(run, "ACCESS"))) == (5, 3)


def test_blocks_are_not_called_unused_while_accesses_are_off(start, memscope):
    job = start()
    for _ in range(2):
        job.do("fill(), keep(MIB)")
        memscope("control", job.folder, "start", *ACCESSES)
        job.do("fill(), acl.aclrtFree(take(3 * MIB))")
        memscope("control", job.folder, "start")
    job.do("fill(), keep(MIB)")
    run = job.end()
    for result in (run, memscope("replay", run.folder)):
        found = [f for f in result.summary["findings"] if f["analyzer"] == "inefficiency"]
        assert [(finding["blocks"], finding["bytes"]) for finding in found] == [(2, 6 * MIB)]


def test_a_process_that_starts_later_follows_the_last_command(start, memscope):
    job = start("--format", "csv", program=["sh", "-c", f"read line; {SCRIPT} 'malloc a 1M'"])
    memscope("control", job.folder, "stop")
    run = job.end()
    assert not npu_rows(run, "MALLOC") and live_bytes(run.summary) == MIB


def test_control_reaches_the_operators_of_pytorch(start, memscope, tmp_path):
    script = """
        import sys, torch
        weight = torch.nn.Parameter(torch.ones(64, 64))
        optimizer = torch.optim.SGD([weight], lr=0.1)
        for line in sys.stdin:
            getattr(weight, line.strip())().sum().backward()
            optimizer.step()
            print(0, flush=True)
    """
    job = start("--format", "csv", program=[torch_python(), write_script(tmp_path, script)])
    job.do("sin")
    memscope("control", job.folder, "start", *ACCESSES)
    job.do("relu"), job.do("tanh")
    memscope("control", job.folder, "start")
    job.do("sigmoid")
    run = job.end()
    names = " ".join({row["Name"] for row in run.rows if row["Event"] == "ACCESS"})
    assert not [f for f in run.summary["findings"] if "never accessed" in f["message"]]
    assert "tanh" in names and "sigmoid" not in names and "sin" not in names


def test_a_leak_that_will_fill_the_device_is_announced_once(start):
    job = start(env={"ASCEND_SIM_CAPACITY": "8G", "MEMSCOPE_REFRESH": "1"})
    eventually(lambda: job.do("leak(10, 65536)") or "npu:0 is full in" in job.log.read_text())
    for _ in range(3):
        job.do("leak(200, 65536), bool(memscope.report())")
    (line,) = job.log.read_text().splitlines()
    assert "leak 64 KiB a step" in line and "job.py" in line
    assert line.endswith(f"memscope status memscope-out/{job.folder.name}")
    job.end()


def test_a_leak_of_a_process_that_has_ended_is_not_urgent(start, memscope):
    leak = f"{SCRIPT} 'repeat 50; step; malloc a 1M; end'"
    job = start(program=["sh", "-c", f"{leak}; echo 0; read line || true"])
    job.receive()
    eventually(lambda: memscope("status") and job.summary()["processes"][-1]["ending"] == "exit")
    (finding,) = [finding for finding in job.summary()["findings"] if finding["kind"] == "leak"]
    assert "steps_until_full" in finding["details"] and "urgent" not in finding
    job.end()


def test_the_recording_of_a_running_job_is_not_cut(start, memscope, tmp_path):
    job = start()
    job.do("leak(40), memscope.stop()")
    run = memscope("replay", "memscope-out/latest")
    capture = run.summary["capture"]
    assert capture["complete"] and capture["running"] and "cut" not in run.stderr
    assert live_bytes(run.summary) == 40 * MIB and notices(run, "running")
    assert job.folder.name in memscope("status").stdout  # though `latest` is now the replay
    (tmp_path / "copy.pb.zst").write_bytes(read(job.folder / "trace.pb.zst"))
    assert "the recording is truncated" in memscope("replay", "copy.pb.zst", status=125).stderr
    job.end()
