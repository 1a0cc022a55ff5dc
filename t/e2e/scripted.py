"""Feeds any events to a real pipeline, through the source in t/plugins/scripted.c.

    script = Script()
    script.alloc(0x1000, 512, pool="PTA", stack=["keep train.py:8", "main app.c:3"])
    script.op_begin(name="aten.mm", category="ATEN")
    script.free(0x1000, pool="PTA")
    run = script.run(memscope, tmp_path, analyzers=["leak"], sinks=["csv"])

Every ms_kind is a method, and its keywords are the fields of ms_event, plus pid, tid, host, rank,
parent_pid, command, forked, pool, family, level, shape, dtype and format. `time` and `start` count
nanoseconds from a whole second; an event with no time comes a microsecond after the last. A frame
is "function file:line", and is Python if the file ends in .py. Stacks are innermost first.
"""

import functools
import json
import re

from harness import BUILD, INCLUDE

PLUGIN = BUILD / "t/plugins/scripted.so"

_TYPES = (INCLUDE / "memscope/types.h").read_text()
_KINDS = re.search(r"enum ms_kind \{.*?\}", _TYPES, re.S)[0]
KINDS = {name.lower(): int(number) for name, number in re.findall(r"MS_(\w+) = (\d+)", _KINDS)}
FLAGS = {n.lower(): 1 << int(bit) for n, bit in re.findall(r"MS_EVENT_(\w+) = 1 << (\d+)", _TYPES)}
_SYSTEM_POOLS = ("HAL", "HEAP", "MMAP", "HOST_PINNED")
_WITH_POOL = ("alloc", "free", "move", "oom", "pool_size")
_WITH_DEVICE = (
    "alloc access oom pool_size device_memory snapshot op_begin op_end kernel_begin kernel_end"
    " launch device_task content"
).split()
_ALIASES = {"task": "address", "duration": "size"}
_ALIASES.update(dict.fromkeys(("new_address", "free_bytes", "checksum", "status"), "value"))


def _device(text):
    kind, _, number = text.partition(":")
    return ["", "cpu", "npu", "cuda"].index(kind) << 16 | int(number or 0)


def _frame(text):
    function, file, line = re.fullmatch(r"(.*) (\S+):(\d+)", text, re.S).groups()
    flags = int(file.endswith(".py")) | 2 * ("site-packages" in file)
    frame = {"function": function, "file": file, "line": int(line), "flags": flags}
    return frame if flags & 1 else {**frame, "module": "/bin/app"}


class Script:
    def __init__(self, **defaults):
        self.defaults = {"pid": 41, "host": "n1", "command": "./app", "rank": -1, **defaults}
        self.events = []
        self.time = 0

    def __getattr__(self, kind):
        if kind not in KINDS:
            raise AttributeError(kind)
        return functools.partial(self.add, kind)

    def add(self, kind, address=0, size=0, **fields):
        event = {**self.defaults, "address": address, "size": size}
        event.update({_ALIASES.get(key, key): value for key, value in fields.items()})
        self.time = event.setdefault("time", self.time + 1000)
        event.setdefault("tid", event["pid"])
        if kind in _WITH_POOL:
            event.setdefault("level", int(event.setdefault("pool", "HAL") not in _SYSTEM_POOLS))
        event["device"] = _device(event.get("device", "npu:0" if kind in _WITH_DEVICE else ""))
        event["flags"] = sum(FLAGS[flag] for flag in event.get("flags", ()))
        event["stack"] = [_frame(frame) for frame in event.get("stack", ())]
        self.events.append({**event, "kind": KINDS[kind]})

    def pipeline(self, folder, analyzers=(), sinks=(), **keys):
        """Writes the script and a description that reads it, and returns the description."""
        file = folder / "script.jsonl"
        file.write_text("".join(json.dumps(event) + "\n" for event in self.events))
        sources = [{str(PLUGIN): {"file": str(file)}}]
        lists = {"sources": sources, "analyzers": list(analyzers), "sinks": list(sinks)}
        keys.setdefault("capture", {"events": "alloc,free,launch,access", "level": "op,kernel"})
        description = folder / "scripted.yaml"
        description.write_text(json.dumps({**lists, **keys}, ensure_ascii=False))
        return description

    def run(self, memscope, folder, analyzers=(), sinks=(), options=(), **arguments):
        description = self.pipeline(folder, analyzers, sinks)
        return memscope("-c", description, *options, "--", "true", **arguments)
