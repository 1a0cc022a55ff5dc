"""Descriptions: what they mean, how people save them, and how wrong ones are refused."""

import re
import resource
import shutil
from pathlib import Path

import pytest
from ascend import SCRIPT
from described import ENV, KNOBS, checked, names, options, refusal, stages
from harness import SOURCE

YAML = """\
output: résultats 结果
fail_on: [turned, peak=8GiB]
capture:
  call_stack: c:32,python:16
  events: [alloc, free, access]
  level: kernel
  device: [npu:1, cpu]
  steps: [2, 5-8]
  collect_mode: deferred
sources: []
analyzers:
  - knobs: {turn_count: 2, mode: exact_match, patterns: [a*, b], size: 1.5GB, priority: -5}
  - knobs@loud: {loud: true}
sinks: []
"""

INI = """\
[pipeline]
output = résultats 结果
fail_on = turned, peak=8GiB
sources =
analyzers = knobs, knobs@loud
sinks =

[capture]
call_stack = c:32,python:16
events = alloc, free, access
level = kernel
device = npu:1, cpu
steps = 2, 5-8
collect_mode = deferred

[knobs]
turn_count = 2
mode = exact_match
patterns = a*, b
size = 1.5GB
priority = -5

[knobs@loud]
loud = true
"""

DEFAULTS = {
    **{"loud": False, "turn_count": 3, "size": "64KiB", "ratio": 0.5, "title": None},
    **{"mode": "fast", "patterns": [], "modes": ["fast"], "priority": 100},
}
CHANGED = {"turn_count": 2, "mode": "exact_match", "patterns": ["a*", "b"], "size": 1500000000}
MEANING = {
    "output": "résultats 结果",
    "fail_on": ["turned", "peak=8GiB"],
    "capture": {
        "call_stack": "c:32,python:16",
        "events": ["alloc", "free", "access"],
        "level": ["kernel"],
        "device": "npu:1,cpu",
        "steps": "2, 5-8",
        "collect_mode": "deferred",
    },
    "sources": [],
    "analyzers": [
        {str(KNOBS): {**DEFAULTS, **CHANGED, "priority": -5}},
        {f"{KNOBS}@loud": {**DEFAULTS, "loud": True}},
    ],
    "sinks": [],
}


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def keep_user_text(changed):
    return changed.replace("RÉSULTATS", "résultats").replace("A*, B", "a*, b")


SAVED = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "upper case": lambda text: keep_user_text(text.upper()).replace("@LOUD", "@loud"),
    "dashes": lambda text: text.replace("_", "-"),
    "indented": each_line(lambda line: "  " + line + " \t"),
    "comments": each_line(lambda line: f"# 注释\n{line}  # why"),
    "long comments": each_line(lambda line: f"{line} # {'x' * 70000}"),
    "no-break spaces": lambda text: re.sub(" (?!结)", "\xa0", text),
    "wide comma": lambda text: text.replace("c:32,", "c:32，"),
    "spaces": lambda text: text.replace(",", " " * 300 + ", "),
}


