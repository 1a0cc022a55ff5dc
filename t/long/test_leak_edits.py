"""A leak's finding names the line to edit, and that edit saves what the finding predicts.

The model of lightning_outputs is garbage by the end. Finding it takes a whole search, on a free
core.
"""

import pytest
from test_leaks import JOBS, alarms, run_job

TOLERANCE = 0.05
# At the default interval, chance alone moves an estimate of 50 MiB by 3%, and would hide a bias.
MANY_SAMPLES = ("--set", "heap.sample=8KiB")
SAMPLED = {"cancelled_requests", "loss_sum", "recompile"}

# For each job: what the finding calls the holder, and text from the line that stores into it.
EDITS = {
    "hook_features": ("the list `features`", "features.append("),
    "validation_graph": ("the tensor `total`", "total += "),
    "loop_after_training": ("the tensor `total`", "total += "),
    "numpy_predictions": ("the list `predictions`", "predictions.append("),
    "cancelled_requests": ("the dict `states`", "states[number] = "),
    "kept_sessions": ("the dict `sessions`", "sessions[request] = "),
    "metric_graph": ("the list `self.history` of Surrogate", "self.history.append("),
    "shared_batches": ("the list `truth`", "truth.append("),
    "lightning_outputs": ("the list `self.outputs` of Model", "self.outputs.append("),
    "loss_sum": ("the tensor `total`", "total += "),
    "one_rank": ("the list `kept`", "kept.append("),
}


def peak_of(run, finding):
    """The highest peak of each pool that the finding names, added up."""
    names = finding["message"].partition(" blocks ")[0].split(" and ")
    return sum(max(pool["peak_bytes"] for pool in run.pools(name)) for name in names)


def run_faulty(folder, name):
    return run_job(folder, name, "fault", 0, 0, MANY_SAMPLES if name in SAMPLED else ())


def exact_heap_saving(folder, name):
    """Counts every block of the heap, Python's small objects too."""
    options = "-c", "heap", "--call-stack=none", "--set", "protobuf.max_size=64MiB"
    peaks = []
    for variant in ("fault", "fix"):
        run, _ = run_job(folder, name, variant, "exact", 0, options, PYTHONMALLOC="malloc")
        peaks.append(max(pool["peak_bytes"] for pool in run.pools("HEAP")))
    return peaks[0] - peaks[1]


@pytest.mark.parametrize("name", EDITS)
def test_the_named_edit_saves_what_was_predicted(tmp_path, name):
    phrase, statement = EDITS[name]
    faulty, _ = run_faulty(tmp_path, name)
    finding = max(alarms(faulty), key=lambda found: found["bytes"])
    assert f"kept by {phrase} (stored at {name}.py:" in faulty.stderr
    line = int(finding["details"]["stored_at"].rpartition(":")[2])
    assert statement in (JOBS / f"{name}.py").read_text().splitlines()[line - 1]

    if name in SAMPLED:
        saved = exact_heap_saving(tmp_path, name)
    else:
        fixed, _ = run_job(tmp_path, name, "fix", 0, 0)
        saved = peak_of(faulty, finding) - peak_of(fixed, finding)
    print(f"{name}: predicted {finding['peak_saving_bytes']}, saved {saved}")
    assert saved == pytest.approx(finding["peak_saving_bytes"], rel=TOLERANCE)
