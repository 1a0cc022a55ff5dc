"""Scores `memscope -- python JOB` on the jobs in leaks/, each with its fault and with its fix.

LEAK_RUNS repeats each. With LEAK_RECORDINGS, runs are kept in that folder, and replayed from there.
"""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import compile_library, run_memscope
from pythons import torch_python

JOBS = Path(__file__).parent / "leaks"
RUNS = int(os.environ.get("LEAK_RUNS", 1))
RECORDINGS = os.environ.get("LEAK_RECORDINGS")
MIB = 1 << 20
TOLERANCE = 0.2


class Answer(NamedTuple):
    """The size follows from the job's code, unless a comment says otherwise.

    "resident" is the growth of the untraced job. "counted" is the sum of the blocks by `-c heap`;
    malloc's headers and holes add a quarter to a third to those. "tracemalloc" is what that module
    of Python counts at the end.
    """

    mib: float
    kind: str = "leak"
    details: tuple = ()
    status: int = 0


ANSWERS = {
    "loop_after_training": Answer(600),
    "loss_sum": Answer(48),  # counted
    "numpy_predictions": Answer(200),
    "lightning_outputs": Answer(14),
    "cancelled_requests": Answer(65),  # resident
    "loader_copies": Answer(100, "growth", (("cause", "copy_on_write"),)),  # resident
    "malloc_holes": Answer(0, "growth", (("cause", "allocator_free"),)),  # measures itself
    "committed_pages": Answer(200),
    "recompile": Answer(58),  # resident, with PyTorch 2.13
    "workspace_queue": Answer(512, "bounded"),
    "hook_features": Answer(60),
    "validation_graph": Answer(255),
    "kept_sessions": Answer(21),
    "metric_graph": Answer(80),
    "shared_batches": Answer(18.75, details=(("mapped_file", "1"),)),
    "trainer_logits": Answer(184, "growth"),
    "trainer_oom": Answer(400, status=1),
    "one_rank": Answer(3),
    "cycled_loader": Answer(40),
    "cached_samples": Answer(25),
    "first_token_view": Answer(75),
    "running_variance": Answer(25),
    "evaluation_hook": Answer(30),
    "metric_state": Answer(25),
    "undrained_ids": Answer(38),
    "sample_groups": Answer(31),
    "native_buffer": Answer(20, details=(("native", "encode_text"),)),
    "kept_futures": Answer(80),
    "kept_exceptions": Answer(40),
    "search_trials": Answer(40),
    "added_hooks": Answer(30),
    "cached_method": Answer(50),
    "embedding_graphs": Answer(64, "growth"),
    "average_loss": Answer(27),  # counted
    "queued_weights": Answer(40),
    "chunk_results": Answer(40, "growth"),
    "context_cycle": Answer(50),
    "carried_state": Answer(53),
    "gradient_graphs": Answer(60),
    "metric_labels": Answer(36),  # tracemalloc
    "loaded_adapters": Answer(40, "leak or growth"),  # each adapter slows the loop down
    "abandoned_streams": Answer(60),
    "prepared_models": Answer(32),
    "pointer_types": Answer(34),  # tracemalloc
    "connection_loggers": Answer(35),  # tracemalloc
    "exit_handlers": Answer(40),
    "replay_priorities": Answer(40),
    "memory_bank": Answer(30),
    "disabled_collector": Answer(40),
    "frame_backlog": Answer(50),
    "epoch_states": Answer(32),
    "exact_keys": Answer(40),
    "failed_decodes": Answer(29),
    "captured_output": Answer(31),
}


@pytest.fixture(scope="module")
def score():
    counts = Counter()
    yield counts
    print("\n" + ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))


def run_job(folder, name, variant, number, status, options=(), **env):
    """Returns the run, and the folder in which the job ran."""
    kept = RECORDINGS and Path(RECORDINGS, f"{name}-{variant}-{number}")
    if kept and (kept / "memscope-out/latest/summary.json").exists():
        return run_memscope(folder, "replay", kept / "memscope-out/latest"), kept
    folder = kept or folder
    folder.mkdir(parents=True, exist_ok=True)
    compile_library(folder / "libnative.so", JOBS / "native.c")
    command = [torch_python(), JOBS / f"{name}.py", variant]
    env["OMP_NUM_THREADS"] = 1
    run = run_memscope(folder, *options, "--", *command, status=status, env=env, timeout=1200)
    return run, folder


def is_right(finding, name, folder):
    answer = ANSWERS[name]
    size = answer.mib * MIB or int((folder / "grown").read_text())
    lines = enumerate((JOBS / f"{name}.py").read_text().splitlines(), 1)
    marked = [f"{name}.py:{number})" for number, line in lines if line.endswith("# here")]
    # Samples may be too few to show that growth does not slow down.
    kinds = answer.kind.split(" or ") + ["growth"] * bool(finding["details"].get("estimated"))
    return (
        finding["kind"] in kinds
        and (not marked or (finding["lead"] or "").endswith(tuple(marked)))
        and finding["bytes"] == pytest.approx(size, rel=TOLERANCE)
        and all(value in str(finding["details"].get(key)) for key, value in answer.details)
    )


def alarms(run):
    return [finding for finding in run.growing() if finding["severity"] != "info"]


@pytest.mark.parametrize("number", range(RUNS))
@pytest.mark.parametrize("name", ANSWERS)
def test_fault_is_found_once(tmp_path, score, name, number):
    run, folder = run_job(tmp_path, name, "fault", number, ANSWERS[name].status)
    right = [finding for finding in run.summary["findings"] if is_right(finding, name, folder)]
    largest = max((finding["bytes"] for finding in right), default=0)
    others = [f["message"] for f in alarms(run) if f not in right and f["bytes"] >= largest / 100]
    score["hits" if right else "misses"] += 1
    score["runs with a further row"] += bool(others)
    assert right and not others, run.stderr


@pytest.mark.parametrize("number", range(RUNS))
@pytest.mark.parametrize("name", ANSWERS)
def test_fix_is_clean(tmp_path, score, name, number):
    run, _ = run_job(tmp_path, name, "fix", number, 0)
    score["false alarms" if alarms(run) else "clean"] += 1
    assert not alarms(run), run.stderr
