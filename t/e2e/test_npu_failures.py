"""Failed requests of real PyTorch on the simulated NPU."""

import pytest
from failures import GIB, figures
from npu import run_on_npu
from pythons import write_script
from workload import MIB

EXPANDABLE = {"ASCEND_SIM_CAPACITY": "1G", "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True"}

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
    (oom,) = run_on_npu(memscope, script, cause, env=EXPANDABLE).findings("oom")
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
    options = ["--call-stack=c"] if way == "native stacks" else []
    run = run_on_npu(memscope, script, way, env=EXPANDABLE, status=1, options=options)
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
    (oom,) = run_on_npu(memscope, script, cause, env=EXPANDABLE, status=1).findings("oom")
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
