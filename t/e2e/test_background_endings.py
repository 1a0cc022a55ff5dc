"""How a rank ended is known even if only init waits for it, and a collector is behind."""

import subprocess
import sys

import pytest
from ascend import SCRIPT
from harness import MEMSCOPE, Run, compile_c
from live_shards import GATE, collector_of, shard_count, stopped_for
from pythons import write_script

# Waits for each orphan at once, as systemd and tini do. Not every machine's PID 1 does.
INIT = """
    import ctypes, os, sys

    PR_SET_CHILD_SUBREAPER = 36
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
    while (ended := os.wait())[0] != child:
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))
"""
FIRST_RANK = f"RANK=0 {SCRIPT} 'malloc a 1M'"
NO_STATUS = "ended without an exit status (it probably crashed or was killed)"


@pytest.fixture(params=[1, 2], ids=["one collector", "two collectors"])
def gate(request, tmp_path):
    """gate(script, status) runs a shell script after rank 0, so rank 1 is in a shard if any."""

    def run_gate(script, status, wrapper=()):
        init = [sys.executable, write_script(tmp_path, INIT, "init.py")]
        job = [*wrapper, "sh", "-c", f"{FIRST_RANK}; {script}"]
        command = [*init, MEMSCOPE, "-j", str(request.param), *GATE, "--", *job]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False
        )
        assert done.returncode == status, done.stderr
        run = Run(done, tmp_path / "memscope-out")
        assert shard_count(run) == request.param - 1
        return run

    return run_gate


def after_the_script(rank):
    return f"(while kill -0 $$ 2>/dev/null; do sleep 0.05; done; sleep 0.6; RANK=1 exec {rank}) &"


def in_background(commands):
    return after_the_script(f"{SCRIPT} 'malloc a 1M; {commands}'")


def test_the_status_of_an_orphan_fails_the_gate(gate, memscope):
    run = gate(in_background("exit 3"), 125)
    assert "rank 1 exited with status 3 in the background" in run.stderr
    assert "exited with status 3" in memscope("replay", "--set", "leak.top=9", run.folder).stderr


def test_an_orphan_that_is_killed_fails_the_gate(gate, memscope):
    run = gate(in_background("die kill"), 125)
    assert "rank 1 " in run.stderr and " in the background" in run.stderr
    for each in (run, memscope("replay", "--set", "leak.top=9", run.folder)):
        # For a moment it is a zombie, whose signal memscope may see.
        assert f"The process {NO_STATUS}" in each.unwrapped or "SIGKILL" in each.stderr


def test_an_orphan_that_succeeds_passes_the_gate(gate):
    run = gate(in_background("exit 0"), 0)
    ranks = [each for each in run.summary["processes"] if each["rank"] == 1]
    assert (ranks[-1]["ending"], ranks[-1]["status"]) == ("exit", 0)


def test_an_orphan_that_becomes_an_untraced_program_has_not_crashed(gate):
    run = gate(in_background("setenv LD_PRELOAD libm.so.6; exec /bin/true"), 0)
    assert NO_STATUS not in run.unwrapped


SERVER = """
    import os, signal, subprocess, sys, time

    def stop(*_):
        time.sleep(0.8)
        for child in children:
            child.terminate()
        sys.exit(int(sys.argv[2]))

    children = []
    if sys.argv[1] == "parent":
        command = [sys.executable, __file__, "alone", "143"]
        children.append(subprocess.Popen(command, env={**os.environ, "RANK": "1"}))
    signal.signal(signal.SIGTERM, stop)
    if not children:
        open("ready", "w").close()
    time.sleep(60)
"""
WHEN_READY = "until [ -e ready ]; do sleep 0.1; done"
STOPS = {
    "pid": ("RANK=1 {} alone 143", "kill $!"),
    "hangup": ("RANK=1 {} alone 143", "kill -HUP $!"),
    "own group": ("RANK=1 {} alone 143", "trap '' TERM; kill 0"),
    "through its parent": ("{} parent 1", "kill $!"),
    "by another rank": ("RANK=0 {} alone 143", 'RANK=1 sh -c "kill $!"'),
}


@pytest.fixture
def server(tmp_path):
    return f"{sys.executable} {write_script(tmp_path, SERVER)}"


