"""Names, stacks and processes past a limit become totals. t/long/test_flat.py measures the gain."""

import json
import re
import sys
from collections import Counter

import pytest
from browser import history_of
from harness import SOURCE, compile_c, compile_library, run_memscope
from hosted import ENDLESS, notices

NAMES = 4096
PATTERNS = 1024
THREADS = 4096
DEPTH = 64
LAST_BLOCK = 1 << 20
CHILDREN = 400


def endless(memscope, mode, count, *options):
    return memscope("-c", "heap", *options, "--", ENDLESS, mode, count)


def main_owner(run):
    traced = [f for f in run.findings("owner") if f["subject"].startswith("HEAP")]
    return max(traced, key=lambda finding: finding["bytes"])["subject"]


def scope_names(run):
    return [row["Name"] for row in run.rows if row["Event Type"] == "SCOPE_START"]


def test_later_scopes_are_grouped_by_pattern(memscope):
    run = endless(memscope, "scopes", NAMES + 10, "--format=csv")
    assert scope_names(run) == [f"request-{i}" for i in range(NAMES)] + ["request-*"] * 10
    (notice,) = notices(run, "limit")
    assert "4,096 different scopes and labels" in notice


@pytest.mark.parametrize(
    ("mode", "count", "owner"),
    [
        ("labels", NAMES, "request 7f3a9c2e-1b4d-000000004095"),
        ("labels", NAMES + 1, "request *"),
        ("words", NAMES + PATTERNS + 1, "other"),
    ],
)
def test_later_labels_are_grouped(memscope, mode, count, owner):
    run = endless(memscope, mode, count)
    assert main_owner(run) == f"HEAP@{owner}"
    assert len(notices(run, "limit")) == (count > NAMES)


def test_unclosed_scopes_end_at_a_depth_and_still_pair_up(memscope):
    run = endless(memscope, "unclosed", 1000, "--format=csv,protobuf")
    assert scope_names(run) == [f"request-{i}" for i in range(DEPTH - 1)] + ["other"]
    assert main_owner(run) == "HEAP@request-0"
    (notice,) = notices(run, "limit")
    assert "64 scopes were open" in notice
    replayed = memscope("replay", run.folder)
    assert [n["count"] for n in replayed.summary["notices"] if n["topic"] == "limit"] == [1]


def test_later_threads_share_a_number_but_no_scope(memscope):
    run = endless(memscope, "threads", THREADS + 600, "--format=csv")
    allocating = [row for row in run.rows if row["Event Type"] == "SCOPE_START"]
    assert len(allocating) == THREADS + 601
    assert THREADS - 1 <= len({row["Thread Id"] for row in allocating}) < THREADS + 100
    assert main_owner(run) == "HEAP@last"


def last_stack(run):
    (finding,) = [f for f in run.findings("unfreed") if f["bytes"] == LAST_BLOCK]
    return finding["stack"]


@pytest.mark.unsanitized
def test_new_stacks_are_cut_once_too_many_are_dead(memscope):
    run = endless(memscope, "stacks", 800_000)
    (notice,) = notices(run, "limit")
    assert "innermost 12 native frames" in notice
    calls = [frame.split()[0] for frame in last_stack(run)]
    assert "main" not in calls
    assert calls.count("left") + calls.count("right") in range(5, 13)
    assert run.pool("HEAP")["allocations"] == 800_001


def test_stacks_of_live_blocks_stay_whole(memscope):
    run = endless(memscope, "sites", 400_000)
    assert not notices(run, "limit")
    assert any(frame.startswith("main ") for frame in last_stack(run))


# ---- Ended processes ----

EVERYTHING = ("--format=protobuf,html,csv,sqlite,chrome_json", "--events=alloc,free,launch,access")


@pytest.fixture(scope="module")
def forks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forks")
    return run_memscope(folder, "-c", "heap", *EVERYTHING, "--", ENDLESS, "forks", CHILDREN)


@pytest.mark.unsanitized
def test_ended_processes_become_exact_totals(forks):
    (folded,) = forks.summary["folded"]
    kept = forks.summary["processes"]
    assert folded["program"] == str(ENDLESS)
    assert 256 < len(kept) < 280
    assert len(kept) + folded["processes"] == CHILDREN + 1
    (heap,) = folded["pools"]
    allocations = heap["allocations"] + sum(pool["allocations"] for pool in forks.pools("HEAP"))
    assert allocations == 1 + sum(i % 3 + 1 for i in range(CHILDREN))
    assert (heap["peak_bytes"], heap["live_bytes"]) == (3 * 4096, heap["allocations"] * 4096)
    assert f"{CHILDREN + 1} processes" in forks.stderr
    assert re.search(r"at least \d+ processes", json.dumps(forks.summary["report"]["groups"]))
    assert "Only totals are kept" in json.dumps(forks.summary["report"]["answers"])


