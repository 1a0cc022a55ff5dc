"""The size, shortfall, cause and advice of a failed request, as pools and frameworks report it."""

import pytest
from jobs import texts
from npu import run_on_npu
from pythons import write_script
from workload import MIB, Workload, function_of

GIB = 1024 * MIB
PIECE = {"module": "APP", "alloc_type": "create"}
ASKING = ["logits train.py:40", "main train.py:1"]


@pytest.fixture
def analyze(memscope, tmp_path):
    return lambda work: work.run(memscope, tmp_path, ["leak", "decompose", "oom", "cache"])


def segment(work, size, site=None, **fields):
    return work.new(size, site, pool="HAL", labels={"module": "APP"}, **fields)


def tensor(work, size, site, **fields):
    return work.new(size, site, at=segment(work, size, site), **fields)


def refuse(work, size, free, **fields):
    work.device_memory(size=GIB, free_bytes=free)
    work.oom(size=size, **{"stack": ASKING, "name": "aclrtMalloc", **fields})


def figures(oom, *names):
    return [oom["details"][name] for name in ("cause", *names)]


def expandable_job():
    """600 MiB are live on a device of 1 GiB, and a request runs out after 21 more pieces."""
    work = Workload()
    base = 1 << 40
    for piece in range(30):
        work.new(20 * MIB, "weights", at=base + piece * 20 * MIB, pool="HAL", labels=PIECE)
    work.new(600 * MIB, "weights", at=base)
    for _ in range(2):
        pieces = [work.new(20 * MIB, "logits", pool="HAL", labels=PIECE) for _ in range(21)]
        labels = {"unmapped_bytes": str(420 * MIB)}
        refuse(work, 20 * MIB, 4 * MIB, name="aclrtMallocPhysical", labels=labels)
        work.drop(*pieces)
    return work


def test_pieces_give_a_lower_bound_and_are_no_outside_holder(analyze):
    (oom,) = analyze(expandable_job()).findings("oom")
    assert figures(oom, "request_bytes", "largest_free_bytes", "shortfall_bytes") == [
        "exhausted",
        440 * MIB,
        424 * MIB,
        16 * MIB,
    ]
    assert "for at least 440 MiB failed on npu:0, at least 16 MiB short" in oom["message"]
    assert oom["details"]["outside_holders"] == [] and oom["details"]["failures"] == 1


def test_the_frameworks_own_report_gives_the_true_size(analyze):
    work = expandable_job()
    refuse(work, 800 * MIB, 424 * MIB, pool="PTA", labels={"final": "1"})
    (oom,) = analyze(work).findings("oom")
    assert figures(oom, "request_bytes", "shortfall_bytes") == ["exhausted", 800 * MIB, 376 * MIB]


@pytest.mark.parametrize(("size", "failures"), [(200 * MIB, 1), (440 * MIB, 0)])
def test_only_a_pool_block_of_that_size_is_a_successful_retry(analyze, size, failures):
    work = expandable_job()
    work.new(size, "logits", at=work.new(20 * MIB, "logits", pool="HAL", labels=PIECE))
    assert len(analyze(work).findings("oom")) == failures


def test_a_memory_fraction_is_the_cause(analyze):
    work = Workload()
    tensor(work, 600 * MIB, "weights")
    labels = {"final": "1", "limit_bytes": str(700 * MIB)}
    refuse(work, 200 * MIB, 424 * MIB, pool="PTA", labels=labels)
    (oom,) = analyze(work).findings("oom")
    assert figures(oom, "shortfall_bytes") == ["limit", 100 * MIB]
    assert oom["remedy"].endswith("by 100 MiB.")


def test_no_higher_limit_is_advised_where_the_device_is_short_too(analyze):
    work = Workload()
    tensor(work, 600 * MIB, "weights")
    labels = {"final": "1", "limit_bytes": str(700 * MIB)}
    refuse(work, 800 * MIB, 424 * MIB, pool="PTA", labels=labels)
    assert "the device is 376 MiB short too" in analyze(work).findings("oom")[0]["remedy"]


def test_a_huge_request_on_the_host_blames_no_small_block(analyze):
    work = Workload("HEAP", device="cpu")
    work.new(MIB, "innocent")
    work.oom(size=100 * GIB, pool="HOST_PINNED", stack=ASKING)
    (oom,) = analyze(work).findings("oom")
    assert "innocent" not in oom["message"] and oom["remedy"] == "Make this request smaller."


