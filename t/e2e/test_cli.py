"""The command line, and the finding and loading of plugins."""

import re
import shutil
import subprocess

import pytest
from described import BUILT_IN, ENV, KNOBS, TEST_PLUGINS, checked, names, options, refusal
from harness import BUILD, MEMSCOPE, SOURCE, compile_library


def test_help_fits_one_screen_and_names_every_flag(memscope):
    lines = memscope("--help").stdout.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    table = re.findall(
        r'\{"([a-z-]+)", \w+_argument', (SOURCE / "core/collector/cli/arguments.c").read_text()
    )
    shown = set(re.findall(r"--([a-z-]+)", "\n".join(lines)))
    assert set(table) - shown == {"output-path", "data-format", "debug"}
    assert re.fullmatch(r"memscope \d+\.\d+\.\d+ .*\n", memscope("--version").stdout)


def test_a_result_that_cannot_be_written_fails():
    with open("/dev/full", "w") as full:
        done = subprocess.run([MEMSCOPE, "check"], stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 125
    assert b"No space left" in done.stderr


def test_flags_override_the_description_in_any_order(memscope, tmp_path):
    (tmp_path / "p.yaml").write_text(
        "output: a\nfail_on: stuck\ncapture: {steps: 9, level: op, device: cpu}\n"
        "analyzers: [knobs: {turn_count: 1, loud: yes}]\n"
    )
    pipeline = checked(
        memscope,
        *("--set", "knobs.turn_count=2", "--set=knobs.title=a.b=c", "--output-path=b"),
        *("--call-stack=c:5,python", "--events", "none", "--level=0,1", "--device=npu"),
        *("--steps=1,2,7", "--collect-mode=deferred", "--fail-on=turned", "--fail-on=peak=2G"),
        *("-c", "p.yaml"),
    )
    assert (pipeline["output"], pipeline["fail_on"]) == ("b", ["turned", "peak=2GiB"])
    assert pipeline["capture"] == {
        **{"call_stack": "c:5,python:64", "events": [], "level": ["op", "kernel"]},
        **{"device": "npu", "steps": "1-2, 7", "collect_mode": "deferred"},
    }
    knobs = options(pipeline, KNOBS)
    assert (knobs["turn_count"], knobs["loud"], knobs["title"]) == (2, True, "a.b=c")
    assert checked(memscope, "-c", "p.yaml", "--fail-on", "none")["fail_on"] == []


@pytest.mark.parametrize("dashes", [["--"], []])
def test_the_program_keeps_its_own_flags(memscope, dashes):
    run = memscope("-q", *dashes, "printf", "%s|", "-c", "--help", "--", "check")
    assert (run.stdout, run.stderr) == ("-c|--help|--|check|", "")


@pytest.mark.parametrize(
    "args, message",
    [
        (["--evnets=alloc"], "unknown option '--evnets'; did you mean '--events'?"),
        (["-x"], "unknown option '-x'"),
        (["--quiet=1"], "takes no value"),
        (["chekc"], "unknown command 'chekc'; did you mean 'check'?"),
        (["frobnicate"], "neither a command nor a program"),
        (["-c", "haep"], "did you mean 'heap'?"),
        (["-c", "missing.yaml"], "cannot read missing.yaml: No such file or directory"),
        (["-c", "./"], "Is a directory"),
        (["-c", "heap", "-c", "ci"], "-c is given twice"),
        (["-o", ""], "-o: output takes the name of one folder"),
        (["--plugin-dir", "nowhere"], "nowhere: No such file or directory"),
        (["--steps", "0"], "--steps: bad steps '0'"),
        (["--events", "calls"], "choose from alloc, free, launch, access, traceback"),
        (["--log-level", "loud"], "choose from debug, info, warning, error"),
        (["--set", "knobs"], "--set: expected PLUGIN.OPTION=VALUE"),
        (["--set", "knobs.loud=1"], "'knobs', which is not in the pipeline"),
        (["--analysis", "knobs", "--set", "knob.loud=1"], "did you mean 'knobs'?"),
        (["--analysis", "knobs", "--set", "knobs.lod=1"], "did you mean 'loud'?"),
        (["--analysis", "knob"], "--analysis: unknown analyzer plugin 'knob'"),
        (["--format", "knobs"], "belongs under analyzers, not sinks"),
        (["--analysis", "none", "--fail-on", "leak"], "--fail-on: no analyzer in this pipeline"),
        (["--watch", "only"], "expected [START[:OUTPUT]],END[,full-content]"),
        (["--watch", "a,b,c"], "expected [START[:OUTPUT]],END[,full-content]"),
        (["--watch", ":1,b"], "expected [START[:OUTPUT]],END[,full-content]"),
        (["--steps", "\x1b[2J"], "'?[2J'"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_wrong_flag_is_refused_before_the_program_starts(memscope, tmp_path, args, message):
    assert message in refusal(memscope, tmp_path, *args)


@pytest.mark.parametrize(
    "args, message",
    [
        ([], "no program to run"),
        (["--"], "no program to run"),
        (["-c"], "-c needs a value"),
        (["replay"], "replay needs"),
        (["compare", "one"], "compare needs two"),
        (["compare", "a", "b", "--steps=1"], "compare does not take --steps"),
        (["check", "p.yaml"], "memscope check -c p.yaml"),
        (["plugins", "a", "b"], "one name at most"),
        (["plugins", "knosb"], "did you mean 'knobs'?"),
    ],
)
def test_a_wrong_command_is_refused(memscope, args, message):
    assert message in memscope(*args, status=125, env=ENV).stderr


def test_plugins_explains_the_option_table(memscope):
    text = memscope("plugins", "knobs", "--plugin-dir", TEST_PLUGINS).stdout
    assert text.startswith("knobs (analyzer): has every type of option\n")
    assert "Findings: turned, stuck\n" in text
    assert "turn_count: an integer from 0 to 100 (default 3)\n      how many turns\n" in text
    assert "mode: one of fast, exact_match (default fast)" in text
    assert re.search(r"priority: an integer .*\(default 100\)", text)


def test_every_built_in_plugin_is_listed_and_explained(memscope):
    run = memscope("plugins")
    assert run.stderr == ""
    assert sorted(line.split()[0] for line in run.stdout.splitlines()) == BUILT_IN
    for name in BUILT_IN:
        assert re.match(rf"{name} \(\w+\): \w", memscope("plugins", name).stdout)


def test_the_search_path_has_an_order_and_no_current_folder(memscope, tmp_path):
    for folder in (".", "flag", "variable"):
        (tmp_path / folder).mkdir(exist_ok=True)
        shutil.copy(KNOBS, tmp_path / folder)
    env = {"MEMSCOPE_PLUGIN_PATH": ":gone::variable:"}
    assert "/variable/knobs.so" in memscope("plugins", "knobs", env=env).stdout
    assert "/flag/knobs.so" in memscope("plugins", "knobs", "--plugin-dir=flag", env=env).stdout
    for name in ("knobs", "knobs.so"):
        env = {"MEMSCOPE_PLUGIN_PATH": "::", "LD_LIBRARY_PATH": "."}
        assert "unknown plugin" in memscope("plugins", name, env=env, status=125).stderr
    assert f"{tmp_path}/knobs.so" in memscope("plugins", "./knobs.so").stdout


def build_library(tmp_path, name, code):
    (tmp_path / "code.c").write_text(f"#include <memscope/plugin.h>\n#include <stdio.h>\n{code}")
    return compile_library(tmp_path / name, tmp_path / "code.c")


NOISY = '__attribute__((constructor)) static void noise(void) { puts("constructor ran"); }'
MISSING = "void ms_later(ms_instance *self, void *state);"


def faulty(option):
    knobs = SOURCE / "t/plugins/knobs.c"
    return f'#define EXTRA_OPTION {{"extra", {option}}},\n#include "{knobs}"'


@pytest.mark.parametrize(
    "code, message",
    [
        (NOISY, "bad.so is not a memscope plugin"),
        (
            f"{NOISY}{MISSING} const ms_plugin memscope_plugin = {{.abi = 99, .open = ms_later}};",
            "bad.so was built for plugin ABI 99, and this memscope has ABI 1",
        ),
        ("int memscope_plugin[64];", "bad.so was built for plugin ABI 0"),
        (f'{MISSING} MS_PLUGIN(.name = "a", .open = ms_later);', "bad.so: undefined symbol"),
        ("MS_PLUGIN(.role = MS_ANALYZER);", "bad.so: its descriptor lacks a valid name"),
        (faulty("MS_OPTION_REAL, 4096"), "bad.so: its option 'extra' lies outside state_size"),
        (faulty("MS_OPTION_CHOICE"), "bad.so: its option 'extra' has no choices"),
        (faulty("(ms_option_type)50"), "bad.so: its option 'extra' has an unknown type"),
        (faulty('MS_OPTION_BOOL, 0, "soon"'), "bad.so: extra takes true or false"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_library_is_refused_by_name(memscope, tmp_path, code, message):
    build_library(tmp_path, "bad.so", code)
    assert message in refusal(memscope, tmp_path, "--analysis", "./bad.so")


@pytest.mark.parametrize("length, cause", [(0, "not a shared library"), (5000, "is truncated")])
def test_a_damaged_library_is_refused_by_name(memscope, tmp_path, length, cause):
    (tmp_path / "bad.so").write_bytes(KNOBS.read_bytes()[:length])
    message = refusal(memscope, tmp_path, "--analysis", "./bad.so")
    assert "bad.so is not a memscope plugin" in message
    assert cause in message


def test_the_list_runs_no_probe_and_survives_a_bad_plugin(memscope, tmp_path):
    build_library(tmp_path, "libhook.so", NOISY)
    build_library(tmp_path, "future.so", "const ms_plugin memscope_plugin = {.abi = 2};")
    shutil.copy(KNOBS, tmp_path)
    run = memscope("plugins", "--plugin-dir", tmp_path)
    assert re.search(r"^knobs +analyzer +has every type of option$", run.stdout, re.M)
    assert "constructor ran" not in run.stdout
    assert "libhook" not in run.stdout + run.stderr
    assert "future.so was built for plugin ABI 2" in run.stderr


def test_fields_past_a_descriptors_size_are_not_read(memscope, tmp_path):
    build_library(
        tmp_path,
        "old.so",
        'const ms_plugin memscope_plugin = {MS_ABI, offsetof(ms_plugin, options), "old", "early",'
        " MS_SINK, .options = (void *)1};",
    )
    assert memscope("plugins", "./old.so").stdout.startswith("old (sink): early\n")


def test_a_moved_tree_finds_its_own_files_also_through_a_link(tmp_path):
    for folder in ("bin", "lib", "share"):
        shutil.copytree(BUILD / folder, tmp_path / "moved" / folder)
    shutil.copy(KNOBS, tmp_path / "moved/lib/memscope")
    (tmp_path / "moved/share/memscope/conf/site.yaml").write_text("analyzers: [knobs]")
    (tmp_path / "link").symlink_to("moved/bin/memscope")
    printed = subprocess.check_output([tmp_path / "link", "check", "-c", "site"], text=True)
    assert "\n  - knobs:\n" in printed


def test_analysis_replaces_the_analyzers_and_keeps_their_options(memscope, tmp_path):
    assert checked(memscope, "--analysis=none")["analyzers"] == []
    assert names(checked(memscope, "--analysis=knobs"), "analyzers") == [str(KNOBS)]
    (tmp_path / "p.yaml").write_text("analyzers: [knobs: {turn_count: 8}]")
    assert options(checked(memscope, "-c", "p.yaml", "--analysis=knobs"), KNOBS)["turn_count"] == 8


def test_format_chooses_a_dump_and_keeps_the_other_sinks(memscope, tmp_path):
    (tmp_path / "p.yaml").write_text("sinks: [csv, chrome_json]")
    for flags, sinks in [
        (["--data-format=db"], ["chrome_json", "sqlite"]),
        (["--format=csv"], ["csv", "chrome_json"]),
        (["--format=DB", "--format=csv"], ["csv", "chrome_json", "sqlite"]),
    ]:
        assert names(checked(memscope, "-c", "p.yaml", *flags), "sinks") == sinks


def test_analysis_takes_msmemscopes_values(memscope):
    pipeline = checked(memscope, "--analysis=leaks,inefficient,oom:25")
    assert names(pipeline, "analyzers") == ["leak", "inefficiency", "oom"]
    assert options(pipeline, "oom")["top"] == 25
    assert pipeline["capture"]["events"] == ["alloc", "free", "launch", "access"]
    pipeline = checked(memscope, "--events=alloc,free", "--analysis=inefficient")
    assert pipeline["capture"]["events"] == ["alloc", "free"]


def test_a_peak_budget_is_a_gate(memscope):
    memscope("-c", "heap", "--fail-on", "peak=1TiB", "--", "ls")
    assert "budget" in memscope("-c", "heap", "--fail-on", "peak=1", "--", "ls", status=23).stderr


@pytest.mark.parametrize(
    "value, start, output, end, full",
    [
        ("aten::mm:1,aten::add,full-content", "aten::mm", 1, "aten::add", True),
        ("aten::mm,torch._ops.aten.add", "aten::mm", -1, "torch._ops.aten.add", False),
        (",0_Linear", None, -1, "0_Linear", False),
    ],
)
def test_watch_adds_its_analyzer(memscope, value, start, output, end, full):
    pipeline = checked(memscope, f"--watch={value}", "--analysis=leaks")
    assert names(pipeline, "analyzers") == ["leak", "watch"]
    watch = options(pipeline, "watch")
    given = [watch[option] for option in ("start", "output", "end", "full_content")]
    assert given == [start, output, end, full]
