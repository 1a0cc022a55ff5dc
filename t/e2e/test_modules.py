"""The peak by PyTorch module, and what checkpointing saves."""

import re

from npu import run_on_npu
from pythons import torch_python, write_script
from scripted import Script

JOB = """
    import copy, sys, torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            up, down = nn.Linear(32, 128, False), nn.Linear(128, 32, False)
            self.mlp = nn.Sequential(up, nn.GELU(), down)
        def forward(self, x):
            return x + self.mlp[:2](x) @ self.mlp[2].weight.T
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            block = Block()
            self.layers = nn.ModuleList(copy.deepcopy(block) for _ in range(8))
        def forward(self, x):
            for layer in self.layers:
                x = checkpoint(layer, x, use_reentrant=False) if sys.argv[1:] else layer(x)
            return x
    net = Net()
    optimizer = torch.optim.SGD(net.parameters(), momentum=0.9)
    for _ in range(3):
        net(torch.ones(2048, 32)).sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
"""


def test_modules_and_the_saving_of_checkpoints(memscope, tmp_path):
    script = write_script(tmp_path, JOB)
    run = memscope("--", torch_python(), script)
    modules = {f["details"]["module"]: f["details"] for f in run.findings("module")}
    weight, hidden = 32 * 128 * 4, 2048 * 128 * 4
    for role in "weight", "gradient", "optimizer":
        assert modules["layers.3.mlp.0"][f"{role}_bytes"] == weight
        assert modules["layers.*.mlp"][f"{role}_bytes"] == 16 * weight
        assert modules[""][f"{role}_bytes"] == 16 * weight
    assert modules["layers.3.mlp.1"]["activation_bytes"] == hidden
    assert modules["layers.3.mlp"]["activation_bytes"] == 2 * hidden
    assert re.search(r"^Modules .*layers\.\*\.mlp", run.stderr, re.M)
    assert "stopped" not in run.stderr

    (advice,) = run.findings("checkpoint")
    assert "Checkpointing each of Net.layers.* would" in run.stderr
    assert "`torch.utils.checkpoint.checkpoint()`" in run.stderr
    peak = run.pool("TORCH")["peak_bytes"]
    applied = memscope("--", torch_python(), script, "checkpoint")
    saved = peak - applied.pool("TORCH")["peak_bytes"]
    assert abs(advice["bytes"] - saved) < 0.05 * saved
    assert not applied.findings("checkpoint")


def test_a_checkpoint_keeps_the_input_that_a_norm_made(memscope, tmp_path):
    """As in nn.TransformerEncoderLayer, no layer saves its own input for backward. And the norm's
    last allocation is not its output."""
    plain = "x + self.mlp[:2](x) @ self.mlp[2].weight.T"
    normed = "torch.layer_norm(x + self.mlp(x.clone()), [32])"
    script = write_script(tmp_path, JOB.replace(plain, normed))
    run = memscope("--", torch_python(), script)
    applied = memscope("--", torch_python(), script, "checkpoint")
    saved = run.pool("TORCH")["peak_bytes"] - applied.pool("TORCH")["peak_bytes"]
    assert abs(run.findings("checkpoint")[0]["bytes"] - saved) < 0.05 * saved
    assert not applied.findings("checkpoint")


