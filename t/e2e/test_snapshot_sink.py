"""The snapshot sink's files, undone event by event as memory_viz and MindStudio Insight do."""

import pickle
import pickletools
import random

import pytest
from harness import DEMO_TRAIN
from scripted import Script
from snapshots import MIB, Job, dump

VIEWER_OPCODES = set(
    "PROTO MARK STOP EMPTY_DICT SETITEMS EMPTY_LIST APPENDS TUPLE2 BININT1 BININT LONG1 NEWTRUE"
    " NEWFALSE BINUNICODE MEMOIZE BINGET LONG_BINGET".split()
)


def load(file):
    content = file.read_bytes()
    assert {opcode.name for opcode, _, _ in pickletools.genops(content)} <= VIEWER_OPCODES
    return pickle.loads(content)


class Undo:
    """Holds a device to the viewers' rules, and measures it. Ranges are (begin, end, stream)."""

    def __init__(self, snapshot, device=0):
        self.segments, self.blocks = [], {}
        for segment in snapshot["segments"]:
            if segment["device"] == device:
                self.add_final(segment)
        self.live, self.reserved = self.peak, self.peak_reserved = self.totals()
        self.trace = snapshot["device_traces"][device]
        for event in reversed(self.trace):
            assert all(frame.keys() == {"name", "filename", "line"} for frame in event["frames"])
            if event["action"] != "oom":
                self.undo(event["action"], event["addr"], event["size"], event["stream"])
            live, reserved = self.totals()
            self.peak, self.peak_reserved = max(self.peak, live), max(self.peak_reserved, reserved)

    def totals(self):
        return sum(self.blocks.values()), sum(end - begin for begin, end, _ in self.segments)

    def add_final(self, segment):
        at, used = segment["address"], 0
        self.segments.append((at, at + segment["total_size"], segment["stream"]))
        for block in segment["blocks"]:
            assert block["address"] == at and block["requested_size"] <= block["size"]
            if block["state"] == "active_allocated":
                self.blocks[at] = block["size"]
                used += block["size"]
            at += block["size"]
        assert at == segment["address"] + segment["total_size"]
        assert used == segment["allocated_size"] == segment["active_size"]

    def has_block(self, begin, end):
        return any(at < end and begin < at + size for at, size in self.blocks.items())

    def undo(self, action, begin, size, stream):
        end = begin + size
        if action in ("segment_free", "segment_unmap"):
            assert not any(first < end and begin < last for first, last, _ in self.segments)
            for other in [each for each in self.segments if action == "segment_unmap"]:
                if other[2] == stream and (other[0] == end or other[1] == begin):
                    self.segments.remove(other)
                    begin, end = min(begin, other[0]), max(end, other[1])
            self.segments.append((begin, end, stream))
            return
        (home,) = [each for each in self.segments if each[0] <= begin and end <= each[1]]
        assert home[2] == stream
        if action == "free_completed":
            assert not self.has_block(begin, end)
            self.blocks[begin] = size
        elif action == "free_requested":
            assert begin in self.blocks
        elif action == "alloc":
            assert self.blocks.pop(begin) >= size
        else:
            assert not self.has_block(begin, end)
            assert action == "segment_map" or home == (begin, end, stream)
            self.segments.remove(home)
            rest = [(home[0], begin, stream), (end, home[1], stream)]
            self.segments += [part for part in rest if part[0] < part[1]]


FIGURES = ("peak_bytes", "live_bytes", "live_blocks", "peak_reserved_bytes")


@pytest.mark.parametrize("conf", ["", "expandable_segments:True"])
def test_a_live_run_is_written_and_read_back(memscope, conf):
    live = memscope("--format", "snapshot", "--", DEMO_TRAIN, env={"PYTORCH_NPU_ALLOC_CONF": conf})
    pool, file = live.pool("PTA"), live.file("snapshot*")
    device = Undo(load(file))
    assert (device.live, device.peak_reserved) == (pool["live_bytes"], pool["peak_reserved_bytes"])
    assert not device.blocks and not device.segments
    assert any(frame["name"] == "keep_metrics" for e in device.trace for frame in e["frames"])

    again = memscope("replay", file)
    assert [again.pool("PTA")[key] for key in FIGURES] == [pool[key] for key in FIGURES]
    assert [leak["bytes"] for leak in again.findings("leak")] == [
        leak["bytes"] for leak in live.findings("leak", pool="PTA")
    ]
    # The run's folder holds the same events twice, and gives them once.
    assert len(memscope("replay", live.folder).pools("PTA")) == 1


