"""Every descendant is traced, or said not to be, and runs as it would without memscope."""

import os
import resource
import select
import shutil
import stat
import subprocess

import pytest
from harness import BUILD, MEMSCOPE, SOURCE, compile_c, limited, need
from hosted import ALLOCATING, CONFINED, FAULTY, FORKING, eventually, notices, tallied, tallies


def test_fork_vfork_spawn_exec_and_closed_descriptors(memscope, tmp_path):
    run = memscope(*tallied(tmp_path), FORKING, "each_way")
    assert sorted(tallies(run)) == [(5, 5)] * 16 + [(60_005, 5)] * 4
    assert notices(run, "untraced") == []


def test_a_clone_that_runs_no_fork_handler(memscope, tmp_path):
    assert sorted(tallies(memscope(*tallied(tmp_path), FORKING, "raw_clone"))) == [(1, 1), (5, 5)]


def test_a_forked_worker_that_first_starts_a_program(memscope, tmp_path):
    run = memscope(*tallied(tmp_path), FORKING, "worker_that_vforks")
    assert sorted(tallies(run)) == [(5, 5), (100_005, 5)]
    main, worker, program = run.summary["processes"]
    assert (worker["parent_pid"], program["parent_pid"]) == (main["pid"], worker["pid"])


def test_a_forked_child_counts_only_its_own_blocks(memscope, tmp_path):
    run = memscope(*tallied(tmp_path), FORKING, "child_that_frees_its_inheritance")
    _, child = run.pools("HEAP")
    assert (child["allocations"], child["frees"], child["unmatched_frees"]) == (5, 0, 0)


def test_a_thread_that_is_named_after_its_first_event(memscope, tmp_path):
    run = memscope(*tallied(tmp_path, sinks=["csv"]), FORKING, "renamed_thread")
    rows = [row for row in run.rows if row["Event Type"] == "THREAD_NAME"]
    others = [row for row in rows if row["Thread Id"] != row["Process Id"]]
    assert [row["Name"] for row in others] == ["forking", "by-itself", "by-another"]
    assert len({row["Thread Id"] for row in others}) == 1


@pytest.mark.parametrize("output", ["trace.pb.zst", "memscope_dump_*.csv"])
def test_a_rank_that_is_set_after_the_start(memscope, tmp_path, output):
    run = memscope(*tallied(tmp_path, sinks=["csv", "protobuf"]), FORKING, "late_rank")
    for each in (run, memscope("replay", run.file(output))):
        assert [process["rank"] for process in each.summary["processes"]] == [3, 4]


def test_nobody_waits_on_the_rings_of_a_process_that_has_ended(memscope, tmp_path):
    run = memscope(*tallied(tmp_path), "sh", "-c", '"$0" shared_memory_orphan | cat', FORKING)
    assert run.stdout == "done\n"


def test_more_processes_join_at_once_than_the_collector_has_descriptors(memscope, tmp_path):
    limit = limited(resource.RLIMIT_NOFILE, 100)
    run = memscope(*tallied(tmp_path), FORKING, "crowd", preexec_fn=limit)
    assert tallies(run) == [(5, 5)] * 300


def test_children_inherit_the_state_of_a_deferred_capture(memscope, tmp_path):
    pipeline = tallied(tmp_path, sinks=["csv"])
    run = memscope("--collect-mode=deferred", *pipeline, FORKING, "deferred")
    children = [str(finding["pid"]) for finding in run.findings("tally")]
    assert len(children) == 12
    shown = [row for row in run.rows if row["Event"] == "MALLOC" and "size:777," in row["Attr"]]
    assert sorted(row["Process Id"] for row in shown) == sorted(children[4:8] * 5)


def test_a_thread_that_waits_for_a_child_can_be_cancelled(memscope, tmp_path):
    assert memscope(*tallied(tmp_path), FORKING, "cancelled_wait").stdout == "done\n"


def test_a_daemon_is_not_waited_for_and_runs_on(memscope, tmp_path):
    run = memscope(*tallied(tmp_path), FORKING, "daemonizing", "go", "survived")
    assert tallies(run) == [(5, 5)]
    assert len(notices(run, "outlived")) == 1
    (tmp_path / "go").touch()
    eventually((tmp_path / "survived").exists)


def test_a_killed_child_loses_nothing_and_its_end_is_known(memscope, tmp_path):
    run = memscope(*tallied(tmp_path), FORKING, "killed_child")
    assert tallies(run) == [(1000, 1000)]
    endings = [(process["ending"], process["status"]) for process in run.summary["processes"]]
    assert endings == [("exit", 0), ("signal", 9)]


def test_a_cleared_environment_stays_clear_and_is_reported(memscope, tmp_path):
    run = memscope(*tallied(tmp_path), "env", "-i", "/usr/bin/env")
    assert run.stdout == ""
    (notice,) = notices(run, "untraced")
    assert "/usr/bin/env" in notice


@pytest.mark.parametrize("launcher", [[], ["sh", "-c", '"$@"; true', "sh"]])
def test_a_static_program_is_reported(memscope, tmp_path, launcher):
    source = SOURCE / "t/programs/host/allocating.c"
    program = compile_c(tmp_path / "static", "-static", "-pthread", "-w", "-D_GNU_SOURCE", source)
    run = memscope(*tallied(tmp_path), *launcher, program, "load", 1, 0)
    assert (run.stdout, tallies(run)) == ("done\n", [])
    assert f"'{program}' was not traced" in run.unwrapped
    assert "Nothing grows" not in run.stderr


