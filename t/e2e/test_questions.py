"""A third-party analyzer can do all that a bundled one does, and a report can come at any time."""

import json
import random
import re
import shutil
import signal

import pytest
from browser import Page, chromium
from harness import INCLUDE, SOURCE, compile_library
from jobs import texts
from workload import KIB, MIB, Workload

ANALYZERS = ["leak", "decompose", "oom", "inefficiency", "allocator", "cache"]


@pytest.fixture(scope="module")
def churn(install, tmp_path_factory):
    folder = tmp_path_factory.mktemp("churn")
    flags = "-Wall -Wextra -pedantic -Werror $(pkg-config --cflags memscope)"
    install.shell(f"cc -shared -fPIC {flags} -o churn.so {install.examples}/question.c", folder)
    return str(folder / "churn.so")


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    library = tmp_path_factory.mktemp("impatient") / "impatient.so"
    return str(compile_library(library, SOURCE / "t/plugins/impatient.c"))


def attributes(run):
    """Of the script's events. The process that memscope starts differs from run to run."""
    return [row["Attr"] for row in run.rows if row["Process Id"] in ("41", "42")]


def looping(rounds):
    work = Workload()
    for step in work.steps(4):
        for _ in range(rounds * step):
            work.drop(work.new(MIB, "inner"))
    return work


def test_own_section_with_a_remedy_and_a_chart(memscope, tmp_path, churn):
    run = looping(10).run(memscope, tmp_path, [churn], ["html"])
    assert (
        "Churn     One step allocates 40 MiB in PTA, far more than it holds.\n"
        "          Reuse the buffers of the inner loop.\n"
        "          ▂▄▆█ Allocated in each step, up to 40 MiB\n"
    ) in run.stderr
    with chromium(tmp_path / "profile") as browser:
        page = Page(browser, run.file("report.html"))
        (answer,) = page.texts(".answer[data-topic=churn]")
        assert "Which steps allocate too much?" in answer and "Reuse the buffers" in answer
        assert page.all("#charts-churn canvas")
        assert page.texts("#charts-churn .series p") == [
            "From 10 MiB at step 1 to 40 MiB at step 4; at most 40 MiB."
        ]
        assert browser.get_log("browser") == []


def test_own_all_clear_is_given_only_where_it_could_judge(memscope, tmp_path, churn):
    run = looping(1).run(memscope, tmp_path, [churn])
    assert "Churn     No step allocates far more than it holds.\n" in run.stderr
    stepless = Workload()
    stepless.new(MIB)
    run = stepless.run(memscope, tmp_path, [churn])
    assert texts(run, "churn") == ["Churn is measured by step, and no step has ended."]
    assert "Churn is measured" not in " ".join(texts(run, "unseen"))


def test_structs_of_another_size_are_read_as_their_plugin_has_them(memscope, tmp_path):
    """These headers stand for a later release, in which every struct that may grow has grown."""
    later = shutil.copytree(INCLUDE, tmp_path / "later")
    for header in later.glob("memscope/*.h"):
        grown = "plugin|option|question|event|tensor|finding|chart|frame|process"
        header.write_text(
            re.sub(rf"\n\}} (ms_({grown});)", r"\nchar later[24]; } \1", header.read_text())
        )

    def build(name, *files):
        return str(compile_library(tmp_path / name, "-include", later / "all.h", *files))

    names = ("types", "event", "util", "plugin")
    (later / "all.h").write_text("".join(f'#include "{later}/memscope/{n}.h"\n' for n in names))
    work = looping(10)
    work.access(work.new(KIB), 8, shape=[2], dtype="int32", name="aten.add")
    expected = work.run(
        memscope, tmp_path, [build("churn.so", SOURCE / "doc/examples/question.c")], ["csv"]
    )
    assert "▂▄▆█ Allocated in each step" in expected.stderr
    description = json.loads((tmp_path / "scripted.yaml").read_text())
    (options,) = description["sources"][0].values()
    source = build("source.so", "-D_GNU_SOURCE", SOURCE / "t/plugins/scripted.c", "-ljansson")
    (tmp_path / "later.yaml").write_text(
        json.dumps({**description, "sources": [{source: options}]})
    )
    run = memscope("-c", "later.yaml", "--", "true")
    assert run.summary["report"]["answers"] == expected.summary["report"]["answers"]
    assert attributes(run) == attributes(expected)


def random_job(seed):
    dice = random.Random(seed)
    work = Workload()
    live, segments = [], []
    for step in range(1, dice.randint(7, 10)):
        if seed % 3:
            work.step_begin(id=step)
        segments.append(work.new(64 * MIB, pool="HAL", labels={"module": "APP"}))
        offset = 0
        work.pool_size(size=64 * MIB * step, pool="PTA")
        work.new(MIB, "keep", at=segments[-1] + 63 * MIB)
        for _ in range(dice.randint(5, 14)):
            work.time += dice.choice([0, 0, 40_000_000])
            action = dice.random()
            if action < 0.4:
                with work.scope("phase", dice.choice(["forward", "backward"])):
                    size = dice.randint(1, 4) * MIB
                    live.append(work.new(size, dice.choice("abc"), at=segments[-1] + offset))
                    offset += size
            elif action < 0.6 and live:
                work.drop(live.pop(dice.randrange(len(live))))
            elif action < 0.8 and live:
                work.use(dice.choice(live))
            elif action < 0.85 and live:
                work.new(KIB, "nested", at=live[-1], pool="ATB", level=2)
            elif action < 0.9:
                work.new(KIB, "other_process", pid=42, pool="HEAP", device="cpu")
                work.resident(size=dice.randint(1, 99) * MIB)
            elif action < 0.95:
                work.device_memory(size=1000 * MIB, free_bytes=dice.randint(1, 99) * MIB)
            else:
                work.oom(size=dice.randint(100, 300) * MIB, stack=["ask train.py:3"])
        if seed % 3:
            work.step_end(id=step)
    # Otherwise they would end at the real time, which differs from run to run.
    for pid in (42, 41):
        work.process_end(id=1, pid=pid)
    return work


