"""`tracer` and `--events traceback`: Python's calls in the CSV, the database and the timeline."""

import csv
import sqlite3
import sys
from collections import Counter

import pytest
from pythons import PYTHONS, line_of, python_of, torch_python, write_script
from viewers import slices

COLUMNS = ["FuncInfo", "StartTime(ns)", "EndTime(ns)", "Thread Id", "Process Id"]
JOB = """
import sys, threading
import msmemscope

def inner():
    return sorted([])

def outer():
    inner()

def failing():
    raise KeyError

def in_thread():
    pass

def unfinished():
    msmemscope.tracer.stop()

outer()
msmemscope.tracer.start()
with msmemscope.RecordFunction("=range"):
    outer()
try:
    failing()
except KeyError:
    inner()
thread = threading.Thread(target=in_thread)
thread.start()
thread.join()
unfinished()
outer()
print(sys.getprofile())
"""


def calls(run):
    with run.file("python_trace_*.csv").open(newline="") as file:
        header, *rows = csv.reader(file, strict=True)
    assert header == COLUMNS
    return rows


def name_of(script, function):
    line = line_of(script, f"def {function}(").partition(":")[2]
    return f"{script}({line}: {function}"


@pytest.mark.parametrize("version", PYTHONS)
def test_the_tracer_records_each_call_between_start_and_stop(memscope, tmp_path, version):
    script = write_script(tmp_path, JOB)
    run = memscope("--", python_of(version), script)
    assert run.stdout == "None\n"
    rows = calls(run)
    own = Counter(row[0].rpartition(" ")[2] for row in rows if row[0].startswith(str(script)))
    assert own == {"outer": 1, "inner": 2, "failing": 1, "in_thread": 1, "unfinished": 1}
    first = {row[0]: row for row in reversed(rows)}
    outer, inner = first[name_of(script, "outer")], first[name_of(script, "inner")]
    nested = [first["'=range"], outer, inner, first["<built-in function sorted>"]]
    times = [int(row[1]) for row in nested] + [int(row[2]) for row in reversed(nested)]
    assert times == sorted(times)
    assert first[name_of(script, "unfinished")][2] == "N/A"
    assert outer[3] == outer[4] != first[name_of(script, "in_thread")][3]
    assert not [row for row in rows if "/python/memscope/" in row[0]]


def test_calls_reach_the_timeline_the_database_and_a_replay(memscope, tmp_path):
    script = write_script(tmp_path, JOB)
    run = memscope("--format=db,chrome_json", "--", sys.executable, script)
    rows = calls(run)
    drawn = slices(run.file("timeline.json"))
    assert drawn[name_of(script, "outer")][0] is None
    assert drawn["<built-in function sorted>"][0] == name_of(script, "inner")
    db = sqlite3.connect(run.file("*.db"))
    stored = db.execute(f"SELECT FuncInfo FROM python_trace_{rows[0][4]}").fetchall()
    assert [name for (name,) in stored] == [row[0].lstrip("'") for row in rows if row[2] != "N/A"]
    assert calls(memscope("replay", "--format=python_trace", run.folder)) == rows


def test_the_flag_traces_an_unchanged_script_in_the_chosen_steps(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import subprocess, sys

        def work():
            pass

        work()
        if len(sys.argv) == 1:
            subprocess.run([sys.executable, __file__, "child"], check=True)
            from memscope import step
            for _ in range(4):
                step()
                work()
        """,
    )
    for steps, counts in ([], [1, 5]), (["--steps=3-4"], [2]):
        run = memscope("--events=alloc,free,traceback", *steps, "--", sys.executable, script)
        by_process = Counter(row[4] for row in calls(run) if row[0] == name_of(script, "work"))
        assert sorted(by_process.values()) == counts


def test_config_traces_while_the_window_is_open_and_names_modules(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import msmemscope, torch

        model = torch.nn.Linear(2, 2)
        msmemscope.config(events="alloc,free,traceback")
        model(torch.ones(2))
        msmemscope.start()
        model(torch.ones(2))
        msmemscope.stop()
        model(torch.ones(2))
        """,
    )
    names = Counter(row[0] for row in calls(memscope("--", torch_python(), script)))
    assert names["nn.Module: Linear"] == names["<built-in function linear>"] == 1


def test_another_profiler_is_left_alone(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import sys, memscope

        def profile(*event):
            pass

        sys.setprofile(profile)
        memscope.tracer.start()
        memscope.tracer.stop()
        assert sys.getprofile() is profile
        """,
    )
    assert "another profiler runs" in str(memscope("--", sys.executable, script).summary["notices"])
