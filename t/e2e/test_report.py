"""The figures under `report` in summary.json, and the digest."""

import fcntl
import os
import pty
import random
import re
import struct
import subprocess
import sys
import termios
import unicodedata
from contextlib import suppress

import pytest
from ascend import SCRIPT
from harness import DEMO_TRAIN, MEMSCOPE, PLUGINS, compile_library
from jobs import ANALYZERS, MAIN, MIB, answers, texts, training
from recorded import CASES
from scripted import Script

LABELS = ["memscope:", "Failure", "Growth", "Peak", "Ranks", "Fixes", "Not seen", "Output"]


def on_terminal(folder, *args, columns=80, **env):
    """What memscope writes to a terminal of 24 rows."""
    near, far = pty.openpty()
    fcntl.ioctl(far, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
    seen = b""
    with subprocess.Popen([MEMSCOPE, *args], cwd=folder, env=env, stderr=far):
        os.close(far)
        with suppress(OSError):
            while chunk := os.read(near, 4096):
                seen += chunk
    os.close(near)
    return seen.decode().replace("\r\n", "\n")


def digest_of(script, folder, **keywords):
    return on_terminal(folder, "-c", script.pipeline(folder, ANALYZERS), "--", "true", **keywords)


def width(line):
    return sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in line)


def test_the_digest_names_the_files_that_were_asked_for(memscope):
    run = memscope("replay", "--format", "csv", memscope("--", DEMO_TRAIN).folder)
    named = re.findall(r"(\S+) \(([\d.]+) (\w+)\)", run.stderr.splitlines()[-1])
    units = {"B": 1, "KiB": 1024, "MiB": MIB}
    assert {name: float(size) * units[unit] for name, size, unit in named} == pytest.approx(
        {path.name: path.stat().st_size for path in run.folder.glob("*.csv")}, rel=0.05
    )
    assert len(named) == 2


def test_the_digest_answers_in_order_and_ends_with_the_folder(memscope):
    run = memscope("--", DEMO_TRAIN)
    lines = run.stderr.splitlines()
    assert [line[:10].strip() for line in lines if line[0] != " "] == [
        label for label in LABELS if label not in ("Ranks", "Not seen")
    ]
    assert re.search(r"Growth .*keep_metrics \(demo_train.c:\d+\) leak 3.0 MiB a step", run.stderr)
    assert lines[-1].endswith(f"{run.folder.name}/report.html")
    assert "\033" not in run.stderr
    (idle,) = [text for text in texts(run, "unseen") if "attach" in text]
    assert "torch" in idle and not re.search("acl|runtime|mstx", idle)


@pytest.mark.unsanitized
def test_the_digest_names_idle_sources_if_nothing_was_traced(memscope):
    assert re.search("Not seen .*no library to attach to: acl, ", memscope("--", "true").stderr)


def test_a_line_with_a_negligible_share_takes_no_row(memscope):
    run = memscope("--", SCRIPT, "at 1 malloc a 100M; at 2 malloc b 1M; at 3 malloc c 4K")
    shares = [entry["bytes"] for entry in answers(run)["peak"] if "percent" in entry]
    assert shares == [100 * MIB, MIB]


def test_a_peak_that_comes_again_in_the_chosen_steps_is_shown_there(memscope, tmp_path):
    script = Script()
    for step in range(1, 7):
        script.step_begin(id=step)
        script.alloc(1 << 32, 30 * MIB, pool="PTA", stack=["forward train.py:20", MAIN])
        script.free(1 << 32, pool="PTA")
        script.step_end(id=step)
    peak, line = texts(script.run(memscope, tmp_path, options=["--steps", "3-5"]), "peak")[:2]
    assert "30 MiB in step 3" in peak and line == "forward (train.py:20)"


def test_a_failure_comes_first_with_its_shortfall_and_a_remedy(memscope):
    run = memscope("replay", CASES / "oom-fragmented.csv")
    assert re.match("Failure .*256 MiB.*196 MiB short.*fragmented", run.stderr.splitlines()[1])
    assert "free those blocks sooner" in texts(run, "failure")[1]


def test_an_ending_for_another_reason_is_told(memscope):
    run = memscope("--", SCRIPT, "malloc a 1M; step; die segv", status=139)
    ending, verdict = texts(run, "failure")
    assert "signal 11" in ending and "step 1" in ending
    assert verdict == "No request for memory failed."


