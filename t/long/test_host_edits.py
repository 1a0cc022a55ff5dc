"""For growth on the host that no variable holds, the remedy saves what the finding gives."""

import pytest
from test_leak_edits import TOLERANCE, exact_heap_saving, peak_of, run_faulty
from test_leaks import alarms, run_job


def grown(run, folder, finding):
    return int((folder / "grown").read_text())


def copied(run, folder, finding):
    return max(found["details"]["copied_bytes"] for found in run.findings("resident"))


def peak(run, folder, finding):
    return peak_of(run, finding)


# For each job: words of the digest, and what is measured if not the exact heap.
EDITS = {
    "committed_pages": ("commit_arena", peak),
    "malloc_holes": ("malloc_trim", grown),
    "loader_copies": ("NumPy", copied),
    "recompile": ("recompile.py", None),
}


@pytest.mark.parametrize("name", EDITS)
def test_the_named_edit_saves_what_was_predicted(tmp_path, name):
    words, measure = EDITS[name]
    faulty, folder = run_faulty(tmp_path / "before", name)
    finding = max(alarms(faulty), key=lambda found: found["bytes"])
    predicted = finding.get("peak_saving_bytes") or finding["bytes"]
    if measure:
        before = measure(faulty, folder, finding)
        saved = before - measure(*run_job(tmp_path / "after", name, "fix", 0, 0), finding)
    else:
        saved = exact_heap_saving(tmp_path, name)
    print(f"{name}: predicted {predicted}, saved {saved}")
    assert words in faulty.stderr
    assert saved == pytest.approx(predicted, rel=TOLERANCE)
