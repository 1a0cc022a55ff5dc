"""Replaying msMemScope's dumps, and those of the csv and sqlite sinks."""

import csv
import io
import json
import random
import resource
import sqlite3

import pytest
from recorded import CASES, EPOCH, HEADER, block, figures, notices, random_script, row
from scripted import Script

LEAK = CASES / "train-leak.csv"


@pytest.fixture
def replay(memscope, tmp_path):
    def run(*rows, header=HEADER, **keywords):
        (tmp_path / "dump.csv").write_bytes("".join([header, *rows]).encode())
        return memscope("replay", "--format=csv", "dump.csv", **keywords)

    return run


def table(path=LEAK):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def text_of(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def with_column(column, change):
    head, *rows = table()
    return text_of([head, *(r[:column] + [change(r[column])] + r[column + 1 :] for r in rows)])


def names(run, kind):
    return [row["Name"] for row in run.rows if row["Event Type"] == kind]


def is_the_leak(run):
    (leak,) = run.findings("leak")
    assert leak["details"]["bytes_per_step"] == 262144
    assert leak["stack"][0] == "<lambda> (record_gpu_cases.py:40)"
    return figures(run) == [
        (1000, "npu:0", "HAL", 21, 0, 0, 199229440, 21, 199229440),
        (1000, "npu:0", "PTA", 947, 888, 0, 192091656, 59, 108049408),
    ]


@pytest.mark.parametrize("case", ["train-clean", "train-leak", "train-window", "oom-fragmented"])
def test_figures_equal_the_allocators_own(memscope, case):
    known = json.loads((CASES / f"{case}.json").read_text())
    run = memscope("replay", CASES / f"{case}.csv")
    for pool, kind in [("PTA", "requested"), ("HAL", "reserved")]:
        assert run.pool(pool)["peak_bytes"] == known[f"peak_{kind}_bytes"]
        assert run.pool(pool)["live_bytes"] == known[f"end_{kind}_bytes"]
    assert run.summary["processes"][0]["steps"] == known["steps"]


SAVED = {
    "bom and crlf": lambda: "\ufeff" + LEAK.read_text().replace("\n", "\r\n"),
    "cr": lambda: LEAK.read_text().replace("\n", "\r"),
    "no last line break": lambda: LEAK.read_text().rstrip("\n"),
    "semicolons": lambda: "sep=;\n" + text_of(table(), delimiter=";"),
    "tabs": lambda: text_of(table(), delimiter="\t"),
    "all quoted": lambda: text_of(table(), quoting=csv.QUOTE_ALL),
    "columns reversed": lambda: text_of([*r[::-1], "note"] for r in table()),
    "shuffled": lambda: HEADER + text_of(random.Random(1).sample(table()[1:], 1872)),
    "notes": lambda: "Run 5\n\n" + text_of(table()[:9]) + "# a note\n,,,\n" + text_of(table()[9:]),
    "header twice": lambda: text_of(table()[:9]) + HEADER + text_of(table()[9:]),
    "lower case": lambda: LEAK.read_text().lower(),
    "spaces": lambda: text_of([f" {cell} " for cell in r[:3]] + r[3:] for r in table()),
    "thousands": lambda: with_column(4, lambda cell: f"{int(cell):,}"),
    "point zero": lambda: with_column(5, lambda cell: cell + ".0"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_dump_as_people_save_it(replay, how):
    run = replay(header=SAVED[how]())
    assert is_the_leak(run)
    assert "lost digits" not in notices(run)


@pytest.mark.parametrize("rounded", [lambda t: t[:15] + "0000", lambda t: f"{int(t):.5E}"])
def test_times_that_a_spreadsheet_rounded_keep_sizes_and_are_told(replay, rounded):
    run = replay(header=with_column(4, rounded))
    assert is_the_leak(run)
    assert "dump.csv: its timestamps have lost digits" in run.stderr


def test_a_rounded_address_is_never_used(replay):
    exact = block(1, "MALLOC", 20615843020800, 5).replace(',N/A,"', ',2.06158E+13,"')
    lost = row(2, "MALLOC", "PTA", attr="size:9").replace(',N/A,"', ',2.06158E+13,"')
    run = replay(exact, lost, status=125)
    assert run.pool("PTA")["live_bytes"] == 5
    assert 'line 3: the Ptr "2.06158E+13" has lost digits' in notices(run)


def test_the_oldest_dialect(replay):
    header = HEADER.replace(",Call Stack(Python),Call Stack(C)", "")
    run = replay(
        "1,SYSTEM,acl init,N/A,1746006014000001,7,7,N/A,N/A,\n",
        '2,MALLOC,HAL,N/A,1746006014000002,7,7,0,4096,"{addr:4096,size:64,owner:,MID:3}"\n',
        '1,MALLOC,HAL,N/A,1746006014000002,8,8,host,4096,"{addr:4096,size:32,owner:,MID:7}"\n',
        '3,MALLOC,PTA,N/A,1746006014000003,7,7,0,4096,"{addr:4096,size:8,total:64,used:8}"\n',
        '4,FREE,PTA,N/A,1746006014000004,7,7,0,4096,"{addr:4096,size:-8,total:64,used:0}"\n',
        '2,FREE,HAL,N/A,1746006014000005,8,9,N/A,4096,"{addr:4096,size:32,owner:,MID:-1}"\n',
        header=header,
    )
    assert figures(run) == [
        (7, "npu:0", "HAL", 1, 0, 0, 64, 1, 64),
        (7, "npu:0", "PTA", 1, 1, 0, 8, 0, 0),
        (8, "cpu", "HAL", 1, 1, 0, 32, 0, 0),
    ]
    (start,) = [row for row in run.rows if row["Event Type"] == "ACL_INIT"]
    assert start["Timestamp(ns)"] == "1746006014000001000"
    assert any("module:HCCL" in row["Attr"] for row in run.rows)


def test_names_that_are_not_escaped(replay):
    marks = ['say "hi"', '{"a":"b","c":1}', 'x",3,4', "two\nlines", '"', "a,b", ""]
    run = replay(
        *(row(i + 1, "MSTX", "Mark", f'"{text}"') for i, text in enumerate(marks)),
        row(20, "KERNEL_LAUNCH", "KERNEL_LAUNCH", "add<half, 3,4>", "streamId:2,taskId:5"),
        block(21, "MALLOC", 16, 1, stacks='"my "best".py(3): f\n",'),
    )
    assert names(run, "Mark") == marks
    assert names(run, "KERNEL_LAUNCH") == ["add<half, 3,4>"]
    assert run.findings("unfreed")[0]["stack"] == ['f (my "best".py:3)']


def test_shadow_frees_are_real_only_before_a_start(replay):
    shadow = ",shadow:true"
    stamp = EPOCH + 8500
    run = replay(
        row(1, "SYSTEM", "START_TRACE", device="N/A"),
        block(2, "MALLOC", 0x100, 10),
        block(3, "MALLOC", 0x200, 20),
        row(4, "SYSTEM", "STOP_TRACE", device="N/A"),
        block(5, "MALLOC", 0x100, 40, shadow, time=stamp),
        block(6, "FREE", 0x100, 10, shadow, time=stamp),
        row(9, "SYSTEM", "START_TRACE", device="N/A"),
        block(10, "FREE", 0x100, 40, shadow),
        block(11, "FREE", 0x200, 20, shadow),
    )
    assert figures(run) == [(7, "npu:0", "PTA", 3, 1, 0, 60, 2, 60)]


def test_a_free_invented_for_a_reused_address_spares_the_new_block(replay):
    """msMemScope stamps it after the MALLOC that showed the old block to be gone."""
    run = replay(
        row(1, "SYSTEM", "START_TRACE", device="N/A"),
        block(2, "MALLOC", 0x100, 10),
        block(3, "MALLOC", 0x100, 20),
        block(4, "FREE", 0x100, 10, ",shadow:true"),
        block(5, "MALLOC", 0x200, 40),
        row(6, "SYSTEM", "STOP_TRACE", device="N/A"),
        row(7, "SYSTEM", "START_TRACE", device="N/A"),
    )
    assert figures(run, ["peak_bytes", "live_bytes"]) == [(7, "npu:0", "PTA", 60, 60)]


def test_a_free_invented_for_memory_that_was_only_accessed_is_no_damage(replay):
    run = replay(
        block(1, "MALLOC", 0x100, 10, pool="ATB"),
        row(2, "ACCESS", "WRITE", "Add", attr="addr:0x900,size:20,type:ATB"),
        block(3, "FREE", 0x900, 20, ",shadow:true", pool="N/A", device="N/A"),
    )
    assert figures(run) == [(7, "npu:0", "ATB", 1, 0, 0, 10, 1, 10)]


def test_steps_end_with_their_own_range(replay):
    run = replay(
        row(1, "MSTX", "Range_start", '"step start"'),
        row(2, "MSTX", "Range_start", '"inner"'),
        row(3, "MSTX", "Range_end", '"Range end from id 2"'),
        row(4, "MSTX", "Range_end", '"Range end from id 1"'),
        row(5, "SYSTEM", "STEP", "9"),
        row(1, "SYSTEM", "STEP", "1", pid=8, time=EPOCH + 6000),
        row(2, "SYSTEM", "STEP", "2", pid=8, time=EPOCH + 7000),
    )
    ends = [int(r["Timestamp(ns)"]) - EPOCH for r in run.rows if r["Event Type"] == "STEP"]
    assert ends == [4000, 6000, 7000]
    assert [process["steps"] for process in run.summary["processes"]] == [1, 2]


def test_stacks_accesses_and_device_tasks(replay):
    python = "/opt/lib/python3.9/site-packages/torch/nn.py(7): call\n/w/a (1).py(3): main\n"
    native = "/w/libop.so(run+0x1f) [0x7f10]\n/w/app(+0x20) [0x5520]\n"
    run = replay(
        block(1, "MALLOC", 0x100, 64, ",owner:PTA@ops", stacks=f'"{python}","{native}"'),
        row(2, "ACCESS", "READ", "mm", "addr:0x108,size:8,type:PTA,shape:torch.Size([2, 3])"),
        row(3, "KERNEL_LAUNCH", "KERNEL_EXECUTE_START", "k", "streamId:2,taskId:5"),
        row(4, "KERNEL_LAUNCH", "KERNEL_EXECUTE_END", "k", "streamId:2,taskId:5"),
    )
    rows = {row["Event Type"]: row for row in run.rows}
    assert rows["PTA"]["Call Stack(Python)"] == python
    assert rows["PTA"]["Call Stack(C)"] == "run (libop.so+0x1f)\n?? (app+0x20)\n"
    assert "main (a (1).py:3)" in run.findings("unfreed")[0]["message"]
    assert "owner:PTA@ops" in rows["PTA"]["Attr"]
    assert "allocation_id:1," in rows["READ"]["Attr"] and "shape:[2,3]" in rows["READ"]["Attr"]
    assert f"device_time:{EPOCH + 3000}" in rows["KERNEL_EXECUTE_START"]["Attr"]


@pytest.mark.parametrize(
    "bad, cause",
    [
        (block(2, "MALLOC", 0x200, "1x"), 'the size "1x" is not a valid number'),
        (block(2, "MALLOC", 0x200, 2**64), "is not a valid number"),
        (block(2, "MALOC", 0x200, 1), 'the Event "MALOC"'),
        (block(2, "MALLOC", 0x200, 1, time="soon"), 'the Timestamp "soon"'),
        (block(2, "MALLOC", 0x200, 1, stacks='"a.py(1): f,'), "a quote is not closed"),
        ("2,MALLOC,PTA\n", "the row has 3 of 12 cells"),
    ],
)
def test_a_damaged_row_is_named_and_the_rest_is_kept(replay, bad, cause):
    first = block(1, "MALLOC", 0x100, 10, stacks='"a.py(1): f\n",')
    run = replay(first, bad, block(3, "MALLOC", 0x300, 30), status=125)
    assert "dump.csv, line 4: " in notices(run) and cause in notices(run)
    assert run.pool("PTA")["live_bytes"] == 40
    assert not run.summary["capture"]["complete"]


def test_a_misspelt_pool_is_told(replay):
    assert 'line 2: msMemScope has no pool "PTA."' in notices(
        replay(block(1, "MALLOC", 16, 1, pool="PTA."))
    )


@pytest.mark.parametrize("length", [4, 40, 80, -3, -6])
def test_a_cut_dump_is_incomplete(replay, length):
    run = replay(block(1, "MALLOC", 16, 10), block(2, "MALLOC", 32, 500)[:length], status=125)
    assert "line 3: the file is truncated" in notices(run)
    assert run.pool("PTA")["live_bytes"] == 10


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "x is empty"),
        (b"\x7fELF\0\1" * 1000, "x is neither a recording nor a dump"),
        (HEADER.encode("utf-16"), "x is UTF-16"),
        (HEADER.replace("Attr,", "").encode(), 'x: the header has no column "Attr"'),
        (b"SQLite format 3\0" + bytes(200), "x is not a readable dump"),
    ],
)
def test_other_files_are_refused(memscope, tmp_path, content, cause):
    (tmp_path / "x").write_bytes(content)
    assert cause in memscope("replay", "x", status=125).stderr


