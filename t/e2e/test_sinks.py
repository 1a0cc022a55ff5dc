"""The csv and sqlite sinks, and what all three text sinks promise when things go wrong."""

import json
import random
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from harness import MEMSCOPE
from hosted import eventually, kill_with_children, preloading_collector
from jobs import STACK, every_kind
from recorded import HEADER
from scripted import Script
from viewers import insight, perfetto, timeline_entries

SINKS = ["csv", "sqlite", "chrome_json"]
AWKWARD = ['say "hi", twice', "two\nlines\r\n", "内存 🙂", "back\\slash\x01", "{a}}", "x" * 8000]
FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "'=1"]


def table(run, name="memscope_dump"):
    with closing(sqlite3.connect(run.file("*.db"))) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(f"SELECT * FROM {name}")]


def scripted(rows):
    return [row for row in rows if str(row["Process Id"]) == "41"]


def of(rows, event):
    return [row for row in scripted(rows) if row["Event"] == event]


def pointer(address):
    return f"0x{address:016x}"


def test_every_kind_has_its_row(memscope, tmp_path):
    run = every_kind().run(memscope, tmp_path, sinks=SINKS)
    assert run.file("memscope_dump_*.csv").read_text().startswith(HEADER)
    rows = scripted(run.rows)
    epoch = int(rows[0]["Timestamp(ns)"]) - 1000
    low, tensor, task = pointer(0x1000), pointer(0x1200), "streamId:2,taskId:9,launch_id:5"
    hal = f"allocation_id:1,addr:{low},size:4096"
    pta = f"allocation_id:2,addr:{tensor},size:512,total:4096"
    linear = f"{{path:0/Linear,workspace_ptr:{pointer(0xF00)},workspace_size:64}}"
    shown = ("Event", "Event Type", "Name", "Device Id", "Ptr", "Attr")
    assert [" ".join(row[key] for key in shown).strip() for row in rows] == [
        "PROCESS PROCESS_START ./app N/A N/A {parent:0,host:n1}",
        "SYSTEM ACL_INIT N/A N/A N/A",
        "PROCESS THREAD_NAME main N/A N/A",
        "SYSTEM STEP_START 1 N/A N/A",
        "MSTX Range_start forward N/A N/A {range_id:7}",
        "SCOPE SCOPE_START fwd N/A N/A {level:phase}",
        f"MALLOC HAL N/A 0 {low} {{{hal},used:4096,page_type:huge}}",
        "SAMPLE POOL_SIZE PTA 0 N/A {total:4096}",
        "OP_LAUNCH ATEN_START aten.mm 0 N/A",
        f"MALLOC PTA N/A 0 {tensor} {{{pta},used:512}}",
        f"ACCESS WRITE aten.mm 0 {tensor} {{allocation_id:2,addr:{pointer(0x1210)},size:12,"
        "type:PTA,dtype:float16,shape:[2,3],category:ATEN}",
        f"KERNEL_LAUNCH KERNEL_LAUNCH MatMul 0 N/A {{{task}}}",
        "OP_LAUNCH ATEN_END aten.mm 0 N/A",
        f"OP_LAUNCH ATB_START Linear 0 N/A {linear}",
        f"OP_LAUNCH ATB_END Linear 0 N/A {linear}",
        "KERNEL_LAUNCH KERNEL_START Gemm 0 N/A {path:0/Linear/Gemm,streamId:2}",
        "KERNEL_LAUNCH KERNEL_END Gemm 0 N/A {path:0/Linear/Gemm,streamId:2}",
        f"KERNEL_LAUNCH KERNEL_EXECUTE_START MatMul 0 N/A {{{task},device_time:{epoch + 12000}}}",
        f"KERNEL_LAUNCH KERNEL_EXECUTE_END MatMul 0 N/A {{{task},device_time:{epoch + 12300}}}",
        f"LABEL LABEL N/A 0 N/A {{addr:{tensor},owner:PTA@model@weight}}",
        f"WATCH CONTENT aten.mm 0 N/A {{addr:{tensor},size:512,checksum:{pointer(0xAB)},"
        "when:after,tensor:w}",
        f"FREE PTA N/A 0 {tensor} {{{pta},used:0,owner:PTA@model@weight}}",
        "SCOPE SCOPE_END N/A N/A N/A",
        "MSTX Range_end Range end from id 7 N/A N/A {range_id:7}",
        "MSTX Mark here N/A N/A",
        "SYSTEM STEP 1 N/A N/A",
        "SNAPSHOT SNAPSHOT now 0 N/A {reserved:4096,rate:0.5}",
        "SAMPLE DEVICE_MEMORY N/A 0 N/A {total:1000,free:400}",
        "SAMPLE RESIDENT N/A N/A N/A {total:77}",
        "OOM_DETAIL OOM_TRIGGER OOM_Trigger 0 N/A {func:halMemAlloc,req_size:9000,pool:HAL}",
        f"MOVE HAL N/A 0 {low} {{{hal},new_addr:{pointer(0x9000)}}}",
        "NOTICE topic not seen N/A N/A",
        f"LIVE HAL N/A 0 {low} {{allocation_id:1,addr:{pointer(0x9000)},size:4096,used:4096,"
        "page_type:huge}",
        "PROCESS PROCESS_END N/A N/A N/A {ending:exit,status:0}",
    ]
    assert [int(row["ID"]) for row in run.rows] == list(range(1, len(run.rows) + 1))
    allocation = of(rows, "MALLOC")[1]
    assert int(allocation["Timestamp(ns)"]) == epoch + 9000
    assert allocation["Call Stack(Python)"] == "/m/model.py(12): forward\n/m/run.py(1): <module>\n"
    assert allocation["Call Stack(C)"] == "malloc_it (alloc.c:7)\nmain (app.c:3)\n"


