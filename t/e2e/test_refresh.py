"""Reports of a job that still runs: a forked copy of the collector makes them."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BUILD, SOURCE
from hosted import CHURN, children_of, eventually, read
from running import MIB, live_bytes

REFRESHING = ("--format", BUILD / "t/plugins/refreshing.so", "--set", "refreshing.orders=orders")


def held_child(orders):
    """The process id of the child that has read the order to wait."""
    eventually(lambda: read(orders).endswith(b"\n"))
    return int(read(orders).split()[1])


def test_a_script_gets_the_summary_as_it_stands(start):
    job = start()
    job.do("leak(40)")
    summary = job.do("memscope.report()")
    assert summary["capture"]["running"] and summary["capture"]["complete"]
    assert live_bytes(summary) == 40 * MIB
    assert summary["processes"][-1]["ending"] == "running"
    (leak,) = [f for f in summary["findings"] if f["kind"] == "leak" and f["pool"] == "HAL"]
    assert leak["details"]["bytes_per_step"] == pytest.approx(MIB)
    assert leak["message"] in (job.folder / "report.html").read_text()
    job.do("leak(10)")
    run = job.end()
    assert not run.summary["capture"]["running"]
    assert live_bytes(run.summary) == 50 * MIB
    assert sorted(os.listdir(run.folder)) == ["report.html", "summary.json", "trace.pb.zst"]
    assert run.findings("leak", pool="HAL")[0]["message"] in run.file("*.html").read_text()


def test_outside_memscope_the_report_is_empty():
    code = "import memscope; assert memscope.report() == {}"
    subprocess.run([sys.executable, "-B", "-c", code], cwd=SOURCE / "python", check=True)


def test_the_copy_holds_only_the_askers_socket_and_is_reaped(start):
    # On a large machine, the collector would also have the shard supervisor as a child.
    job = start("-j", "1", *REFRESHING, "--format", f"{REFRESHING[1]}@second")
    job.do("bool(memscope.report())")
    state, collector, sockets = read(job.folder / "state.txt").split()
    assert state == b"running" and int(sockets) <= 1
    eventually(lambda: not children_of(int(collector)))
    run = job.end()
    files = {path.name: path.read_text().split()[0] for path in run.folder.glob("*state*")}
    assert files == {"state.txt": "final", "state2.txt": "final"}


def test_a_job_with_a_million_blocks_runs_on_while_its_report_is_made(memscope, start, tmp_path):
    job = start("-c", "heap", *REFRESHING, program=[CHURN])
    job.send("hold 1000000")
    assert job.process.stdout.readline() == "done\n"

    def most_live_blocks():
        return max(pool["live_blocks"] for pool in job.summary()["pools"])

    # The collector may still be behind the program.
    eventually(lambda: memscope("status") and most_live_blocks() >= 1000000)
    (tmp_path / "orders").write_text("wait")
    # Unasked, the next report comes after a pause of many times the cost of the last.
    with ThreadPoolExecutor() as asker:
        status = asker.submit(memscope, "status")
        child = held_child(tmp_path / "orders")
        job.send("churn 500000")  # many times what the rings hold
        assert job.process.stdout.readline() == "done\n"
        assert Path(f"/proc/{child}").exists()
        (tmp_path / "orders").unlink()
        status.result()
    eventually(lambda: not Path(f"/proc/{child}").exists())
    assert most_live_blocks() >= 1000000
    assert job.end().summary["capture"]["complete"]


def test_a_late_copy_cannot_replace_the_final_files(start, tmp_path):
    (tmp_path / "orders").write_text("wait")
    job = start(*REFRESHING)
    child = held_child(tmp_path / "orders")
    assert not (job.folder / "state.txt").exists()  # it is half written
    run = job.end()
    assert not Path(f"/proc/{child}").exists()
    assert run.file("*state*").read_text().startswith("final")
    assert not run.summary["capture"]["running"]


@pytest.mark.parametrize(
    "order, warning",
    [
        pytest.param("crash", None, marks=pytest.mark.unsanitized),
        ("exit", "report crashed"),
        ("wait", None),
    ],
)
def test_a_fault_in_the_copy_harms_nothing(start, tmp_path, order, warning):
    job = start(*REFRESHING, env={"MEMSCOPE_PATIENCE": "1"} if order == "wait" else {})
    job.do("keep(MIB)")
    (tmp_path / "orders").write_text(order)
    if order == "wait":
        child = held_child(tmp_path / "orders")
        eventually(lambda: not Path(f"/proc/{child}").exists())
    else:
        summary = job.do("memscope.report()")
        assert warning in job.log.read_text() if warning else live_bytes(summary) == MIB
    (tmp_path / "orders").unlink()
    assert live_bytes(job.do("memscope.report()")) == MIB
    assert "plugin crashed" not in job.end().stderr


def test_a_job_that_is_killed_with_memscope_leaves_its_last_report(start):
    job = start(*REFRESHING)
    job.do("keep(3 * MIB)")
    eventually(lambda: live_bytes(job.summary()) == 3 * MIB)
    os.kill(int(read(job.folder / "state.txt").split()[1]), signal.SIGKILL)
    eventually(lambda: not job.summary()["capture"]["complete"])
    run = job.end(125)
    assert live_bytes(run.summary) == 3 * MIB
    assert "was ended by signal 9" in run.summary["notices"][0]["message"]
    assert run.file("report.html").read_text().rstrip().endswith("</script>")


def test_a_failed_request_is_reported_at_once(start):
    job = start(*REFRESHING, env={"ASCEND_SIM_CAPACITY": "1G"})
    job.do("bool(memscope.report())")
    before = (job.folder / "summary.json").stat().st_mtime
    assert job.do("keep(2048 * MIB)") is None
    eventually(lambda: '"oom"' in json.dumps(job.summary()["findings"]))
    # The next report that is not for a failure would come 2 s after the last.
    assert (job.folder / "summary.json").stat().st_mtime - before < 2
    job.end()