def test_one_finding_on_many_ranks_is_one_entry(memscope, tmp_path):
    run = training(64, odd_rank=37).run(memscope, tmp_path, ANALYZERS)
    assert len(run.findings("leak")) == 64
    (leak,) = answers(run)["growth"]
    assert (leak["lead"], leak["who"]) == ("keep (train.py:8)", "all 64 ranks")
    group = run.summary["report"]["groups"][leak["group"]]
    assert group["processes"] == 64
    assert run.summary["findings"][group["finding"]]["lead"] == "keep (train.py:8)"


def test_ranks_are_listed_in_runs_and_workers_share_theirs(memscope, tmp_path):
    script = training(8, steps=0)
    for pid, rank in enumerate([0, 1, 1, 2, 5], 500):
        for size in (64, 64 + rank):
            script.alloc(size << 12, size, pid=pid, rank=rank, stack=["load data.py:2"])
        script.alloc(1, 1, pid=pid, rank=rank, pool="PTA", forked=True)
    report = script.run(memscope, tmp_path, ["leak"]).summary["report"]
    assert "ranks 0-2, 5, most in rank 5" in [group["who"] for group in report["groups"]]
    (ranks,) = report["ranks"]
    assert (ranks["count"], ranks["differs"]) == (8, None)


def test_the_rank_that_differs_is_named_with_its_site(memscope, tmp_path):
    run = training(4, odd_rank=2).run(memscope, tmp_path, ANALYZERS)
    assert texts(run, "ranks") == [
        "In PTA, rank 2 ends step 12 at 40 MiB above the median of 112 MiB: "
        "it holds 40 MiB more at cache (data.py:5)."
    ]
    (ranks,) = run.summary["report"]["ranks"]
    assert [row["site_bytes"][0] for row in ranks["rows"]] == [40 * MIB, 0, 0, 0]


def test_a_rank_may_differ_by_holding_less(memscope, tmp_path):
    script = training(3)
    script.alloc(1 << 32, 100 * MIB, pool="PTA", stack=["build train.py:3", MAIN], pid=9, rank=3)
    (text,) = texts(script.run(memscope, tmp_path, ANALYZERS), "ranks")
    assert "rank 3 peaks 42 MiB below" in text and "30 MiB less at forward (train.py:20)" in text


def test_equal_ranks_are_said_to_be_so(memscope, tmp_path):
    run = training(4, odd_rank=1, odd_bytes=4096).run(memscope, tmp_path, ANALYZERS)
    assert texts(run, "ranks") == [
        "None of the 4 ranks differs: PTA peaks at about 142 MiB in each."
    ]


@pytest.mark.parametrize(("sizes", "rows"), [((90, 10, 10), 1), ((90, 0, 0), 0)])
def test_devices_are_compared_unless_most_stand_empty(memscope, tmp_path, sizes, rows):
    script = Script()
    for index, size in enumerate(sizes):
        script.alloc((index + 1) << 32, size * MIB, pool="PTA", device=f"npu:{index}")
    assert len(script.run(memscope, tmp_path, ANALYZERS).summary["report"]["ranks"]) == rows


def test_an_analyzer_listed_by_its_path_replaces_the_one_of_that_name(memscope):
    run = memscope(f"--analysis={PLUGINS}/leak.so,oom", "--", DEMO_TRAIN)
    assert run.stderr.count("leak 3.0 MiB a step") == 1
    assert len(run.findings("leak")) == 1


def test_the_callers_of_a_wrapper_are_told_apart(memscope):
    run = memscope("--", SCRIPT, "at 1 pool_malloc a 30M; at 2 pool_malloc b 20M")
    sites = [site["site"] for site in run.summary["report"]["peaks"][0]["sites"]]
    assert [re.sub(r" \(.*?\)", "", site) for site in sites] == [
        "pool_malloc via site_1",
        "pool_malloc via site_2",
    ]


@pytest.mark.parametrize("seed", range(4))
def test_every_byte_of_the_peak_is_placed_once(memscope, tmp_path, seed):
    rng, script, live, peak = random.Random(seed), Script(), {}, {}
    for address in range(1, 3000):
        if live and rng.random() < 0.4:
            script.free(gone := rng.choice(list(live)))
            del live[gone]
            continue
        frames = [f"f{rng.randrange(30)} a.py:{depth}" for depth in range(rng.randrange(1, 4))]
        live[address << 20] = rng.randrange(1, 1 << 20), frames
        script.alloc(address << 20, live[address << 20][0], stack=frames)
        peak = max(peak, dict(live), key=lambda blocks: sum(size for size, _ in blocks.values()))
    (found,) = script.run(memscope, tmp_path).summary["report"]["peaks"]

    def held(path):
        spelled = [re.sub(r"[()]", "", frame) for frame in path]
        return sum(size for size, frames in peak.values() if frames[::-1][: len(path)] == spelled)

    assert found["bytes"] == held([])
    assert sum(site["bytes"] for site in found["sites"]) + found["other_bytes"] == held([])
    assert (len(found["sites"]), found["other_sites"]) == (12, 18)
    for site in found["sites"]:
        lead = re.sub(r"[()]", "", site["site"])
        assert site["bytes"] == sum(size for size, frames in peak.values() if frames[0] == lead)
    paths = []
    for call in found["calls"]:
        paths.append([*([] if call["caller"] is None else paths[call["caller"]]), call["frame"]])
        assert call["bytes"] == held(paths[-1])
    assert 100 < len(paths) <= 800


