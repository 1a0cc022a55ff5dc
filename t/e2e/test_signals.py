"""Signals and job control reach the program as they would without memscope."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
import time

import pytest
from harness import MEMSCOPE, need
from hosted import (
    ALLOCATING,
    FAULTY,
    MISBEHAVING,
    children_of,
    eventually,
    outputs,
    read,
    tallied,
    tallies,
)


def state_of(pid):
    return read(f"/proc/{pid}/stat").rpartition(b") ")[2][:1]


@pytest.fixture
def job(tmp_path):
    with subprocess.Popen(
        [MEMSCOPE, *tallied(tmp_path), MISBEHAVING, "waiting_for_signals"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        process.program = int(process.stdout.readline().split()[1])
        yield process
        process.kill()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(job, send):
    for number in (signal.SIGINT, signal.SIGUSR1, signal.SIGHUP, signal.SIGWINCH):
        send(job.pid, number)
        assert job.stdout.readline() == f"got {int(number)}\n"
    job.terminate()
    assert job.stdout.read() == "done\n"
    assert job.wait() == 0


@pytest.mark.parametrize("order", [1, -1])
def test_a_signal_to_each_pid_arrives_once_and_the_next_is_not_lost(job, order):
    for pid in [job.pid, *children_of(job.pid)][::order]:
        os.kill(pid, signal.SIGHUP)
        time.sleep(0.01)
    assert job.stdout.readline() == "got 1\n"
    os.kill(job.pid, signal.SIGUSR1)
    assert job.stdout.readline() == "got 10\n"
    os.kill(job.pid, signal.SIGHUP)
    job.terminate()
    assert job.stdout.read() == "got 1\ndone\n"


@pytest.mark.parametrize("pattern", [b"waiting_for_signals", os.fsencode(MEMSCOPE)])
def test_a_signal_to_each_matching_command_line_arrives_once(job, pattern):
    """As from `pkill -f`. memscope's own command line contains the program's."""
    for pid in [job.pid, *children_of(job.pid)]:
        if pattern in read(f"/proc/{pid}/cmdline"):
            os.kill(pid, signal.SIGHUP)
    assert job.stdout.readline() == "got 1\n"
    job.terminate()
    assert job.stdout.read() == "done\n"


def test_a_program_in_its_own_session_gets_each_signal_once(tmp_path):
    script = "import os, sys; os.setsid(); os.execv(sys.argv[1], sys.argv[1:])"
    command = [MEMSCOPE, "--", sys.executable, "-c", script, MISBEHAVING, "waiting_for_signals"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as job:
        job.stdout.readline()
        for pid in [job.pid, *children_of(job.pid)]:
            os.kill(pid, signal.SIGHUP)
        os.killpg(job.pid, signal.SIGUSR1)
        job.terminate()
        assert job.stdout.read() == "got 1\ngot 10\ndone\n"


def test_ctrl_c_stops_a_sweep_script(tmp_path):
    script = f"for n in 1 2; do {MEMSCOPE} -- sh -c 'echo run; exec sleep 5'; done; echo swept"
    with subprocess.Popen(
        ["bash", "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True
    ) as sweep:
        assert sweep.stdout.readline() == b"run\n"
        os.killpg(sweep.pid, signal.SIGINT)
        assert (sweep.stdout.read(), sweep.wait()) == (b"", -signal.SIGINT)
    assert outputs(tmp_path).summary["processes"][-1]["status"] == signal.SIGINT


@pytest.mark.unsanitized
def test_as_pid_1_it_reaps_orphans(tmp_path):
    isolated = ["unshare", "--pid", "--fork", "--mount-proc"]
    need(not subprocess.run([*isolated, "true"], capture_output=True).returncode, "pid namespaces")
    script = "p=$(sleep 0.1 >&- & echo $!); while [ -e /proc/$p ]; do sleep 0.05; done; kill -2 $$"
    command = [*isolated, "--kill-child", MEMSCOPE, "--", "sh", "-c", script]
    assert subprocess.run(command, cwd=tmp_path, timeout=30, check=False).returncode == 130


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigkill_ends_the_program_and_loses_nothing(job, tmp_path, send):
    send(job.pid, signal.SIGKILL)
    eventually(lambda: state_of(job.program) in (b"", b"Z"))
    run = outputs(tmp_path)
    assert tallies(run) == [(1000, 1000)]
    assert run.summary["processes"][0]["status"] == signal.SIGKILL


def test_a_program_stopped_and_continued_by_pid_leaves_memscope_running(job):
    os.kill(job.program, signal.SIGSTOP)
    eventually(lambda: state_of(job.program) == b"T")
    os.kill(job.program, signal.SIGCONT)
    os.kill(job.program, signal.SIGTERM)
    assert job.wait(60) == 0


def test_ctrl_c_ends_the_wait_for_a_long_finish_and_loses_nothing(tmp_path):
    pipeline = tallied(tmp_path, [{FAULTY: {"fault": "stop", "point": "finish"}}])
    command = [MEMSCOPE, *pipeline, ALLOCATING, "load", "7", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as job:
        assert job.stdout.read() == "done\n"
        while job.poll() is None:
            job.send_signal(signal.SIGINT)
            time.sleep(0.1)
        assert job.returncode == -signal.SIGINT
        collector = int(re.search(r"process (\d+) finishes", job.stderr.readline())[1])
        eventually(lambda: state_of(collector) == b"T")
        os.kill(collector, signal.SIGCONT)
        assert tallies(outputs(tmp_path)) == [(7, 7)]


class Terminal:
    def __init__(self, folder):
        self.pid, self.fd = pty.fork()
        if not self.pid:
            os.chdir(folder)
            os.execvp("bash", ["bash", "--norc", "--noediting", "+o", "history", "-i"])
        self.seen = ""

    def type(self, keys, until):
        """Fails unless `until` is then printed."""
        os.write(self.fd, keys.encode())
        deadline = time.monotonic() + 60
        while until not in self.seen:
            assert select.select([self.fd], [], [], deadline - time.monotonic())[0], self.seen
            self.seen += os.read(self.fd, 4096).decode(errors="replace")
        self.seen = self.seen.partition(until)[2]


@pytest.fixture
def terminal(tmp_path):
    shell = Terminal(tmp_path)
    yield shell
    os.kill(shell.pid, signal.SIGKILL)
    os.waitpid(shell.pid, 0)
    os.close(shell.fd)


def test_ctrl_z_fg_reading_the_terminal_and_ctrl_c(terminal):
    terminal.type(f"{MEMSCOPE} -c heap -- sed -u 's/^/<>/'\nfirst\n", "<>first")
    terminal.type("\x1a", "Stopped")
    terminal.type("echo status=$?\n", "status=148")
    terminal.type("fg\nsecond\n", "<>second")
    terminal.type("\x03", "memscope-out/")
    terminal.type("echo status=$?\n", "status=130")
