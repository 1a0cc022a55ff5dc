"""The manual's PyTorch jobs give the answers that it shows."""

import pytest
from harness import SOURCE
from pythons import torch_python

LEAK = [
    "TORCH blocks at forward (model.py:30) leak 4 MiB a step: 120 MiB in 30 blocks",
    "would lower the peak by 116 MiB.",
    "head 126.0 MiB",
]
CORRUPTION = ["(corrupt.py:13): example.double.default changed aten.cumsum.default:0 (4 KiB"]


@pytest.mark.parametrize(
    ("page", "job", "options", "phrases"),
    [
        ("README", "leak.py", [], LEAK),
        ("doc/python.md", "corrupt.py", ["--watch", "aten.cumsum:0,aten.tanh"], CORRUPTION),
    ],
    ids=["leak", "corruption"],
)
def test_the_page_shows_what_its_example_prints(memscope, page, job, options, phrases):
    script = SOURCE / "doc/examples/pytorch" / job
    run = memscope(*options, "--", torch_python(), "-B", script, env={"OMP_NUM_THREADS": 1})
    shown = " ".join((SOURCE / page).read_text().split())
    for phrase in phrases:
        assert phrase in run.stderr and phrase in shown
