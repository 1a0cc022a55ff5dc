"""When the search for holders runs, where it gives up, and that it leaves the job as it was."""

import ctypes

import pytest
from ascend import SIMULATOR
from harness import need
from leaking import assert_holders, job, leaks
from pythons import line_of, python_of, write_script
from slow_plugin import slow_plugin


def test_a_job_with_no_steps_no_import_and_a_blocked_main_thread(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import threading, time

        def serve():
            for request in range(1500):
                answers[request] = [str(request * part) for part in range(200)]  # here
                time.sleep(0.001)

        answers = {}
        worker = threading.Thread(target=serve)
        worker.start()
        worker.join()
        """,
    )
    run = memscope("--set", "heap.sample=4KiB", "--", python_of("python3.11"), script)
    assert_holders(run, script, {"answers[*]": ("the dict `answers`", "# here")})


def test_no_code_runs_nothing_is_kept_and_no_data_is_stored(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        import os, sys, threading, weakref

        calls = []

        class Watched(dict):
            def note(self, *arguments):
                calls.append(arguments)
            __repr__ = __iter__ = __len__ = __getattr__ = items = values = note
            __class__ = __dict__ = property(note)

        class Record:
            pass

        def add():
            record = Record()
            record.data = block()
            references.append(weakref.ref(record))
            rows = dict.setdefault(tables, os.environ["KEY"], [])
            rows.append(record)

        main = threading.get_ident()
        sys.addaudithook(lambda *event: threading.get_ident() == main or calls.append(event))
        tables, references = Watched(), []
        leak_until_answered(1, add)
        dict.clear(tables)
        print(calls, any(reference() for reference in references))
        """,
    )
    options = "--format", "csv", "--", python_of("python3.13"), script
    run = memscope(*options, env={"KEY": "alice_private"})
    assert run.stdout == "[] False\n"
    assert set(leaks(run)) == {"tables[*][*]"}
    assert "tables[*][*]" in str(run.rows)
    assert "alice_private" not in str(run.rows) + str(run.summary) + run.stderr


@pytest.mark.parametrize("is_garbage", [False, True])
def test_a_job_that_ends_at_once_is_searched_at_its_exit(memscope, tmp_path, is_garbage):
    script = job(
        tmp_path,
        f"""
        import gc

        class Model:
            def __init__(self):
                self.me, self.outputs = self, []

        gc.disable()
        model = Model()
        for _ in range(8):
            model.outputs.append(block())  # here
            memscope.step()
        if {is_garbage}:
            del model
        """,
    )
    run = memscope("--", python_of("python3.11"), script)
    path = "<Model>.outputs[*]" if is_garbage else "model.outputs[*]"
    assert_holders(run, script, {path: ("the list `self.outputs` of Model", "# here")})
    assert ("garbage collector" in run.stderr) == is_garbage


@pytest.mark.parametrize(("failures", "pause"), [(0, 0), (10, 0), (10, 0.05)])
def test_the_exit_waits_for_a_collector_that_is_behind(memscope, tmp_path, failures, pause):
    slow = slow_plugin(tmp_path, "MS_SINK", "MS_STEP_END", pause_ms=900, slow_events=1)
    script = job(
        tmp_path,
        f"""
        import ctypes
        for _ in range({failures}):
            ctypes.CDLL(None).malloc(ctypes.c_size_t(1 << 46))
            if {pause}:
                time.sleep({pause})
        kept = []
        for _ in range(8):
            kept.append(block())  # here
            memscope.step()
        """,
    )
    run = memscope("--format", slow, "--", python_of("python3.11"), script)
    assert_holders(run, script, {"kept[*]": ("the list `kept`", "# here")})


def test_a_late_question_about_a_failure_leaves_room_for_that_of_the_exit(memscope, tmp_path):
    """The collector sleeps in the first step, and reads the failure when the job is at its end."""
    slow = slow_plugin(tmp_path, "MS_SINK", "MS_STEP_END", pause_ms=900, slow_events=1)
    script = job(
        tmp_path,
        """
        import ctypes
        table = bytes(1_000_000)
        memscope.step()
        ctypes.CDLL(None).malloc(ctypes.c_size_t(1 << 46))
        kept = []
        for _ in range(8):
            kept.append(block())  # here
            memscope.step()
        """,
    )
    run = memscope("--format", slow, "--format", "csv", "--", python_of("python3.11"), script)
    assert_holders(run, script, {"kept[*]": ("the list `kept`", "# here")})
    assert any("holder:table" in row["Attr"] for row in run.rows if row["Event"] == "LABEL")


