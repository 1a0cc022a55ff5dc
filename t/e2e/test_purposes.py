"""Lines inside libraries, and owners by purpose, as they are read off the stacks."""

import re

import pytest
from pythons import owners, torch_python, write_script
from scripted import Script
from workload import MIB, Workload

LIB = "/env/lib/python3.12/site-packages"
LAYER = [
    f"forward {LIB}/torch/nn/modules/linear.py:134",
    f"_call_impl {LIB}/torch/nn/modules/module.py:1790",
]
SPAWNED = [f"spawn_main {LIB}/../multiprocessing/spawn.py:122", "<module> <string>:1"]
COMMAND = [f"main {LIB}/vllm/cli.py:3", "<module> /usr/local/bin/vllm:8"]


def as_python(script):
    for event in script.events:
        for frame in event["stack"]:
            frame.pop("module", None)
            frame["flags"] |= 1
    return script


def lines(memscope, tmp_path, *blocks):
    script = Script()
    for number, (size, stack) in enumerate(blocks, 1):
        script.alloc(number << 20, size, pool="PTA", stack=stack)
    peak = as_python(script).run(memscope, tmp_path).summary["report"]["peaks"][0]
    return {site["site"]: site["bytes"] for site in peak["sites"]}


def test_a_line_that_holds_most_is_split_by_library_code_and_phase(memscope, tmp_path):
    model = [*LAYER, f"forward {LIB}/transformers/llama.py:50"]
    loop = f"evaluation_loop {LIB}/transformers/trainer.py:9"
    assert lines(
        memscope,
        tmp_path,
        (500, [*model, loop, "main job.py:16"]),
        (300, [*model, "main job.py:16"]),
        (60, [f"small {LIB}/transformers/trainer.py:2", "main job.py:16"]),
        (20, [*LAYER, "main job.py:16"]),
        (120, [*model, "main job.py:5"]),
    ) == {
        "forward (llama.py:50) in evaluation via main (job.py:16)": 500,
        "forward (llama.py:50) in the forward pass via main (job.py:16)": 300,
        "main (job.py:5)": 120,
        "main (job.py:16)": 80,
    }


@pytest.mark.parametrize("start", [SPAWNED, COMMAND])
def test_a_job_with_no_code_of_the_users(memscope, tmp_path, start):
    profile = f"profile_run {LIB}/vllm/v1/worker/runner.py:4"
    assert lines(
        memscope,
        tmp_path,
        (400, [f"create_weights {LIB}/vllm/linear.py:7", *start]),
        (300, [*LAYER, f"forward {LIB}/vllm/qwen.py:8", profile, *start]),
        (200, ["call /tmp/torchinductor_me/ab/cab.py:5", f"run {LIB}/vllm/piece.py:2", *start]),
        (100, ["guard <string>:1", f"build {LIB}/vllm/guards.py:6", *start]),
    ) == {
        "create_weights (linear.py:7)": 400,
        "forward (qwen.py:8) in profiling": 300,
        "run (piece.py:2)": 200,
        "build (guards.py:6)": 100,
    }


def test_generated_code_is_named_by_its_caller_but_a_command_by_itself(memscope, tmp_path):
    dynamo = f"build {LIB}/torch/_dynamo/guards.py:6"
    assert lines(
        memscope,
        tmp_path,
        (300, ["<module> <string>:1", dynamo, "serve job.py:3"]),
        (300, ["call /tmp/torchinductor_me/ab/cab.py:5", "score job.py:9"]),
        (200, ["forward <string>:4", *LAYER, "<module> <string>:7"]),
    ) == {"serve (job.py:3)": 300, "score (job.py:9)": 300, "forward (<string>:4)": 200}


def shares(run):
    return {owner: finding["bytes"] for owner, finding in owners(run).items() if finding["bytes"]}


