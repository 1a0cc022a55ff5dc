"""Writes a snapshot of a training loop: make_snapshot.py FILE EVENTS FRAMES [BATCH].

As in PyTorch's files, each allocation has a list of its own, of frames that are shared.
"""

import pickle
import sys

LAYERS = 500
SAMPLE = 4 << 20
BASE = 1 << 40


def main(path: str, events: int, depth: int, batch: int = 1) -> None:
    stride = batch * SAMPLE
    frames = [{"name": f"f{i}", "filename": f"/src/m{i % 9}.py", "line": i} for i in range(999)]
    trace: list[dict[str, object]] = []
    annotations = []
    now = 1_750_000_000_000_000
    while len(trace) < events:
        stacks = [frames[layer : layer + depth] for layer in range(LAYERS)]
        order = [("alloc", layer) for layer in range(LAYERS)]
        for layer in reversed(range(LAYERS)):
            order += [("free_requested", layer), ("free_completed", layer)]
        for action, layer in order:
            now += 7
            event = {"action": action, "addr": BASE + layer * stride, "size": stride - layer}
            trace.append({**event, "stream": 0, "time_us": now, "frames": stacks[layer]})
        for stage in ("START", "END"):
            annotations.append({"stage": stage, "name": "Optimizer.step#SGD.step", "time_us": now})
    size = LAYERS * stride
    block = {"address": BASE, "size": size, "requested_size": 0, "state": "inactive"}
    segment = {"device": 0, "address": BASE, "total_size": size, "stream": 0, "blocks": [block]}
    snapshot = {"segments": [segment], "device_traces": [trace]}
    with open(path, "wb") as file:
        pickle.dump({**snapshot, "external_annotations": annotations}, file, protocol=4)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