def test_database_has_the_same_rows_and_findings(memscope, tmp_path):
    run = every_kind().run(memscope, tmp_path, sinks=SINKS)
    stored, written = scripted(table(run)), scripted(run.rows)
    assert ",".join(stored[0]) == HEADER.rstrip()
    assert {type(stored[1][key]) for key in ("ID", "Timestamp(ns)", "Thread Id")} == {int}
    tensor = of(written, "MALLOC")[1]
    tensor["Attr"] = tensor["Attr"][:-1] + ",owner:PTA@model@weight}"
    for row in stored:
        pairs = ",".join(":".join(pair) for pair in json.loads(row["Attr"]).items())
        row["Attr"] = pairs and f"{{{pairs}}}"
    assert [{key: str(value) for key, value in row.items()} for row in stored] == written

    (finding,) = run.csv_rows("findings.csv")
    assert [{k: str(v) for k, v in row.items()} for row in table(run, "findings")] == [finding]
    (reported,) = run.summary["findings"]
    for key in "analyzer kind severity message pid device pool blocks bytes".split():
        assert finding[key] == str(reported[key])
    assert finding["stack"].split("\n") == reported["stack"]
    assert json.loads(finding["details"]) == reported["details"]
    assert not list(run.folder.glob("*-journal"))
    assert {path.stat().st_mode & 0o077 for path in run.folder.iterdir()} == {0}