def test_the_advice_for_a_model_of_transformers_names_its_switch(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import sys, torch
        from transformers import LlamaConfig, LlamaForCausalLM
        sizes = dict(hidden_size=64, intermediate_size=256, num_attention_heads=2)
        model = LlamaForCausalLM(LlamaConfig(vocab_size=64, num_hidden_layers=6, **sizes))
        if sys.argv[1:]:
            model.gradient_checkpointing_enable()
        tokens = torch.randint(64, (8, 128))
        model(tokens, labels=tokens, use_cache=False).loss.backward()
        """,
    )
    run = memscope("--", torch_python(), script)
    assert "Call the model's `gradient_checkpointing_enable()`." in run.stderr
    applied = memscope("--", torch_python(), script, "applied")
    saved = run.pool("TORCH")["peak_bytes"] - applied.pool("TORCH")["peak_bytes"]
    assert abs(run.findings("checkpoint")[0]["bytes"] - saved) < 0.05 * saved


def test_the_list_of_modules_does_not_repeat_a_long_path(memscope, tmp_path):
    script = Script()
    for size, name in enumerate(["attention", "mlp_norm", "mlp.up", "mlp.gate"], 6):
        labels = {"nn_module": f"Peft.base_model.model.model.layers.0.{name}"}
        script.alloc(size << 20, size << 10, pool="PTA", labels=labels)
    (listed,) = script.run(memscope, tmp_path, analyzers=["decompose"]).findings("modules")
    assert listed["message"].endswith(
        ": base_model.model.model.layers.*.mlp.gate 9 KiB, ...mlp.up 8 KiB, "
        "...layers.*.mlp_norm 7 KiB, ...layers.*.attention 6 KiB."
    )


def test_compare_shows_modules_and_no_rows_that_cancel(memscope, tmp_path):
    def record(caller, size):
        script = Script()
        for layer in 1, 2:
            labels = {"nn_module": f"Net.layers.{layer}.mlp"}
            script.alloc(layer << 20, size, pool="PTA", labels=labels, stack=["mlp net.py:4"])
        script.alloc(3 << 20, 64, pool="PTA", stack=["moved net.py:9", f"{caller} net.py:1"])
        script.run(memscope, tmp_path, sinks=["protobuf"], options=("-o", tmp_path / caller))
        return tmp_path / caller / "latest"

    shown = memscope("compare", record("first", 1024), record("second", 4096)).stdout
    assert re.search(r"\+6 KiB +2 KiB +8 KiB .* Net\.layers\.\*\.mlp$", shown, re.M)
    assert "layers.1" not in shown and "moved" not in shown


def test_compare_pairs_the_modules_of_a_wrapped_model(memscope, tmp_path):
    def record(name, path, size):
        script = Script()
        script.alloc(1 << 20, size, pool="PTA", labels={"nn_module": path})
        script.run(memscope, tmp_path, sinks=["protobuf"], options=("-o", tmp_path / name))
        return tmp_path / name / "latest"

    wrapped = "DistributedDataParallel.module._orig_mod.layers.1._checkpoint_wrapped_module.mlp"
    runs = record("wrapped", wrapped, 1024), record("plain", "Net.layers.1.mlp", 4096)
    section = memscope("compare", *runs).stdout.partition("by module\n")[2].partition("\n\n")[0]
    assert re.fullmatch(r" +\+3 KiB +1 KiB +4 KiB .* Net\.layers\.\*\.mlp", section)


def test_modules_on_a_device_and_parameters_in_one_buffer(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import torch, torch_npu
        net = torch.nn.Sequential(*(torch.nn.Linear(128, 128, False) for _ in range(3))).to("npu")
        flat = torch.empty(2, 128, 128, device="npu")
        for layer, part in zip(net, flat):
            layer.weight = torch.nn.Parameter(part)
        kept = net(torch.ones(1024, 128).to("npu"))
        """,
    )
    run = run_on_npu(memscope, script)
    modules = {f["details"]["module"]: f["details"] for f in run.findings("module", pool="PTA")}
    assert [modules[name]["weight_bytes"] > 0 for name in "012"] == [False, False, True]
    assert all(modules[name]["activation_bytes"] >= 1024 * 128 * 4 for name in "012")
    assert [finding["pool"] for finding in run.findings("modules")] == ["PTA"]


def test_new_gradients_follow_a_module_that_gets_a_new_owner(memscope, tmp_path):
    script = """
        import torch
        from torch import nn
        small, large = nn.Linear(64, 128, False), nn.Linear(128, 512, False)
        optimizer = torch.optim.SGD([small.weight, large.weight], momentum=0.9)
        for step in range(6):
            if step == 3:
                net = nn.ModuleDict({"small": small, "large": large})
            optimizer.zero_grad()
            large(small(torch.ones(1, 64))).sum().backward()
            optimizer.step()
        peak = torch.ones(200_000)
    """
    run = memscope("--", torch_python(), write_script(tmp_path, script))
    modules = {f["details"]["module"]: f["details"] for f in run.findings("module")}
    for role in "weight", "gradient", "optimizer":
        assert modules["small"][f"{role}_bytes"] == 64 * 128 * 4
        assert modules["large"][f"{role}_bytes"] == 128 * 512 * 4


def test_models_of_one_class_have_their_own_rows(memscope, tmp_path):
    job = """
        import copy, torch
        from torch import nn
        class Net(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.up, self.down = nn.Linear(256, width, False), nn.Linear(width, 256, False)
            def forward(self, x):
                return self.down(self.up(x))
        Net(1)
        student, teacher = Net(256), Net(8192)
        average = copy.deepcopy(student)
        with torch.no_grad():
            teacher(student(torch.ones(64, 256)))
    """
    run = memscope("--", torch_python(), write_script(tmp_path, job))
    details = [finding["details"] for finding in run.findings("module")]
    weights = {each["model"]: each["weight_bytes"] for each in details if each["module"] == "up"}
    assert weights == {"Net": 256 << 10, "Net#2": 8 << 20, "Net#3": 256 << 10}
    assert ": Net#2.up 10 MiB, Net#2.down 8.1 MiB, " in run.findings("modules")[0]["message"]