def test_the_programs_own_blocks_are_no_outside_holder_for_the_runtime(analyze):
    work = Workload("HAL")
    segment(work, 1020 * MIB, "buffers")
    refuse(work, 8 * MIB, 4 * MIB, name="aclrtCreateStream", labels={"module": "RUNTIME"})
    assert analyze(work).findings("oom")[0]["details"]["cause"] == "exhausted"


def test_asking_for_exactly_the_free_bytes(analyze):
    labels = {"driver_bytes": str(GIB - 20 * MIB + 44)}
    work = Workload("HAL")
    work.new(20 * MIB, "set_device", labels={"module": "RUNTIME"})
    refuse(work, GIB - 20 * MIB, GIB - 20 * MIB, labels=labels)
    (oom,) = analyze(work).findings("oom")
    assert figures(oom, "shortfall_bytes") == ["exhausted", 44]
    assert oom["remedy"] == "Make this request smaller by at least 44 B."
    assert "set_device" not in oom["message"]


def test_the_runtimes_own_request_gets_no_advice_on_batches(analyze):
    work = Workload()
    with work.scope("phase", "forward"):
        tensor(work, 1020 * MIB, "activations")
    refuse(work, 8 * MIB, 4 * MIB, name="aclrtCreateStream", labels={"module": "RUNTIME"})
    assert "The runtime itself" in analyze(work).findings("oom")[0]["remedy"]


@pytest.mark.parametrize("phase", ["forward", "optimizer"])
def test_a_smaller_batch_is_advised_only_for_activations(analyze, phase):
    work = Workload()
    tensor(work, 300 * MIB, "weights")
    with work.scope("phase", phase):
        tensor(work, 700 * MIB, "state")
        refuse(work, 100 * MIB, 24 * MIB)
    assert ("smaller batch" in analyze(work).stderr) == (phase == "forward")


@pytest.mark.parametrize(
    ("phase", "advice"), [("forward", "smaller batch"), ("optimizer", "shard")]
)
def test_the_ends_of_rounded_segments_are_no_fragmentation(analyze, phase, advice):
    work = Workload()
    with work.scope("phase", phase):
        for _ in range(51):
            start = segment(work, 20 * MIB, "layer")
            for block in range(3):
                work.new(5 * MIB + 512, "layer", at=start + block * (5 * MIB + 512))
        refuse(work, 20 * MIB, 4 * MIB)
    run = analyze(work)
    (oom,), (cached,) = run.findings("oom"), run.findings("cached")
    assert oom["details"]["cause"] == "exhausted" and advice in oom["remedy"]
    assert cached["details"]["reason"] == "rounding"
    assert cached["details"]["reason_bytes"] == 51 * (5 * MIB - 3 * 512)


def test_a_kv_cache_that_left_no_room_for_the_graphs(analyze):
    work = Workload()
    tensor(work, 200 * MIB, "load")
    for _ in range(10):
        tensor(work, 60 * MIB, "allocate_kv_cache")
    for _ in range(44):
        work.time += 50_000_000
        tensor(work, 5 * MIB, "capture_graphs")
    refuse(work, 10 * MIB, 4 * MIB)
    (oom,) = analyze(work).findings("oom")
    assert figures(oom, "kv_cache_bytes") == ["exhausted", 600 * MIB]
    assert "600 MiB of it by the KV cache at allocate_kv_cache" in oom["message"]
    assert "came later, such as 220 MiB at capture_graphs" in oom["message"]
    assert oom["remedy"].startswith("Make the KV cache smaller")


@pytest.mark.parametrize(
    ("file", "status", "observed", "doubted"),
    [
        ("train.py", 1, False, True),
        ("train.py", 1, True, False),
        ("train.py", 0, False, False),
        ("/site-packages/torch/nn/linear.py", 0, False, True),
    ],
)
def test_no_all_clear_where_a_fraction_could_have_refused_unseen(
    analyze, file, status, observed, doubted
):
    work = Workload()
    if observed:
        work.system(name="ALLOC_CONF")
    work.new(600 * MIB, stack=[f"weights {file}:7"])
    work.process_end(id=1, status=status)
    answer = texts(analyze(work), "failure")[-1]
    assert answer.startswith("Cannot tell whether PTA" if doubted else "No request for memory")


