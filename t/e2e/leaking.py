"""Python jobs that leak until memscope has found the holders, and the check of what it found."""

import textwrap

from pythons import line_of, write_script

# The job leaks until the answers are in, however slow the machine is.
PRELUDE = """
import os, time
import memscope

def block():
    return bytes(200_000)

def leak_until_answered(count, *work):
    for turn in range(1, 401):
        for function in work:
            function()
        memscope.step()
        time.sleep(0.01)
        if turn % 25 == 0:
            found = memscope.report()["findings"]
            if sum("holder" in finding["details"] for finding in found) >= count:
                return
"""


def job(folder, text):
    return write_script(folder, PRELUDE + textwrap.dedent(text))


def leaks(run):
    return {f["details"]["holder"]: f for f in run.growing() if "holder" in f["details"]}


def assert_holders(run, script, expected):
    """`expected` gives for each path a phrase, and a marker on the line that stores, or None."""
    found = leaks(run)
    assert set(found) == set(expected), run.stderr
    for path, (phrase, marker) in expected.items():
        assert phrase in found[path]["message"]
        assert found[path]["details"].get("stored_at") == (marker and line_of(script, marker)[:-1])
