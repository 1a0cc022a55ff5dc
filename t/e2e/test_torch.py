"""Real PyTorch under memscope, with no change to the script."""

import json
import os
import re
import subprocess
import sys

from harness import PLUGINS, compile_library
from pythons import SCRIPTS, in_order, line_of, owners, torch_python, write_script

TRAIN = SCRIPTS / "train.py"
ACCESS = "--events=alloc,free,launch,access"
LEAK_BYTES = 2 * 10 * 8


def bare(*args, **env):
    done = subprocess.run(
        [torch_python(), "-B", *args], env={**os.environ, **env}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_no_fault(run):
    assert not re.search("stopped|cannot attach|Traceback|Warning", run.stderr), run.stderr


def test_an_unmodified_script_gets_its_leak_steps_and_owners(memscope):
    run = memscope("--", torch_python(), TRAIN)
    (leak,) = run.findings("leak")
    assert leak["details"]["bytes_per_step"] == LEAK_BYTES
    assert any(frame.endswith(line_of(TRAIN, "# the leak")) for frame in leak["stack"])
    assert line_of(TRAIN, "# the leak") in leak["message"]
    assert [process["steps"] for process in run.summary["processes"]] == [12]
    assert run.pool("TORCH", device="cpu")["unmatched_frees"] == 0
    facts = json.loads(run.stdout)
    for role in "weight", "gradient", "optimizer_state":
        assert owners(run)[f"TORCH@model@{role}"]["bytes"] == facts[role]
    assert_no_fault(run)


def test_a_bounded_history_with_workers_and_accesses_is_clean_and_unchanged(memscope):
    job = TRAIN, "--bounded", "--workers"
    run = memscope(ACCESS, "--", torch_python(), *job)
    assert run.stdout == bare(*job)
    assert not run.growing()
    trainer = run.summary["processes"][0]["pid"]
    assert all(
        "inside_operator" in f["details"] for f in run.findings("unused_allocation", pid=trainer)
    )
    assert sorted(process["steps"] for process in run.summary["processes"]) == [0, 0, 12]
    assert_no_fault(run)


def test_torchrun_is_unchanged_and_pins_a_leak_to_its_rank(memscope, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    launch += "--nproc-per-node=4", TRAIN
    run = memscope("--", torch_python(), *launch)
    ranks = {p["rank"]: p for p in run.summary["processes"] if p["steps"] == 12}
    assert sorted(ranks) == [0, 1, 2, 3]
    digests = [re.findall("[0-9a-f]{64}", text) for text in (run.stdout, bare(*launch))]
    assert len(digests[0]) == 4 and digests[0] == digests[1]
    (leak,) = run.findings("leak")
    assert (leak["pid"], leak["details"]["bytes_per_step"]) == (ranks[2]["pid"], LEAK_BYTES)
    assert_no_fault(run)


def test_a_serving_loop_without_steps(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import copy, time, torch
        model = copy.deepcopy(torch.nn.Linear(256, 256).half()).float()
        cache = []
        with torch.inference_mode():
            for _ in range(400):
                cache.append(model(torch.randn(8, 256)))  # the leak
                time.sleep(0.005)
        """,
    )
    run = memscope("--", torch_python(), script)
    (leak,) = run.growing()
    assert line_of(script, "# the leak") in leak["message"]
    assert run.summary["processes"][0]["steps"] == 0
    assert owners(run)["TORCH@model@weight"]["bytes"] == 257 * 256 * 4
    assert owners(run)["TORCH@forward@activation"]["bytes"] == 400 * 8 * 256 * 4


def test_each_byte_counts_once_and_failures_are_seen(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import os, torch
        with torch.profiler.profile(profile_memory=True) as profile:
            torch.empty(1 << 28, dtype=torch.uint8)
        assert any(event.cpu_memory_usage == 1 << 28 for event in profile.events())
        shared = torch.UntypedStorage._new_shared(8192)
        torch.UntypedStorage._new_shared(4096)
        try:
            torch.empty(1 << 60, dtype=torch.uint8)  # too much
        except RuntimeError:
            after = bytearray(3 << 26)
        os._exit(0)
        """,
    )
    run = memscope("-c", "heap", "--call-stack=python", "--", torch_python(), script)
    pool = run.pool("TORCH")
    assert (pool["peak_bytes"], pool["live_bytes"], pool["unmatched_frees"]) == (1 << 28, 8192, 0)
    assert 3 << 26 < run.pool("HEAP", pid=pool["pid"])["peak_bytes"] < (1 << 28) + (1 << 26)
    (oom,) = run.findings("oom")
    assert (oom["pool"], oom["details"]["request_bytes"]) == ("TORCH", 1 << 60)
    assert any(frame.endswith(line_of(script, "# too much")) for frame in oom["stack"])


def test_reports_of_the_cuda_allocator(memscope, tmp_path):
    """With no GPU, the calls that the caching allocator makes are made by hand."""
    script = write_script(
        tmp_path,
        """
        import ctypes, os, sys
        ctypes.CDLL(sys.argv[1])
        symbols = ctypes.CDLL(None)
        usage = symbols._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
        failure = symbols._ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE
        cuda_1, npu_0 = 1 | 1 << 8, 20
        usage.argtypes = [ctypes.c_int64] * 5
        usage(0x10000, 512, 512, 2 << 20, cuda_1)
        usage(0x20000, 1024, 1536, 4 << 20, cuda_1)
        usage(0x10000, -512, 1024, 4 << 20, cuda_1)
        usage(0x30000, 512, 512, 2 << 20, npu_0)
        failure(1 << 30, 1024, 4 << 20, cuda_1)
        """,
    )
    run = memscope("--", torch_python(), script, torch_python().parents[1] / "lib/libc10.so")
    pool = run.pool("TORCH")
    assert (pool["device"], pool["peak_bytes"], pool["live_bytes"]) == ("cuda:1", 1536, 1024)
    assert pool["peak_reserved_bytes"] == 4 << 20
    (oom,) = run.findings("oom", device="cuda:1")
    assert oom["details"]["request_bytes"] == 1 << 30


def accesses_by_case(rows):
    cases, current = {}, []
    for row in in_order(rows, "MSTX", "ACCESS"):
        if row["Event"] == "MSTX":
            current = cases.setdefault(row["Name"], [])
        else:
            size, dtype, shape = re.search(
                r"size:(\d+).*dtype:torch.(\w+).*shape:\D*([\d, ]*)", row["Attr"]
            ).groups()
            current.append(f"{row['Name']} {row['Event Type']} {size} {dtype} {shape}")
    return cases


def test_accesses_of_operators(memscope):
    run = memscope(ACCESS, "--format=csv", "--", torch_python(), SCRIPTS / "operators.py")
    assert_no_fault(run)
    cases = accesses_by_case(run.rows)
    plain = ["aten.abs.default READ 24 float32 2,3", "aten.abs.default WRITE 24 float32 2,3"]
    assert cases["composite"] == [
        "aten.mm.default READ 24 float32 2,3",
        "aten.mm.default READ 48 float32 3,4",
        "aten.mm.default WRITE 32 float32 2,4",
    ]
    assert cases["views"] == cases["no memory"] == []
    assert [access.split()[2] for access in cases["in place"]] == ["12", "12"]
    assert cases["out"] == [line.replace("abs.default", "neg.out") for line in plain]
    assert cases["overwrite"] == [
        "aten.copy_.default WRITE 24 float32 2,3",
        "aten.copy_.default READ 3 int8 2,3",
    ]
    assert [access.split()[2] for access in cases["list"]] == ["24", "12", "36"]
    assert cases["deep"][0] == "aten.abs.default READ 256 bfloat16 2,2,2,2,2,2,2"
    assert len(cases["parallel"]) == 2
    assert cases["wrapper"] == plain * 2
    assert cases["thread"] == cases["failure"][2:] == plain
    kinds = [row["Event Type"] for row in run.rows if row["Event"] == "OP_LAUNCH"]
    assert kinds.count("ATEN_START") == kinds.count("ATEN_END") > 0


def test_torch_compile_builds_the_same_graphs_and_results(memscope):
    job = SCRIPTS / "compiled.py", "aot_eager"
    run = memscope(ACCESS, "--", torch_python(), *job)
    assert run.stdout == bare(*job, PYTHONPATH=str(PLUGINS / "python"))
    assert run.summary["processes"][0]["steps"] == 3
    assert_no_fault(run)


def test_own_steps_labels_and_a_fault_of_ours(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import memscope, torch

        class Hostile(dict):
            def values(self):
                raise KeyError("no state for you")

        memscope.config(level="op", analysis="decompose", data_format="csv")
        weight = torch.nn.Parameter(torch.ones(1000))
        optimizer = torch.optim.SGD([weight])
        memscope.start()
        with memscope.describe.describer(owner="cache"):
            cache = torch.ones(2000)
        table = torch.ones(3000)
        memscope.describe.describer(table[5:], owner="table")
        for step in range(5):
            for _ in range(1 + (step > 1)):
                weight.sum().backward()
                optimizer.step()
            memscope.step()
            optimizer.state = Hostile()
        memscope.take_snapshot(name="done")
        """,
    )
    run = memscope("--", torch_python(), script)
    assert run.summary["processes"][0]["steps"] == 5
    held = {owner.rpartition("@")[2]: finding["bytes"] for owner, finding in owners(run).items()}
    assert (held["cache"], held["table"], held["gradient"]) == (8000, 12000, 4000)
    assert run.stderr.count("no state for you") == 1
    events = {row["Event"] for row in run.rows}
    assert "OP_LAUNCH" in events and "ACCESS" not in events
    (snapshot,) = in_order(run.rows, "SNAPSHOT")
    assert snapshot["Name"] == "done" and "allocated:28000" in snapshot["Attr"]


def test_pytorch_under_another_name_still_runs(memscope, tmp_path):
    source = tmp_path / "c10.cc"
    source.write_text(
        "#include <cstdlib>\n"
        "namespace c10 { void *alloc_cpu(size_t n) { return malloc(n); } }\n"
        'extern "C" bool work() { return c10::alloc_cpu(1234); }\n'
    )
    library = compile_library(tmp_path / "libc10-5f3a.so", source, compiler="c++")
    call = f"import ctypes; assert ctypes.CDLL('{library}').work()"
    assert memscope("--", sys.executable, "-c", call).pool("TORCH")["live_bytes"] == 1234


def test_stages_with_their_own_optimizers_and_a_nested_step(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import torch

        class Outer(torch.optim.SGD):
            def step(self):
                super().step()

        weights = [torch.nn.Parameter(torch.ones(3)) for _ in range(2)]
        for kind, weight in zip([torch.optim.SGD, Outer], weights):
            optimizer = kind([weight])
            for _ in range(4):
                optimizer.step()
        """,
    )
    assert memscope("--", torch_python(), script).summary["processes"][0]["steps"] == 8


def test_workers_of_mp_spawn_take_the_rank_of_their_process_group(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import os, torch

        def work(rank, store):
            torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
            torch.distributed.barrier()
            torch.distributed.destroy_process_group()
            print(f"{os.getpid()} {rank}\\n", end="", flush=True)

        if __name__ == "__main__":
            store = f"file://{os.getcwd()}/store"
            torch.multiprocessing.start_processes(work, (store,), 2, start_method="fork")
        """,
    )
    env = {"GLOO_SOCKET_IFNAME": "lo", "SLURM_PROCID": 7}
    run = memscope("--", torch_python(), script, env=env)
    printed = dict(map(int, line.split()) for line in run.stdout.splitlines())
    assert sorted(printed.values()) == [0, 1]
    ranks = {process["pid"]: process["rank"] for process in run.summary["processes"]}
    assert {pid: ranks[pid] for pid in printed} == printed
    assert_no_fault(run)


def test_a_leak_of_shared_memory_says_so(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import memscope, torch
        shared, private = [], []
        for _ in range(10):
            shared.append(torch.ones(1 << 18).share_memory_())
            private.append(shared[-1].clone())
            memscope.step()
        """,
    )
    run = memscope("--set=leak.holders=false", "--", torch_python(), script)
    leaks = {leak["lead"].split("(")[-1]: leak for leak in run.findings("leak")}
    assert {line: leak["details"].get("mapped_file") for line, leak in leaks.items()} == {
        line_of(script, "shared.append"): 1,
        line_of(script, "private.append"): None,
    }
    assert "file descriptor" in leaks[line_of(script, "shared.append")]["message"]