def test_a_leak_leads_the_finding(analyze):
    work = Workload()
    for _ in work.steps(10):
        tensor(work, 100 * MIB, "keep")
    refuse(work, 50 * MIB, 24 * MIB)
    run = analyze(work)
    (oom,) = run.findings("oom")
    assert (function_of(oom), oom["details"]["request_line"]) == ("keep", "logits (train.py:40)")
    assert texts(run, "failure")[0].startswith("Blocks at keep (train.py:7) have leaked 1000 MiB")


@pytest.mark.parametrize("released", [False, True])
def test_a_retry_inside_the_except_block(analyze, released):
    work = Workload()
    tensor(work, (600 if released else 300) * MIB, "weights")
    first = [tensor(work, 120 * MIB, "logits") for _ in range(3 if released else 5)]
    refuse(work, 130 * MIB, 64 * MIB, stack=["logits train.py:7", "main train.py:1"])
    if released:
        work.drop(*first)
        work.drop(*first, pool="HAL")
    for _ in range(14 if released else 4):
        tensor(work, 30 * MIB, "logits")
    refuse(work, 30 * MIB, 4 * MIB, stack=["logits train.py:7", "main train.py:2"])
    run = analyze(work)
    assert ("traceback" in texts(run, "failure")[1]) != released
    assert run.findings("oom")[-1]["details"].get("left_over_bytes") == (
        None if released else 600 * MIB
    )


def test_a_kill_is_shown_after_a_failure_that_was_caught(analyze):
    work = Workload()
    refuse(work, 2 * GIB, GIB)
    tensor(work, 600 * MIB, "smaller_batch")
    work.process_end(id=2, status=9)
    assert "The program was ended by signal 9 (Killed)." in texts(analyze(work), "failure")


def stranding_job(cycles):
    work = Workload()
    for cycle in range(cycles):
        work.drop(tensor(work, (40 + 2 * cycle) * MIB, "reload"))
    return work


def test_wholly_free_segments_would_have_served(analyze):
    work = stranding_job(10)
    work.new(500 * MIB, "wake_up", pool="HAL")
    refuse(work, 160 * MIB, 34 * MIB, name="aclrtMallocPhysical")
    (oom,) = analyze(work).findings("oom")
    assert figures(oom, "shortfall_bytes") == ["cached", 102 * MIB]
    assert "490 MiB in empty segments, most of them made at reload" in oom["message"]


@pytest.mark.parametrize(("cycles", "grows"), [(4, False), (10, True)])
def test_a_growing_cache_is_found_without_steps(analyze, cycles, grows):
    run = analyze(stranding_job(cycles))
    (cached,) = run.findings("cached")
    unused = sum(40 + 2 * cycle for cycle in range(cycles - 1)) * MIB
    assert (function_of(cached), cached["bytes"]) == ("reload", unused)
    assert cached["details"]["reason"] == "wholly_free"
    assert [function_of(found) for found in run.findings("growth")] == ["reload"] * grows


@pytest.mark.parametrize("pinned", [False, True])
def test_emptying_the_cache_alone_is_advised_only_where_it_frees_the_segments(analyze, pinned):
    work = Workload()
    start = segment(work, 200 * MIB, "gather")
    whole = work.new(180 * MIB, "gather", at=start, stream=7)
    rest = work.new(20 * MIB, "shard", at=start + 180 * MIB, stream=7)
    work.drop(whole, *[rest] * (not pinned))
    work.new(200 * MIB, "forward", at=segment(work, 200 * MIB, "forward"))
    (cached,) = analyze(work).findings("cached")
    assert cached["details"]["reason"] == "other_stream"
    assert ("free those blocks and then empty the cache" in cached["remedy"]) == pinned


REASONS = {
    "pinned": ({}, {}),
    "other_stream": ({"stream": 7}, {}),
    "private_pool": ({"labels": {"private_pool": "0,1"}}, {}),
    "waiting": ({}, {"flags": ["pending"]}),
}


@pytest.mark.parametrize("reason", REASONS)
def test_cached_bytes_get_their_line_and_reason(analyze, reason):
    at_alloc, at_free = REASONS[reason]
    work = Workload()
    for _ in range(4):
        start = segment(work, 200 * MIB, "wrap_model")
        whole = work.new(180 * MIB, "wrap_model", at=start, **at_alloc)
        work.new(20 * MIB, "shard", at=start + 180 * MIB, **at_alloc)
        work.drop(whole, **at_free)
    tensor(work, 200 * MIB, "activations")
    refuse(work, 90 * MIB, 24 * MIB)
    run = analyze(work)
    (cached,) = run.findings("cached")
    assert (function_of(cached), cached["bytes"]) == ("wrap_model", 720 * MIB)
    assert cached["details"]["reason"] == reason
    why = "of graphs" if reason == "private_pool" else "that this request cannot use"
    message = run.findings("oom")[0]["message"]
    assert "720 MiB" in message and f"{why}, most of it in segments made at wrap_model" in message
    assert "smaller batch" not in run.stderr


