"""The `memscope` package and the start-up of Python, without PyTorch."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import MEMSCOPE, PLUGINS, SOURCE
from pythons import PYTHONS, in_order, owners, python_of, torch_python, write_script
from recorded import CASES

MALLOC = """
        import ctypes, glob, os, subprocess, sys
        import memscope
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
"""


def sizes(run):
    rows = [row for row in run.rows if row["Event"] == "MALLOC" and "shadow" not in row["Attr"]]
    return {int(row["Attr"].partition("size:")[2].split(",")[0]): row for row in rows}


@pytest.mark.parametrize("version", PYTHONS)
def test_start_up_is_unchanged_and_the_package_imports(memscope, tmp_path, version):
    python = python_of(version)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('customized')")
    script = write_script(
        tmp_path,
        """
        import os, sys
        print(sys.path, os.environ.get("PYTHONPATH"), sys.modules.get("sitecustomize"))
        ours = {"_memscope_finder", "atexit" if sys.version_info < (3, 10) else ""}
        print(sorted(set(sys.modules) - ours))
        if len(sys.argv) > 1:
            import memscope
            memscope.step()
        """,
    )
    for prefix in "unset PYTHONPATH;", f"PYTHONPATH={tmp_path}/site":
        command = f"{prefix} {python} {script}"
        run = memscope("--", "sh", "-c", f"{command} import", env={"PYTHONDONTWRITEBYTECODE": ""})
        assert run.stdout == subprocess.check_output(command, shell=True, text=True)
        assert max(process["steps"] for process in run.summary["processes"]) == 1
    assert "customized" in run.stdout
    assert not list(PLUGINS.rglob("*.pyc"))


@pytest.mark.parametrize("version", PYTHONS)
@pytest.mark.parametrize("has_handler", [False, True])
def test_the_exit_is_unchanged_after_a_collection(memscope, tmp_path, version, has_handler):
    text = "import gc; gc.collect(); junk = [[b'x' * size] for size in range(1000)]\n"
    text += "import atexit; atexit.register(print, 'bye')" * has_handler
    script = write_script(tmp_path, text)
    run = memscope("--", python_of(version), script, env={"PYTHONMALLOC": "debug"})
    assert run.stdout == "bye\n" * has_handler


def test_config_defers_is_inherited_and_stop_flushes(memscope, tmp_path):
    script = write_script(
        tmp_path,
        MALLOC
        + """
        if len(sys.argv) > 1:
            libc.malloc(70005)
            memscope.start()
            libc.malloc(70006)
            sys.exit()

        @memscope.describe.describer(owner="cache")
        @memscope.RecordFunction("fill")
        def fill():
            return libc.malloc(7000002)

        memscope.config(call_stack="python:1", events=["alloc", "free"], data_format="csv")
        libc.malloc(70001)
        memscope.start()
        fill()
        memscope.describe.describer(libc.malloc(7000003), owner="table")
        with memscope.RecordFunction("last"):
            pass
        memscope.stop()
        (dump,) = glob.glob("memscope-out/latest/memscope_dump_*.csv")
        text = open(dump).read()
        assert "last" in text and "size:7000003" in text
        libc.malloc(70004)
        subprocess.run([sys.executable, __file__, "child"], check=True)
        """,
    )
    run = memscope("-c", "heap", "--", sys.executable, script)
    seen = sizes(run)
    assert {70001, 7000002, 7000003, 70004, 70005, 70006} & set(seen) == {7000002, 7000003, 70006}
    for row in seen[7000002], seen[70006]:
        assert row["Call Stack(Python)"].count("job.py") == 1 and not row["Call Stack(C)"]
    assert owners(run)["HEAP@table"]["bytes"] == 7000003
    assert owners(run)["HEAP@cache"]["bytes"] >= 7000002
    assert [row["Name"] for row in in_order(run.rows, "MSTX")][::2] == ["fill", "last"]


def test_a_wrong_config_raises_and_changes_nothing(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import memscope
        good = {"data_format": "db", "output": "elsewhere", "events": "none"}
        for wrong in [
            {"colour": "red"}, {"level": 1.5}, {"level": "2"}, {"call_stack": "rust"},
            {"device": "tpu"}, {"analysis": "leaks,nonsense"}, {"analysis": "oom:0"},
            {"data_format": "xml"}, {"watch": "alone"}, {"output": "/dev/null/x"}, {"output": ""},
            {"device": "cpu\\nlevel=1"},
        ]:
            try:
                memscope.config(**{**good, **wrong})
            except (TypeError, ValueError) as error:
                print(type(error).__name__, error)
        with memscope.RecordFunction("still capturing"):
            pass
        memscope.config(data_format="csv")
        memscope.config(data_format="csv")
        try:
            memscope.config(data_format="db")
        except ValueError as error:
            print(error)
        """,
    )
    run = memscope("--format=csv", "--", sys.executable, script)
    lines = run.stdout.splitlines()
    assert [line.split()[0] for line in lines[:12]] == ["TypeError"] * 2 + ["ValueError"] * 10
    assert "nonsense" in lines[5] and "can be set once" in lines[12]
    assert not (tmp_path / "elsewhere").exists() and not list(run.folder.glob("*.db"))
    assert in_order(run.rows, "MSTX")[0]["Name"] == "still capturing"


