"""A seccomp filter or a resource limit that the job can bear, it also bears under memscope."""

import resource
import subprocess
import sys

import pytest
from harness import MEMSCOPE, Run, limited, need
from hosted import ALLOCATING, CONFINED, notices, tallied, tallies
from pythons import SCRIPTS, torch_python

MIB = 1 << 20
LOAD = [ALLOCATING, "load", "7", "0"]
pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def seccomp():
    done = subprocess.run([CONFINED, "sandboxed", "container", "prctl"], capture_output=True)
    need(done.returncode == 0, "seccomp")


@pytest.mark.parametrize("way", ["prctl", "syscall", "directly"])
def test_a_program_that_may_not_open_a_socket_runs_and_is_named(memscope, tmp_path, seccomp, way):
    run = memscope(*tallied(tmp_path), CONFINED, "sandboxed", "no_socket", way, *LOAD)
    assert (run.stdout, tallies(run)) == ("done\ndone\n", [])
    (notice,) = notices(run, "untraced")
    assert "seccomp" in notice or way == "directly"


@pytest.mark.parametrize("name", ["no_socket", "no_open"])
def test_a_child_that_forbids_only_joining_stays_traced(memscope, tmp_path, seccomp, name):
    run = memscope(*tallied(tmp_path), CONFINED, "sandboxed", name, "syscall")
    assert tallies(run) == [(100_005, 5)]
    (notice,) = notices(run, "untraced")
    assert "forked was not traced" in notice


@pytest.mark.parametrize("program", [[], LOAD])
def test_a_child_that_forbids_what_tracing_needs_runs_on(memscope, tmp_path, seccomp, program):
    run = memscope(*tallied(tmp_path), CONFINED, "sandboxed", "no_kill", "prctl", *program)
    assert tallies(run) == []
    assert "until it installed a seccomp filter" in notices(run, "untraced")[0]


def test_an_exit_makes_no_call_that_an_unseen_filter_could_forbid(memscope, seccomp):
    assert memscope("--", CONFINED, "exit_unseen", "no_kill").stdout == "done\n"


def test_a_child_that_may_not_read_a_link_runs_on(memscope, seccomp):
    run = memscope("-c", "heap", "--", CONFINED, "sandboxed", "no_readlink", "prctl")
    assert "until it installed a seccomp filter" in notices(run, "untraced")[0]


@pytest.mark.parametrize("way", ["prctl", "syscall"])
def test_a_harmless_filter_inside_the_job_changes_nothing(memscope, tmp_path, seccomp, way):
    twice = [CONFINED, "sandboxed", "container", way] * 2
    run = memscope(*tallied(tmp_path), *twice, "/bin/sh", "-c", '"$@"; true', "sh", *LOAD)
    assert (tallies(run), notices(run, "untraced")) == ([(7, 7)], [])


def test_a_sandbox_inside_a_container(tmp_path, seccomp):
    container = [CONFINED, "sandboxed", "container", "directly"]
    script = f'"$@"; {CONFINED} sandboxed no_socket prctl "$@"'
    command = [*container, MEMSCOPE, *tallied(tmp_path), "sh", "-c", script, "sh", *LOAD]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    run = Run(done, tmp_path / "memscope-out")
    assert (tallies(run), len(notices(run, "untraced"))) == ([(7, 7)], 1)


def test_a_watch_makes_no_call_that_the_jobs_filter_may_forbid(memscope, seccomp):
    job = [torch_python(), SCRIPTS / "corrupt.py", "api"]
    run = memscope("--", CONFINED, "sandboxed", "no_vm_read", "prctl", *job)
    assert "victim cannot be read" in notices(run, "watch")[0]


def test_a_kill_by_a_filter_that_memscope_could_not_see_is_explained(memscope, seccomp):
    job = [CONFINED, "sandboxed", "no_open", "directly"]
    assert subprocess.run(job, capture_output=True, check=False).returncode == 0
    run = memscope("--", *job, status=None)
    assert any("env -u LD_PRELOAD" in notice for notice in notices(run, "seccomp"))


@pytest.mark.parametrize("where", ["outside", "script", "itself"])
def test_a_job_that_fits_its_address_space_still_fits(memscope, tmp_path, where):
    job = [CONFINED, "filling", 1000 - (36 if where == "itself" else 24), 4]
    keywords = {"env": {"MALLOC_ARENA_MAX": 1}}
    if where == "outside":
        keywords["preexec_fn"] = limited(resource.RLIMIT_AS, 1000 * MIB)
    elif where == "script":
        job = ["sh", "-c", 'ulimit -v 1024000; "$@"', "sh", *job]
    else:
        job.append(1000)
    assert tallies(memscope(*tallied(tmp_path), *job, **keywords)) == [(8005, 5)]


@pytest.mark.parametrize("size", [MIB // 2, 10 * MIB])
def test_a_file_size_limit_leaves_more_threads_than_rings_traced(memscope, tmp_path, size):
    limit = limited(resource.RLIMIT_FSIZE, size)
    run = memscope(*tallied(tmp_path), CONFINED, "filling", 1, 64, preexec_fn=limit)
    assert tallies(run) == [(128_005, 5)]


@pytest.mark.parametrize("limit", [1000 * MIB, resource.RLIM_INFINITY])
def test_only_a_job_with_no_address_limit_gets_a_cache_of_walks(memscope, limit):
    script = """if 1:
        import mmap, threading
        def mapped(): return int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
        def work():
            before = mapped()
            for _ in range(20000):
                bytearray(1000)
            print(mapped() - before)
        threading.Thread(target=work).start()
    """
    job = [sys.executable, "-c", script]
    run = memscope("-c", "heap", "--", *job, preexec_fn=limited(resource.RLIMIT_AS, limit))
    assert (int(run.stdout) > 4 * MIB) == (limit == resource.RLIM_INFINITY)


def test_under_an_address_limit_no_thread_of_the_collector_reserves_a_heap(memscope):
    """Such a heap is 64 MiB of addresses, nearly all of which may not be touched."""
    script = """if 1:
        import os, time
        held = bytearray(60 << 20)
        time.sleep(1.5)
        parent = os.getppid()
        for pid in [parent, *open(f"/proc/{parent}/task/{parent}/children").read().split()]:
            if int(pid) != os.getpid():
                areas = [line.split() for line in open(f"/proc/{pid}/maps")]
                spans = [area[0].split("-") for area in areas if area[1] == "---p"]
                print(max([0, *(int(end, 16) - int(begin, 16) for begin, end in spans)]))
    """
    job = [sys.executable, "-c", script]
    run = memscope("--", *job, preexec_fn=limited(resource.RLIMIT_AS, 1000 * MIB))
    assert max(map(int, run.stdout.split())) < 32 * MIB


def test_the_collector_fits_the_limit_of_a_small_python_job(memscope):
    job = [sys.executable, "-c", "held = bytearray(60 << 20)"]
    run = memscope("-c", "heap", "--", *job, preexec_fn=limited(resource.RLIMIT_AS, 100 * MIB))
    assert max(pool["peak_bytes"] for pool in run.summary["pools"]) >= 60 * MIB