def test_emptying_the_cache_is_not_advised_for_the_pools_of_graphs(analyze):
    work = Workload()
    for graph in range(10):
        work.drop(tensor(work, 100 * MIB, "capture", labels={"private_pool": str(graph)}))
    refuse(work, 100 * MIB, 24 * MIB, pool="PTA", labels={"final": "1"})
    run = analyze(work)
    (oom,) = run.findings("oom")
    assert "1000 MiB unused in the private pools of graphs" in oom["message"]
    assert oom["remedy"].startswith("Let the graphs share one pool")
    assert not run.findings("growth")


@pytest.mark.parametrize(
    ("modules", "seconds", "owner", "cause"),
    [
        (100, 10, "forward", "exhausted"),  # one slow pass
        (1, 10, "forward", "exhausted"),  # a recurrent model
        (1, 1, "main", "leak"),  # a quick loop that keeps each pass
    ],
)
def test_one_forward_pass_is_told_from_many(analyze, modules, seconds, owner, cause):
    work = Workload()
    stack = ["forward model.py:3", "_call_impl site-packages/module.py:9", "main train.py:1"]
    for _ in work.steps(6):
        work.drop(work.new(MIB, "train"))
    for call in range(100):
        work.time += seconds * 10**7
        labels = {"nn_module": f"Model.{call % modules}"}
        last = work.new(10 * MIB, at=segment(work, 10 * MIB), stack=stack, labels=labels)
    refuse(work, 30 * MIB, 24 * MIB, stack=stack)
    holder = {"holder": "x", "holder_name": "x", "holder_scope": "local", "holder_owner": owner}
    work.label(last, pool="PTA", level=1, labels=holder)
    (oom,) = analyze(work).findings("oom")
    assert oom["details"]["cause"] == cause
    assert oom["details"].get("leaked_bytes", 0) == (1000 * MIB if modules == 1 else 0)


def test_segments_that_the_peak_needed_are_no_unused_cache(analyze):
    work = Workload()
    work.drop(tensor(work, 500 * MIB, "logits"))
    tensor(work, 2 * MIB, "optimizer")
    assert not analyze(work).findings("cached")


def test_the_largest_holder_is_a_line_with_all_of_its_sites(analyze):
    work = Workload()
    tensor(work, 400 * MIB, "weights")
    for layer in "linear", "gelu", "norm":
        stack = [f"{layer} site-packages/nn.py:3", "step train.py:9"]
        work.new(120 * MIB, at=segment(work, 120 * MIB), stack=stack)
        work.new(30 * MIB, at=segment(work, 30 * MIB), stack=[stack[0] + "0", stack[1]])
    tensor(work, 150 * MIB, "buffers")
    refuse(work, 100 * MIB, 24 * MIB)
    (oom,) = analyze(work).findings("oom")
    assert "the largest part (450 MiB) by blocks at step (train.py:9)" in oom["message"]


def test_a_completed_free_waits_no_longer(analyze):
    work = Workload()
    first = tensor(work, 200 * MIB, "copy")
    work.drop(first, flags=["pending"])
    work.free_completed(first, pool="PTA", level=1, device="npu:0")
    tensor(work, 300 * MIB, "activations")
    assert [found["details"]["reason"] for found in analyze(work).findings("cached")] == [
        "wholly_free"
    ]


def test_ranks_on_a_device_that_is_not_theirs(analyze):
    work = Workload()
    for rank in range(4):
        work.defaults.update(pid=100 + rank, rank=rank, device="npu:0")
        segment(work, 302 * MIB, "init_process_group")
        work.defaults.update(device=f"npu:{rank}")
        tensor(work, 1500 * MIB, "train")
    run = analyze(work)
    assert texts(run, "ranks") == [
        "On npu:0, ranks 1-3 each hold 302 MiB, though that is not their device: "
        "most of it from init_process_group (train.py:7)."
    ]
    assert "npu:0 holds up to 2.6 GiB for 4 processes together." in texts(run, "peak")


