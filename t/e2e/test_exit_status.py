"""The report knows how the program ended, even if the collector was busy at that moment."""

from ascend import SCRIPT
from harness import compile_c

# Each round takes longer than the interval at which the collector looks for ended processes.
SLOW_ANALYZER = """
#include <memscope/plugin.h>
#include <unistd.h>
static void on_event(ms_instance *self, void *state, const ms_event *event) { usleep(300000); }
static void start(ms_instance *self, void *state)
{
    ms_subscribe(self, MS_KIND(MS_ALLOC), on_event);
}
MS_PLUGIN(.name = "slow", .role = MS_ANALYZER, .open = start);
"""


def test_a_program_that_is_killed_while_the_collector_is_behind(memscope, tmp_path):
    (tmp_path / "slow.c").write_text(SLOW_ANALYZER)
    compile_c(tmp_path / "slow.so", "-shared", "-fPIC", tmp_path / "slow.c")
    (tmp_path / "slow.yaml").write_text("sources: [acl]\nanalyzers: [./slow.so]\nsinks: []\n")
    commands = "repeat 5; malloc a 1K; sleep 100; end; die kill"
    run = memscope("-c", "slow.yaml", "--", SCRIPT, commands, status=137)
    (process,) = run.summary["processes"]
    assert (process["ending"], process["status"]) == ("signal", 9)