@pytest.mark.parametrize("way", STOPS)
def test_a_server_that_the_script_stops_as_it_ends_has_not_failed(gate, server, way):
    """The script gets its own process group, so that `kill 0` stays inside the job."""
    command, stop = STOPS[way]
    run = gate(f"{command.format(server)} & {WHEN_READY}; {stop}", 0, ["setsid"])
    assert "The process " not in run.unwrapped


def test_a_rank_that_raises_an_error_after_a_signal_has_failed(gate, server):
    run = gate(f"RANK=1 {server} alone 1 & {WHEN_READY}; kill $!", 125)
    assert "exited with status 1 in the background" in run.stderr


@pytest.mark.parametrize(
    ("wrapper", "stop"),
    [('sh -c "{}; :"', "kill $!"), ("{}", "kill -INT $!")],
    ids=["wrapper", "ignored"],
)
def test_a_signal_that_does_not_reach_a_rank_excuses_no_crash(gate, tmp_path, wrapper, stop):
    script = """
        import os, sys, time

        open("ready", "w").close()
        while os.path.exists(f"/proc/{sys.argv[1]}"):
            time.sleep(0.05)
        time.sleep(0.6)
        os.kill(os.getpid(), 9)
    """
    rank = f"RANK=1 {sys.executable} {write_script(tmp_path, script)} $$"
    gate(f"{wrapper.format(rank)} & {WHEN_READY}; {stop}", 125)


@pytest.mark.parametrize("number", ["TERM", "KILL"])
def test_a_rank_that_times_out_in_the_background_has_failed(gate, number):
    rank = f"RANK=1 {SCRIPT} 'malloc a 1M; sleep 60000'; :"
    assert "rank 1 " in gate(f'timeout -s {number} 3 sh -c "{rank}" &', 125).stderr


def test_an_untraced_monitor_that_the_script_stops_is_not_the_job(gate):
    gate(f"env -i /bin/sleep 20 & RANK=1 {SCRIPT} 'malloc a 1M; sleep 1500'; kill $!", 0)


def test_a_crash_just_before_the_scripts_end_is_not_in_the_background(gate):
    """It is told, but the script's status stands."""
    run = gate(f"(RANK=1 {SCRIPT} 'malloc a 1M; sleep 1000; die kill' &) | cat", 0)
    assert NO_STATUS in run.unwrapped or "SIGKILL" in run.stderr


ENDINGS_IN_C = {
    "crash in a destructor": ("crashes = 1;", 125),
    "vfork child": ("if (!vfork()) _exit(0); wait(0); raise(SIGKILL);", 125),
    "fork child": ("if (!fork()) _exit(0); usleep(100000); raise(SIGKILL);", 125),
    "quick_exit": ("quick_exit(0);", 0),
    "daemon": ("return daemon(1, 1);", 0),
}


@pytest.mark.parametrize("case", ENDINGS_IN_C)
def test_only_a_whole_exit_of_its_own_counts(gate, tmp_path, case):
    code, status = ENDINGS_IN_C[case]
    source = tmp_path / "rank.c"
    source.write_text(f"""
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static int crashes;
        __attribute__((destructor)) static void end(void) {{ if (crashes) raise(SIGKILL); }}
        int main(void) {{ {code} }}""")
    gate(after_the_script(compile_c(tmp_path / "rank", source)), status)


@pytest.mark.parametrize(("collectors", "behind"), [(1, "."), (3, "."), (3, "shard-2")])
@pytest.mark.parametrize(
    ("pause", "status"), [("0", 0), ("sys.stdin.read()", 125)], ids=["before", "after"]
)
def test_a_collector_that_is_behind_knows_whether_a_failure_came_after_the_launchers_end(
    launch, collectors, behind, pause, status
):
    """The rank's wrapper outlives the launcher either way."""
    job = launch(*GATE, collectors=collectors)
    wrapper = f"{sys.executable} rank.py; exec >&-; sleep 1"
    job.do(f"ranks.append(launch(2, 'sh', '-c', {wrapper!r}))")
    job.ask(3, "keep(MIB)")
    with stopped_for(2, collector_of(job, behind)):
        failure = f"{pause}, __import__('os')._exit(3)"
        job.do(f"print({failure!r}, file=ranks[3].stdin, flush=True)")
        if not status:
            job.do("ranks[3].stdout.read()")
        job.send("os._exit(0)")
    run = job.end(status)
    assert 3 in [each["status"] for each in run.summary["processes"]]
    assert ("status 3 in the background" in run.stderr) == bool(status)