def test_a_setuid_program_is_reported(memscope, tmp_path):
    need(os.geteuid() == 0, "root")
    program = shutil.copy(ALLOCATING, tmp_path / "setuid")
    os.chown(program, 65534, -1)
    os.chmod(program, 0o4755)
    run = memscope(*tallied(tmp_path), program, "load", 1, 0)
    assert (run.stdout, tallies(run)) == ("done\n", [])
    assert len(notices(run, "untraced")) == 1


def test_a_child_of_another_user_stays_out(memscope, tmp_path):
    need(os.geteuid() == 0, "root")
    run = memscope(*tallied(tmp_path), FORKING, "other_user")
    assert (run.stdout, tallies(run)) == ("done\n", [])
    assert "another user" in notices(run, "untraced")[0]


@pytest.mark.parametrize("spare", [0, 1, 2])
def test_a_child_short_of_descriptors_is_reported(memscope, tmp_path, spare):
    run = memscope(*tallied(tmp_path), FORKING, "child_short_of_descriptors", spare)
    assert (run.stdout, tallies(run)) == ("done\n", [])
    (notice,) = notices(run, "untraced")
    assert "open files" in notice


def test_a_child_short_of_address_space_is_reported(memscope, tmp_path):
    run = memscope(*tallied(tmp_path), CONFINED, "no_room")
    assert run.stdout == "done\n"
    (notice,) = notices(run, "untraced")
    assert notice.startswith(f"'{CONFINED} ")
    assert "was not traced: it is at its limit of address space" in notice


def test_memscope_inside_memscope(memscope, tmp_path):
    pipeline = tallied(tmp_path)
    outer = memscope(*pipeline, MEMSCOPE, "-o", "inner", *pipeline, ALLOCATING, "load", 7, 100)
    assert outer.stdout == "done\n"
    outer.folder = tmp_path / "inner/latest"
    assert tallies(outer) == [(107, 7)]


def test_the_users_preload_and_descriptors_are_as_they_were(memscope):
    script = 'echo "${LD_PRELOAD##*:}"; ls /proc/self/fd; grep -E "^Sig(Blk|Ign)" /proc/self/status'
    preload = {"LD_PRELOAD": "libm.so.6"}
    plain = subprocess.run(["sh", "-c", script], env=os.environ | preload, capture_output=True)
    run = memscope("-c", "heap", "--", "sh", "-c", script, env=preload)
    assert run.stdout == plain.stdout.decode()


def test_a_pipe_ends_when_the_program_closes_it(tmp_path):
    reader, writer = os.pipe()
    script = f"exec >&- {writer}>&-; read -r; exec <&-; until [ -e go ]; do sleep 0.05; done"
    with subprocess.Popen(
        [MEMSCOPE, "--", "bash", "-c", script],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=[writer],
        bufsize=0,
    ) as job:
        os.close(writer)
        job.stdin.write(b"\n")
        try:
            for end in (reader, job.stdout, job.stdin):
                hung_up = select.poll()
                hung_up.register(end, 0)
                assert hung_up.poll(30_000), end
        finally:
            (tmp_path / "go").touch()
            os.close(reader)
    assert job.returncode == 0


@pytest.mark.unsanitized
def test_closed_standard_streams_stay_closed_and_no_message_lands_in_an_output(memscope, tmp_path):
    pipeline = tallied(tmp_path, [{FAULTY: {"point": "finish"}}], ["csv", "protobuf"])
    script = "for n in 0 1 2; do [ -e /proc/$$/fd/$n ] && exit 1; done; exit 7"
    command = ["sh", "-c", '"$@" <&- >&- 2>&-', "sh", MEMSCOPE, *pipeline, "sh", "-c", script]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 7
    for path in (tmp_path / "memscope-out/latest").iterdir():
        assert b"memscope: faulty" not in path.read_bytes()
    assert memscope("replay", "memscope-out/latest").summary["capture"]["complete"]


def test_it_runs_from_a_folder_with_a_space(tmp_path):
    for part in ("bin", "lib", "share"):
        shutil.copytree(BUILD / part, tmp_path / "my tools" / part)
    command = [tmp_path / "my tools/bin/memscope", "-c", "heap", "--", ALLOCATING, "load", "7", "0"]
    subprocess.run(command, cwd=tmp_path, check=True)
    summary = (tmp_path / "memscope-out/latest/summary.json").read_text()
    assert "marked.h" in summary
    assert "malloc.c" not in summary  # the probe's frames stay hidden


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -SEGV $$"], 139),
        (["/etc/passwd"], 126),
        (["no-such-program"], 127),
    ],
)
def test_exit_status(memscope, command, status):
    run = memscope("--", *command, status=status)
    assert run.folder.exists() == (status not in (126, 127))


def test_outputs_are_private_and_a_planted_link_is_not_followed(memscope, tmp_path):
    (tmp_path / "victim").mkdir()
    (tmp_path / "memscope-out").mkdir()
    (tmp_path / "memscope-out/latest").symlink_to(tmp_path / "victim")
    run = memscope("-c", "full", "--", "true", umask=0)
    assert not list((tmp_path / "victim").iterdir())
    assert stat.S_IMODE(run.folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in run.folder.iterdir()} == {0o600}


def test_an_unwritable_folder_is_refused_before_the_program_starts(memscope):
    run = memscope("-o", "/etc/passwd/out", "--", "echo", "ran", status=125)
    assert run.stdout == ""
    assert "/etc/passwd/out: Not a directory" in run.stderr
