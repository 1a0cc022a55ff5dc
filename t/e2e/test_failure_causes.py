"""The size, shortfall, cause and advice of a failed request, as pools and frameworks report it."""

import pytest
from failures import ASKING, GIB, figures, refuse, segment, tensor
from jobs import texts
from workload import MIB, Workload, function_of

PIECE = {"module": "APP", "alloc_type": "create"}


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


def test_pieces_give_a_lower_bound_and_are_no_outside_holder(explain):
    (oom,) = explain(expandable_job()).findings("oom")
    assert figures(oom, "request_bytes", "largest_free_bytes", "shortfall_bytes") == [
        "exhausted",
        440 * MIB,
        424 * MIB,
        16 * MIB,
    ]
    assert "for at least 440 MiB failed on npu:0, at least 16 MiB short" in oom["message"]
    assert oom["details"]["outside_holders"] == [] and oom["details"]["failures"] == 1


def test_the_frameworks_own_report_gives_the_true_size(explain):
    work = expandable_job()
    refuse(work, 800 * MIB, 424 * MIB, pool="PTA", labels={"final": "1"})
    (oom,) = explain(work).findings("oom")
    assert figures(oom, "request_bytes", "shortfall_bytes") == ["exhausted", 800 * MIB, 376 * MIB]


@pytest.mark.parametrize(("size", "failures"), [(200 * MIB, 1), (440 * MIB, 0)])
def test_only_a_pool_block_of_that_size_is_a_successful_retry(explain, size, failures):
    work = expandable_job()
    work.new(size, "logits", at=work.new(20 * MIB, "logits", pool="HAL", labels=PIECE))
    assert len(explain(work).findings("oom")) == failures


def test_a_memory_fraction_is_the_cause(explain):
    work = Workload()
    tensor(work, 600 * MIB, "weights")
    labels = {"final": "1", "limit_bytes": str(700 * MIB)}
    refuse(work, 200 * MIB, 424 * MIB, pool="PTA", labels=labels)
    (oom,) = explain(work).findings("oom")
    assert figures(oom, "shortfall_bytes") == ["limit", 100 * MIB]
    assert oom["remedy"].endswith("by 100 MiB.")


def test_no_higher_limit_is_advised_where_the_device_is_short_too(explain):
    work = Workload()
    tensor(work, 600 * MIB, "weights")
    labels = {"final": "1", "limit_bytes": str(700 * MIB)}
    refuse(work, 800 * MIB, 424 * MIB, pool="PTA", labels=labels)
    assert "the device is 376 MiB short too" in explain(work).findings("oom")[0]["remedy"]


def test_a_huge_request_on_the_host_blames_no_small_block(explain):
    work = Workload("HEAP", device="cpu")
    work.new(MIB, "innocent")
    work.oom(size=100 * GIB, pool="HOST_PINNED", stack=ASKING)
    (oom,) = explain(work).findings("oom")
    assert "innocent" not in oom["message"] and oom["remedy"] == "Make this request smaller."


def test_the_programs_own_blocks_are_no_outside_holder_for_the_runtime(explain):
    work = Workload("HAL")
    segment(work, 1020 * MIB, "buffers")
    refuse(work, 8 * MIB, 4 * MIB, name="aclrtCreateStream", labels={"module": "RUNTIME"})
    assert explain(work).findings("oom")[0]["details"]["cause"] == "exhausted"


def test_asking_for_exactly_the_free_bytes(explain):
    labels = {"driver_bytes": str(GIB - 20 * MIB + 44)}
    work = Workload("HAL")
    work.new(20 * MIB, "set_device", labels={"module": "RUNTIME"})
    refuse(work, GIB - 20 * MIB, GIB - 20 * MIB, labels=labels)
    (oom,) = explain(work).findings("oom")
    assert figures(oom, "shortfall_bytes") == ["exhausted", 44]
    assert oom["remedy"] == "Make this request smaller by at least 44 B."
    assert "set_device" not in oom["message"]


