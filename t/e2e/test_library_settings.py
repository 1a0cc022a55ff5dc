"""What a library's setting is said to save. t/long/test_peak_edits.py has the Trainer itself."""

import pytest
from pythons import torch_python, write_script
from scripted import Script

MIB = 1 << 20
DDP = """
    import contextlib, sys, torch
    from torch import nn

    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )

    def train(as_views, batch, unsynchronized):
        layers = nn.Sequential(*(nn.Linear(512, 512, bias=False) for _ in range(8)))
        model = nn.parallel.DistributedDataParallel(layers, gradient_as_bucket_view=as_views)
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(4):
            for is_last in [False] * unsynchronized + [True]:
                with contextlib.nullcontext() if is_last else model.no_sync():
                    model(torch.ones(batch, 512)).sum().backward()
            optimizer.step()
            optimizer.zero_grad()

    train(*map(int, sys.argv[1:]))
"""


@pytest.fixture
def ddp(memscope, tmp_path):
    def run(*arguments):
        script = write_script(tmp_path, DDP)
        done = memscope("--", torch_python(), script, *arguments, env={"GLOO_SOCKET_IFNAME": "lo"})
        advice = done.findings("library_setting")
        return done.pool("TORCH")["peak_bytes"], sum(f["peak_saving_bytes"] for f in advice), done

    return run


def test_views_of_ddps_buckets_save_what_is_predicted(ddp):
    peak, predicted, run = ddp(0, 4, 0)
    assert "`gradient_as_bucket_view=True` would lower" in run.unwrapped
    lower_peak, predicted_again, _ = ddp(1, 4, 0)
    assert predicted == pytest.approx(peak - lower_peak, rel=0.05)
    assert predicted > 4 * MIB and not predicted_again


def test_views_are_not_advised_where_gradients_pile_up_outside_the_buckets(ddp):
    assert ddp(0, 1024, 1)[1] == 0


def test_the_outputs_of_evaluation_count_only_above_the_peak_of_training(memscope, tmp_path):
    stack = ["torch_pad_and_concatenate /lib/transformers/trainer_pt_utils.py:87", "main a.py:1"]
    script = Script(pool="PTA")
    script.alloc(1 << 32, 30 * MIB, stack=["train a.py:2"])
    script.free(1 << 32)
    for batch in range(1, 11):
        script.alloc(batch << 32, 10 * MIB, stack=stack)
    (advice,) = script.run(memscope, tmp_path, ["decompose"]).findings("library_setting")
    assert advice["details"]["setting"] == "preprocess_logits_for_metrics"
    assert advice["peak_saving_bytes"] == 70 * MIB