def test_fixes_are_ranked_by_what_they_take_off_the_peak(memscope, tmp_path):
    script = training()
    script.alloc(9 << 32, 50 * MIB, pool="PTA", stack=["spare train.py:7", MAIN])
    script.alloc(8 << 32, 8, pool="PTA", stack=["crumb train.py:6", MAIN])
    for address in [1 << 32, *((4 << 32) + step * MIB for step in range(1, 13))]:
        script.op_begin(name="aten.mm", category="ATEN")
        script.access(address, 4, name="aten.mm", category="ATEN", flags=["read"])
        script.op_end(name="aten.mm", category="ATEN")
    fixes = answers(script.run(memscope, tmp_path, ANALYZERS))["fixes"]
    savings = [fix["peak_saving_bytes"] for fix in fixes]
    assert len(savings) > 1 and savings == sorted(savings, reverse=True)
    assert min(savings) > MIB
    assert ("keep (train.py:8)", 12 * MIB) in [(f["lead"], f["peak_saving_bytes"]) for f in fixes]


@pytest.mark.parametrize(
    "arguments, advice",
    [
        (["--", "true"], "No memory was traced.*-c heap"),
        (["--device", "npu:5", "--", SCRIPT, "malloc a 1M"], "No memory was traced.*--device"),
        (["--collect-mode", "deferred", "--", SCRIPT, "malloc a 1M"], "window, so only totals"),
    ],
)
@pytest.mark.unsanitized
def test_a_run_that_traced_nothing_says_so_and_gives_no_verdict(memscope, arguments, advice):
    run = memscope(*arguments)
    assert re.search(advice, run.stderr, re.S) and "nothing was checked" in run.stderr
    assert not run.summary["report"]["traced"]
    assert "good" not in [entry["tone"] for found in answers(run).values() for entry in found]


def test_silence_is_no_verdict_without_the_analyzer_or_after_a_loss(memscope, tmp_path):
    script = Script()
    script.alloc(4096, 64)
    run = script.run(memscope, tmp_path)
    assert texts(run, "growth") == ["Not checked: no analyzer for this ran."]
    assert "No call stacks were captured" in run.stderr
    script.loss(size=1234, text="a ring overflowed")
    run = script.run(memscope, tmp_path, ["oom"], status=125)
    assert texts(run, "failure") == ["Cannot tell: the capture is incomplete."]
    assert "lost 1,234 events" in run.stderr and "a ring overflowed" in run.stderr


def test_a_strangers_finding_is_in_the_digest(memscope, tmp_path):
    script = training()
    script.finding(text="The moon is full.", stack=["howl wolf.py:3"])
    assert "Also      howl (wolf.py:3): The moon is full." in script.run(memscope, tmp_path).stderr


@pytest.mark.parametrize(
    ("gate", "told"),
    [
        ("leak,oom", r"1 'leak' finding: PTA blocks at .*:40\) leak 256 KiB a step.*"),
        ("peak=1MiB", r"2 'peak' findings, the largest: Pool HAL peaked at 190 MiB.*"),
    ],
)
def test_a_gate_that_fails_says_why_even_when_quiet(memscope, gate, told):
    run = memscope("replay", "-q", "--fail-on", gate, CASES / "train-leak.csv", status=23)
    assert re.fullmatch(f"memscope: fail_on matched {told}\n", run.stderr)


def test_the_title_skips_a_launcher_that_only_called_exec(memscope):
    run = memscope("--", "env", "A=1", SCRIPT, "malloc a 1M")
    assert run.summary["report"]["title"]["command"].startswith(str(SCRIPT))


def test_the_title_skips_a_launcher_with_a_heap_of_its_own(memscope):
    run = memscope("-c", "heap", "--", "bash", "-c", f"exec env A=1 {SCRIPT} 'malloc a 64M'")
    assert run.summary["report"]["title"]["command"].startswith(str(SCRIPT))