def test_the_runtimes_own_request_gets_no_advice_on_batches(explain):
    work = Workload()
    with work.scope("phase", "forward"):
        tensor(work, 1020 * MIB, "activations")
    refuse(work, 8 * MIB, 4 * MIB, name="aclrtCreateStream", labels={"module": "RUNTIME"})
    assert "The runtime itself" in explain(work).findings("oom")[0]["remedy"]


@pytest.mark.parametrize("phase", ["forward", "optimizer"])
def test_a_smaller_batch_is_advised_only_for_activations(explain, phase):
    work = Workload()
    tensor(work, 300 * MIB, "weights")
    with work.scope("phase", phase):
        tensor(work, 700 * MIB, "state")
        refuse(work, 100 * MIB, 24 * MIB)
    assert ("smaller batch" in explain(work).stderr) == (phase == "forward")


def test_a_kv_cache_that_left_no_room_for_the_graphs(explain):
    work = Workload()
    tensor(work, 200 * MIB, "load")
    for _ in range(10):
        tensor(work, 60 * MIB, "allocate_kv_cache")
    for _ in range(44):
        work.time += 50_000_000
        tensor(work, 5 * MIB, "capture_graphs")
    refuse(work, 10 * MIB, 4 * MIB)
    (oom,) = explain(work).findings("oom")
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
    explain, file, status, observed, doubted
):
    work = Workload()
    if observed:
        work.system(name="ALLOC_CONF")
    work.new(600 * MIB, stack=[f"weights {file}:7"])
    work.process_end(id=1, status=status)
    answer = texts(explain(work), "failure")[-1]
    assert answer.startswith("Cannot tell whether PTA" if doubted else "No request for memory")


def test_a_leak_leads_the_finding(explain):
    work = Workload()
    for _ in work.steps(10):
        tensor(work, 100 * MIB, "keep")
    refuse(work, 50 * MIB, 24 * MIB)
    run = explain(work)
    (oom,) = run.findings("oom")
    assert (function_of(oom), oom["details"]["request_line"]) == ("keep", "logits (train.py:40)")
    assert texts(run, "failure")[0].startswith("Blocks at keep (train.py:7) have leaked 1000 MiB")


@pytest.mark.parametrize("released", [False, True])
def test_a_retry_inside_the_except_block(explain, released):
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
    run = explain(work)
    assert ("traceback" in texts(run, "failure")[1]) != released
    assert run.findings("oom")[-1]["details"].get("left_over_bytes") == (
        None if released else 600 * MIB
    )


def test_a_kill_is_shown_after_a_failure_that_was_caught(explain):
    work = Workload()
    refuse(work, 2 * GIB, GIB)
    tensor(work, 600 * MIB, "smaller_batch")
    work.process_end(id=2, status=9)
    assert "The program was ended by signal 9 (Killed)." in texts(explain(work), "failure")


@pytest.mark.parametrize(
    ("modules", "seconds", "owner", "cause"),
    [
        (100, 10, "forward", "exhausted"),  # one slow pass
        (1, 10, "forward", "exhausted"),  # a recurrent model
        (1, 1, "main", "leak"),  # a quick loop that keeps each pass
    ],
)
def test_one_forward_pass_is_told_from_many(explain, modules, seconds, owner, cause):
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
    (oom,) = explain(work).findings("oom")
    assert oom["details"]["cause"] == cause
    assert oom["details"].get("leaked_bytes", 0) == (1000 * MIB if modules == 1 else 0)


def test_the_largest_holder_is_a_line_with_all_of_its_sites(explain):
    work = Workload()
    tensor(work, 400 * MIB, "weights")
    for layer in "linear", "gelu", "norm":
        stack = [f"{layer} site-packages/nn.py:3", "step train.py:9"]
        work.new(120 * MIB, at=segment(work, 120 * MIB), stack=stack)
        work.new(30 * MIB, at=segment(work, 30 * MIB), stack=[stack[0] + "0", stack[1]])
    tensor(work, 150 * MIB, "buffers")
    refuse(work, 100 * MIB, 24 * MIB)
    (oom,) = explain(work).findings("oom")
    assert "the largest part (450 MiB) by blocks at step (train.py:9)" in oom["message"]