@pytest.mark.unsanitized
def test_sinks_get_every_folded_process(forks):
    allocations = Counter(row["Process Id"] for row in forks.rows if row["Event"] == "MALLOC")
    assert list(allocations.values()) == [i % 3 + 1 for i in range(CHILDREN)] + [1]
    timeline = json.loads(forks.file("timeline.json").read_text())
    counted = {entry["pid"] for entry in timeline if entry.get("name") == "HEAP cpu allocated"}
    assert len(counted) == CHILDREN + 1


def test_a_replay_folds_the_same_processes(forks, tmp_path):
    replayed = run_memscope(tmp_path, "replay", forks.folder)
    for part in ("folded", "processes", "pools"):
        assert replayed.summary[part] == forks.summary[part]


LATE = f"""
import os, subprocess

subprocess.run([{str(ENDLESS)!r}, "forks", "{CHILDREN}"], check=True)
subprocess.run([{str(ENDLESS)!r}, "forks", "0"], env={{**os.environ, "RANK": "5"}}, check=True)
subprocess.run(["sh", "-c", "exit 7"])
subprocess.run(["sh", "-c", "ulimit -t 1; exec 2>/dev/null; while :; do :; done"])
"""


def test_what_stands_out_is_kept_however_late(memscope):
    run = memscope("-c", "heap", "--", sys.executable, "-c", LATE)
    processes = run.summary["processes"]
    assert run.summary["folded"]
    assert [p["process"] for p in processes] == list(range(len(processes)))
    assert [p["rank"] for p in processes if p.get("rank") is not None] == [5]
    endings = {(p["ending"], p["status"]) for p in processes}
    assert {("exit", 7), ("signal", 9)} <= endings
    for item in run.summary["pools"] + run.summary["findings"]:
        assert processes[item["process"]]["pid"] == item["pid"]
    pools = {(pool["process"], pool["pool"]) for pool in run.summary["pools"]}
    assert {(track["process"], track["pool"]) for track in history_of(run)["tracks"]} <= pools


def test_a_late_leak_fails_the_gate(memscope, tmp_path):
    (tmp_path / "leak.c").write_text(
        "#include <memscope/annotate.h>\n#include <stdlib.h>\nvoid *volatile kept;\n"
        "int main(void) { for (int i = 0; i < 30; i++) kept = malloc(1 << 16), memscope_step(); }"
    )
    leak = compile_c(tmp_path / "leak", tmp_path / "leak.c")
    script = f"{ENDLESS} steps 100; {ENDLESS} forks {CHILDREN}; {leak}; true"
    run = memscope("-c", "heap", "--fail-on=leak", "--", "sh", "-c", script, status=23)
    assert run.summary["folded"]
    assert len(run.findings("leak")) == 1


# Children use different lines and pools. Every 20th sets a new peak, so it is kept.
VARIED = f"""
import mmap, os, random, memscope
kept = []
def first(size): kept.append(bytearray(size))
def second(size): kept.append(bytes(size))
def third(size): kept.append(mmap.mmap(-1, size))
random.seed(1)
for child in range({CHILDREN + 100}):
    lines = random.sample([first, second, third], random.randint(1, 3))
    if not os.fork():
        for number, line in enumerate(lines if child % 20 else [third, second, first]):
            with memscope.describe.describer(owner=line.__name__):
                line(70000 * (number + 1) * (1 if child % 20 else 2 + child // 20))
        os._exit(0)
    os.wait()
"""


def test_folding_changes_nothing_for_the_processes_that_stay(memscope, tmp_path):
    folded = memscope("--", sys.executable, "-c", VARIED)
    # This plugin lacks the flag, so the replay folds nothing.
    plugin = compile_library(tmp_path / "old.so", SOURCE / "doc/examples/analyzer.c")
    whole = memscope("replay", f"--analysis=leak,decompose,{plugin}", folded.folder)
    assert (len(whole.summary["processes"]), whole.summary["folded"]) == (CHILDREN + 101, [])
    assert sum(program["processes"] for program in folded.summary["folded"]) > 100

    pids = {process["pid"] for process in folded.summary["processes"]}

    def of_kept(items):
        return [{**item, "process": None} for item in items if item["pid"] in pids]

    assert of_kept(folded.summary["pools"]) == of_kept(whole.summary["pools"])
    for kind in ("owner", "unfreed"):
        assert of_kept(folded.findings(kind)) == of_kept(whole.findings(kind)) != []


def test_every_bundled_plugin_allows_folding():
    """One that does not would silently end the folding for all."""
    sources = [path.read_text() for path in (SOURCE / "plugins").rglob("*.c")]
    descriptors = [text.partition("\nMS_PLUGIN(")[2] for text in sources if "\nMS_PLUGIN(" in text]
    assert len(descriptors) > 20
    assert [text for text in descriptors if "MS_PLUGIN_ALLOWS_FOLDING" not in text] == []