@pytest.fixture
def meaning(memscope, tmp_path):
    def read(text, *args, name="p.yaml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return checked(memscope, "-c", name, *args)

    return read


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", ["p.yaml", "管线 a.INI", "yaml-inside", "ini-inside.conf"])
def test_a_file_means_the_same_however_it_was_saved(meaning, name, saved):
    assert meaning(SAVED[saved](YAML if "yaml" in name else INI), name=name) == MEANING


def test_yaml_may_be_utf16(meaning):
    assert meaning(YAML.encode("utf-16")) == MEANING


def test_a_description_may_come_through_a_pipe(memscope):
    assert "exact_match" in memscope("check", "-c", "/dev/stdin", input=INI, env=ENV).stdout


def test_single_values_anchors_and_mappings(meaning):
    pipeline = meaning(
        "x-shared: &shared {turn_count: 9, patterns: one}\n"
        "fail_on: {peak: 1 MiB}\n"
        "capture: {call_stack: {python: 5}, events: alloc}\n"
        "analyzers:\n- knobs: *shared\n- knobs: {<<: *shared, turn_count: 1}\n- knobs:\n"
    )
    knobs = [(o["turn_count"], o["patterns"]) for _, o in stages(pipeline, "analyzers")]
    assert knobs == [(9, ["one"]), (1, ["one"]), (3, [])]
    assert pipeline["fail_on"] == ["peak=1MiB"]
    assert pipeline["capture"]["call_stack"] == "python:5"
    assert pipeline["capture"]["events"] == ["alloc"]
    assert names(meaning("analyzers: knobs"), "analyzers") == [str(KNOBS)]


@pytest.mark.parametrize("name, text", [("p.yaml", ""), ("p.yaml", "---\n# none\n"), ("p.ini", "")])
def test_what_is_left_out_takes_the_default(memscope, meaning, name, text):
    assert meaning(text, name=name) == checked(memscope)


@pytest.mark.parametrize("empty", ["", "[]", "none", "[none]", "~"])
def test_an_empty_list_means_none(memscope, meaning, empty):
    assert meaning(f"analyzers: {empty}\n") == {**checked(memscope), "analyzers": []}


@pytest.mark.parametrize(
    "title", ["null", "", "a: b # c", '"\\\n\t', "结果\x7f\x85\u2028 ", "-", "12"]
)
def test_check_prints_what_reads_back(memscope, meaning, tmp_path, title):
    (tmp_path / "first.yaml").write_text(YAML)
    flags = ["--set", f"knobs.title={title}", "--set", "knobs.ratio=0.1234567890123456789"]
    first = memscope("check", "-c", "first.yaml", *flags, "--steps", "3,9-", env=ENV).stdout
    assert options(meaning(first), KNOBS)["title"] == title
    assert memscope("check", "-c", "p.yaml").stdout == first


@pytest.mark.parametrize("section", ["knobs", "my_analyzer", "./插件/my_analyzer.so"])
def test_a_path_is_relative_to_the_description(meaning, tmp_path, section):
    (tmp_path / "sub/插件").mkdir(parents=True)
    copy = shutil.copy(KNOBS, tmp_path / "sub/插件/my_analyzer.so")
    text = f"[pipeline]\nanalyzers = ./插件/my_analyzer.so\n[{section}]\nturn_count = 7\n"
    assert options(meaning(text, name="sub/p.ini"), copy)["turn_count"] == 7


def knob(line):
    return f"analyzers:\n  - knobs:\n      {line}\n"


WRONG_YAML = [
    ("sinks: []\nanalyzers: [knobs\n", 3, "expected ',' or ']', while parsing a flow sequence"),
    ("capture:\n\tlevel: op\n", 2, "indent with spaces, not tabs"),
    ("just words\n", 1, "expected lines of 'key: value'"),
    ("sinks: []\n---\nsinks: []\n", 3, "a second YAML document"),
    ("sinks: []\n\nSinks: []\n", 3, "'Sinks' is given twice; the first is on line 1"),
    ("sinks: []\noutput: \udcff\n", 2, "save the file as UTF-8"),
    ('output: "a\\0b"\n', 1, "NUL"),
    ("[a]: b\n", 1, "a key must be a name"),
    ("sinks: &s [*s]\n", 1, "the alias *s follows no complete anchor"),
    ("capture: {<<: 3}\n", 1, "'<<' takes a mapping"),
    ("\nanalysers: []\n", 2, "unknown key 'analysers'; did you mean 'analyzers'?"),
    ("zzz: 1\n", 1, "choose from sources, analyzers, sinks, output, fail_on, capture"),
    ("steps: 1\n", 1, "'steps' belongs under capture"),
    ("output: [a, b]\n", 1, "output takes the name of one folder"),
    ("analyzers:\n- knobs\n- knbos\n", 3, "unknown analyzer plugin 'knbos'; did you mean 'knobs'?"),
    ("analyzers: [knobs.so, mine.so]\n", 1, "as in './mine.so'"),
    ("analyzers: [./mine.so]\n", 1, "mine.so: No such file or directory"),
    ("sinks: [knobs]\n", 1, "'knobs' belongs under analyzers, not sinks"),
    ("analyzers:\n- knobs:\n  loud: true\n", 3, "indent options deeper than the name"),
    (knob("turns_count: 1"), 3, "unknown knobs option 'turns_count'; did you mean 'turn_count'?"),
    (knob("turn_count: 101"), 3, "turn_count takes an integer from 0 to 100, not '101'"),
    (knob("turn_count:"), 3, "not an empty value"),
    (knob("loud: maybe"), 3, "loud takes true or false, not 'maybe'"),
    (knob("size: 1,5GB"), 3, "size takes a size such as"),
    (knob("ratio: nan"), 3, "ratio takes a number"),
    (knob("title: [a]"), 3, "title takes text, not a list"),
    (knob("mode: fats"), 3, "did you mean 'fast'?"),
    (knob("modes: [fast, slow]"), 3, "choose from fast, exact_match"),
    (knob("patterns: [[a]]"), 3, "each item of patterns must be a single value"),
    (knob("priority: high"), 3, "priority takes an integer"),
    ("capture: op\n", 1, "capture takes keys"),
    ("capture:\n  event: alloc\n", 2, "did you mean 'events'?"),
    ("capture:\n  events:\n  - alloc\n  - acess\n", 4, "did you mean 'access'?"),
    ("capture:\n  events: [none, free]\n", 2, "'none' cannot be combined"),
    ("capture:\n  call_stack: c:5000\n", 2, "bad depth in 'c:5000'; c and python take 0 to 1024"),
    ("capture:\n  call_stack: pyton\n", 2, "did you mean 'python'?"),
    ("capture:\n  level: 2\n", 2, "choose from op, kernel"),
    ("capture:\n  device: npu:x\n", 2, "bad device number in 'npu:x'"),
    ("capture:\n  steps: 5-3\n", 2, "bad steps '5-3'"),
    (f"capture:\n  steps: {[*range(1, 200, 2)]}\n", 2, "the limit is 64"),
    ("capture:\n  collect_mode: defered\n", 2, "did you mean 'deferred'?"),
    ("analyzers: knobs\nfail_on:\n- stuck\n- turnd\n", 4, "did you mean 'turned'?"),
    ("analyzers: []\nfail_on: leak\n", 2, "no analyzer in this pipeline reports 'leak'"),
    ("fail_on: peak=lots\n", 1, "write it as peak=8GiB"),
    ("fail_on: peak=1G, peak=2G\n", 1, "a second peak budget"),
]
WRONG_INI = [
    ("[pipeline]\nsinks\n", 2, "expected 'key = value' or '[section]'"),
    ("[pipeline\n", 1, "expected ']'"),
    ("sinks =\n", 1, "put [pipeline] above it"),
    ("[pipeline]\nsinks =\n[pipeline]\nsinks =\n", 4, "given twice; the first is on line 2"),
    ("[pipeline]\n\nsink = csv\n", 3, "did you mean 'sinks'?"),
    ("\n[pipelin]\n", 2, "unknown section 'pipelin'; did you mean 'pipeline'?"),
    ("[pipeline]\nanalyzers = knobs\n[knob]\n", 3, "did you mean 'knobs'?"),
    ("[knobs]\nloud = yes\n", 1, "options for 'knobs', which is not in the pipeline"),
    (f"[pipeline]\n;{'x' * 999}\nanalyzers = knobs\n[knobs]\nloud = 2\n", 5, "true or false"),
    ("[\0p\0", 1, "save the file as UTF-8"),
    ("[pipeline]\noutput = caf\udce9\n", 2, "save the file as UTF-8"),
]


@pytest.mark.parametrize(
    "name, text, line, cause",
    [("p.yaml", *case) for case in WRONG_YAML] + [("p.ini", *case) for case in WRONG_INI],
    ids=lambda value: repr(value)[:30],
)
def test_a_mistake_is_refused_with_its_place(memscope, tmp_path, name, text, line, cause):
    (tmp_path / name).write_text(text, errors="surrogateescape")
    message = refusal(memscope, tmp_path, "-c", name)
    assert message.startswith(f"{name}:{line}: ")
    assert cause in message


def nested_aliases(levels):
    lines = [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join(["x-0: &a0 [ha]", *lines, f"fail_on: *a{levels - 1}"])


TOO_MUCH = {
    "size": ("#" * (5 << 20), "the limit is 4 MiB"),
    "nesting": ("sinks: " + "[" * 1000000, "the limit is 32 levels"),
    "expansion": (nested_aliases(30), "aliases make the description too large"),
    "aliases": ("x-a: &a 1\nx-b: [" + "*a," * 99999 + "]", "too many aliases; the limit is 1000"),
    "anchors": ("x-a: [" + "&a 1," * 99999 + "]", "too many anchors; the limit is 1000"),
    "values": ("x-a: [" + "1," * 1000000 + "]", "too many values"),
    "words": ("fail_on: " + "a," * 1000000, "too many values"),
    "keys": ("".join(f"x-{n}: 1\n" for n in range(40000)), "too many keys"),
    "sections": ("".join(f"[s{n}]\n" for n in range(200000)), "too many keys"),
    "ini keys": ("".join(f"[s{n // 999}]\nk{n}=\n" for n in range(250000)), "too many values"),
    "plugins": ("analyzers: " + "knobs," * 999, "too many plugins"),
}


def cap_resources():
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
    resource.setrlimit(resource.RLIMIT_AS, (128 << 20, 128 << 20))


@pytest.mark.parametrize("limit", TOO_MUCH)
@pytest.mark.unsanitized
def test_past_a_limit_it_refuses_in_little_time_and_memory(memscope, tmp_path, limit):
    text, cause = TOO_MUCH[limit]
    (tmp_path / "big").write_text(text)
    assert cause in refusal(memscope, tmp_path, "-c", "big", preexec_fn=cap_resources)


@pytest.mark.unsanitized
def test_an_endless_file_is_refused(memscope, tmp_path):
    assert "too large" in refusal(memscope, tmp_path, "-c", "/dev/zero", preexec_fn=cap_resources)


SHIPPED = sorted(
    file.name for file in (SOURCE / "conf").iterdir() if file.suffix in (".yaml", ".ini")
)


@pytest.mark.parametrize("file", SHIPPED)
def test_a_shipped_pipeline_is_found_by_name_and_runs(memscope, tmp_path, file):
    name = Path(file).stem
    (tmp_path / name).write_bytes(b"\x7fELF, a program that happens to have this name")
    assert checked(memscope, "-c", name) == checked(memscope, "-c", SOURCE / "conf" / file)
    steps = "repeat 20; malloc a 1K; free a; step; end"  # enough for a gate to judge
    script = ["sh", "-c", f'"$0" "{steps}" >/dev/null; echo ran', SCRIPT]
    run = memscope("-c", name, "--", *script)
    assert run.stdout == "ran\n"
    assert run.summary["capture"]["complete"]


def test_the_heap_pipeline_is_the_default_without_sampling(memscope):
    default, heap = checked(memscope), checked(memscope, "-c", "heap")
    assert sorted(names(heap, "sources")) == sorted(names(default, "sources"))
    assert heap["sources"] != default["sources"]
    assert {**heap, "sources": None} == {**default, "sources": None}


@pytest.mark.parametrize(
    "name, text",
    [
        ("p.yaml", "analyzers: [knobs: {title: A, size: 1}, knobs@b: {title: B, size: 2}]"),
        (
            "p.ini",
            "[pipeline]\nanalyzers = knobs, knobs@b\n"
            "[knobs@b]\ntitle = B\nsize = 2\n[knobs]\ntitle = A\nsize = 1\n",
        ),
    ],
)
def test_one_plugin_runs_twice_with_its_own_options(memscope, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    run = memscope("-c", name, "--fail-on", "turned", "--", "true", env=ENV, status=23)
    found = sorted((f["analyzer"], f["message"], f["bytes"]) for f in run.findings("turned"))
    assert found == [("knobs", "A", 1), ("knobs@b", "B", 2)]


def test_the_full_pipeline_adds_the_driver_source(memscope):
    default = names(checked(memscope), "sources")
    assert names(checked(memscope, "-c", "full"), "sources") == [*default, "driver"]


def test_the_full_pipeline_has_every_sink(memscope):
    listed = [line.split() for line in memscope("plugins").stdout.splitlines()]
    added_by_flags = "log", "python_trace"
    sinks = [name for name, role, *_ in listed if role == "sink" and name not in added_by_flags]
    assert sorted(names(checked(memscope, "-c", "full"), "sinks")) == sinks


@pytest.mark.parametrize("file", SHIPPED)
def test_a_printed_pipeline_prints_the_same_again(memscope, tmp_path, file):
    printed = memscope("check", "-c", file).stdout
    (tmp_path / "p.yaml").write_text(printed)
    assert memscope("check", "-c", "p.yaml").stdout == printed


def test_the_manuals_examples_are_valid_and_the_first_two_agree(meaning):
    page = (SOURCE / "doc/description.md").read_text()
    examples = re.findall(r"```(yaml|ini)\n(.*?)```", page, re.S)
    first, second, *_ = (meaning(text, name=f"p.{kind}") for kind, text in examples)
    assert first == second
    assert options(first, "leak")["warmup_steps"] == 2


def test_a_form_feed_indents_a_line_of_ini(memscope, tmp_path):
    (tmp_path / "paged.ini").write_text("[pipeline]\nsinks = csv\n\fprotobuf\n")
    assert names(checked(memscope, "-c", "paged.ini"), "sinks") == ["csv", "protobuf"]
