"""A fix tells which tensor is meant: its shape, dtype and operator, and its last use."""

from pythons import line_of, torch_python, write_script

MIB = 1 << 20
LATE_FREES = """
    import sys, torch, memscope

    early = torch.ones(1024, 1024, dtype=torch.float64)  # before the window
    other = torch.ones(1024, 512)  # also before
    if sys.argv[1] == "deferred":
        memscope.start()
    for step in 1, 2:
        memscope.step()
        left = torch.ones(512, 8)
        scores = left @ left.T  # made
        scores[0].sum()
        scores.max()  # last use
        if step == 1:
            early.sum()  # early used
            other.sum()
        if sys.argv[1] == "fix":
            scores = early = None
        torch.ones(8 << 20).sum()
        scores = early = None
"""
EVENTS = "--events=alloc,free,launch,access"


def late_free_at(run, line):
    (found,) = [f for f in run.findings("late_deallocation") if f["lead"].endswith(line)]
    return found


def test_a_late_free_names_its_tensor_and_last_use_also_with_steps(memscope, tmp_path):
    script = write_script(tmp_path, LATE_FREES)
    run = memscope(EVENTS, "--steps=2", "--", torch_python(), script, "fault")
    scores = late_free_at(run, line_of(script, "# made"))
    last_use = f"<module> ({line_of(script, '# last use')}"
    told = {key: scores["details"][key] for key in ("shape", "dtype", "last_use")}
    assert told == {"shape": "[512, 512]", "dtype": "torch.float32", "last_use": last_use}
    assert scores["details"]["operator"].startswith("aten.mm")
    assert f"last use at {last_use} (1 MiB in 1 block, float32 [512, 512] from" in scores["message"]

    early = late_free_at(run, line_of(script, "# before the window"))
    assert early["details"]["last_use"].endswith(line_of(script, "# early used"))
    assert (early["details"]["dtype"], early["peak_saving_bytes"]) == ("torch.float64", 8 * MIB)
    assert early["lead"] in " ".join(run.stderr.partition("\nFixes")[2].split())
    assert late_free_at(memscope("replay", run.folder), early["lead"]) == early

    assert "TORCH on cpu peaked" in run.stderr
    assert not [f for f in run.summary["findings"] if f["lead"] and "outside the" in f["message"]]

    fixed = memscope("--", torch_python(), script, "fix")
    saved = run.pool("TORCH")["peak_bytes"] - fixed.pool("TORCH")["peak_bytes"]
    assert saved == scores["peak_saving_bytes"] + early["peak_saving_bytes"]


def test_a_block_from_before_start_is_named_by_its_use(memscope, tmp_path):
    script = write_script(tmp_path, LATE_FREES)
    run = memscope(EVENTS, "--collect-mode=deferred", "--", torch_python(), script, "deferred")
    assert late_free_at(run, line_of(script, "# early used"))["peak_saving_bytes"] == 8 * MIB