def test_missing_files_and_empty_folders_are_refused(memscope):
    assert "gone: No such file" in memscope("replay", "gone", status=125).stderr
    assert ". holds no recording" in memscope("replay", ".", status=125).stderr


def test_limits_are_met_in_little_time(replay):
    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    first = block(1, "MALLOC", 16, 10, stacks=f'"a.py(1): {"f" * 3_000_000}\n",')
    run = replay(first, '2,MSTX,Mark,"' + "x" * 20_000_000, status=125, preexec_fn=limit)
    assert "line 4: a row is longer than 4 MiB" in notices(run)
    assert run.pool("PTA")["live_bytes"] == 10
    run = replay('1,a,b,"c"\n' * 1_000_000, status=125, preexec_fn=limit)
    assert "1000 damaged rows, after which the rest was not read" in notices(run)


def test_a_pipe_is_read(memscope):
    assert is_the_leak(memscope("replay", "/dev/stdin", input=LEAK.read_text()))


def write_database(path, name):
    """As msMemScope does: Attr as JSON of strings, and the quotes of the CSV left in."""
    head, *rows = table()
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; BEGIN")
    db.execute(f"CREATE TABLE {name} ({','.join(map(json.dumps, head))})")
    for cells in rows:
        pairs = (pair.split(":") for pair in cells[9].strip("{}").split(",") if pair)
        cells[9] = json.dumps(dict(pairs), separators=(",", ":"))
        cells[3] = f'"{cells[3]}"' if cells[1] == "MSTX" else cells[3]
        cells[10] = cells[10] and f'"{cells[10]}"'
        db.execute(f"INSERT INTO {name} VALUES ({','.join('?' * 12)})", cells)
    db.execute("COMMIT")
    return db