@pytest.mark.parametrize("mib", [200, 300, 900])
def test_a_checkpoint_that_each_rank_loads_onto_device_0(analyze, mib):
    work = Workload()
    for rank in range(3):
        work.defaults.update(pid=100 + rank, rank=rank, device="npu:0")
        tensor(work, mib * MIB, "load")
        work.defaults.update(device=f"npu:{rank}")
        tensor(work, 300 * MIB, "model")
    assert texts(analyze(work), "ranks")[0].startswith(f"On npu:0, ranks 1-2 each hold {mib} MiB")


@pytest.mark.parametrize("devices", [[[0, 1], [0, 1]], [[0, 1], [1, 2]], [[0], [0]]])
def test_ranks_that_share_devices_evenly_are_on_their_own(analyze, devices):
    work = Workload()
    for rank, numbers in enumerate(devices):
        for number in numbers:
            work.defaults.update(pid=100 + rank, rank=rank, device=f"npu:{number}")
            tensor(work, 300 * MIB, "stage")
    assert "though" not in " ".join(texts(analyze(work), "ranks"))


@pytest.mark.parametrize("leaks", [True, False])
def test_ranks_are_compared_at_the_end_of_the_same_step(analyze, leaks):
    work = Workload("TORCH", device="cpu", level=0)
    for rank in range(2):
        work.defaults.update(pid=100 + rank, rank=rank)
        work.step_count = 0
        work.new(64 * MIB, "weights")
        work.new(900 * MIB, "imports", pool="HEAP")
        for step in work.steps(12 + rank):
            work.drop(work.new(16 * MIB * (1 + (rank and step == 5)), "bucket"))
            if leaks and rank:
                work.new(MIB // 4, "keep")
    text = texts(analyze(work), "ranks")[0]
    if leaks:
        assert text == (
            "In TORCH, rank 1 ends step 12 at 3 MiB above the median of 64 MiB: "
            "it holds 3 MiB more at keep (train.py:7)."
        )
    else:
        assert text.endswith("all ranks hold the same at the end of step 12.")


ASKS_FOR_800_MIB = """
import sys, torch, torch_npu
weights = [torch.empty(50 << 20, dtype=torch.uint8, device="npu") for _ in range(12)]
if sys.argv[1] == "limit":
    torch.npu.set_per_process_memory_fraction(0.7)
try:
    torch.empty(800 << 20, dtype=torch.uint8, device="npu")
except RuntimeError:
    torch.empty(50 << 20, dtype=torch.uint8, device="npu")
"""


@pytest.mark.parametrize("cause", ["exhausted", "limit"])
def test_pytorch_with_expandable_segments(memscope, tmp_path, cause):
    script = write_script(tmp_path, ASKS_FOR_800_MIB)
    env = {"ASCEND_SIM_CAPACITY": "1G", "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True"}
    (oom,) = run_on_npu(memscope, script, cause, env=env).findings("oom")
    details = oom["details"]
    assert (details["cause"], details["failures"], details["outside_holders"]) == (cause, 1, [])
    assert 800 * MIB <= details["request_bytes"] <= 802 * MIB
    room = details.get("limit_bytes", GIB) - details["reserved_bytes"]
    assert details["shortfall_bytes"] == details["request_bytes"] - room


SMALL_MODEL = """
import sys, torch, torch_npu, memscope
if sys.argv[1] == "unobserved":
    del torch_npu._C._npu_attach_out_of_memory_observer
weights = torch.empty(100 << 20, dtype=torch.uint8, device="npu")
for _ in range(12):
    torch.empty(40 << 20, dtype=torch.uint8, device="npu")
    torch.empty(1000, device="npu")
    memscope.step()
torch.empty(3000 << 20, dtype=torch.uint8, device="npu")
"""


@pytest.mark.parametrize("way", ["observed", "unobserved", "native stacks"])
def test_the_pieces_of_a_request_that_dwarfs_the_pool_are_no_leak(memscope, tmp_path, way):
    script = write_script(tmp_path, SMALL_MODEL)
    env = {"ASCEND_SIM_CAPACITY": "1G", "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True"}
    options = ["--call-stack=c"] if way == "native stacks" else []
    run = run_on_npu(memscope, script, way, env=env, status=1, options=options)
    (oom,) = run.findings("oom")
    assert oom["details"]["cause"] != "leak"
    assert oom["details"]["request_bytes"] == pytest.approx(3000 * MIB, rel=0.01)
    assert "ffi" not in oom["lead"]
    if way == "observed":
        assert "with expandable_segments:True it needs 3.1 GiB" in run.stderr


def test_a_caught_failure_after_the_loop_is_after_its_last_step(memscope, tmp_path):
    text = """
        import torch, torch_npu
        weight = torch.nn.Parameter(torch.ones(10, device="npu"))
        optimizer = torch.optim.SGD([weight], 0.1)
        for _ in range(14):
            weight.sum().backward(), optimizer.step()
        try:
            torch.empty(1 << 40, device="npu")
        except RuntimeError:
            pass
    """
    (oom,) = run_on_npu(memscope, write_script(tmp_path, text)).findings("oom")
    assert "failed on npu:0 after step 14," in oom["message"]


DIES_WITH_NO_OBSERVER = """
import sys, torch, torch_npu
del torch_npu._C._npu_attach_out_of_memory_observer
weights = [torch.empty(50 << 20, dtype=torch.uint8, device="npu") for _ in range(12)]
if sys.argv[1] == "limit":
    torch.npu.set_per_process_memory_fraction(0.7)
torch.empty(800 << 20, dtype=torch.uint8, device="npu")
"""


@pytest.mark.parametrize("cause", ["exhausted", "limit"])
def test_with_no_observer_the_fatal_error_gives_the_request(memscope, tmp_path, cause):
    script = write_script(tmp_path, DIES_WITH_NO_OBSERVER)
    env = {"ASCEND_SIM_CAPACITY": "1G", "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True"}
    (oom,) = run_on_npu(memscope, script, cause, env=env, status=1).findings("oom")
    details = oom["details"]
    assert figures(oom, "request_bytes", "failures") == [cause, 800 * MIB, 1]
    assert "request_is_lower_bound" not in details
    short_on_device = 800 * MIB - (GIB - details["reserved_bytes"])
    if cause == "exhausted":
        assert details["shortfall_bytes"] == short_on_device
    else:
        assert f"the device is {short_on_device // MIB} MiB short too" in oom["remedy"]


REFUSAL = (
    "NPU out of memory. Tried to allocate 0.25 GiB (NPU 0; 424.00 MiB free; 700.00 MiB allowed)"
)


@pytest.mark.parametrize(
    ("statement", "is_own"),
    [
        (f"raise RuntimeError('{REFUSAL}')", True),
        (f"raise RuntimeError('{REFUSAL}') from Exception('in a pool of processes')", False),
        (f"raise RuntimeError('Caught RuntimeError in a worker.\\n{REFUSAL}')", False),
    ],
)
def test_only_the_programs_own_error_is_its_failure(memscope, tmp_path, statement, is_own):
    weights = "weights = torch.empty(600 << 20, dtype=torch.uint8, device='npu')"
    script = write_script(tmp_path, f"import torch, torch_npu\n{weights}\n{statement}")
    run = run_on_npu(memscope, script, env={"ASCEND_SIM_CAPACITY": "1G"}, status=1)
    assert [figures(oom, "request_bytes", "limit_bytes") for oom in run.findings("oom")] == (
        [["limit", 256 * MIB, 700 * MIB]] if is_own else []
    )


def test_a_failure_in_backward_names_its_node_and_no_batch_for_a_weights_gradient(
    memscope, tmp_path
):
    script = write_script(
        tmp_path,
        """
        import torch, torch_npu
        weight = torch.empty(40 << 20, device="npu", requires_grad=True)
        weight[:10].sum().backward()
        """,
    )
    run = run_on_npu(memscope, script, env={"ASCEND_SIM_CAPACITY": "256M"}, status=1)
    (oom,) = run.findings("oom")
    assert oom["details"]["autograd_node"] == "SliceBackward0"
    assert "A request at <module> (job.py:" in oom["message"]
    assert ") in SliceBackward0 for 162 MiB failed" in oom["message"]
    assert "batch" not in oom["remedy"]


def test_pytorch_retries_a_batch_inside_the_except_block(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import torch, torch_npu
        from torch import nn
        model = nn.Sequential(*[m for _ in range(30) for m in (nn.Linear(4, 4), nn.Tanh())]).npu()
        try:
            model(torch.ones(250_000, 4, device="npu"))
        except torch.OutOfMemoryError:
            model(torch.ones(100_000, 4, device="npu"))
        """,
    )
    run = run_on_npu(memscope, script, env={"ASCEND_SIM_CAPACITY": "64M"}, status=1)
    first, second = sorted(run.findings("oom"), key=lambda found: found["details"]["request_line"])
    assert "smaller batch" in first["remedy"]
    assert "Retry after the `except` block" in second["remedy"]
