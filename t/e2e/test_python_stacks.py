"""Python frames, compared with those that each interpreter reports of itself."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import compile_c, compile_library, need
from pythons import PYTHONS, python_of, torch_python, write_script
from stacks import LIBRARY, PROGRAMS, PYTHON, Stacks, functions

SCRIPT = PROGRAMS / "frames.py"


@pytest.fixture(params=[*PYTHONS, "system"])
def python(request):
    return sys.executable if request.param == "system" else python_of(request.param)


def check_frames(stacks, depth=64):
    """Returns the last stack under each name."""
    named = {}
    for line in stacks.run.stdout.splitlines():
        name, number, expected = json.loads(line)
        named[name] = frames = stacks[number]
        assert [[f.function, f.file, f.line] for f in frames if f.flags & PYTHON] == expected[
            :depth
        ]
    assert len(named) == 13
    return named


def check_interleaving(named):
    frames = named["callback"]
    names = functions(frames)
    between = frames[names.index("compare") + 1 : names.index("sort")]
    assert any("libc" in frame.module for frame in between)
    assert any("ffi" in frame.module for frame in frames[: names.index("mark")])
    for frames in named.values():
        assert not [name for name in functions(frames) if name.startswith("_PyEval_")]
    names = functions(named["plain"])
    assert names[names.index("mark") :][:3] == ["mark", "main", "<module>"]


def test_interleaved(tmp_path, python):
    stacks = Stacks(tmp_path, python, SCRIPT)
    named = check_frames(stacks)
    check_interleaving(named)
    assert functions(named["plain"])[-1] == "<module>"
    for frame in named["coroutine"]:
        assert bool(frame.flags & LIBRARY) == (frame.file != str(SCRIPT)), frame
    assert not stacks.notices["python"] and not stacks.notices["symbols"]


def test_python_alone(tmp_path, python):
    named = check_frames(Stacks(tmp_path, python, SCRIPT, call_stack="python:3"), depth=3)
    assert all(frame.flags & PYTHON for frames in named.values() for frame in frames)


@pytest.mark.parametrize("call_stack", ["c,python", "python"])
def test_stacks_that_repeat(tmp_path, python, call_stack):
    """They come from the cache. Lines share a native stack, and code reuses an address."""
    script = """if 1:
        def one_of_two(size, first):
            if first:
                return bytearray(size)
            return bytearray(size)
        for i in range(20000):
            one_of_two(1000, i % 2)
        for number in range(1, 41):
            scope = {}
            exec(f"def made_{number}(call, *arguments): call(*arguments)", scope)
            for size in [1000] * 200 + [777000 + number - 1]:
                scope[f"made_{number}"](one_of_two, 1000, number % 2 == 0)
                scope[f"made_{number}"](one_of_two, size, number % 2)
            scope.clear()
    """
    stacks = Stacks(tmp_path, python, "-S", "-c", script, call_stack=call_stack)
    for number in range(1, 41):
        seen = [(frame.function, frame.line) for frame in stacks[number] if frame.flags & PYTHON]
        assert seen == [("one_of_two", 5 - number % 2), (f"made_{number}", 1), ("<module>", 13)]


def test_repeated_stacks_of_tensors_with_no_native_frames(memscope, tmp_path):
    script = """
        import torch
        def even(): torch.empty(111)
        def odd(): torch.empty(222)
        for i in range(12000):
            (even, odd)[i % 2]()
    """
    options = ["--call-stack", "python:2", "--format", "csv"]
    run = memscope(*options, "--", torch_python(), write_script(tmp_path, script))
    rows = [row for row in run.rows if (row["Event"], row["Event Type"]) == ("MALLOC", "TORCH")]
    for name, size in ("even", 444), ("odd", 888):
        stacks = [row["Call Stack(Python)"] for row in rows if f"size:{size}," in row["Attr"]]
        assert len(stacks) == 6000 and len(set(stacks)) == 1 and f": {name}" in stacks[0]


def test_native_alone(tmp_path):
    frames = Stacks(tmp_path, sys.executable, SCRIPT, call_stack="c")[1]
    assert "_PyEval_EvalFrameDefault" in functions(frames)
    assert not any(frame.flags & PYTHON for frame in frames)


def test_every_allocation_of_the_interpreter(tmp_path, python):
    """Frames are read while half built, and while daemon threads outlive the interpreter."""
    # The daemon threads stay in C: Python 3.10 can crash if one waits for the GIL at the exit.
    (tmp_path / "forever.c").write_text("""
        #include <stdlib.h>
        _Atomic int entered;
        void allocate_forever(void) { for (entered++;;) { void *volatile p = malloc(9); free(p); } }
    """)
    library = compile_library(tmp_path / "forever.so", tmp_path / "forever.c")
    script = """if 1:
        import ctypes, json, sys, threading
        def grow(): return bytearray(777000)
        grow()
        def churn(): json.dumps([str(i) for i in range(2000)])
        threads = [threading.Thread(target=churn) for _ in range(3)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        native = ctypes.CDLL(sys.argv[1])
        def stay(): native.allocate_forever()
        for _ in range(2): threading.Thread(target=stay, daemon=True).start()
        while ctypes.c_int.in_dll(native, "entered").value < 2: pass
    """
    command = [python, "-S", "-c", script, library]
    stacks = Stacks(tmp_path, *command, env={"PYTHONMALLOC": "malloc"})
    seen = [(frame.function, frame.line) for frame in stacks[1] if frame.flags & PYTHON]
    assert seen == [("grow", 3), ("<module>", 4)]


@pytest.mark.parametrize("call_stack", ["python", "c:1,python"])
def test_a_signal_handler_reads_no_python_frames(tmp_path, call_stack):
    """The interpreter may be halfway through linking one, however few native frames are wanted."""
    (tmp_path / "handler.c").write_text("""
        #include <signal.h>
        #include <stdlib.h>
        static void *volatile kept;
        static void handle(int number) { kept = malloc(777001); }
        void interrupt(void) { signal(SIGUSR1, handle); raise(SIGUSR1); kept = malloc(777002); }
    """)
    library = compile_library(tmp_path / "handler.so", "-w", tmp_path / "handler.c")
    script = f"import ctypes; ctypes.CDLL({str(library)!r}).interrupt()"
    stacks = Stacks(tmp_path, sys.executable, "-c", script, call_stack=call_stack)
    seen = [[frame.function for frame in stacks[n] if frame.flags & PYTHON] for n in (1, 2)]
    assert seen == [[], ["<module>"]]


def test_whose_code_it_is(tmp_path):
    files = ["/srv/train.py", "/v/site-packages/a.py", "/p/lib/memscope/python/memscope/a.py"]
    script = f"""if 1:
        call = lambda: bytearray(777000)
        for file in {[*files, "<eval_with_key>.3"]}:
            call = eval(compile("lambda inner: lambda: inner()", file, "eval"))(call)
        call()
    """
    frames = Stacks(tmp_path, sys.executable, "-c", script, call_stack="python")[1]
    assert [(frame.file, frame.flags) for frame in frames[1:-1]] == [
        (files[0], PYTHON),
        (files[1], PYTHON | LIBRARY),
        ("<eval_with_key>.3", PYTHON | LIBRARY),
    ]


def test_python_loaded_as_a_plugin(tmp_path):
    query = "import sysconfig as s; print(*s.get_config_vars('LIBDIR', 'INSTSONAME'), sep='/')"
    library = subprocess.check_output([sys.executable, "-c", query], text=True).strip()
    need(".so" in library and Path(library).exists(), "a shared libpython")
    embedder = compile_c(tmp_path / "embedder", PROGRAMS / "embedder.c", "-ldl")
    stacks = Stacks(tmp_path, embedder, library, SCRIPT, env={"PYTHONHOME": sys.base_prefix})
    named = check_frames(stacks)
    check_interleaving(named)
    assert named["plain"][-1].module == str(embedder)


@pytest.mark.parametrize(
    ("version", "export", "told"),
    [
        ("3.99.0 (main)", "other", "Python 3.99.0 is not"),
        ("3.13.1 (main)", "_Py_MergeZeroLocalRefcount", "Python 3.13.1 (free-threaded) is not"),
    ],
)
def test_unknown_interpreter_gets_one_notice(tmp_path, version, export, told):
    (tmp_path / "fake.c").write_text(f"""
        #include "marked.h"
        const char *Py_GetVersion(void) {{ return "{version}"; }}
        void *PyGILState_GetThisThreadState(void) {{ abort(); }}
        int Py_IsFinalizing(void) {{ abort(); }}
        void {export}(void) {{}}
        int main(void) {{ MARK(1); MARK(2); }}
    """)
    fake = compile_c(tmp_path / "fake", f"-I{PROGRAMS}", "-rdynamic", tmp_path / "fake.c")
    stacks = Stacks(tmp_path, fake)
    (notice,) = stacks.notices["python"]
    assert notice.startswith(told)
    assert functions(stacks[2]) == ["main"]
