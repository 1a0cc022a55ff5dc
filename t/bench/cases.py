"""What the benchmark measures. A peer that is slow gets fewer events of the same load."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from ctypes.util import find_library
from pathlib import Path

from measure import BUILD, Command, Cost, duration, measure, run_in, show, show_added, tool

HERE = Path(__file__).resolve().parent
MEMSCOPE = BUILD / "bin/memscope"
OPTIONAL = Path(os.environ.get("MEMSCOPE_OPTIONAL", "/opt/memscope-ci"))
NO_STACKS = ["--call-stack", "none"]
NOTHING = Cost(0, 0, 0, 0, 0, 0)
MANY = 20_000_000

CASES: dict[str, Callable[[], None]] = {}


def case(function: Callable[[], None]) -> Callable[[], None]:
    CASES[function.__name__] = function
    return function


def load(kind: str, events: int, **shape: int) -> Command:
    return [
        BUILD / "t/bench/load",
        kind,
        *(f"{k}={v}" for k, v in dict(shape, events=events).items()),
    ]


def traced(options: Command, program: Command) -> Command:
    return [MEMSCOPE, *options, "--", *program]


def per_event(
    label: str, tracer: Command, kind: str, events: int, ours: float = 0, **shape: int
) -> float:
    program = load(kind, events, **shape)
    return show_added(label, measure([*tracer, *program]), measure(program), events, ours)


@case
def probe() -> None:
    """what an event costs the program's own thread, without stacks"""
    lightest = [*NO_STACKS, "--analysis", "none"]
    for kind, options in (("device", lightest), ("heap", ["-c", "heap", *lightest])):
        for threads in (1, 2):
            program = load(kind, MANY, threads=threads)
            added = measure(traced(options, program)).reported - measure(program).reported
            show(f"{kind}, {threads} thread(s)", duration(added / MANY))


@case
def unwinder() -> None:
    """processor time for one native stack, beside libunwind's fastest mode"""
    if not find_library("unwind"):
        show("libunwind", "missing")
        return
    for depth in (8, 32, 128):
        stacks = 20_000_000 // depth
        bare, ours, theirs = (
            measure([BUILD / "t/bench/unwind", name, depth, stacks]).reported / stacks
            for name in ("none", "memscope", "libunwind")
        )
        ours, theirs = ours - bare, theirs - bare
        peer = f"libunwind {duration(theirs)}, {theirs / ours:.1f} times memscope's"
        show(f"{depth} frames", f"{duration(ours):>9}  {peer}")


@case
def encoder() -> None:
    """processor time to encode the columns of a million events, beside protobuf-c"""
    with tempfile.TemporaryDirectory() as folder:
        run_in(folder, traced([], load("device", 2_000_000)))
        run_in(folder, ["zstd", "-d", "memscope-out/latest/trace.pb.zst", "-o", "trace.pb"])
        ours, theirs = (
            measure([BUILD / "t/bench/encode", name, Path(folder, "trace.pb")]).reported
            for name in ("memscope", "protobuf-c")
        )
    peer = f"protobuf-c {duration(theirs)}, {theirs / ours:.1f} times memscope's"
    show("the standard load", f"{duration(ours):>9}  {peer}")


@case
def calls() -> None:
    """what other events cost the program's processor time, on the simulated stack"""
    script = BUILD / "t/programs/acl_script"
    model = [BUILD / "t/programs/atb_model", BUILD / "t/sim/atb_abi1/libatb.so", "local"]
    options = [*NO_STACKS, "--events", "alloc,free,launch,access", "--level", "op,kernel"]
    programs: dict[str, Command] = {
        "a kernel launch": [script, "repeat 3000000; launch MatMul; end"],
        "the access of a fill": [script, "malloc a 64; repeat 3000000; fill a; end"],
        "a block of a pool, through mstx": [
            script,
            "repeat 2000000; pool_malloc a 1K; pool_free a; end",
        ],
        "an ATB operator, kernel or tensor": [*model, "rounds=30000"],
    }
    for label, program in programs.items():
        timed = [sys.executable, HERE / "spent.py", *program]
        cost = measure(traced(options, timed))
        show(label, duration((cost.reported - measure(timed).reported) / cost.events))
    for call in ("step", "RecordFunction", "describer"):
        cost = measure(traced([], [sys.executable, HERE / "python_calls.py", call]))
        show(f"memscope.{call} in Python", duration(cost.reported))


