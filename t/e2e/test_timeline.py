"""The chrome_json sink, as Perfetto's importer reads it."""

import random

import pytest
from jobs import every_kind
from scripted import Script
from viewers import SLICES, perfetto, slices, timeline_entries

FLOWS = """
    select source.name, target.name, target.ts - source.ts from flow
    join slice source on source.id = slice_out join slice target on target.id = slice_in
    order by target.ts"""
COUNTERS = """
    select process.name, track.name, cast(max(value) as int) from counter
    join process_counter_track track on track.id = track_id join process using (upid)
    group by 1, 2 order by 1, 2"""


@pytest.fixture
def timeline(memscope, tmp_path):
    def run(script, *options):
        done = script.run(memscope, tmp_path, sinks=["chrome_json"], options=options)
        return done.file("timeline.json")

    return run


def test_every_kind_is_in_its_layer(timeline):
    file = timeline(every_kind())
    found, flows, counters = perfetto(file, SLICES, FLOWS, COUNTERS)
    thread = "Thread 41 (main)"
    assert [row for row in found if row[0] != "memscope"] == [
        ["CANN", thread, "ACL_INIT", None, "0"],
        ["Framework", "Steps", "Step 1", None, "21000"],
        ["Framework", "Ranges 41", "forward", None, "18000"],
        ["Framework", "Scopes 41 (main)", "fwd", None, "16000"],
        ["Framework", thread, "aten.mm", None, "4000"],
        ["CANN", thread, "MatMul", None, "1"],
        ["Ascend Hardware", "Stream 2", "MatMul", None, "300"],
        ["CANN", thread, "Linear", None, "1000"],
        ["CANN", thread, "Gemm", None, "1000"],
        ["Framework", thread, "here", None, "0"],
        ["Framework", thread, "now", None, "0"],
        ["Framework", thread, "Out of memory", None, "0"],
        ["Framework", thread, "topic", None, "0"],
        ["Framework", "Findings", "scripted", None, "0"],
    ]
    assert flows == [["MatMul", "MatMul", "1000"]]
    assert counters == [
        ["Memory Usage", "Process resident bytes", "77"],
        ["NPU MEM", "Device npu:0 used bytes", "600"],
        ["NPU MEM", "HAL npu:0 allocated bytes", "4096"],
        ["NPU MEM", "PTA npu:0 allocated bytes", "512"],
        ["NPU MEM", "PTA npu:0 reserved bytes", "4096"],
    ]

    entries = timeline_entries(file)
    assert {list(entry)[-1] for entry in entries} == {"ph"}
    assert {entry["ph"] for entry in entries} == set("MXICsf")
    layers = {}
    for entry in entries:
        if entry["name"].startswith("process_") and entry["pid"] >> 10 == 41:
            layers.setdefault(entry["pid"] & 1023, []).extend(entry["args"].values())
    assert layers == {
        6 << 5 | 31: ["Framework", "CPU", 6],
        7 << 5 | 31: ["CANN", "CPU", 7],
        10 << 5 | 31: ["Memory Usage", "CPU", 10],
        14 << 5: ["Ascend Hardware", "NPU 0", 14],
        19 << 5: ["NPU MEM", "NPU 0", 19],
    }


def test_an_empty_run_opens(timeline):
    assert perfetto(timeline(Script()), "select count(*) from counter") == [[["0"]]]


def test_slices_nest_when_time_stands_still(timeline):
    script = Script(time=1000, category="ATB")
    script.op_begin(name="outer")
    script.op_begin(name="inner")
    script.kernel_begin(name="kernel")
    script.launch(name="launch")
    script.kernel_end(name="kernel")
    script.op_end(name="inner")
    script.op_end(name="outer")
    script.op_begin(name="next")
    script.op_end(name="next")
    found = slices(timeline(script))
    parents = [found[name][0] for name in ("outer", "inner", "kernel", "launch", "next")]
    assert parents == [None, "outer", "inner", "kernel", None]