@pytest.mark.parametrize("name", ["memscope_dump", "leaks_dump"])
def test_a_database(memscope, tmp_path, name):
    path = tmp_path / "in" / "a?b%20#.db"
    path.parent.mkdir()
    db = write_database(path, name)
    assert is_the_leak(memscope("replay", path)), "with its rows still in the log"
    db.close()
    assert is_the_leak(memscope("replay", path))
    assert list(path.parent.iterdir()) == [path]


def test_a_cut_database_gives_what_it_holds(memscope, tmp_path):
    path = tmp_path / "x.db"
    write_database(path, "memscope_dump").close()
    path.write_bytes(path.read_bytes()[: 4096 * 60])
    run = memscope("replay", path.name, status=125)
    assert "x.db, row " in notices(run)
    assert 100 < run.pool("PTA")["allocations"] < 947


def test_a_view_is_not_run(memscope, tmp_path):
    with sqlite3.connect(tmp_path / "x.db") as db:
        db.execute("CREATE VIEW memscope_dump AS SELECT 1")
    assert "has no table memscope_dump" in memscope("replay", "x.db", status=125).stderr


def write_devices(paths, shared):
    for device, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            HEADER + block(2 + device, "MALLOC", 16 << device, 5, device=device) + shared
        )


def test_the_devices_of_a_job_are_one_process_and_jobs_stay_apart(memscope, tmp_path):
    for job in ("n1", "n2"):
        root = tmp_path / "results" / job / "msmemscope_7_ascend"
        write_devices([root / f"device_{n}/dump/memscope_dump_1.csv" for n in (0, 1)], "")
        (root / "device_0/dump/python_trace_1.csv").write_text("FuncInfo,StartTime(ns)\n")
        (root / "compare").mkdir()
        (root / "compare/memory_compare_1.csv").write_text(",,,Base,Compare\n")
    run = memscope("replay", "results")
    hosts = sorted(process["host"] for process in run.summary["processes"])
    assert hosts == ["n1/msmemscope_7_ascend", "n2/msmemscope_7_ascend"]
    assert [pool["live_bytes"] for pool in run.summary["pools"]] == [5] * 4