def beside_msmemscope(
    label: str, options: Command, events: int, peer_options: Command, peer_events: int
) -> None:
    for threads in (1, 2):
        name = f"{label}, {threads} thread(s)"
        ours = per_event(name, traced(options, []), "device", events, threads=threads)
        if peer := tool("msmemscope"):
            tracer = [peer, "--events=alloc,free", *peer_options, "-o", "out", "--"]
            per_event("  msMemScope", tracer, "device", peer_events, ours, threads=threads)


@case
def device() -> None:
    """device events with the default analyzers, for each event"""
    beside_msmemscope("protobuf", NO_STACKS, MANY, [], 1_000_000)
    database = [*NO_STACKS, "--format", "db"]
    beside_msmemscope("SQLite", database, 2_000_000, ["--format=db"], 100_000)
    beside_msmemscope("native stacks, protobuf", [], MANY, ["--call-stack=c:64"], 100_000)


@case
def csv() -> None:
    """the same, written to CSV as well"""
    beside_msmemscope("CSV", [*NO_STACKS, "--format", "csv"], 5_000_000, [], 1_000_000)


@case
def heap() -> None:
    """malloc and free with native stacks, for each event"""
    peer = tool("heaptrack")
    for threads in (1, 2):
        name = f"{threads} thread(s)"
        ours = per_event(name, traced(["-c", "heap"], []), "heap", MANY, threads=threads)
        if peer:
            per_event("  heaptrack", [peer], "heap", MANY, ours, threads=threads)


def parsing() -> tuple[Command, dict[str, str], str | None]:
    """The job, its environment, and memray, whose own Python runs the job if it is there."""
    memray = tool("memray")
    python = Path(memray).with_name("python3") if memray else Path(sys.executable)
    return [python, HERE / "parse_library.py"], {"PYTHONMALLOC": "malloc"}, memray


@case
def python() -> None:
    """Python parsing its standard library, with PYTHONMALLOC=malloc"""
    job, env, memray = parsing()
    heaptrack = tool("heaptrack")
    bare = measure(job, env)
    show("bare", duration(bare.wall))
    for stacks, peer, command in (
        ("c", heaptrack, [heaptrack, *job]),
        ("python", memray, [memray, "run", "-o", "out.bin", job[1]]),
        ("c,python", memray, [memray, "run", "--native", "-o", "out.bin", job[1]]),
    ):
        cost = measure(traced(["-c", "heap", "--call-stack", stacks], job), env)
        ours = show_added(f"stacks {stacks}, {cost.events / 1e6:.0f} M events", cost, bare)
        if peer:
            show_added(f"  {Path(peer).name}", measure(command, env, 3), bare, ours=ours)


@case
def report() -> None:
    """from the recording of that Python job to a report"""
    job, env, memray = parsing()
    heaptrack, printer = tool("heaptrack"), tool("heaptrack_print")
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.yaml")
        page.write_text("sinks: [html]\n")

        def replay(stacks: str) -> float:
            run_in(folder, traced(["-c", "heap", "--call-stack", stacks], job), env)
            command = [MEMSCOPE, "replay", "-c", page, f"{folder}/memscope-out/latest"]
            return show_added(f"stacks {stacks}", measure(command), NOTHING)

        ours = replay("c")
        if heaptrack and printer:
            run_in(folder, [heaptrack, "-o", "peer", *job], env)
            (recording,) = Path(folder).glob("peer.*")
            show_added("  heaptrack_print", measure([printer, recording]), NOTHING, ours=ours)
        ours = replay("python")
        if memray:
            run_in(folder, [memray, "run", "-o", "memray.bin", job[1]], env)
            command = [memray, "flamegraph", "-o", "out.html", f"{folder}/memray.bin"]
            show_added("  memray flamegraph", measure(command, repeats=3), NOTHING, ours=ours)


def torch_python() -> str | None:
    os.environ.setdefault("TORCH_PYTHON", str(OPTIONAL / "torch/bin/python"))
    return tool("torch_python")


@case
def tensor() -> None:
    """a CPU tensor allocated and freed, as the program times it"""
    interpreter = torch_python()
    if not interpreter:
        return
    job = [interpreter, HERE / "tensors.py"]
    bare = measure(job).reported
    show("bare", duration(bare))
    for label, command in (
        ("Python stacks", traced(["--call-stack", "python"], job)),
        ("Python and native stacks", traced([], job)),
        ("  torch.profiler, memory and stacks", [*job, "profiler"]),
    ):
        show(label, f"{duration(measure(command).reported - bare)} more")


