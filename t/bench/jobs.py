"""What real jobs pay, as a share of their own time."""

from __future__ import annotations

import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from cases import HERE, MANY, NO_STACKS, case, load, torch_python, traced
from measure import REPEATS, Command, duration, in_turn, show, tool
from turns import take_turns

ACCESSES = ["--events", "alloc,free,launch,access"]


def compare_steps(
    job: Command, others: Mapping[str, Command], names: Sequence[str], rounds: int
) -> None:
    """The median of the ratios of turns that followed each other."""
    for name, (bare, *rest) in take_turns([job, *others.values()], names, rounds * REPEATS):
        show(f"{name}, bare", duration(statistics.median(turn.wall for turn in bare)))
        for label, turns in zip(others, rest):
            wall = statistics.median(a.wall / b.wall for a, b in zip(turns, bare))
            cpu = statistics.median(a.cpu / b.cpu for a, b in zip(turns, bare))
            show(f"  {label}", f"{wall - 1:+7.1%} wall {cpu - 1:+7.1%} CPU of the program")


def small_models(*names: str) -> Command:
    """The job that trains them. It is empty if PyTorch is missing."""
    python = torch_python()
    return [python, HERE / "small_models.py", *names] if python else []


def default_and_accesses(names: Sequence[str], rounds: int) -> None:
    if job := small_models(*names):
        others = {"default pipeline": traced([], job), "with accesses": traced(ACCESSES, job)}
        compare_steps(job, others, names, rounds)


@case
def llama() -> None:
    """a training step of a Llama so small that the host's work is all of its time"""
    default_and_accesses(["llama"], 20)


@case
def llama_floor() -> None:
    """that Llama step with only the torch source: no stacks, analyzers or sinks"""
    if not (job := small_models("llama")):
        return
    with tempfile.TemporaryDirectory() as folder:
        description = Path(folder, "torch.yaml")
        description.write_text("sources: [torch]\nanalyzers: []\nsinks: []\n")
        least = ["-c", description, *NO_STACKS]
        closed = [*least, *ACCESSES, "--collect-mode", "deferred"]
        others = {"tensors": traced(least, job), "operators, window closed": traced(closed, job)}
        compare_steps(job, others, ["llama"], 20)


@case
def models() -> None:
    """the same for other small models"""
    default_and_accesses(["encoder", "convnet", "recurrent"], 10)


@case
def llama_heap() -> None:
    """that Llama step with every malloc traced, beside the peers"""
    if not (job := small_models("llama")):
        return
    others = {"-c heap": traced(["-c", "heap"], job)}
    if heaptrack := tool("heaptrack"):
        others["heaptrack"] = [heaptrack, *job]
    if memray := tool("memray"):
        # memray's own Python lacks PyTorch, so it lends its packages. The versions must agree.
        packages = next(Path(memray).parents[1].glob("lib/python*/site-packages"))
        command = [job[0], "-m", "memray", "run", "--native", "-o", "out.bin", *job[1:]]
        others["memray --native"] = ["env", f"PYTHONPATH={packages}", *command]
    compare_steps(job, others, ["llama"], 4)


@case
def sampling() -> None:
    """the default pipeline, which samples the heap, on jobs that do little but allocate"""
    loop = load("heap", MANY, depth=3)
    runs = in_turn([loop, traced([], loop)], repeats=5 * REPEATS)
    added = statistics.median(ours.reported - bare.reported for bare, ours in zip(*runs))
    show("a call of malloc or free", f"{added / MANY * 1e9:.2f} ns more")
    job = [torch_python() or sys.executable, HERE / "parse_library.py", "turns"]
    compare_steps(job, {"default pipeline": traced([], job)}, ["Python parsing"], 20)


@case
def import_torch() -> None:
    """importing PyTorch and making a model, until all outputs are complete"""
    for name, repeats in (("encoder", 2 * REPEATS), ("llama", REPEATS)):
        if not (job := small_models(name)):
            return
        bare, ours = in_turn([job, traced([], job)], repeats=repeats)
        wall = statistics.median(a.wall / b.wall for a, b in zip(ours, bare))
        cpu = statistics.median(a.cpu / b.cpu for a, b in zip(ours, bare))
        show(f"{name}, bare", duration(statistics.median(cost.wall for cost in bare)))
        show("  default pipeline", f"{wall - 1:+7.1%} wall {cpu - 1:+7.1%} CPU with the collector")