def test_the_exit_waits_for_a_search_that_another_thread_starts(memscope, tmp_path):
    script = write_script(
        tmp_path,
        f"""
        import atexit, ctypes, threading
        acl = ctypes.CDLL("{SIMULATOR}/libascendcl.so", ctypes.RTLD_GLOBAL)
        acl.aclInit(None)

        def allocate():
            block = ctypes.c_void_p()
            acl.aclrtSetDevice(0)
            while "kept" in globals():
                acl.aclrtMallocAlign32(ctypes.byref(block), ctypes.c_size_t(4096), 0)
                acl.aclrtFree(block)

        @atexit.register
        def after_memscope():
            globals()["too_late"] = globals().pop("kept")
            thread.join()

        import memscope
        kept = []
        thread = threading.Thread(target=allocate, daemon=True)
        thread.start()
        for _ in range(8):
            kept.append(bytes(200_000))
            memscope.step()
        """,
    )
    for _ in range(10):  # either thread may see the question first
        assert set(leaks(memscope("--", python_of("python3.11"), script))) == {"kept[*]"}


def test_a_child_does_not_wait_for_its_parents_search(memscope, tmp_path):
    need(hasattr(ctypes.CDLL(None), "__libc_single_threaded"), "glibc 2.32")
    script = write_script(
        tmp_path,
        """
        import atexit, ctypes, os, sys, time
        atexit.register(lambda: child or print(time.monotonic() - exit_time))
        import memscope

        sys.setswitchinterval(100)  # so the search waits for the GIL
        has_one_thread = ctypes.c_bool.in_dll(ctypes.CDLL(None), "__libc_single_threaded")
        kept = []
        while has_one_thread:
            time.sleep(0.005)
            kept.append(bytes(200_000))
            memscope.step()
        child = os.fork()
        if child:
            os.wait()
        exit_time = time.monotonic()
        """,
    )
    wait_for_a_search = 0.9
    assert float(memscope("--", python_of("python3.11"), script).stdout) < wait_for_a_search


WINDOW = """
import collections, ctypes, time
import memscope
kept = collections.deque(maxlen={length})
for _ in range(150):
    kept.append(bytes(500_000))
    memscope.step()
    time.sleep(0.01)
print(not ctypes.c_bool.in_dll(ctypes.CDLL(None), "__libc_single_threaded"))
"""


@pytest.mark.parametrize(
    "length, option, is_searched",
    [(None, "true", True), (2, "true", False), (None, "false", False)],
)
def test_only_a_leaking_job_is_searched(memscope, tmp_path, length, option, is_searched):
    need(hasattr(ctypes.CDLL(None), "__libc_single_threaded"), "glibc 2.32")
    script = write_script(tmp_path, WINDOW.format(length=length))
    run = memscope("--set", f"leak.holders={option}", "--", python_of("python3.11"), script)
    assert run.stdout == f"{is_searched}\n"


def test_a_job_under_its_own_seccomp_filter_gets_no_thread(memscope, tmp_path):
    need(hasattr(ctypes.CDLL(None), "__libc_single_threaded"), "glibc 2.32")
    allow_all = """
import ctypes, struct
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER, RETURN, ALLOW = 38, 22, 2, 6, 0x7FFF0000
rule = ctypes.create_string_buffer(struct.pack("HBBI", RETURN, 0, 0, ALLOW))
prctl = ctypes.CDLL(None).prctl
prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
print(prctl(SET_SECCOMP, FILTER, struct.pack("HP", 1, ctypes.addressof(rule)), 0, 0))
"""
    script = write_script(tmp_path, allow_all + WINDOW.format(length=None))
    run = memscope("--", python_of("python3.11"), script)
    need(run.stdout.startswith("0"), "seccomp")
    assert run.stdout == "0\nFalse\n"
    assert run.findings("leak") and not leaks(run)


@pytest.mark.unsanitized
def test_a_search_that_cannot_finish_says_so(memscope, tmp_path):
    """The search has room for two million objects, so speed does not decide."""
    script = write_script(
        tmp_path,
        """
        import ctypes, gc, time, memscope

        gc.disable()
        crowd = [[] for _ in range(2_200_000)]
        malloc = ctypes.CDLL(None).malloc
        for turn in range(1, 2001):
            malloc(200_000)  # here
            memscope.step()
            time.sleep(0.01)
            if turn % 25 == 0 and "cannot tell what" in str(memscope.report().get("findings")):
                break
        """,
    )
    run = memscope("--", python_of("python3.11"), script)
    (leak,) = [f for f in run.findings("leak") if f["lead"].endswith(line_of(script, "# here"))]
    assert "cannot tell what" in leak["message"] and "holder" not in leak["details"]
    assert "native code" not in run.stderr
