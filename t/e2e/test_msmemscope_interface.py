"""Scripts and flags that were written for msMemScope."""

import json
import sys

import pytest
from pythons import in_order, owners, write_script
from recorded import CASES

MALLOC = """
        import ctypes, sys
        import msmemscope
        import msmemscope.describe as describe
        malloc = ctypes.CDLL(None).malloc
        malloc.restype = ctypes.c_void_p
"""


def test_labels_are_ordered_by_level_and_end_in_any_order(memscope, tmp_path):
    script = write_script(
        tmp_path,
        MALLOC
        + """
        describe.describe_label("serve", describe.PROCESS)
        describe.describe_label("vllm", describe.COMPONENT)
        malloc(7_000_000)
        describe.describe_label("warmup", describe.PROCESS)
        with describe.describer(owner="mine"):
            malloc(8_000_000)
        describe.undescribe_label("warmup", describe.PROCESS)
        describe.undescribe_label("serve", describe.PROCESS)
        describe.undescribe_label("never begun", describe.COMPONENT)
        malloc(9_000_000)
        describe.undescribe_label("vllm", describe.COMPONENT)
        describe.describe_addr(malloc(6_000_000), [(describe.DETAIL_1, "kv"), ("vllm", 1)])
        try:
            describe.describe_label("x", 8)
        except ValueError as error:
            print(error)
        """,
    )
    run = memscope("-c", "heap", "--", sys.executable, script)
    found = {name: row["bytes"] // 10**6 for name, row in owners(run).items() if "vllm" in name}
    assert found == {
        "HEAP@vllm@serve": 7,
        "HEAP@vllm@warmup@mine": 8,
        "HEAP@vllm": 9,
        "HEAP@vllm@kv": 6,
    }
    assert run.stdout == "a level runs from 0 to 7, not 8\n"


@pytest.mark.parametrize("is_imported_first", [False, True])
def test_framework_hooks_take_snapshots_until_their_clean_up(memscope, tmp_path, is_imported_first):
    (tmp_path / "verl/trainer").mkdir(parents=True)
    stand_in = "class TaskRunner:\n    def run(self, config):\n        return config\n"
    write_script(tmp_path / "verl/trainer", stand_in, "main_ppo.py")
    script = write_script(
        tmp_path,
        f"""
        import inspect, msmemscope
        if {is_imported_first}:
            import verl.trainer.main_ppo
        msmemscope.cleanup_framework_hooks()
        for _ in range(2):
            msmemscope.init_framework_hooks("verl", "0.7.0", "TaskRunner", "snapshot")
        msmemscope.init_framework_hooks("jax", "1", "worker", "snapshot")
        from verl.trainer.main_ppo import TaskRunner
        assert TaskRunner().run(config=5) == 5
        msmemscope.cleanup_framework_hooks()
        assert inspect.unwrap(TaskRunner.run) is TaskRunner.run and TaskRunner().run(6) == 6
        """,
    )
    run = memscope("--format=csv", "--", sys.executable, script)
    assert [row["Name"] for row in in_order(run.rows, "SNAPSHOT")] == [
        "verl.trainer.main_ppo@TaskRunner@run@Start",
        "verl.trainer.main_ppo@TaskRunner@run@End",
    ]
    assert "no hooks for jax/worker/snapshot" in run.stderr
    assert "no snapshots of TaskRunner.add_actor" in str(run.summary["notices"])


def test_decompose_hooks_turn_the_analyzer_on(memscope, tmp_path):
    script = write_script(
        tmp_path,
        MALLOC
        + """
        msmemscope.config(analysis="none")
        msmemscope.init_framework_hooks("vllm_ascend", "11.0", "worker", "decompose")
        msmemscope.start()
        describe.describer(malloc(7_000_000), owner="table")
        """,
    )
    run = memscope("-c", "heap", "--", sys.executable, script)
    assert owners(run)["HEAP@table"]["bytes"] == 7_000_000


def test_analyzers_are_listed_and_run_by_name_or_class(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import json, sys, msmemscope
        from msmemscope.analyzer import InefficientAnalyzer, InefficientConfig
        from msmemscope.analyzer import LeaksAnalyzer, LeaksConfig

        path = sys.argv[1]
        found = msmemscope.analyze("leaks", input_path=path)
        assert found == LeaksAnalyzer().analyze(LeaksConfig(input_path=path))
        assert InefficientAnalyzer().analyze(InefficientConfig(path, mem_size=1)) == []
        names = msmemscope.list_analyzers()
        configs = {name: msmemscope.get_analyzer_config(name) for name in names}
        try:
            msmemscope.analyze("leak", input_path=path)
        except ValueError as error:
            print(json.dumps([found, configs, str(error)]))
        """,
    )
    run = memscope("--", sys.executable, script, CASES / "train-leak.csv")
    found, configs, refusal = json.loads(run.stdout)
    assert [f["details"]["bytes_per_step"] for f in found if f["kind"] == "leak"] == [262144]
    assert configs == {
        "leaks": {
            "config_class": "LeaksConfig",
            "parameters": ["input_path", "mstx_info", "start_index"],
        },
        "inefficient": {
            "config_class": "InefficientConfig",
            "parameters": ["input_path", "mem_size", "inefficient_type", "idle_threshold"],
        },
    }
    assert refusal == "unknown analyzer 'leak'; choose from leaks, inefficient"


@pytest.mark.parametrize(
    "flags, has_log, has_digest",
    [
        (["-v"], True, True),
        (["--debug", "-q"], True, True),
        (["--log-level", "debug"], True, True),
        (["--log-level=warn", "-q"], False, True),
        (["--log-level=error", "--verbose"], False, False),
    ],
)
def test_logging_flags(memscope, flags, has_log, has_digest):
    job = "import memscope; memscope.step(); memscope.take_snapshot(name='a\\nb')"
    run = memscope(*flags, "--", sys.executable, "-c", job)
    assert bool(run.stderr) == has_digest
    assert (run.folder / "memscope.log").exists() == has_log
    if has_log:
        lines = [line.partition("] ")[2] for line in run.file("*.log").read_text().splitlines()]
        assert {"end of step: 1", "snapshot: a b", "process ended: status 0"} < set(lines)
