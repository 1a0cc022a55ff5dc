"""Builds a plugin that makes the collector fall behind the program."""

from harness import compile_library

SOURCE = """
#include <memscope/plugin.h>
#include <unistd.h>
static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    static int events;
    if (events++ < SLOW_EVENTS)
        usleep(PAUSE_MS * 1000);
}
static void start(ms_instance *self, void *state)
{
    ms_subscribe(self, MS_KIND(KIND), on_event);
}
MS_PLUGIN(.name = "slow", .role = ROLE, .open = start);
"""


def slow_plugin(folder, role, kind, pause_ms, slow_events=1 << 30):
    """It pauses at each of the first `slow_events` events of that kind."""
    (folder / "slow.c").write_text(SOURCE)
    macros = {"ROLE": role, "KIND": kind, "PAUSE_MS": pause_ms, "SLOW_EVENTS": slow_events}
    flags = [f"-D{name}={value}" for name, value in macros.items()]
    return compile_library(folder / "slow.so", *flags, folder / "slow.c")