def test_the_budget_of_a_server(memscope, tmp_path):
    def under(function):
        return [f"{function} {LIB}/vllm_ascend/worker/model_runner_v1.py:1"]

    def tensor(size, function):
        segment = work.new(size * MIB, pool="HAL", stack=under(function))
        return work.new(size * MIB, at=segment, stack=under(function))

    work = Workload()
    work.new(20 * MIB, pool="HAL", labels={"module": "HCCL"})
    tensor(300, "load_model")
    work.drop(tensor(80, "profile_run"))
    tensor(500, "_allocate_kv_cache_tensors")
    work.drop(tensor(40, "capture_model"))
    work.device_memory(size=1000 * MIB, free_bytes=50 * MIB)
    run = work.run(memscope, tmp_path, ["decompose"])
    (budget,) = run.findings("budget")
    assert {key[:-6]: size // MIB for key, size in budget["details"].items()} == {
        "weight": 300,
        "kv_cache": 500,
        "graph": 40,
        "communication": 20,
        "activation": 80,
        "other": 10,
        "left": 50,
    }
    assert re.search("^Budget +On npu:0: weights 300 MiB, KV cache 500 MiB", run.stderr, re.M)


@pytest.mark.parametrize(("role", "budgets"), [("weight", 1), ("optimizer_state", 0)])
def test_a_job_that_trains_has_no_serving_budget(memscope, tmp_path, role, budgets):
    work = Workload()
    work.new(
        MIB, stack=[f"_allocate_kv_cache_tensors {LIB}/vllm_ascend/worker/model_runner_v1.py:1"]
    )
    work.new(MIB, labels={"role": role})
    assert len(work.run(memscope, tmp_path, ["decompose"]).findings("budget")) == budgets


def test_patterns_of_the_users_own(memscope, tmp_path):
    work = Workload()
    work.new(3 * MIB, stack=[*LAYER, "add_episode /src/rl/replay.py:4"])
    work.new(2 * MIB, stack=[*LAYER, "add_episode /src/rl/no_replay.py:4"])
    run = work.run(memscope, tmp_path, [{"decompose": {"purposes": ["buffer=replay.py:add_*"]}}])
    assert shares(run) == {"PTA@buffer": 3 * MIB, "PTA@forward@activation": 2 * MIB}
    run = memscope("--set", "decompose.purposes=buffer", "--", "true", status=125)
    assert "'buffer' is not OWNER=FILE:FUNCTION" in run.stderr


def test_buckets_batches_and_the_forward_pass_of_a_closure(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256, bias=False))
        optimizer, kept = torch.optim.SGD(model.parameters()), []
        for batch in torch.utils.data.DataLoader(torch.ones(48, 256), 16):
            def closure():
                kept.extend([batch, model(batch)])
                kept[-1].sum().backward()
            optimizer.step(closure)
        """,
    )
    run = memscope("--", torch_python(), script, env={"GLOO_SOCKET_IFNAME": "lo"})
    most = shares(run)
    assert most["TORCH@communication@buckets"] == 256 * 256 * 4
    assert most["TORCH@data_loading"] == most["TORCH@forward@activation"] == 48 * 256 * 4
    assert most.get("TORCH@optimizer", 0) <= 8  # the loss and its gradient


def test_scopes_follow_asyncio_tasks(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import asyncio, memscope
        from memscope.describe import describer
        kept = []
        async def allocate(mib):
            await asyncio.sleep(0.01)
            kept.append(bytearray(mib << 20))
        async def request(name, mib):
            with describer(owner=name):
                await allocate(mib)
        async def main():
            decorated = describer(owner="decorated")(allocate)
            await asyncio.gather(request("big", 16), request("small", 1), decorated(4), allocate(2))
        with describer(owner="job"):
            asyncio.run(main())
        """,
    )
    run = memscope("-c", "heap", "--analysis=decompose", "--", torch_python(), script)
    assert {owner: size // MIB for owner, size in shares(run).items() if "@job@" in owner} == {
        "HEAP@job@big": 16,
        "HEAP@job@decorated": 4,
        "HEAP@job@small": 1,
    }