@pytest.mark.parametrize("seed", range(12))
def test_asking_after_every_event_changes_no_final_result(memscope, tmp_path, impatient, seed):
    work = random_job(seed)
    plain = work.run(memscope, tmp_path, ANALYZERS, ["csv"])
    asked = work.run(memscope, tmp_path, ANALYZERS, ["csv", impatient])
    for part in ("findings", "notices", "pools", "devices", "report"):
        assert asked.summary[part] == plain.summary[part]
    assert attributes(asked) == attributes(plain)
    assert {finding["analyzer"] for finding in plain.summary["findings"]} >= {"leak", "decompose"}


def test_a_running_job_is_reported_as_it_stands(memscope, tmp_path, impatient):
    work = Workload()
    kept = [work.new(MIB, "keep") for _ in work.steps(10)]
    work.oom(size=100 * MIB, stack=["ask train.py:3"])
    work.mark(text="now")
    work.new(100 * MIB, "retry")
    kept += [work.new(MIB, "keep") for _ in work.steps(10)]
    run = work.run(memscope, tmp_path, ANALYZERS, [impatient])
    then = json.loads(run.file("at_mark.json").read_text())
    found = {finding["kind"]: finding["bytes"] for finding in then["findings"]}
    assert found == {"leak": 10 * MIB, "oom": 100 * MIB, "owner": 10 * MIB}
    assert then["capture"]["running"] and then["processes"][-1]["ending"] == "running"
    assert not run.summary["capture"]["running"] and not run.findings("oom")
    assert [leak["bytes"] for leak in run.findings("leak")] == [20 * MIB]


def leaking_until_it_fails():
    """Every block comes from one wrapper, so its callers are the lines."""
    work = Workload()

    def wrapped(caller):
        return ["pool_alloc app.c:62", f"{caller} app.c:9", "main app.c:1"]

    work.new(200 * MIB, stack=wrapped("build"))
    for _ in work.steps(10):
        work.new(70 * MIB, stack=wrapped("keep_metrics"))
    work.device_memory(size=1000 * MIB, free_bytes=100 * MIB)
    work.oom(size=200 * MIB, stack=wrapped("forward"))
    return work


def test_every_output_names_a_line_alike(memscope, tmp_path):
    run = leaking_until_it_fails().run(memscope, tmp_path, ANALYZERS)
    line = "pool_alloc (app.c:62) via keep_metrics (app.c:9)"
    (oom,), (leak,) = run.findings("oom"), run.findings("leak")
    assert oom["details"]["top_holders"][0]["site"] == leak["details"]["site"] == f"at {line}"
    assert "pool_alloc (app.c:62) via forward (app.c:9) for 200 MiB" in oom["message"]
    assert leak["line"] == run.summary["report"]["peaks"][0]["sites"][0]["site"] == line


def test_oom_takes_its_leaks_from_the_leak_analyzer(memscope, tmp_path):
    def causes(*analyzers):
        run = leaking_until_it_fails().run(memscope, tmp_path, analyzers)
        return [(f["kind"], f["details"].get("cause")) for f in run.summary["findings"]]

    assert causes("oom") == [("oom", "leak")]
    assert causes("oom", {"leak": {"suppress": "keep_*"}})[0] == ("oom", "exhausted")


def test_a_device_is_totalled_over_its_processes(memscope, tmp_path):
    work = Workload("HAL")
    first = work.new(300 * MIB)
    work.new(100 * MIB, at=first, pool="PTA")
    work.new(200 * MIB, pid=42)
    work.process_end(pid=42)
    work.new(150 * MIB)
    work.new(7 * MIB, pid=42, host="n2")
    assert work.run(memscope, tmp_path).summary["devices"] == [
        {"host": "n1", "device": "npu:0", "peak_bytes": 500 * MIB},
        {"host": "n2", "device": "npu:0", "peak_bytes": 7 * MIB},
    ]


@pytest.mark.parametrize("by_the_job", [True, False])
def test_a_killed_helper_hides_neither_the_peak_nor_the_status(memscope, tmp_path, by_the_job):
    work = Workload("TORCH", device="cpu")
    work.new(400 * MIB, "weights")
    work.new(64, "helper", pid=42)
    work.resident(size=100 * MIB, pid=42, device="")
    if by_the_job:
        work.system(name="SENDS_SIGKILL", id=42)
    work.process_end(pid=42, id=2, status=signal.SIGKILL)
    work.process_end(id=1, status=3)
    run = work.run(memscope, tmp_path, ANALYZERS)
    assert "TORCH on cpu peaked at 400 MiB" in run.stderr and "Shrink" not in run.stderr
    assert "The program exited with status 3." in texts(run, "failure")
    assert ("SIGKILL" in run.stderr) != by_the_job


def test_an_outside_kill_is_shown_for_a_worker_with_no_traced_memory(memscope, tmp_path):
    work = Workload()
    work.new(MIB)
    work.mark(text="started", pid=42)
    work.process_end(pid=42, id=2, status=signal.SIGKILL)
    run = work.run(memscope, tmp_path, ANALYZERS)
    assert texts(run, "failure")[0] == "Process 42 was ended by signal 9 (Killed)."
