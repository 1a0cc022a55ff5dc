"""`fit` against the measured peak of real models, at eight times its largest run."""

from pathlib import Path

import pytest
from harness import run_memscope
from npu import npu_environment
from pythons import torch_python

SCRIPT = Path(__file__).with_name("small_models.py")
FACTOR = 8
TOLERANCE = 0.01
BATCHES = [(name, "cpu", (2, 3), None) for name in ("gpt2", "bert", "t5", "qwen2", "vit", "resnet")]
LENGTHS = [(name, "cpu", None, (32, 48, 64)) for name in ("gpt2", "bert", "t5", "qwen2")]
OTHERS = [("bert", "cpu", (1, 2), None), ("gpt2", "npu", (2, 3), None)]


@pytest.mark.parametrize(("model", "device", "batches", "lengths"), BATCHES + LENGTHS + OTHERS)
def test_fit(tmp_path, model, device, batches, lengths):
    def measure(n):
        shape = (n, 64) if batches else (2, n)
        command = torch_python(), "-B", SCRIPT, model, device, *shape
        env = npu_environment() if device == "npu" else None
        return run_memscope(tmp_path, "--", *command, env=env, timeout=600)

    sizes = batches or lengths
    target = FACTOR * max(sizes)
    runs = [f"{n}={measure(n).folder}" for n in sizes]
    real = measure(target).pool("PTA" if device == "npu" else "TORCH")["peak_bytes"]
    fitted = run_memscope(tmp_path, "fit", "--capacity=8GiB", f"--predict={target}", *runs)
    (finding,) = fitted.findings("fit")
    error = finding["details"]["peak_bytes"] / real - 1
    print(f"{model} on {device}, from {sizes} to {target}: {real} bytes, error {error:+.4%}")
    assert abs(error) <= TOLERANCE