@pytest.mark.parametrize("npu", [False, True])
def test_a_snapshot_comes_out_as_it_went_in(memscope, tmp_path, npu):
    job = Job(npu, devices=3)
    for device in job.devices[::2]:
        device.churn(random.Random(1), 100)
        device.start_recording()
        device.churn(random.Random(device.number), 1200)
        device.record("oom", size=64 * MIB, device_free=3 * MIB)
    run = memscope("replay", "--format", "snapshot", dump(tmp_path / "in.pickle", job.snapshot()))
    written = load(run.file("snapshot*"))
    keys = ("action", "addr", "size", "stream", "device_free")
    for device in job.devices:
        trace = Undo(written, device.number).trace
        assert [[*map(e.get, keys)] for e in trace] == [[*map(e.get, keys)] for e in device.trace]


def test_a_window_starts_late_and_ends_early(memscope, tmp_path):
    script = Script()
    for step in range(1, 7):
        script.step_begin(id=step)
        script.alloc(step << 30, 2 * MIB)
        script.alloc(step << 30, 1024 * step, pool="PTA")
        script.step_end(id=step)
    run = script.run(memscope, tmp_path, sinks=["snapshot"], options=["--steps", "3-4"])
    device = Undo(load(run.file("snapshot*")))
    assert [(event["action"], event["addr"] >> 30) for event in device.trace] == [
        (action, step) for step in (3, 4) for action in ("segment_alloc", "alloc")
    ]
    assert (device.live, device.reserved) == (1024 * 10, 8 * MIB)
    assert sorted(device.blocks.values()) == [1024, 2048]


@pytest.mark.parametrize("seed", range(6))
def test_any_events_give_a_file_that_the_viewers_accept(memscope, tmp_path, seed):
    """Blocks overlap, cross segments and streams, and outlive their segments."""
    chance, script = random.Random(seed), Script()
    for _ in range(400):
        pool, unit = chance.choice([("HAL", 4096), ("PTA", 512), ("PTA", 512)])
        address = (1 << 32) + unit * chance.randrange(32768 // unit)
        if chance.random() < 0.4:
            script.free(address, pool=pool)
        elif chance.random() < 0.1:
            script.move(address, new_address=address + unit, pool=pool)
        else:
            script.alloc(address, unit * chance.randrange(4), pool=pool, stream=chance.randrange(2))
    for pool in ("PTA", "HAL"):
        run = script.run(memscope, tmp_path, sinks=[{"snapshot": {"pool": pool}}])
        assert len(Undo(load(run.file("snapshot*"))).trace) > 100


def test_each_process_has_a_file_and_only_final_refusals_are_failures(memscope, tmp_path):
    script = Script()
    script.alloc(1 << 30, 100, pool="HEAP", device="cpu", pid=7)
    for pid, rank in ((8, 0), (9, 1)):
        process = {"pid": pid, "rank": rank}
        script.alloc(1 << 30, 2 * MIB, **process)
        script.alloc(1 << 30, MIB, pool="PTA", **process)
        script.oom(size=20 * MIB, **process)
    script.alloc(2 << 30, 20 * MIB, pid=8)
    script.alloc(2 << 30, 9 * MIB, pool="PTA", pid=8)
    run = script.run(memscope, tmp_path, sinks=["snapshot"])
    found = {file.name: Undo(load(file)) for file in run.folder.glob("snapshot*")}
    assert {name: (each.live, each.trace[-1]["action"]) for name, each in found.items()} == {
        "snapshot_7.pickle": (100, "alloc"),
        "snapshot_rank0_8.pickle": (10 * MIB, "alloc"),
        "snapshot_rank1_9.pickle": (MIB, "oom"),
    }