def test_loose_files_are_one_job_if_their_rows_show_it(memscope, tmp_path):
    shared = row(1, "SYSTEM", "ACL_INIT", device="N/A")
    write_devices([tmp_path / "a.csv", tmp_path / "b.csv"], shared)
    run = memscope("replay", "--format=csv", "a.csv", "b.csv")
    assert len(run.summary["processes"]) == len(names(run, "ACL_INIT")) == 1
    write_devices([tmp_path / "c.csv"], shared)
    run = memscope("replay", "a.csv", "c.csv")
    assert sorted(process["host"] for process in run.summary["processes"]) == ["a.csv", "c.csv"]


@pytest.mark.parametrize("seed", range(3))
def test_our_own_dumps_replay(memscope, tmp_path, seed):
    live = random_script(seed, 2000).run(memscope, tmp_path, sinks=["csv", "sqlite"])
    for pattern in ("*.db", "memscope_dump_*.csv"):
        again = memscope("replay", "--analysis=none", "--format=csv", live.file(pattern))
        assert again.summary["processes"] == live.summary["processes"]
        assert figures(again) == figures(live)
        assert names(again, "Mark") == names(live, "Mark")
    for each in again.rows + live.rows:
        each["Attr"] = set(each["Attr"].strip("{}").split(",")) - {"inferred:true"}
    assert again.rows == live.rows


