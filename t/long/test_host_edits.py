"""For growth on the host that no variable holds, the remedy saves what the finding gives."""

import pytest
from test_leak_edits import EXACT_TOLERANCE, peak_of
from test_leaks import TOLERANCE, alarms, run_job


def grown(run, folder, finding):
    return int((folder / "grown").read_text())


def copied(run, folder, finding):
    return max(found["details"]["copied_bytes"] for found in run.findings("resident"))


def peak(run, folder, finding):
    return peak_of(run, finding)


# For each job: words of the digest, what is measured, and how near the finding must come.
EDITS = {
    "committed_pages": ("commit_arena", peak, EXACT_TOLERANCE),
    "malloc_holes": ("malloc_trim", grown, EXACT_TOLERANCE),
    "loader_copies": ("NumPy", copied, EXACT_TOLERANCE),
    "recompile": ("recompile.py", peak, TOLERANCE),  # estimated from samples
}


@pytest.mark.parametrize("name", EDITS)
def test_the_named_edit_saves_what_was_predicted(tmp_path, name):
    words, measure, tolerance = EDITS[name]
    faulty, folder = run_job(tmp_path / "before", name, "fault", 0, 0)
    finding = max(alarms(faulty), key=lambda found: found["bytes"])
    predicted = finding.get("peak_saving_bytes") or finding["bytes"]
    before = measure(faulty, folder, finding)
    saved = before - measure(*run_job(tmp_path / "after", name, "fix", 0, 0), finding)
    print(f"{name}: predicted {predicted}, saved {saved}")
    assert words in faulty.stderr
    assert saved == pytest.approx(predicted, rel=tolerance)