def test_text_stays_text(memscope, tmp_path):
    script = Script()
    texts = AWKWARD + FORMULAS
    for number, text in enumerate(texts, 1):
        script.mark(text=text)
        script.op_begin(name=text, category=text)
        script.op_end(name=text, category=text, text=text)
        labels = {text: text, "size": "0"}
        script.alloc(number << 12, 8, pool=text, labels=labels, stack=[f"{text} a.c:1"])
        script.finding(text=text)
    run = script.run(memscope, tmp_path, sinks=SINKS)

    guarded = AWKWARD + ["'" + text for text in FORMULAS]
    for rows, expected in (run.rows, guarded), (table(run), texts):
        assert [row["Name"] for row in of(rows, "MSTX")] == expected
        assert [row["Name"] for row in of(rows, "OP_LAUNCH")[::2]] == expected
        assert [row["Event Type"] for row in of(rows, "MALLOC")] == expected
        stacks = [row["Call Stack(C)"] for row in of(rows, "MALLOC")]
        assert stacks == [f"{text} (a.c:1)\n" for text in expected]
    findings = run.csv_rows("findings.csv")
    assert [finding["message"] for finding in findings] == guarded
    assert not [cell for row in run.rows + findings for cell in row.values() if cell in texts[6:-1]]
    for text, row in zip(texts, of(table(run), "MALLOC")):
        attr = json.loads(row["Attr"])
        assert (attr[text], attr["size"], attr["label_size"]) == (text, "8", "0")

    query = "select name from slice where category = 'mark' order by ts"
    assert perfetto(run.file("timeline.json"), query) == [[[text] for text in texts]]


def test_frees_are_never_invented(memscope, tmp_path):
    script = Script()
    for address in 0x5000, 0x1000, 0x3000:
        script.alloc(address, 16, pool="PTA" if address == 0x1000 else "HAL")
    script.alloc(0x3000, 32)
    script.free(0x7000)
    run = script.run(memscope, tmp_path, sinks=["csv"])
    assert [row["Attr"] for row in of(run.rows, "FREE")] == [
        f"{{allocation_id:3,addr:{pointer(0x3000)},size:16,used:16,inferred:true}}",
        f"{{addr:{pointer(0x7000)},size:0}}",
    ]
    live = [row["Ptr"] for row in of(run.rows, "LIVE")]
    assert live == [pointer(0x5000), pointer(0x1000), pointer(0x3000)]


def test_insight_pairs_every_block(memscope, tmp_path):
    """Time stands still, processes share addresses, blocks move, and labels come late."""
    generator = random.Random(4)
    script, live, blocks = Script(time=1000), {}, []
    for number in range(16000):
        pid, slot = generator.choice([41, 42]), generator.randrange(1, 1500)
        where, block = {"pid": pid, "pool": "PTA"}, live.get((pid, slot))
        action = generator.choice(["free", "free", "label", "access", "move"])
        if not block:
            block = live[pid, slot] = {"pid": pid, "size": 16 + number % 999, "at": slot << 12}
            blocks.append(block)
            script.alloc(block["at"], block["size"], stack=STACK * 6, **where)
        elif action == "free":
            live.pop((pid, slot))["freed"] = True
            script.free(block["at"], **where)
        elif action == "label":
            block["owner"] = f"PTA@{number}"
            script.label(block["at"], labels={"owner": block["owner"]}, pid=pid)
        elif action == "access":
            block["accesses"] = block.get("accesses", 0) + 1
            script.access(block["at"] + 8, 4, name="op", pid=pid)
        else:
            script.move(block["at"], new_address=block["at"] ^ 1 << 40, **where)
            block["at"] ^= 1 << 40
    run = script.run(memscope, tmp_path, sinks=["sqlite"])
    assert run.file("*.db").stat().st_size > 6 << 20, "labels must reach back to earlier batches"
    view = insight(run.file("*.db"))
    assert not view.skipped
    assert [(b.pid, b.size, b.owner, b.freed, len(b.accesses)) for b in view.blocks] == [
        (b["pid"], b["size"], b.get("owner"), "freed" in b, b.get("accesses", 0)) for b in blocks
    ]
    assert view.curves["0", "PTA"][-1] == sum(pool["live_bytes"] for pool in run.pools("PTA"))
    # This is how Insight finds the events of a block.
    assert sum('"allocation_id":"1"' in row["Attr"] for row in table(run)) >= 2