def test_overlapping_unfinished_and_hidden_slices(timeline):
    script = Script()
    script.op_begin(name="before the window", flags=["hidden"])
    script.op_end(name="never begun")
    script.range_begin(text="first", id=1)
    script.range_begin(text="second", id=2)
    script.range_end(id=1, tid=50)
    script.range_end(id=2)
    script.op_begin(name="outer")
    script.op_begin(name="threw")
    script.op_end(name="outer")
    script.op_end(name="before the window")
    script.range_begin(text="open range", id=3)
    script.op_begin(name="open operator")
    script.step_begin(id=1)
    script.process_end()
    file = timeline(script)
    expected = {
        "first": (None, 2000),
        "second": (None, 2000),
        "outer": (None, 2001),
        "threw": ("outer", 1000),
        "open range": (None, 3000),
        "open operator": (None, 2000),
        "Step 1": (None, 1000),
    }
    found = slices(file)
    assert {name: found.get(name) for name in expected} == expected
    assert not {"before the window", "never begun"} & found.keys()
    unfinished = {e["name"] for e in timeline_entries(file) if "unfinished" in e.get("args", ())}
    assert unfinished == {"threw", "open range", "open operator", "Step 1"}


def test_arrows_join_launches_to_their_tasks(timeline):
    script = Script()
    script.launch(name="graph", id=1, time=1000)
    script.launch(name="other rank", id=1, pid=42, time=2000)
    script.launch(name="skewed", id=2, time=9000)
    script.launch(name="never ran", id=3)
    script.device_task(name="a", id=1, start=3000, duration=1000)
    script.device_task(name="b", id=1, start=3500, duration=1000)
    script.device_task(name="c", id=1, start=5000, duration=0, pid=42)
    script.device_task(name="d", id=2, start=8000, duration=500)
    script.device_task(name="no launch", id=9, start=20000, duration=5)
    flows, found = perfetto(timeline(script), FLOWS, SLICES)
    assert flows == [
        ["graph", "a", "2000"],
        ["graph", "b", "2500"],
        ["other rank", "c", "3000"],
        ["skewed", "d", "1"],
    ]
    tracks = {name: (layer, track) for layer, track, name, parent, _ in found if not parent}
    assert tracks["a"] == ("Ascend Hardware (n1:41)", "Stream 0")
    assert tracks["b"] == ("Ascend Hardware (n1:41)", "Stream 0 (2)")
    assert tracks["c"] == ("Ascend Hardware (n1:42)", "Stream 0")


def test_equal_pids_stay_apart(timeline):
    script = Script(pid=(1 << 22) - 1)
    for rank, host in enumerate(["n1", "n2"]):
        script.alloc(0x1000, 8 + rank, host=host, rank=rank)
        script.mark(text=host, host=host)
    counters, found = perfetto(timeline(script), COUNTERS, SLICES)
    assert [(layer, peak) for layer, _, peak in counters] == [
        ("NPU MEM (rank 0, n1:4194303)", "8"),
        ("NPU MEM (rank 1, n2:4194303)", "9"),
    ]
    assert {row[2]: row[0] for row in found}["n2"] == "Framework (rank 1, n2:4194303)"


@pytest.mark.parametrize("interval_us", [0, 1000])
def test_thinning_keeps_each_peak(timeline, interval_us):
    generator = random.Random(8)
    script, live, truth = Script(), {}, []
    for number in range(6000):
        address = generator.randrange(1, 50) << 20
        if live.pop(address, None):
            script.free(address, time=5000 * (number + 1))
        else:
            live[address] = generator.randrange(1, 1 << 20)
            script.alloc(address, live[address], time=5000 * (number + 1))
        truth.append(sum(live.values()))
    file = timeline(script, "--set", f"chrome_json.counter_interval_us={interval_us}")
    points = [(e["ts"], e["args"]["bytes"]) for e in timeline_entries(file) if e["ph"] == "C"]
    kept = {(time - points[0][0]) // 5000: value for time, value in points}
    assert list(kept) == sorted(kept) and all(truth[at] == value for at, value in kept.items())
    if not interval_us:
        assert len(points) == len(truth)
        return
    assert len(points) <= 4 * 30
    for start in range(0, len(truth), 200):
        values, exact = [kept[at] for at in kept if 0 <= at - start < 200], truth[start:][:200]
        assert (min(values), max(values), values[-1]) == (min(exact), max(exact), exact[-1])
