"""A third-party reader of a made-up format, built against an installed copy."""

import shutil

import pytest
from harness import SOURCE, latest_run
from recorded import CASES

CASE = CASES / "oom-fragmented.csv"
BUILD_PLUGIN = "cc -shared -fPIC -Wall -Wextra -pedantic -Werror"
# A source as the first release described it, with only `read`.
PLAIN_SOURCE = """
#include <memscope/plugin.h>
#include <sys/stat.h>
static void read_sizes(ms_instance *self, void *state)
{
    (void)state;
    ms_list inputs = ms_inputs(self);
    ms_process *process = ms_process_begin(self, &(ms_process){.pid = 7, .rank = -1});
    for (size_t i = 0; i < inputs.count; i++) {
        struct stat status;
        stat(inputs.items[i], &status);
        ms_publish(self, &(ms_event){.kind = MS_ALLOC, .process = process, .device = MS_CPU,
                                     .allocator = ms_allocator_get(self, "FILES", NULL, 0),
                                     .address = (i + 1) << 32, .size = status.st_size});
    }
}
MS_PLUGIN(.name = "sizes", .role = MS_SOURCE, .read = read_sizes);
"""


@pytest.fixture(scope="module")
def plugins(install, tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers")
    (folder / "sizes.c").write_text(PLAIN_SOURCE)
    install.shell(
        f"{BUILD_PLUGIN} $(pkg-config --cflags memscope) -o arena.so {install.examples}/reader.c\n"
        f"{BUILD_PLUGIN} -I{SOURCE}/t/abi1 -o sizes.so sizes.c",
        folder,
    )
    return folder


@pytest.fixture
def logs(tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    (folder / "a").write_text("arena-log 11\n1000 a0 100\n3000 b0 50\n5000 a0 0\n")
    (folder / "b").write_text("arena-log 12\n2000 a0 700\n4000 a0 0\n")
    (folder / "notes.csv").write_text("loss,step\n0.5,1\n")
    return folder


def test_files_of_all_readers_are_found_and_merged_by_time(memscope, plugins, logs):
    shutil.copy(CASE, logs)
    run = memscope("replay", "--plugin-dir", plugins, "--format", "csv", logs)
    assert {p["pid"]: p["peak_bytes"] for p in run.pools("ARENA")} == {11: 150, 12: 700}
    assert run.pool("PTA")["allocations"]
    rows = [row for row in run.rows if row["Event Type"] == "ARENA"]
    assert [(row["Timestamp(ns)"], row["Process Id"]) for row in rows[:5]] == [
        (str(1000 * (i + 1)), "12" if i % 2 else "11") for i in range(5)
    ]


def test_a_reader_works_with_compare(memscope, plugins, logs):
    run = memscope("compare", logs / "a", logs / "b", env={"MEMSCOPE_PLUGIN_PATH": plugins})
    pool = run.csv_rows("compare.csv")[0]
    assert (pool["name"], pool["peak_change"], pool["live_change"]) == ("ARENA", "550", "-50")


def test_a_reader_in_the_description_reads_a_slow_pipe(install, plugins, logs, tmp_path):
    (tmp_path / "p.yaml").write_text(f"sources: [acl, {plugins}/arena.so]")
    slowly = f"printf are; sleep 0.2; tail -c +4 {logs}/a"
    install.shell(f"({slowly}) | memscope replay -c p.yaml /dev/stdin", tmp_path)
    summary = latest_run(tmp_path).summary
    assert [pool["peak_bytes"] for pool in summary["pools"]] == [150]


def test_what_no_reader_recognizes_is_refused(memscope, plugins, logs, tmp_path):
    assert "no other reader recognizes it" in memscope("replay", logs / "a", status=125).stderr
    (tmp_path / "x").write_bytes(bytes(100))
    told = memscope("replay", "--plugin-dir", plugins, "x", logs, status=125).stderr
    assert "x is neither a recording" in told and "the readers are arena, msmemscope" in told


def test_a_source_with_only_read_gets_what_no_reader_takes(memscope, plugins, logs, tmp_path):
    (tmp_path / "p.yaml").write_text(f"sources: [{plugins}/sizes.so]")
    run = memscope("replay", "-c", "p.yaml", logs / "notes.csv", CASE)
    assert run.pool("FILES")["live_bytes"] == (logs / "notes.csv").stat().st_size
    assert run.pool("PTA")["allocations"]
    run = memscope("replay", "-c", "p.yaml", CASE)
    assert "the source sizes was not run" in run.stderr and not run.pools("FILES")
