"""The outputs on a disk that is small, filled by others, or stalled."""

import contextlib
import json
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ascend import SIMULATOR
from harness import BUILD, MEMSCOPE, Run, limited, need
from hosted import CHURN, eventually, preloading_collector
from recorded import figures, notices

LIVE = ["live_blocks", "live_bytes"]
MIB = 1 << 20
STALLING = {**preloading_collector("slow_disk.so"), "MEMSCOPE_PATIENCE": "2"}


class Job:
    """The churn program under memscope, driven a line at a time."""

    def __init__(self, folder, *options, env=None):
        self.output = folder / "memscope-out"
        self.process = subprocess.Popen(
            [MEMSCOPE, "-c", "heap", "-o", self.output, *options, "--", CHURN],
            env={**os.environ, **(env or {})},
            text=True,
            **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        )
        self.do("churn 1")
        eventually((self.output / "latest").exists)

    def do(self, line):
        print(line, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"

    def recorded_bytes(self):
        total = 0
        for path in self.output.glob("latest/trace.*"):
            with contextlib.suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def is_recorded(self):
        before = self.recorded_bytes()
        time.sleep(2)
        return self.recorded_bytes() == before

    def end(self, status=0):
        streams = self.process.communicate(timeout=120)
        assert self.process.returncode == status, streams[1]
        return Run(subprocess.CompletedProcess([], status, *streams), self.output)


@pytest.fixture
def small_disk(tmp_path):
    """A tmpfs of 16 MiB, reached through the root of a process in a mount namespace of its own."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = 'mount -t tmpfs -o size=16m none "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        need(holder.stdout.readline(), "a mount namespace")
        fd = os.open(f"/proc/{holder.pid}/root{folder}", os.O_DIRECTORY)
        yield Path(f"/proc/{os.getpid()}/fd/{fd}")
        os.close(fd)


def fill(disk):
    space = os.statvfs(disk)
    with (disk / "filler").open("ab", buffering=0) as filler, contextlib.suppress(OSError):
        filler.write(bytes(space.f_bavail * space.f_frsize))


def ended(job, status=0):
    run = job.end(status)
    run.folder = job.output / "latest"  # resolved, the path would leave the namespace
    return run


def replayed(memscope, run, tmp_path, status=0):
    (tmp_path / "copy.pb.zst").write_bytes(run.file("trace.*").read_bytes())
    return memscope("replay", "copy.pb.zst", status=status)


def test_the_recording_takes_a_quarter_of_the_free_space_at_most(memscope, small_disk, tmp_path):
    job = Job(small_disk)
    sizes = []
    for _ in range(60):
        job.do("churn 25000")
        sizes.append(job.recorded_bytes())
    run = ended(job)
    assert MIB < max(sizes) <= 4 * MIB
    assert run.pool("HEAP")["allocations"] > 1_500_000
    told = re.search(r"25% of the free disk space.* with (\d+)% of the events", notices(run))
    assert "limited to" in run.stderr
    again = replayed(memscope, run, tmp_path)
    assert figures(again, LIVE) == figures(run, LIVE)
    kept = again.summary["capture"]["events"] / run.summary["capture"]["events"]
    assert 100 * kept == pytest.approx(int(told[1]), abs=1)


def test_the_recording_shrinks_when_others_fill_the_disk(memscope, small_disk, tmp_path):
    job = Job(small_disk)
    job.do("churn 150000")
    eventually(lambda: job.recorded_bytes() > 500_000)
    # Events that the collector has yet to read would take the room again at once.
    eventually(job.is_recorded)
    fill(small_disk)
    eventually(lambda: job.recorded_bytes() < 100_000)
    job.do("churn 100000")
    run = ended(job)
    assert run.pool("HEAP")["allocations"] > 250_000
    assert figures(replayed(memscope, run, tmp_path), LIVE) == figures(run, LIVE)


def test_a_recording_without_room_for_the_live_blocks_waits_for_it(memscope, small_disk, tmp_path):
    job = Job(small_disk)
    job.do("hold 150000")
    eventually(lambda: job.recorded_bytes() > 200_000)
    fill(small_disk)
    eventually(lambda: job.recorded_bytes() < 1000)
    job.do("churn 1000")
    (small_disk / "filler").unlink()
    eventually(lambda: job.recorded_bytes() > 200_000)
    run = ended(job)
    assert figures(replayed(memscope, run, tmp_path), LIVE) == figures(run, LIVE)


def test_the_summary_and_the_page_are_whole_on_a_full_disk(small_disk):
    job = Job(small_disk)
    fill(small_disk)
    job.do("hold 150000")
    fill(small_disk)
    run = ended(job)
    assert run.pool("HEAP")["live_blocks"] >= 150_000
    assert run.file("report.html").read_text().endswith("</script>")
    assert "the disk had too little room" in notices(run)


def test_the_recording_fits_a_limit_on_file_size(memscope):
    limit = limited(resource.RLIMIT_FSIZE, 8 * MIB)
    run = memscope("-c", "heap", "--", CHURN, input="churn 2000000\n", preexec_fn=limit)
    assert "limited to 8 MiB" in notices(run)
    assert figures(memscope("replay", run.folder), LIVE) == figures(run, LIVE)


def test_an_ordinary_run_writes_one_file_and_drops_nothing(tmp_path):
    job = Job(tmp_path)
    job.do("churn 200000")
    assert [path.name for path in job.output.glob("latest/[!.]*")] == ["trace.pb.zst"]
    assert "recording" not in notices(job.end())


def test_a_stalled_disk_holds_up_no_job_and_drops_no_sink(memscope, tmp_path):
    stall = tmp_path / "stall"
    env = {**STALLING, "SLOW_DISK_STALL": str(stall)}
    job = Job(tmp_path, "--format=csv,sqlite,chrome_json", env=env)
    stall.touch()
    job.do("churn 40000")  # more than a ring holds
    job.process.stdin.write("churn 100000\n")  # more than a backlog holds
    job.process.stdin.flush()
    time.sleep(5)
    stall.unlink()
    run = job.end()
    for pattern in ("trace.pb.zst", "*dump*.csv", "*.db"):
        again = memscope("replay", "--analysis=none", "-o", "again", run.file(pattern))
        again.folder = tmp_path / "again/latest"
        assert figures(again) == figures(run)


def test_a_stall_as_the_outputs_are_finished_drops_no_sink(tmp_path):
    stall = tmp_path / "stall"
    job = Job(tmp_path, env={**STALLING, "SLOW_DISK_STALL": str(stall)})
    stall.touch()
    job.process.stdin.close()
    job.process.stdin = None
    time.sleep(5)
    stall.unlink()
    assert job.end().file("report.html").read_text().endswith("</script>")


def test_a_recording_deleted_during_the_run_is_reported(tmp_path):
    job = Job(tmp_path)
    (job.output / "latest/trace.pb.zst").unlink()
    job.do("churn 1000")
    run = job.end(status=125)
    assert "trace.pb.zst: it was deleted during the run" in run.stderr
    assert run.pool("HEAP")["allocations"] > 1000


def test_a_failed_request_is_on_disk_before_the_program_goes_on(memscope, tmp_path):
    (tmp_path / "job.py").write_text(
        "import ctypes, os, shutil, sys\n"
        "acl = ctypes.CDLL(sys.argv[1])\n"
        "acl.aclInit(None), acl.aclrtSetDevice(0)\n"
        "acl.aclrtMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1 << 50), 0)\n"
        "shutil.copy('memscope-out/latest/trace.pb.zst', 'at_once.pb.zst')\n"
    )
    memscope("--", sys.executable, "job.py", SIMULATOR / "libascendcl.so")
    assert len(memscope("replay", "at_once.pb.zst", status=125).findings("oom")) == 1


def test_a_cut_recording_gives_no_all_clear(memscope, tmp_path):
    whole = memscope("--", BUILD / "t/bench/load", "device", "events=200000")
    assert "No request for memory failed" in whole.stderr
    (tmp_path / "cut.pb.zst").write_bytes(whole.file("trace.pb.zst").read_bytes()[:-5])
    cut = memscope("replay", "cut.pb.zst", status=125)
    assert "Failure   Cannot tell: the capture is incomplete." in cut.stderr
    assert '"good"' not in json.dumps(cut.summary["report"])


def test_on_a_full_disk_the_last_report_stays_until_the_final_one(memscope, small_disk):
    job = Job(small_disk)
    job.do("hold 1000")
    assert "Warning" not in memscope("status", job.output).stdout
    fill(small_disk)
    digest = memscope("status", job.output).stdout
    assert "There is no newer one" in digest and "No space left" in digest
    job.do("hold 2000")
    run = ended(job)
    assert not run.summary["capture"]["running"] and run.pool("HEAP")["live_blocks"] > 3000
    assert "running for" not in run.file("report.html").read_text()
    assert not list(run.folder.glob(".*"))
