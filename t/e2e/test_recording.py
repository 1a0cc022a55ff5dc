"""The protobuf sink, and replaying what it wrote."""

import csv
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import time

import pytest
from harness import MEMSCOPE, SOURCE, compile_c, limited
from hosted import kill_with_children
from installed import mpirun
from recorded import ANALYZERS, CASES, figures, notices, random_script
from scripted import FLAGS, KINDS, Script

LIVE = ["live_blocks", "live_bytes"]
CHURN = r"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static void *volatile ring[512], *volatile kept;
__attribute__((noinline)) static void keep(void) { kept = malloc(3333); }
int main(int argc, char **argv)
{
    for (int i = 0, count = atoi(argv[1]); i < count; i++) {
        int slot = rand() % 512;
        free(ring[slot]);
        ring[slot] = malloc(rand() % 900);
        if (i % (count / 100) == 0)
            keep();
    }
    if (argc > 2 && write(1, "ready\n", 6))
        pause();
}
"""


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("churn")
    (folder / "churn.c").write_text(CHURN)
    return compile_c(folder / "churn", folder / "churn.c")


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    """A folder that holds what stock protoc makes of the schema."""
    folder = tmp_path_factory.mktemp("schema")
    command = ["protoc", f"--python_out={folder}", f"-I{SOURCE}/proto", "recording.proto"]
    subprocess.run(command, check=True)
    return folder


@pytest.fixture(scope="module")
def pb(schema):
    sys.path.insert(0, str(schema))
    return __import__("recording_pb2")


def zstd(data, *options):
    return subprocess.run(["zstd", *options], input=data, capture_output=True, check=True).stdout


def message_of(pb, path):
    return pb.Recording.FromString(zstd(path.read_bytes(), "-d"))


def add_filler(script, count):
    """Marks whose text does not compress, so that the recording reaches its cap."""
    chance = random.Random(len(script.events))
    for _ in range(count):
        script.mark(text=chance.randbytes(40).hex())


def kept_blocks(run):
    found = [f for f in run.summary["findings"] if f["analyzer"] == "leak"]
    return sum(f["blocks"] for f in found if "keep " in "".join(f["stack"][:1]))


@pytest.mark.parametrize("seed", range(6))
def test_a_replay_equals_the_live_run(memscope, tmp_path, seed):
    options = [[], [], ["--steps", "3-9"]][seed % 3]
    script = random_script(seed, 3000)
    live = script.run(memscope, tmp_path, ANALYZERS, ["protobuf", "csv"], options)
    again = memscope("replay", "--format", "csv", live.folder)
    assert len(live.summary["findings"]) > 10
    for part in ("capture", "processes", "pools", "findings"):
        assert again.summary[part] == live.summary[part]
    assert again.rows == live.rows


def test_a_real_program_replays_exactly_from_at_most_four_bytes_an_event(memscope, churn):
    live = memscope("-c", "heap", "--", churn, 200_000)
    again = memscope("replay", live.folder)
    assert kept_blocks(live) == 100
    assert again.summary["pools"] == live.summary["pools"]
    assert again.summary["findings"] == live.summary["findings"]
    assert live.file("trace.pb.zst").stat().st_size <= 4 * live.summary["capture"]["events"]


def test_more_threads_than_a_batch_has_forms(memscope, tmp_path):
    script = Script()
    for tid in range(1, 6000):
        script.alloc(tid * 64, tid, tid=tid)
    live = script.run(memscope, tmp_path, sinks=["protobuf", "csv"])
    assert memscope("replay", "--analysis=none", "--format=csv", live.folder).rows == live.rows


def test_format_1_always_opens(memscope):
    run = memscope("replay", "--analysis=none", "--format=csv", CASES / "format-1.pb.zst")
    expected = memscope("replay", CASES / "format-1.csv")
    assert figures(run) == figures(expected)
    assert run.pool("PTA", host="n2")["peak_bytes"] == 12666502
    cells = ["Event", "Event Type", "Name", "Timestamp(ns)", "Thread Id", "Ptr", "Call Stack(C)"]
    with (CASES / "format-1.csv").open(newline="", encoding="utf-8") as dump:
        rows = [[row[cell] for cell in cells] for row in csv.DictReader(dump)]
    assert [[row[cell] for cell in cells] for row in run.rows] == rows


def test_the_manuals_reader_needs_only_stock_protobuf(memscope, tmp_path, schema):
    live = random_script(1, 800).run(memscope, tmp_path, sinks=["protobuf", "csv"])
    code = re.search(r"```python\n(.*?)```", (SOURCE / "doc/recording.md").read_text(), re.S)[1]
    printed = subprocess.run(
        [sys.executable, "-c", code, live.file("trace.pb.zst")],
        env={**os.environ, "PYTHONPATH": str(schema)},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    lines = [line.split("\t") for line in printed.splitlines() if line.startswith("ALLOC")]
    rows = [row for row in live.rows if row["Event"] == "MALLOC"]
    assert len(lines) == len(rows) > 300
    for (_, when, pid, pool, address, size, *frame), row in zip(lines, rows):
        assert (when, pid, pool) == (row["Timestamp(ns)"], row["Process Id"], row["Event Type"])
        assert f"addr:{int(address, 16):#018x},size:{size}," in row["Attr"]
        assert frame == row["Call Stack(C)"].splitlines()


def test_the_schema_names_every_kind_and_flag_that_is_recorded(pb):
    hosts_own = {"finding", "flush", "relabeled", "segment", "derived", "awaited"}
    recorded = {name.upper(): number for name, number in KINDS.items() if name not in hosts_own}
    assert dict(pb.Kind.items()) == recorded
    flags = {name.upper(): bit for name, bit in FLAGS.items() if name not in hosts_own}
    assert dict(pb.Flag.items()) == {"NO_FLAG": 0, **flags}


def test_unknown_kinds_columns_and_fields_are_skipped(memscope, tmp_path, pb):
    message = message_of(pb, CASES / "format-1.pb.zst")
    batch = message.batches[0]
    batch.forms.add(kind=77, columns=pb.SIZE | 1 << 20)
    batch.event_form.insert(1, len(batch.forms) - 1)
    batch.time.insert(1, 0)
    batch.size.insert(0, 12345)
    batch.MergeFromString(b"\xfa\x07\x02\x01\x02")
    (tmp_path / "new.pb.zst").write_bytes(zstd(message.SerializeToString() + b"\x4a\x01x"))
    run = memscope("replay", "new.pb.zst")
    assert figures(run) == figures(memscope("replay", CASES / "format-1.pb.zst"))
    assert "1 events are of kinds from a newer memscope" in notices(run)


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"\x0a\x08memscope\x10\x02", "x.pb.zst is a recording of format 2"),
        (b"a tar archive", "x.pb.zst is compressed with zstd, but does not start as a recording"),
    ],
)
def test_other_files_are_refused(memscope, tmp_path, content, cause):
    (tmp_path / "x.pb.zst").write_bytes(zstd(content))
    assert cause in memscope("replay", "x.pb.zst", status=125).stderr
    assert not list(tmp_path.glob("memscope-out/*"))


def test_a_batch_past_the_limit_is_refused(memscope, tmp_path):
    (tmp_path / "x.pb.zst").write_bytes(zstd(b"\x0a\x08memscope\x10\x01\x1a\x80\x80\x80\x80\x10"))
    assert "larger than the limit" in memscope("replay", "x.pb.zst", status=125).stderr


def test_a_cut_or_damaged_file_gives_its_whole_batches(memscope, tmp_path, churn):
    data = memscope("-c", "heap", "--", churn, 100_000).file("trace.pb.zst").read_bytes()
    at = len(data) * 3 // 4
    counts = set()
    flipped = data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]
    for content, cause in [(data[:at], "is truncated"), (flipped, "is damaged")]:
        (tmp_path / "x.pb.zst").write_bytes(content)
        run = memscope("replay", "x.pb.zst", status=125)
        assert re.search(rf"x.pb.zst, byte \d+: the recording {cause}", notices(run))
        assert not run.summary["capture"]["complete"]
        assert run.pool("HEAP")["unmatched_frees"] == 0
        counts.add(run.summary["capture"]["events"])
    assert len(counts) == 1 and 65000 < counts.pop() < 160_000


def test_a_file_cut_between_batches_is_incomplete(memscope, tmp_path, pb):
    message = message_of(pb, CASES / "format-1.pb.zst")
    message.batches[-1].last = False
    (tmp_path / "x.pb.zst").write_bytes(zstd(message.SerializeToString()))
    assert "is truncated" in notices(memscope("replay", "x.pb.zst", status=125))


def test_wrong_numbers_in_a_recording_never_crash(memscope, tmp_path, pb):
    chance = random.Random(5)
    for number in range(60):
        message = message_of(pb, CASES / "format-1.pb.zst")
        batch = message.batches[0]
        lists = [v for f, v in batch.ListFields() if f.label == f.LABEL_REPEATED and f.type != 9]
        items = chance.choice(lists)
        at, wrong = chance.randrange(len(items)), chance.choice([0, 1, 2, 33, 2**31 - 1])
        if isinstance(items[at], int):
            items[at] = wrong
        else:
            fields = [f.name for f in items[at].DESCRIPTOR.fields if f.type not in (8, 9)]
            setattr(items[at], chance.choice(fields), wrong)
        (tmp_path / f"{number}.pb.zst").write_bytes(zstd(message.SerializeToString()))
    run = memscope("replay", "--format=csv,chrome_json", tmp_path, status=125)
    assert "refers to something that it has not defined" in notices(run)


@pytest.mark.unsanitized
def test_a_job_killed_with_memscope_replays(memscope, tmp_path, churn):
    command = [MEMSCOPE, "-c", "heap", "-o", "killed", "--", churn, "1000", "wait"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True
    ) as job:
        try:
            assert job.stdout.readline() == b"ready\n"
            deadline = time.monotonic() + 30
            while not (so_far := memscope("replay", "killed", status=None)).pools(
                "HEAP", allocations=1100
            ):
                assert time.monotonic() < deadline
                time.sleep(0.2)
            assert so_far.status == 0 and "the job still runs" in so_far.stderr
        finally:
            kill_with_children(job.pid)
    replayed = memscope("replay", "killed", status=None)
    assert kept_blocks(replayed) == 100
    assert not replayed.summary["capture"]["complete"]


def test_a_recording_that_cannot_be_written_is_one_message(memscope, churn):
    whole = memscope("-c", "heap", "--", churn, 100_000)
    limit = limited(resource.RLIMIT_FSIZE, 100_000)
    run = memscope("replay", whole.folder, status=125, preexec_fn=limit)
    assert len(re.findall("cannot write .*trace.pb.zst: File too large", run.stderr)) == 1
    assert figures(run) == figures(whole)


def test_a_cap_keeps_the_newest_events_and_every_live_block(memscope, churn):
    live = memscope("-c", "heap", "--set", "protobuf.max_size=256KiB", "--", churn, 300_000)
    assert 64 << 10 < live.file("trace.*").stat().st_size <= 256 << 10
    again = memscope("replay", live.folder)
    assert figures(again, LIVE) == figures(live, LIVE)
    assert kept_blocks(again) == 100
    assert again.pool("HEAP")["unmatched_frees"] == 0
    assert 5000 < again.pool("HEAP")["allocations"] < 100_000
    assert "dropped its oldest events" in notices(again)


@pytest.mark.parametrize("seed", range(3))
def test_a_cap_keeps_the_state_of_every_process(memscope, tmp_path, seed):
    sinks = [{"protobuf": {"max_size": "128KiB"}}, "csv"]
    live = random_script(seed, 12000).run(memscope, tmp_path, ANALYZERS, sinks)
    again = memscope("replay", "--format=csv", live.folder, status=125)
    assert "failed requests were among the events that the cap dropped" in notices(again)
    assert again.summary["capture"]["events"] < live.summary["capture"]["events"] / 2

    def survivors(run):
        rows = [row for row in run.rows if row["Event"] == "LIVE"]
        extent = re.compile(r"addr:\w+,size:\d+")
        return sorted((extent.search(row["Attr"])[0], row["Call Stack(C)"]) for row in rows)

    def steps(run):
        return sorted((p["host"], p["pid"], p["steps"]) for p in run.summary["processes"])

    assert survivors(again) == survivors(live) != []
    assert steps(again) == steps(live)


def test_a_leak_that_began_before_the_cap_has_its_rate(memscope, tmp_path):
    script = Script()
    script.loss(size=3, text="three were lost")
    for step in range(1, 41):
        script.step_begin(id=step)
        script.alloc(step << 20, 4096, pool="PTA", stack=["keep train.py:8"])
        add_filler(script, 50)
        script.step_end(id=step)
    sinks = [{"protobuf": {"max_size": "64KiB"}}]
    live = script.run(memscope, tmp_path, ["leak"], sinks, status=125)
    again = memscope("replay", live.folder, status=125)
    assert again.summary["capture"]["events"] < 1000
    assert again.summary["capture"]["lost"] == 3
    (leak,) = again.findings("leak")
    assert (leak["blocks"], leak["details"]["bytes_per_step"]) == (40, 4096)


def test_a_service_without_steps_still_shows_its_leak_under_a_cap(memscope, tmp_path):
    script = Script()
    for second in range(1, 201):
        script.alloc(second << 20, 4096, stack=["keep serve.py:8"], time=second * 10**9)
        add_filler(script, 10)
    live = script.run(memscope, tmp_path, ["leak"], [{"protobuf": {"max_size": "64KiB"}}])
    again = memscope("replay", live.folder)
    assert "dropped its oldest events" in notices(again)
    (leak,) = again.findings("leak")
    assert leak["details"]["bytes_per_second"] == pytest.approx(4096, rel=0.05)


@pytest.mark.parametrize("setting", ["", "expandable_segments:True"])
def test_the_allocators_setting_outlasts_the_cap(memscope, tmp_path, setting):
    script = Script()
    script.system(name="ALLOC_CONF", text=setting)
    script.alloc(1 << 30, 4096, pool="PTA", stack=["weights train.py:7"])
    add_filler(script, 2000)
    script.process_end(id=1, status=1)
    live = script.run(memscope, tmp_path, ["oom"], [{"protobuf": {"max_size": "64KiB"}}])
    again = memscope("replay", live.folder)
    assert "dropped its oldest events" in notices(again)
    assert "No request for memory failed" in again.stderr


def test_live_blocks_are_not_dropped_to_fit_the_cap(memscope, tmp_path):
    chance = random.Random(1)
    script = Script()
    for _ in range(8000):
        script.alloc(chance.getrandbits(40) << 20, chance.getrandbits(20))
    live = script.run(memscope, tmp_path, sinks=[{"protobuf": {"max_size": "64KiB"}}])
    assert "cannot stay under max_size" in notices(live)
    assert figures(memscope("replay", live.folder)) == figures(live)


def recorded_allocations(pb, path):
    """The size, requested size and stream of each, and the columns that their forms list."""
    found = []
    for batch in message_of(pb, path).batches:
        column = {name: iter(getattr(batch, name)) for name in ("size", "value", "stream")}
        values = [0] * len(batch.forms)
        for number in batch.event_form:
            form = batch.forms[number]
            size = next(column["size"]) if form.columns & pb.SIZE else 0
            values[number] += next(column["value"]) if form.columns & pb.VALUE else 0
            stream = next(column["stream"]) if form.columns & pb.STREAM else 0
            if form.kind == pb.ALLOC:
                found.append((size, values[number], stream, form.columns & (pb.VALUE | pb.STREAM)))
    return found


@pytest.mark.parametrize("cap", ["0", "64KiB"])
def test_streams_and_requested_sizes_are_kept_and_cost_nothing_if_zero(memscope, tmp_path, pb, cap):
    given = [(512, 0, 0, 0), (1024, 1000, 0, pb.VALUE), (2048, 0, 2**47 + 8, pb.STREAM)]
    given += [(4096, 4001, 7, pb.VALUE | pb.STREAM), (8192, 0, 0, 0)]
    script = Script()
    for at, (size, requested, stream, _) in enumerate(given):
        script.alloc((at + 1) << 20, size, pool="PTA", value=requested, stream=stream)
    add_filler(script, 2000)
    live = script.run(memscope, tmp_path, sinks=[{"protobuf": {"max_size": cap}}])
    again = memscope("replay", live.folder)
    assert ("dropped its oldest events" in notices(again)) == (cap != "0")
    assert recorded_allocations(pb, again.file("trace.pb.zst")) == given


def test_a_cap_keeps_what_is_open_on_a_thread(memscope, tmp_path):
    script = Script()
    script.thread_name(text="loader")
    script.step_begin(id=4)
    script.scope_begin(category="process", name="forward")
    script.op_begin(name="matmul", category="ATEN")
    script.pool_size(size=2**30, pool="PTA")
    script.device_memory(size=2**36, free_bytes=2**35)
    add_filler(script, 2000)
    script.alloc(1 << 20, 4096, pool="PTA")
    script.op_end(name="matmul", category="ATEN")
    sinks = [{"protobuf": {"max_size": "64KiB"}}, "csv"]
    live = script.run(memscope, tmp_path, ["decompose"], sinks)
    again = memscope("replay", "--analysis=decompose", "--format=csv", live.folder)

    def state(run):
        cells = ("Event", "Event Type", "Name", "Attr")
        rows = [row for row in run.rows if row["Event"] not in ("MSTX", "NOTICE")]
        return sorted([row[cell] for cell in cells] for row in rows)

    assert "dropped its oldest events" in notices(again)
    assert state(again) == state(live)


def test_a_tiny_cap_is_refused(memscope):
    run = memscope("--set", "protobuf.max_size=100", "--", "true", status=125)
    assert "at least 64 KiB" in run.stderr


def test_a_folder_of_ranks_is_one_job(memscope, tmp_path):
    for rank, host in enumerate(["n1", "n2", "n3"]):
        script = Script(host=host, rank=rank)
        for i in range(5):
            script.alloc(0x1000 * (i + 1), 100 + rank, time=i * 10**10 + rank)
        script.run(memscope, tmp_path, sinks=["protobuf", "csv", "sqlite"])
    # The first replay leaves its own recording in the folder.
    for _ in range(2):
        run = memscope("replay", "--format=csv", "memscope-out")
        pools = [(p["host"], p["rank"], p["pid"], p["live_bytes"]) for p in run.summary["pools"]]
        assert sorted(pools) == [("n1", 0, 41, 500), ("n2", 1, 41, 505), ("n3", 2, 41, 510)]
    times = [int(row["Timestamp(ns)"]) for row in run.rows if row["Event"] == "MALLOC"]
    assert times == sorted(set(times)) and len(times) == 15


def test_a_folder_that_holds_only_a_replay_is_read(memscope):
    first = memscope("replay", CASES / "train-leak.csv")
    assert figures(memscope("replay", "memscope-out")) == figures(first)


def test_a_file_named_twice_is_read_once(memscope, tmp_path):
    shutil.copy(CASES / "format-1.pb.zst", tmp_path / "训练 1.pb.zst")
    (tmp_path / "link").symlink_to("训练 1.pb.zst")
    assert len(memscope("replay", "link", "训练 1.pb.zst", ".").summary["processes"]) == 3


@pytest.mark.parametrize("length", [0, 2, 15])
def test_a_rank_that_wrote_next_to_nothing_does_not_stop_the_rest(memscope, tmp_path, length):
    whole = (CASES / "format-1.pb.zst").read_bytes()
    (tmp_path / "0.pb.zst").write_bytes(whole)
    (tmp_path / "1.pb.zst").write_bytes(whole[:length])
    run = memscope("replay", ".", status=125)
    assert re.search(r"1.pb.zst, byte \d+: the recording is truncated", notices(run))
    assert len(run.summary["processes"]) == 3


def test_more_ranks_than_the_usual_limit_on_open_files(memscope, tmp_path):
    limit = limited(resource.RLIMIT_NOFILE, 32, 256)
    for rank in range(50):
        shutil.copy(CASES / "format-1.pb.zst", tmp_path / f"{rank}.pb.zst")
    assert len(memscope("replay", ".", preexec_fn=limit).summary["processes"]) == 150


def test_a_pipe_is_read(memscope):
    with subprocess.Popen(["cat", CASES / "format-1.pb.zst"], stdout=subprocess.PIPE) as cat:
        assert len(memscope("replay", "/dev/stdin", stdin=cat.stdout).summary["processes"]) == 3


def test_one_memscope_a_rank_under_mpirun(memscope, tmp_path, churn):
    mpirun(tmp_path, 3, MEMSCOPE, "-q", "-c", "heap", "-o", "job", "--", churn, "1000")
    run = memscope("replay", "job")
    assert sorted(pool["rank"] for pool in run.pools("HEAP")) == [0, 1, 2]
    assert kept_blocks(run) == 300
    assert "by pool\n          0 " in memscope("compare", "job@0", "job@2").stdout
