"""Ranks that outlive their launch script are traced, and a gate passes only what it checked."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ascend import SCRIPT, SIMULATOR
from harness import MEMSCOPE, compile_c, run_memscope
from hosted import ALLOCATING, CONFINED, FAULTY, eventually, notices, outputs, tallied, tallies
from pythons import write_script

QUIET = ">/dev/null 2>&1"
RANKS = f"for r in 0 1; do RANK=$r nohup {CONFINED} rank go {QUIET} & done"
DAEMON = f"setsid sleep 100 {QUIET} & echo $! >daemon"
GATE = ["--fail-on", "peak=1GiB"]
LOAD = f"{ALLOCATING} load 7 0"


@pytest.fixture(autouse=True)
def end_what_is_left(tmp_path):
    yield
    (tmp_path / "go").touch()
    if (tmp_path / "daemon").exists():
        os.kill(int((tmp_path / "daemon").read_text()), signal.SIGKILL)


@pytest.mark.parametrize("status", [0, 3])
def test_memscope_returns_and_the_outputs_follow_the_ranks(memscope, tmp_path, status):
    script = f"{DAEMON}; {RANKS}; exit {status}"
    run = memscope(*tallied(tmp_path), "sh", "-c", script, status=status)
    assert "the capture goes on" in run.stderr
    (tmp_path / "go").touch()
    run = outputs(tmp_path)
    assert tallies(run) == [(7, 7), (7, 7)]
    assert run.summary["capture"]["complete"]
    assert [notice.split()[0] for notice in notices(run, "outlived")] == ["'sleep"]
    eventually(lambda: "HEAP" in (run.folder / "memscope.log").read_text())


def test_a_rank_that_is_still_starting_when_its_script_fails(memscope, tmp_path):
    rank = ["sh", "-c", f"sleep 0.1; exec nohup {CONFINED} rank go"]
    script = f"import subprocess as s; s.Popen({rank}, stdout=-3, stderr=-3); exit(1)"
    program = ["env", "--default-signal", sys.executable, "-c", script]
    assert "the capture goes on" in memscope(*tallied(tmp_path), *program, status=1).stderr
    (tmp_path / "go").touch()
    assert tallies(outputs(tmp_path))[-1] == (7, 7)  # Python may use the marked size too


@pytest.mark.unsanitized
def test_a_plugin_that_hangs_in_the_background_is_still_dropped(memscope, tmp_path):
    pipeline = tallied(tmp_path, [{FAULTY: {"fault": "hang", "after": 3}}])
    memscope(*pipeline, "sh", "-c", RANKS, env={"MEMSCOPE_PATIENCE": 1})
    (tmp_path / "go").touch()
    assert tallies(outputs(tmp_path)) == [(7, 7), (7, 7)]


@pytest.mark.parametrize("stop", [False, True])
def test_a_gate_waits_for_the_ranks(tmp_path, stop):
    command = [MEMSCOPE, "--fail-on", "peak=1", *tallied(tmp_path), "sh", "-c", RANKS]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as job:
        assert "waits for" in job.stderr.readline()
        if stop:
            job.terminate()
        else:
            (tmp_path / "go").touch()
        job.stderr.read()
    assert job.returncode == (125 if stop else 23)
    assert tallies(outputs(tmp_path)) == ([] if stop else [(7, 7), (7, 7)])


def test_a_gate_fails_if_a_rank_fails_in_the_background(memscope):
    ranks = f"for r in 0 1; do RANK=$r nohup sh -c '{LOAD}; sleep 1; exit $RANK' {QUIET} & done"
    run = memscope("-c", "heap", *GATE, "--", "sh", "-c", ranks, status=125)
    assert "could not check the job: rank 1 exited with status 1 in the background" in run.stderr
    assert "The process exited with status 1. [rank 1]" in run.stderr


def test_a_rank_in_the_background_may_run_a_command_that_fails(memscope):
    rank = f"RANK=1 nohup sh -c '{LOAD}; sleep 1; env false; true' {QUIET} &"
    assert "exited" not in memscope("-c", "heap", *GATE, "--", "sh", "-c", rank).stderr


def test_a_command_may_fail_in_a_subshell_of_a_rank(memscope, tmp_path):
    """The subshell joins after the command does."""
    (tmp_path / "rank.sh").write_text(f"x=$(/bin/false || true); {SCRIPT} 'malloc a 1M'")
    launcher = f"RANK=1 nohup bash rank.sh {QUIET} &"
    assert "exited" not in memscope(*GATE, "--", "sh", "-c", launcher).stderr


def test_a_job_that_starts_after_a_pause_is_not_missed(memscope, tmp_path):
    run = memscope(*GATE, *tallied(tmp_path), "sh", "-c", f"(sleep 4; {LOAD}) {QUIET} &")
    assert tallies(run) == [(7, 7)]


def test_a_script_is_not_idle_just_after_its_child_has_ended(tmp_path):
    """The pauses end at different points between two samples of the script's CPU time."""
    os.mkfifo(tmp_path / "silent")

    def run(pause):
        script = f"(sleep {pause}; read -t 0.6 <>../silent; {LOAD}) {QUIET} &"
        (folder := tmp_path / str(pause)).mkdir()
        return tallies(run_memscope(folder, *GATE, *tallied(folder), "bash", "-c", script))

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(run, [3.5, 3.67, 3.83])) == [[(7, 7)]] * 3