@case
def startup() -> None:
    """start-up and finish on `true`"""
    bare = measure(["true"], repeats=51)
    ours = show_added("default pipeline", measure(traced([], ["true"]), repeats=51), bare)
    for name, options in (("msmemscope", ["-o", "out", "--"]), ("heaptrack", [])):
        if peer := tool(name):
            show_added(
                f"  {name}", measure([peer, *options, "/bin/true"], repeats=11), bare, ours=ours
            )
    idle = measure(traced([], ["sleep", "5"]), repeats=1).cpu - measure(traced([], ["true"])).cpu
    show("an idle program", f"{duration(idle / 5)} of CPU a second")


@case
def size() -> None:
    """bytes written for each event, with stacks"""
    job, env, _ = parsing()
    peer = tool("heaptrack")
    for label, program in (("standard load", load("heap", MANY)), ("Python job", job)):
        cost = measure(traced(["-c", "heap", "--format", "protobuf"], program), env, 1)
        show(label, f"{cost.written / cost.events:.2f}")
        if peer:
            show("  heaptrack", f"{measure([peer, *program], env, 1).written / cost.events:.2f}")


@case
def memory() -> None:
    """the collector's peak resident set"""
    for events in (MANY, 10 * MANY):
        base = measure(traced([], load("device", events)), repeats=1).resident
        show(f"{events / 1e6:.0f} M events", f"{base / 2**20:.1f} MiB")
    for live in (1_000_000, 10_000_000):
        cost = measure(traced([], load("device", 2 * live, live=live)), repeats=1)
        show(
            f"{live / 1e6:.0f} M live blocks", f"{(cost.resident - base) / live:.0f} bytes a block"
        )


@case
def wide() -> None:
    """the default pipeline on large shapes, for each device event"""
    shapes: dict[str, dict[str, int]] = {
        "10 M live blocks": {"live": 10_000_000},
        "1 M distinct stacks": {"path_bits": 20, "depth": 24},
        "stacks 200 deep": {"depth": 200},
        "64 processes": {"processes": 64},
        "512 threads": {"threads": 512},
    }
    for label, shape in shapes.items():
        per_event(label, traced(["--call-stack", "c:256"], []), "device", MANY, 0, **shape)
    accesses = traced(["--events", "alloc,free,access"], [])
    for live in (1000, 1_000_000):
        label = f"accesses inside {live:,} live blocks"
        per_event(label, accesses, "device", 10_000_000, live=live, accessing=1)


@case
def plugins() -> None:
    """each part on a replay of the standard load, for each event, beyond the replay itself"""
    events = 4_000_000
    with tempfile.TemporaryDirectory() as folder:
        run_in(folder, traced([*NO_STACKS], load("device", events)))
        recording = f"{folder}/memscope-out/latest"

        def replay(analyzers: str, sinks: str) -> Cost:
            Path(folder, "p.yaml").write_text(f"analyzers: [{analyzers}]\nsinks: [{sinks}]\n")
            return measure([MEMSCOPE, "replay", "-c", f"{folder}/p.yaml", recording])

        bare = replay("", "")
        show_added("replay, with the block table", bare, NOTHING, events)
        analyzers = ["leak", "decompose", "inefficiency", "oom", "cache", "allocator"]
        for name in analyzers:
            show_added(name, replay(name, ""), bare, events)
        show_added("those together", replay(", ".join(analyzers), ""), bare, events)
        for name in "protobuf html chrome_json csv sqlite snapshot pprof prometheus".split():
            show_added(name, replay("", name), bare, events)
        compared = measure([MEMSCOPE, "compare", recording, recording])
        show_added("compare, in all", compared, NOTHING, 2 * events)


@case
def snapshot() -> None:
    """the full report of a PyTorch snapshot of 1 GB, beside only unpickling it; needs 9 GB"""
    unpickle = "import os, pickle, sys; s = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)"
    for events, depth in ((7_600_000, 50), (16_500_000, 6)):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "snapshot.pickle")
            run_in(folder, [sys.executable, HERE / "make_snapshot.py", file, events, depth])
            shape = f"{file.stat().st_size / 1e9:.2f} GB, {events / 1e6} M events, {depth} frames"
            for label, command in (
                (shape, [MEMSCOPE, "replay", file]),
                ("  pickle.load", [sys.executable, "-c", unpickle, file]),
            ):
                cost = measure(command, repeats=1)
                show(
                    label,
                    f"{duration(cost.wall):>9} wall {duration(cost.cpu):>9} CPU"
                    f" {cost.resident / 2**20:6.0f} MiB",
                )