def test_a_pid_that_calls_exec_is_two_processes_in_our_dump(memscope, tmp_path):
    script = Script()
    script.alloc(16, 1)
    script.process_end(id=3)
    script.alloc(16, 2, command="next")
    live = script.run(memscope, tmp_path, sinks=["csv"])
    again = memscope("replay", live.folder)
    assert [pool["live_bytes"] for pool in again.summary["pools"]] == [1, 2]


def test_our_own_dump_cut_between_two_rows_is_incomplete(memscope, tmp_path):
    script = Script()
    script.alloc(16, 5)
    script.free(16)
    text = script.run(memscope, tmp_path, sinks=["csv"]).file("memscope_dump_*.csv").read_text()
    (tmp_path / "cut.csv").write_text(text[: text.rindex("\n", 0, text.index(",FREE,")) + 1])
    run = memscope("replay", "cut.csv", status=125)
    assert "cut.csv is truncated" in notices(run) and not run.summary["capture"]["complete"]
    assert [pool["live_bytes"] for pool in run.summary["pools"]] == [5]


@pytest.mark.parametrize("pool", ["PYTHON", "SEGMENTS"])
def test_a_pool_of_the_system_keeps_its_level(replay, pool):
    run = replay(block(1, "MALLOC", 0x1000, 64, pool=pool))
    assert run.pool(pool)["level"] == 0


def test_a_pool_with_spaces_around_its_name_stays_one_pool(memscope, tmp_path):
    script = Script()
    script.pool_size(size=64, pool=" mine ")
    script.alloc(16, 5, pool=" mine ")
    run = memscope("replay", script.run(memscope, tmp_path, sinks=["csv"]).folder)
    assert [(pool["pool"], pool["live_bytes"]) for pool in run.summary["pools"]] == [("mine", 5)]