@pytest.mark.parametrize("root", [None, "/dev/shm"], ids=["same disk", "another file system"])
def test_output_moves_the_run(memscope, tmp_path, root):
    script = write_script(
        tmp_path,
        MALLOC
        + """
        memscope.config(output=sys.argv[1], data_format="db")
        memscope.start()
        libc.malloc(70001)
        memscope.stop()
        if len(sys.argv) == 2:
            assert glob.glob(sys.argv[1] + "/latest/*.db")
            subprocess.run([sys.executable, __file__, "second", "child"], check=True)
        """,
    )
    with tempfile.TemporaryDirectory(dir=root or tmp_path) as parent:
        output = Path(parent, "a b/c")
        run = memscope("-c", "heap", "--format=csv", "--", sys.executable, script, output)
        assert run.folder == (output / "latest").resolve() and run.folder.parent == output
        assert sorted(path.name for path in output.iterdir()) == [run.folder.name, "latest"]
        assert 70001 in sizes(run) and run.summary["capture"]["complete"]
    assert "a run has one folder" in run.stderr and not (tmp_path / "second").exists()


def test_pip_installs_a_package_that_is_inert_and_analyzes_offline(tmp_path):
    pip = [
        torch_python(),
        "-m",
        "pip",
        "install",
        "-q",
        "--no-index",
        "--target",
        tmp_path / "site",
    ]
    subprocess.run([*pip, "--config-settings=profiler=no", SOURCE], check=True)
    assert (tmp_path / "site/memscope/py.typed").exists()
    assert not (tmp_path / "site/bin").exists()

    script = write_script(
        tmp_path,
        """
        import json, sys, memscope
        memscope.config(level="0")
        memscope.start(), memscope.step(), memscope.take_snapshot(), memscope.stop()
        memscope.watcher.watch(1, length=1, name="x"), memscope.watcher.remove(1)
        with memscope.describe.describer(owner="x"):
            leaks = memscope.RecordFunction("x")(memscope.check_leaks)(sys.argv[1])
        try:
            memscope.check_inefficient(sys.argv[1], inefficient_type=["sloth"])
        except ValueError as error:
            print(json.dumps([leaks, memscope.check_inefficient(sys.argv[1], 1024), str(error)]))
        """,
    )
    env = {"PYTHONPATH": tmp_path / "site", "PATH": f"{MEMSCOPE.parent}:{os.defpath}"}
    case = CASES / "train-leak.csv"
    done = subprocess.run([sys.executable, script, case], env=env, capture_output=True, text=True)
    assert done.stderr.count("\n") == 1 and "nothing is captured" in done.stderr
    leaks, inefficiencies, refusal = json.loads(done.stdout)
    assert [f["details"]["bytes_per_step"] for f in leaks if f["kind"] == "leak"] == [262144]
    assert inefficiencies == [] and "sloth" in refusal


def test_a_program_can_analyze_its_own_recording_after_stop(memscope, tmp_path):
    script = write_script(
        tmp_path,
        MALLOC
        + """
        memscope.start()
        for _ in range(10):
            libc.malloc(1 << 20)
            memscope.step()
        memscope.stop()
        findings = memscope.check_leaks("memscope-out/latest/trace.pb.zst")
        print(*[f["details"]["bytes_per_step"] for f in findings if f["kind"] == "leak"])
        try:
            memscope.check_leaks(__file__)
        except ValueError as error:
            print(error)
        """,
    )
    run = memscope("-c", "heap", "--", sys.executable, script)
    rates, refusal = run.stdout.split("\n", 1)
    assert str(1 << 20) in rates.split() and "job.py" in refusal
    assert len(run.summary["processes"]) == 1
    assert "untraced" not in [notice["topic"] for notice in run.summary["notices"]]


def test_the_database_opens_after_stop_and_a_reader_costs_no_row(memscope, tmp_path):
    script = write_script(
        tmp_path,
        MALLOC
        + """
        import sqlite3
        memscope.config(data_format="db")
        memscope.start()
        memscope.describe.describer(libc.malloc(7000001), owner="table")
        memscope.stop()
        db = sqlite3.connect(*glob.glob("memscope-out/latest/*.db"), timeout=0)
        db.execute("BEGIN")
        (attr,) = db.execute("SELECT Attr FROM memscope_dump WHERE Attr LIKE '%_7000001_,%'")
        print(*attr)
        memscope.start()
        libc.malloc(7000002)
        memscope.stop()
        """,
    )
    run = memscope("-c", "heap", "--", sys.executable, script)
    assert json.loads(run.stdout)["owner"] == "HEAP@table"
    db = sqlite3.connect(run.file("*.db"))
    rows = db.execute("""SELECT Event FROM memscope_dump WHERE Attr LIKE '%"size":"7000002"%'""")
    assert rows.fetchall() == [("MALLOC",), ("LIVE",)]


@pytest.mark.parametrize(
    "flags, calls, reporting",
    [
        ([], ["decompose"], {"decompose"}),
        ([], ["none"], set()),
        ([], ["none", "leaks", "decompose"], {"leak", "decompose"}),
        (["--fail-on=leak"], ["none"], {"leak"}),
    ],
)
def test_analysis_chooses_who_reports(memscope, tmp_path, flags, calls, reporting):
    script = write_script(
        tmp_path,
        MALLOC
        + """
        for analysis in sys.argv[1:]:
            memscope.config(analysis=analysis)
        memscope.start()
        for _ in range(10):
            libc.malloc(1 << 20)
            memscope.step()
        """,
    )
    job = "--", sys.executable, script, *calls
    run = memscope("-c", "heap", *flags, *job, status=23 if flags else 0)
    assert {finding["analyzer"] for finding in run.summary["findings"]} == reporting
