"""Prints the time to allocate and free one tensor, ten Python calls deep."""

import contextlib
import sys
import time

import torch

COUNT = 20_000


def timed(depth: int) -> int:
    if depth:
        return timed(depth - 1)
    start = time.perf_counter_ns()
    for _ in range(COUNT):
        torch.empty(256)
    return (time.perf_counter_ns() - start) // COUNT


profiling = "profiler" in sys.argv
profiler = torch.profiler.profile(profile_memory=True, with_stack=True)
with profiler if profiling else contextlib.nullcontext():
    print(f"spent_ns={min(timed(10) for _ in range(3 if profiling else 30))}")
