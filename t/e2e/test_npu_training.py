"""Real PyTorch on the simulated NPU, where backward runs on a worker thread."""

import collections
import functools
import json
import re

import pytest
from harness import run_memscope
from npu import run_on_npu
from pythons import SCRIPTS, line_of, write_script
from recorded import HEADER, block

TRAIN = SCRIPTS / "npu_train.py"


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    memscope = functools.partial(run_memscope, tmp_path_factory.mktemp("training"))
    return run_on_npu(memscope, TRAIN, "npu")


def test_a_training_loop_has_the_figures_of_its_allocator(training):
    figures, pool = json.loads(training.stdout), training.pool("PTA", device="npu:0")
    assert pool["peak_bytes"] == figures["peak"]
    assert pool["peak_reserved_bytes"] == figures["reserved"]
    assert pool["unmatched_frees"] == 0


def test_backward_belongs_to_the_line_that_called_it_with_its_node(training):
    line = line_of(TRAIN, "# makes the gradients")
    (leak,) = training.findings("leak", pool="PTA")
    assert line in leak["message"]
    assert "AddmmBackward0" in leak["stack"]
    assert "report_region" not in training.stderr


def test_two_threads_and_a_nested_backward_each_keep_their_own_line(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import threading, torch, torch_npu
        from torch.utils.checkpoint import checkpoint
        kept = []
        def weight(mib):
            return torch.ones((mib << 18) - 8, device="npu", requires_grad=True)
        def first():
            for w in [weight(3)] * 20:
                kept.append(torch.autograd.grad(w.sigmoid().sum(), w))  # first
        def second():
            for w in [weight(5)] * 20:
                checkpoint(torch.tanh, w, use_reentrant=True).sum().backward()  # second
                kept.append(w.grad)
                w.grad = None
        def hook(gradient):
            kept.append(gradient.repeat(7 << 18))  # hook
        loss = weight(1).sum()
        loss.register_hook(hook)
        loss.backward()  # third
        threads = [threading.Thread(target=run) for run in (first, second)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        """,
    )
    run = run_on_npu(memscope, script, options=("--format", "csv"))
    assert "Traceback" not in run.stderr
    stacks = collections.defaultdict(list)
    for row in run.rows:
        if (row["Event"], row["Event Type"]) == ("MALLOC", "PTA"):
            mib = int(re.search(r"\bsize:(\d+)", row["Attr"])[1]) >> 20
            own = re.findall(r"job\.py\((\d+)\)", row["Call Stack(Python)"])
            stacks[mib].append(tuple(f"job.py:{number})" for number in own))
    assert stacks[3].count((line_of(script, "# first"),)) == 40  # forward and backward
    assert set(stacks[5][1:]) == {(line_of(script, "# second"),)}
    assert stacks[7] == [(line_of(script, "# hook"), line_of(script, "# third"))]


def test_without_python_frames_a_node_or_an_operator_leads(memscope):
    run = run_on_npu(memscope, TRAIN, "npu", options=("--call-stack", "c"))
    (leak,) = run.findings("leak", pool="PTA")
    assert "AddmmBackward0" in leak["message"]
    peak = run.stderr[run.stderr.index("Peak") : run.stderr.index("All ")]
    assert "at::_ops::" in peak and not re.search(r"caching_|report_|empty|\?\?", peak)


def test_no_frame_of_msmemscope_leads_in_its_dump(memscope, tmp_path):
    tracer = (
        "/site-packages/torch/_ops.py(7): __call__\n/x/aten_collection.py(9): __torch_dispatch__"
    )
    hooks = "/x/libascend_mstx_hook.so(Hook+0x1) [0x1]\n/x/libms_tools_ext.so(mstxMem+0x1) [0x2]"
    node = "/lib64/libtorch_cpu.so(torch::autograd::generated::MmBackward0::apply(x)+0x1) [0x3]"
    stacks = f'"{tracer}\n/x/train.py(3): step",', f'"{tracer}","{hooks}\n{node}"'
    blocks = (block(i, "MALLOC", i << 20, 4096, stacks=s) for i, s in enumerate(stacks, 1))
    (tmp_path / "dump.csv").write_text(HEADER + "".join(blocks))
    digest = memscope("replay", "dump.csv").stderr
    assert "step (train.py:3)" in digest and "MmBackward0" in digest
    assert not re.search("aten_collection|_ops.py|mstx|Hook", digest)


def test_a_leak_without_steps_outlasts_the_reset_at_exit(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import time, torch, torch_npu
        model, cache = torch.nn.Linear(256, 256).to("npu"), []
        with torch.inference_mode():
            for _ in range(400):
                cache.append(model(torch.randn(64, 256, device="npu")))  # the leak
                time.sleep(0.005)
        """,
    )
    run = run_on_npu(memscope, script)
    (leak,) = run.growing(pool="PTA")
    assert line_of(script, "# the leak") in leak["message"]
    assert not run.findings("unfreed", device="npu:0")


def test_a_growing_cache_is_found_though_torch_npu_frees_it_at_exit(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import torch, torch_npu
        for mib in range(12, 52, 4):
            torch.empty(mib << 20, dtype=torch.uint8, device="npu")  # grows
        """,
    )
    (growth,) = run_on_npu(memscope, script).findings("growth", pool="PTA")
    assert line_of(script, "# grows") in growth["message"]
    assert growth["bytes"] == sum(mib + 2 for mib in range(12, 48, 4)) << 20
