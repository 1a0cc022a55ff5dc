"""Makes the first inputs of the fuzz targets, from real runs and the cases."""

import os
import pickle
import random
import re
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing
from itertools import product

from ascend import EVERYTHING, SCRIPT
from harness import BUILD, SOURCE
from snapshots import MIB, OPTIMIZER, Job

# Each corpus, and the target that reads it.
TARGETS = {
    "description": "description",
    "ring": "ring",
    "recording": "replay",
    "csv": "replay",
    "sqlite": "replay",
    "snapshot": "replay",
    "channel": "channel",
}
ENVIRONMENT = {**os.environ, "ASCEND_SIM_RUNTIME_BYTES": "2M"}
PIPELINE = "sources: [acl, runtime, atb, mstx, driver]\nsinks: [protobuf, csv, sqlite]\n"
ORDINARY_FLAGS = 0xFFFF & ~0x42  # but MS_EVENT_DERIVED and MS_EVENT_RESTATED
SCRIPTS = [
    "repeat 7; step; pool_malloc a 4M; at 1 pool_malloc b 3000; mark m; pool_free a; end",
    "pool_malloc a 20M; pool_malloc b 900; pool_free a; try pool_malloc c 40G; try malloc d 40G",
    "step; malloc a 4K; host_malloc h 4K; fill a; copy h a; free a; workspace w 1M; workspace_free",
    "reserve v 4M; create h 2M; map v h; unmap v; release h; async_malloc s 1K; async_free s",
    "malloc a 2M; heap h d a 2M; region r d a 4K h; range x t d; range_end x d; region_end r d",
    "step; launch Add; stream s; launch MatMul s; sync s; sync; step_end",
    "thread; malloc a 1K; end; fork; malloc b 1K; end; join; capture stop; capture start",
]
COMMANDS = [[SCRIPT, script] for script in SCRIPTS] + [
    [BUILD / "t/programs/atb_model", BUILD / "t/sim/atb_abi1/libatb.so", "local"],
    [
        sys.executable,
        "-S",
        "-c",
        f"import ctypes; ctypes.CDLL('{BUILD}/t/sim/lib64/libacl_rt.so').aclrtSetDevice(0)",
    ],
]


def descriptions():
    manual = (SOURCE / "doc/description.md").read_text()
    examples = re.findall(r"```(?:yaml|ini)\n(.*?)```", manual, re.DOTALL)
    shipped = [file.read_text() for file in sorted(SOURCE.glob("conf/*")) if file.suffix != ".mk"]
    return [text.encode() for text in examples + shipped]


def task_log(log_format):
    """The moves of t/fuzz/channel.c: the clock is read, and three kernels run."""

    def move(action, flags=0, stream=0, number=0, ticks=0):
        return struct.pack("<BBHIQQ", action, flags, stream, number, ticks, 1000)

    moves = [move(log_format, ticks=50000), move(2), move(3, 1, ticks=100)]
    for task in range(1, 4):
        moves.append(move(0, 5, 2, task))
        for is_end in (0, 1):
            ids = (task, 0) if log_format == 2 else (2, task)
            record = struct.pack("<4HQI", is_end, 0, *ids, 200 * task + is_end, 2)
            record = record.ljust(32 if log_format == 2 else 64, b"\0")
            moves += [move(1, number=len(record)), record]
    return b"".join(moves)


def every_kind(ring, flags, key, number):
    """The moves of t/fuzz/ring.c: an event of each kind about one block. Ring 1 has no thread."""

    def write(record_type, body, ring=0):
        size = 16 + len(body)
        return struct.pack("<BBHIHHIQ", 0, 0, ring, size, size, record_type, 0, 0) + body

    name = struct.pack("<3Q8s", 1, 0, 3, b"PTA")
    block = write(1, struct.pack("<6Q", 4096, 1, 512, 0, 0, 0), ring)
    moves = [write(8, name), write(9, name), write(6, struct.pack("<3Q", 1, 1, 1))]
    for kind in range(40):
        absent = 0 if key else 0xFFFFFFFF
        fields = (kind, flags, 0, absent, absent, 4096, *[number] * 4, *[key] * 7)
        moves += [block, write(5, struct.pack("<HHIII12Q", *fields), ring)]
    return b"".join(moves)


def snapshot_of(npu, protocol):
    """A late trace with every action."""
    job = Job(npu, devices=2)
    device = job.devices[0]
    device.churn(random.Random(protocol), 6)
    device.start_recording()
    device.record("workspace_snapshot", addr=1 << 50, size=2 * MIB)
    for _ in range(3):
        job.annotate("START", "Optimizer.step#SGD.step")
        device.free(device.alloc(MIB, OPTIMIZER, "at::empty() ??:0"))
        job.annotate("END", "Optimizer.step#SGD.step")
        device.churn(random.Random(protocol), 4)
    for action in ("segment_map", "annotate", "snapshot", "oom", "segment_unmap"):
        place = {"addr": 2 << 40, "size": 20 * MIB, "device_free": MIB}
        job.devices[1].record(action, **place, user_metadata="kv", pool_id=(0, 1))
    settings = {"max_split_size": 64 * MIB, "garbage_collection_threshold": 0.5}
    settings["roundup_power2_divisions"] = {"1": 4}
    return pickle.dumps({**job.snapshot(), "allocator_settings": settings}, protocol)


def small_database(file):
    with closing(sqlite3.connect(file)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA page_size = 512; VACUUM")
    return file.read_bytes()


def outputs_of(command, folder):
    options = ["-c", "all.yaml", "--call-stack", "c:2,python:2", *EVERYTHING]
    (folder / "all.yaml").write_text(PIPELINE)
    tap = [BUILD / "fuzz/tap", *options, "--", *command]
    subprocess.run(tap, cwd=folder, check=True, capture_output=True, env=ENVIRONMENT)
    run = folder / "memscope-out/latest"
    return {
        "ring": (folder / "moves").read_bytes(),
        "recording": subprocess.check_output(["zstd", "-dc", run / "trace.pb.zst"]),
        "csv": next(run.glob("memscope_dump_*.csv")).read_bytes(),
        "sqlite": small_database(next(run.glob("*.db"))),
    }


def make_seeds(folder):
    """The inputs of each corpus. `folder` is for scratch files."""
    seeds = {corpus: [] for corpus in TARGETS}
    seeds["description"] = descriptions()
    shapes = product((0, 1), (0, ORDINARY_FLAGS), (0, 1), (0, 512, 2**63, 2**64 - 1))
    seeds["ring"] = [every_kind(*shape) for shape in shapes]
    seeds["channel"] = [task_log(log_format) for log_format in range(3)]
    seeds["snapshot"] = [snapshot_of(*kind) for kind in product((False, True), (2, 4))]
    for command in COMMANDS:
        for corpus, data in outputs_of(command, folder).items():
            seeds[corpus].append(data)
    for case in sorted(SOURCE.glob("t/cases/*.csv")):
        seeds["csv"].append(case.read_bytes()[:3000])
    return seeds