def crowded_job(keep):
    script = training(64, odd_rank=5, keep=keep)
    script.oom(size=1 << 36, pool="PTA", device="npu:7", stack=[keep, MAIN])
    script.finding(text="x" * 5000)
    for number in range(50):
        script.notice(name="untraced", text=f"program {number} was not traced")
    return script


@pytest.mark.parametrize("columns", [50, 80, 200])
@pytest.mark.parametrize("function", ["keep", "std::vector<int, " * 60, "保存指标" * 40])
def test_the_digest_of_64_ranks_fits_one_screen(tmp_path, function, columns):
    text = digest_of(crowded_job(f"{function} train.py:8"), tmp_path, columns=columns, NO_COLOR="1")
    *lines, output = text.splitlines()
    assert len(lines) + -(-len(output) // columns) < 24
    assert max(map(width, lines)) <= columns
    assert [label for label in LABELS if f"\n{label}" in f"\n{text}"] == LABELS
    if columns >= 80:
        words = " ".join(text.split())
        assert "(train.py:8) leak 1 MiB a step" in words and "[all 64 ranks]" in words
        assert re.search(r"was not traced. \(\+\d+ more\)", words)


def test_a_library_line_and_its_caller_both_keep_their_place_on_a_terminal(tmp_path):
    script = Script()
    library = "torch_pad_and_concatenate /env/site-packages/transformers/trainer_pt_utils.py:87"
    script.alloc(1 << 20, 1 << 20, pool="PTA", stack=[library, "evaluate_the_model train.py:16"])
    words = " ".join(digest_of(script, tmp_path, NO_COLOR="1").split())
    assert "(trainer_pt_utils.py:87) via evaluate_the_model (train.py:16)" in words


def test_a_long_answer_keeps_its_end_while_the_screen_has_room(tmp_path):
    script = training()
    script.notice(name="untraced", text="A long cause. " * 24 + "Its remedy.")
    assert "remedy." in digest_of(script, tmp_path, NO_COLOR="1")


@pytest.mark.parametrize(("status", "moment"), [(0, "after step 2"), (3, "in step 3")])
def test_a_job_that_fails_has_its_peak_in_the_unfinished_step(memscope, status, moment):
    job = f"import memscope as m; m.step(); m.step(); kept = bytes(99 << 20); exit({status})"
    run = memscope("--", sys.executable, "-c", job, status=status)
    assert moment in texts(run, "peak")[0]


def test_colour_is_for_terminals_that_want_it(tmp_path):
    coloured = digest_of(training(), tmp_path)
    assert "\033[1;31mGrowth" in coloured and "\033[1mkeep (train.py:8)\033[0m" in coloured
    assert "\033" not in digest_of(training(), tmp_path, NO_COLOR="1")
    assert "\033" not in digest_of(training(), tmp_path, TERM="dumb")


def test_the_programs_text_cannot_drive_the_terminal(tmp_path):
    nasty = "\033]0;x\a\x9b2J\r\n"
    script = training(keep=f"keep{nasty} a.py:1")
    script.notice(name="untraced", text=nasty)
    script.events = [{**event, "command": nasty} for event in script.events]
    text = digest_of(script, tmp_path, NO_COLOR="1")
    assert "keep?]0;x" in text
    assert {letter for letter in text if unicodedata.category(letter) == "Cc"} == {"\n"}


SLOW_FINISH = """
#include <memscope/plugin.h>
#include <unistd.h>
static void finish(ms_instance *self, void *state)
{
    ms_progress(self, "thinking", 0, 4);
    usleep(600000);
    ms_progress(self, "thinking", 1, 4);
    usleep(150000);
    ms_progress(self, "musing", 0, 0);
}
MS_PLUGIN(.name = "slow", .help = "slow", .role = MS_ANALYZER, .finish = finish);
"""


def test_a_long_finish_shows_progress_on_a_terminal_only(memscope, tmp_path):
    (tmp_path / "slow.c").write_text(SLOW_FINISH)
    compile_library(tmp_path / "slow.so", tmp_path / "slow.c")
    (tmp_path / "slow.yaml").write_text("analyzers: [./slow.so]\n")
    arguments = ["replay", "-c", "slow.yaml", CASES / "train-clean.csv"]
    *progress, digest = on_terminal(tmp_path, *arguments, NO_COLOR="1").split("\033[K")
    assert {"\rmemscope: thinking  25%", "\rmemscope: musing..."} <= set(progress)
    assert progress[-1] == "\r" and digest.startswith("memscope: ")
    assert "thinking" not in memscope(*arguments).stderr