@pytest.mark.parametrize("gate", [[], GATE])
def test_an_idle_daemon_holds_up_nothing(memscope, tmp_path, gate):
    script = f"{DAEMON.replace('setsid', 'nohup') if gate else DAEMON}; {LOAD}"
    start = time.monotonic()
    run = memscope(*gate, *tallied(tmp_path), "sh", "-c", script)
    assert time.monotonic() - start < 30
    assert (tallies(run), len(notices(run, "outlived"))) == ([(7, 7)], 1)


def test_a_job_that_is_killed_with_its_launcher_has_not_outlived_it(memscope, tmp_path):
    """As under `timeout -s KILL`. The large process takes longer to die."""
    script = """
import os, time
held = b"x" * (1 << 30)
time.sleep(1)
os.kill(os.getppid(), 9), time.sleep(0.02), os.kill(os.getpid(), 9)
"""
    (tmp_path / "job.py").write_text(script)
    launcher = ["env", "--default-signal", "sh", "-c", f"{sys.executable} job.py; true"]
    run = memscope(*tallied(tmp_path), *launcher, status=137)
    assert not notices(run, "outlived")


def test_workers_that_a_crash_leaves_do_not_delay_its_report(memscope, tmp_path):
    worker = [str(CONFINED), "rank", "go"]
    script = f"import subprocess as s; s.Popen({worker}, stdout=-3, stderr=-3); exit(1)"
    defaults = ["env", "--default-signal"]
    program = [*defaults, sys.executable, "-c", script]
    run = memscope(*tallied(tmp_path), *program, status=1, env={"RANK": 0})
    assert run.summary["processes"]


def test_nor_do_forked_workers_of_a_job_that_runs_under_nohup(memscope, tmp_path):
    script = """
import os, time
held = b"x" * (80 << 20)
if os.fork():
    exit(1)
os.closerange(1, 3)
while not os.path.exists("go"):
    time.sleep(0.1)
"""
    run = memscope(*tallied(tmp_path), "nohup", sys.executable, "-c", script, status=1)
    assert run.summary["processes"]


@pytest.mark.parametrize("pipeline", [["-c", "ci"], ["-c", "heap", *GATE]])
@pytest.mark.parametrize(
    "script",
    [
        f"exec env -i {LOAD}",
        f"env -i {LOAD}; true",
        f"export LD_PRELOAD=libm.so.6; {LOAD}; true",
        f"export LD_PRELOAD=${{LD_PRELOAD%%:*}}; {LOAD}; true",
    ],
)
def test_a_gate_fails_if_the_job_lost_its_probes(memscope, pipeline, script):
    run = memscope("-q", *pipeline, "--", "bash", "-c", script, status=125)
    assert run.stdout == "done\n"
    assert "allocating" in run.stderr
    assert "LD_PRELOAD" in run.stderr
    assert not run.summary["capture"]["complete"]


