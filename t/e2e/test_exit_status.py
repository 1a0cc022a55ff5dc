"""The report knows how the program ended, even if the collector was busy at that moment."""

from ascend import SCRIPT
from slow_plugin import slow_plugin


def test_a_program_that_is_killed_while_the_collector_is_behind(memscope, tmp_path):
    # Each round takes longer than the interval at which the collector looks for ended processes.
    slow_plugin(tmp_path, "MS_ANALYZER", "MS_ALLOC", pause_ms=300)
    (tmp_path / "slow.yaml").write_text("sources: [acl]\nanalyzers: [./slow.so]\nsinks: []\n")
    commands = "repeat 5; malloc a 1K; sleep 100; end; die kill"
    run = memscope("-c", "slow.yaml", "--", SCRIPT, commands, status=137)
    (process,) = run.summary["processes"]
    assert (process["ending"], process["status"]) == ("signal", 9)
