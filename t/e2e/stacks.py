"""Runs a program under the heap source, and reads the stacks of its marked allocations."""

import json
from collections import defaultdict, namedtuple

from harness import SOURCE, compile_library, run_memscope

PROGRAMS = SOURCE / "t/programs/stacks"
PYTHON, LIBRARY = 1, 2

Frame = namedtuple("Frame", "function file module line flags")


class Stacks:
    def __init__(self, folder, *command, call_stack="c:64,python:64", env=None):
        sink = compile_library(folder / "stacks.so", PROGRAMS / "sink.c")
        pipeline = {"sources": ["heap"], "analyzers": [], "sinks": [str(sink)]}
        (folder / "stacks.yaml").write_text(json.dumps(pipeline))
        options = ["-c", "./stacks.yaml", "--call-stack", call_stack]
        self.run = run_memscope(folder, *options, "--", *command, env=env)
        self.marked = defaultdict(list)
        self.notices = defaultdict(list)
        for line in self.run.file("stacks.tsv").read_text(encoding="utf-8").splitlines():
            kind, *fields = line.split("\t")
            if kind == "notice":
                self.notices[fields[0]].append(fields[1])
            elif kind == "stack":
                frames = []
                self.marked[int(fields[0])].append(frames)
            else:
                frames.append(Frame(*fields[:3], *map(int, fields[3:])))

    def __getitem__(self, number):
        (frames,) = self.marked[number]
        return frames


def functions(frames):
    return [frame.function for frame in frames]


def place(name, comment):
    """The file and line in a test program that carry the comment."""
    lines = (PROGRAMS / name).read_text().splitlines()
    (line,) = [number for number, text in enumerate(lines, 1) if f"/* {comment} */" in text]
    return str(PROGRAMS / name), line
