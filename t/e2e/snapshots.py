"""Makes PyTorch memory snapshots, with a small caching allocator that keeps the true figures."""

import pickle

MIB = 1 << 20
EPOCH_US = 1_750_000_000_000_000
OPTIMIZER = "wrapper /env/site-packages/torch/optim/optimizer.py:493"


def frames(*texts):
    """Each is "function file:line", innermost first."""
    parts = [(text.rpartition(" ")[0], *text.rpartition(" ")[2].rsplit(":", 1)) for text in texts]
    return [{"name": name, "filename": file, "line": int(line)} for name, file, line in parts]


def round_up(size, unit):
    return -(-size // unit) * unit


class Device:
    def __init__(self, job, number):
        self.job, self.number = job, number
        self.segments, self.trace = [], []
        self.next_address = (number + 1) << 40
        self.allocated = self.reserved = self.peak = self.peak_reserved = 0

    def record(self, action, **fields):
        fields.setdefault("stream", self.job.stream)
        self.trace.append({"action": action, **fields, **self.job.tick()})

    def start_recording(self):
        self.trace.clear()
        self.peak, self.peak_reserved = self.allocated, self.reserved

    def add_segment(self, size, kind, stream):
        if size < 10 * MIB:
            size = 2 * MIB if kind == "small" else 20 * MIB
        size = round_up(size, 2 * MIB)
        block = {"address": self.next_address, "size": size, "state": "inactive"}
        segment = {"device": self.number, "address": self.next_address, "total_size": size}
        segment.update(stream=stream, segment_type=kind, segment_pool_id=self.job.pool)
        self.segments.append({**segment, "is_expandable": False, "blocks": [block]})
        self.record("segment_alloc", addr=self.next_address, size=size, stream=stream)
        self.next_address += size
        self.reserved += size
        self.peak_reserved = max(self.peak_reserved, self.reserved)
        return block, self.segments[-1]

    def alloc(self, request, *stack, stream=0, **fields):
        stream += self.job.stream
        size = round_up(request + 32 * self.job.npu, 512)
        kind = "small" if size <= MIB else "large"
        fitting = [
            (block, segment)
            for segment in self.segments
            if (segment["segment_type"], segment["stream"]) == (kind, stream)
            for block in segment["blocks"]
            if block["state"] == "inactive" and block["size"] >= size
        ]
        best = min(fitting, key=lambda pair: pair[0]["size"], default=None)
        block, segment = best or self.add_segment(size, kind, stream)
        if block["size"] - size > (0 if kind == "small" else MIB):
            rest = {**block, "address": block["address"] + size, "size": block["size"] - size}
            segment["blocks"].insert(segment["blocks"].index(block) + 1, rest)
            block["size"] = size
        block.update(state="active_allocated", requested_size=request, frames=frames(*stack))
        fields.update(addr=block["address"], size=request, stream=stream, frames=block["frames"])
        self.record("alloc", **fields)
        self.allocated += block["size"]
        self.peak = max(self.peak, self.allocated)
        return block, segment

    def free(self, handle):
        block, segment = handle
        for action in ("free_requested", "free_completed"):
            size, stream = block["requested_size"], segment["stream"]
            self.record(action, addr=block["address"], size=size, stream=stream)
        self.allocated -= block["size"]
        block.update(state="inactive", frames=[])
        blocks = segment["blocks"]
        for at in range(len(blocks) - 1, 0, -1):
            if blocks[at]["state"] == blocks[at - 1]["state"] == "inactive":
                blocks[at - 1]["size"] += blocks.pop(at)["size"]

    def empty_cache(self):
        for segment in list(self.segments):
            if [block["state"] for block in segment["blocks"]] == ["inactive"]:
                self.segments.remove(segment)
                self.reserved -= segment["total_size"]
                place = {"addr": segment["address"], "size": segment["total_size"]}
                self.record("segment_free", **place, stream=segment["stream"])

    def churn(self, random, count):
        live = []
        for _ in range(count):
            if live and random.random() < 0.45:
                self.free(live.pop(random.randrange(len(live))))
            elif random.random() < 0.03:
                self.empty_cache()
            else:
                size = random.choice([512, 4096, random.randrange(1, 30 * MIB), 3 * MIB, MIB])
                line = f"work /src/job.py:{random.randrange(1, 6)}"
                live.append(self.alloc(size, line, stream=random.choice([0, 0, 64])))
        return live


class Job:
    def __init__(self, npu=False, devices=1):
        self.npu, self.time, self.pool = npu, EPOCH_US, (0, 0)
        self.stream = 0x6C3A0000 if npu else 0
        self.devices = [Device(self, number) for number in range(devices)]
        self.annotations = []

    def tick(self):
        self.time += 100
        return {} if self.npu else {"time_us": self.time}

    def annotate(self, stage, name):
        self.annotations.append({"stage": stage, "name": name, "device": 0, **self.tick()})

    def snapshot(self):
        return {
            "segments": [segment for device in self.devices for segment in device.segments],
            "device_traces": [device.trace for device in self.devices] + [[]] * 3,
            **({} if self.npu else {"external_annotations": self.annotations}),
        }


def dump(path, snapshot, protocol=4):
    path.write_bytes(pickle.dumps(snapshot, protocol))
    return path
