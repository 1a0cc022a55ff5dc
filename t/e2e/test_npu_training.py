"""Real PyTorch on the simulated NPU, where backward runs on a worker thread."""

import json

from npu import run_on_npu
from pythons import SCRIPTS

TRAIN = SCRIPTS / "npu_train.py"


def test_a_training_loop_has_the_figures_of_its_allocator(memscope):
    run = run_on_npu(memscope, TRAIN, "npu")
    figures, pool = json.loads(run.stdout), run.pool("PTA", device="npu:0")
    assert pool["peak_bytes"] == figures["peak"]
    assert pool["peak_reserved_bytes"] == figures["reserved"]
    assert pool["unmatched_frees"] == 0