def test_capture_window(memscope, tmp_path):
    script = Script()
    script.alloc(0x9000, 5, flags=["hidden"])
    script.alloc(0x8000, 6, flags=["hidden"])
    script.free(0x8000, flags=["hidden"])
    script.alloc(0x1000, 10)
    script.free(0x1000, flags=["hidden"])
    script.alloc(0x1000, 20)
    run = script.run(memscope, tmp_path, sinks=["csv", "sqlite"])
    events = [row["Event"] for row in scripted(run.rows) if row["Event"] != "PROCESS"]
    assert events == ["MALLOC", "MALLOC", "LIVE"]
    view = insight(run.file("*.db"))
    assert (view.skipped, view.curves["0", "HAL"]) == ([], [0, 10, 0, 20])


def test_hosts_and_devices_stay_apart(memscope, tmp_path):
    script = Script()
    for host, device in ("n1", "npu:3"), ("n2", "npu:3"), ("n1", "cpu"), ("n1", "cuda:1"):
        script.alloc(
            0x1000 + len(script.events) // 2 * 64, 8, host=host, device=device, pool=device
        )
    run = script.run(memscope, tmp_path, sinks=["csv", "sqlite"])
    rows = of(run.rows, "MALLOC")
    assert [row["Device Id"] for row in rows] == ["3", "3", "cpu", "cuda:1"]
    assert ["host:n2" in row["Attr"] for row in rows] == [False, True, False, False]
    assert len(insight(run.file("*.db")).blocks) == 4


@pytest.mark.parametrize("limit", [0, 5_000_000])
@pytest.mark.parametrize("full", [".csv", ".db", "timeline"])
def test_full_disk(memscope, tmp_path, full, limit):
    marks, script = 4000, Script()
    script.range_begin(text="never ends", id=1)
    for number in range(marks):
        script.mark(text=f"{number:01500}")
    description = script.pipeline(tmp_path, sinks=SINKS)
    env = {
        **preloading_collector("full_disk.so"),
        "FULL_DISK_FILES": full,
        "FULL_DISK_BYTES": limit,
    }
    run = memscope("-c", description, "--", "true", env=env, status=125)
    (complaint,) = [line for line in run.stderr.splitlines() if "cannot write" in line]
    assert full in complaint and ("No space left" in complaint or "disk is full" in complaint)
    if (full, limit) == (".db", 0):
        return  # The sink could not open, so the program was not run.
    readers = {
        ".csv": lambda: [row["Name"] for row in of(run.rows, "MSTX")[1:]],
        ".db": lambda: [row["Name"] for row in of(table(run), "MSTX")[1:]],
        "timeline": lambda: [
            e["name"] for e in timeline_entries(run.file("timeline.json")) if e.get("cat") == "mark"
        ],
    }
    for name, read in readers.items():
        if name != full or limit:
            numbers = [int(text) for text in read()]
            assert numbers == list(range(len(numbers)))
            assert 0 < len(numbers) < marks if name == full else len(numbers) == marks


def test_files_are_usable_after_a_kill(tmp_path):
    script = Script()
    script.alloc(0x1000, 64)
    script.mark(text="last words")
    command = [MEMSCOPE, "-c", script.pipeline(tmp_path, sinks=SINKS), "--", "sleep", "100"]
    folder = tmp_path / "memscope-out/latest"

    def written(pattern):
        return any(b"last words" in path.read_bytes() for path in folder.glob(pattern))

    job = subprocess.Popen(command, cwd=tmp_path, start_new_session=True)
    try:
        eventually(lambda: all(map(written, ["*.csv", "*.db", "timeline.json"])))
        time.sleep(1)  # The pages of a transaction reach the file just before it commits.
    finally:
        kill_with_children(job.pid)
        job.wait()
    assert [block.size for block in insight(next(folder.glob("*.db"))).blocks] == [64]
    query = "select name from slice union all select cast(max(value) as int) from counter"
    assert ["last words"] in perfetto(folder / "timeline.json", query)[0]
