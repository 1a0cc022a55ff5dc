"""`replay --at` counts the steps as the digest does."""

import sys


def test_the_shutdown_is_not_called_the_last_step(memscope):
    job = "import memscope as m; m.step(); m.step(); kept = bytes(99 << 20)"
    run = memscope("--", sys.executable, "-c", job)
    assert "2 steps" in run.summary["report"]["title"]["facts"]
    refusal = memscope("replay", "--at", "step:9", run.folder, status=125).stderr
    assert "its last step is 2\n" in refusal