@pytest.mark.unsanitized
def test_a_gate_fails_if_no_memory_was_traced_also_in_a_replay(memscope):
    run = memscope("-q", "-c", "ci", "--", "true", status=125)
    assert "no memory was traced" in run.stderr
    assert not run.summary["capture"]["complete"]
    memscope("--", "true")
    memscope("replay", "--fail-on", "oom", "memscope-out/latest", status=125)


def test_a_gate_fails_if_only_a_short_step_of_the_job_was_traced(memscope):
    script = f"{SCRIPT} 'malloc a 1K'; env -i sleep 2; true"
    run = memscope("-q", "--fail-on", "oom", "--", "sh", "-c", script, status=125)
    assert "sleep' was not traced" in run.stderr


def test_a_gate_fails_if_a_larger_launcher_leaves_an_untraced_job_behind(memscope, tmp_path):
    job = [str(CONFINED), "rank", "go"]
    script = f"import subprocess as s; s.Popen({job}, env={{}}, stdout=-3, stderr=-3)"
    program = [sys.executable, "-c", f"held = bytearray(8 << 20); {script}"]
    run = memscope(*GATE, *tallied(tmp_path), *program, status=125, env={"MEMSCOPE_IDLE": 1})
    assert "confined' was not traced" in notices(run, "loss")[0]


def test_a_gate_fails_if_an_untraced_orphan_ends_before_the_traced_ranks(memscope):
    spawn = "import os; os.posix_spawn('/bin/sleep', ['sleep', '5'], {})"
    rank = f"RANK=1 nohup {SCRIPT} 'malloc a 1M; sleep 6000' {QUIET} &"
    script = f'{rank} {sys.executable} -c "{spawn}"'
    run = memscope(*GATE, "--", "sh", "-c", script, status=125)
    assert "sleep' was not traced" in notices(run, "loss")[0]


@pytest.mark.parametrize("collectors", [1, 2])
def test_an_untraced_helper_may_outlive_its_job(memscope, tmp_path, collectors):
    script = write_script(
        tmp_path,
        f"""
        import ctypes, os, subprocess, time

        os.posix_spawn("/bin/sleep", ["sleep", "2"], {{}})
        subprocess.Popen(["/bin/sleep", "2"], env={{}})
        acl = ctypes.CDLL("{SIMULATOR}/libascendcl.so", ctypes.RTLD_GLOBAL)
        acl.aclInit(None), acl.aclrtSetDevice(0)
        acl.aclrtMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1024), 0)
        time.sleep(0.5)
        """,
    )
    job = f"RANK=0 /bin/true; RANK=1 {sys.executable} {script}; :"
    run = memscope("-j", collectors, *GATE, "--", "sh", "-c", job)
    assert run.pools("HAL") and "sleep" in notices(run, "untraced")[0]


def test_an_untraced_helper_does_not_fail_a_gate(memscope):
    script = f"env -i /bin/true; {SCRIPT} 'malloc a 1K'; sleep 1"
    run = memscope("--fail-on", "oom", "--", "sh", "-c", script)
    assert len(notices(run, "untraced")) == 1


@pytest.mark.unsanitized
def test_a_static_launcher_of_a_traced_job_does_not_fail_a_gate(memscope, tmp_path):
    source = tmp_path / "launcher.c"
    source.write_text("#include <stdlib.h>\nint main(int n, char **w) { return system(w[1]); }")
    launcher = compile_c(tmp_path / "launcher", "-static", source)
    assert tallies(memscope(*GATE, *tallied(tmp_path), launcher, LOAD)) == [(7, 7)]
