"""The digest names an edit that lowers the peak, and that edit saves what it predicts."""

from pathlib import Path
from typing import NamedTuple

import pytest
from harness import run_memscope
from pythons import torch_python

HERE = Path(__file__).parent
TOLERANCE = 0.05
FIXED = 'FIXED = "fix" in sys.argv', "FIXED = True"
CHECKPOINTS = "gradient_checkpointing=False", "gradient_checkpointing=True"


class Edit(NamedTuple):
    job: str
    words: str  # of the digest
    kind: str  # of the finding whose bytes are the prediction
    change: tuple  # a text in the job or in parts.py, and what replaces it
    arguments: tuple = ()
    status: int = 0


EDITS = {
    "trainer_logits": Edit(
        "leaks/trainer_logits.py", "`preprocess_logits_for_metrics`", "library_setting", FIXED
    ),
    "trainer_oom": Edit(
        "leaks/trainer_oom.py",
        "`preprocess_logits_for_metrics`",
        "library_setting",
        FIXED,
        status=1,
    ),
    "ddp_buckets": Edit(
        "leaks/one_rank.py",
        "`gradient_as_bucket_view=True`",
        "library_setting",
        ("[1024] * 5))", "[1024] * 5), gradient_as_bucket_view=True)"),
    ),
    "workspace_queue": Edit("leaks/workspace_queue.py", "the deque `in_flight`", "bounded", FIXED),
    "concurrent_requests": Edit(
        "peaks/concurrent_requests.py", "TORCH@big 64 MiB", "owner", ('"big", 64', '"big", 0')
    ),
    "checkpoints": Edit("peaks/trainer_layers.py", "Checkpointing each", "checkpoint", CHECKPOINTS),
    "checkpoints_with_lora": Edit(
        "peaks/trainer_layers.py", "Checkpointing each", "checkpoint", CHECKPOINTS, ("lora",)
    ),
}


def run_job(folder, edit, is_applied):
    folder.mkdir()
    files = HERE / edit.job, HERE / "leaks/parts.py"
    assert sum(file.read_text().count(edit.change[0]) for file in files) == 1
    for file in files:
        text = file.read_text()
        (folder / file.name).write_text(text.replace(*edit.change) if is_applied else text)
    command = torch_python(), files[0].name, *edit.arguments
    status = 0 if is_applied else edit.status
    env = {"OMP_NUM_THREADS": 1, "GLOO_SOCKET_IFNAME": "lo"}
    run = run_memscope(folder, "--", *command, status=status, env=env, timeout=1200)
    return run, max(pool["peak_bytes"] for pool in run.pools("TORCH"))


@pytest.mark.parametrize("name", EDITS)
def test_the_named_edit_saves_what_was_predicted(tmp_path, name):
    edit = EDITS[name]
    run, peak = run_job(tmp_path / "before", edit, False)
    assert edit.words in run.unwrapped
    predicted = max(finding["bytes"] for finding in run.findings(edit.kind, pool="TORCH"))
    _, lower_peak = run_job(tmp_path / "after", edit, True)
    print(f"{name}: predicted {predicted}, saved {peak - lower_peak}")
    assert peak - lower_peak == pytest.approx(predicted, rel=TOLERANCE)
