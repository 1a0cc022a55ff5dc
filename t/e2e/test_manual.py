"""The manual tells the truth: its commands run, and its lists match the program's.

A page's blocks run in order, in one shell, in a folder that holds stand-ins for the reader's files:
- each command of an `sh` block, and each line after `$ ` in any block;
- a command that ends in `# status N` must exit with N, and any other with 0;
- `<!-- file: NAME -->` before a block saves it; other `yaml` and `ini` blocks go to `check`;
- `<!-- needs: WHAT -->` before a block leaves it out, for want of a cluster, say.
"""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from harness import DEMO_TRAIN, MEMSCOPE, SOURCE, need
from installed import LOCAL_MPI
from recorded import CASES

PAGES = [SOURCE / "README", *sorted(SOURCE.glob("doc/*.md"))]
BLOCK = re.compile(r"^(?:<!-- (file|needs): (.*?) -->\n)?```(\w*)\n((?s:.*?))^```$", re.M)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# Every program is the demo's training loop, which leaks on the simulated NPU.
DEMO = f"exec {shlex.quote(str(DEMO_TRAIN))}"
STAND_INS = {
    "app": DEMO,
    "server": DEMO,
    "bin/python": f'test -e "$1" && {DEMO}',
    "bin/torchrun": "RANK=0 python train.py & RANK=1 python train.py && wait $!",
    **{job.name: "" for job in SOURCE.glob("doc/examples/pytorch/*.py")},
}


def checked(command):
    expected = re.search(r"# status (\d+)", command)
    complaint = shlex.quote(f"wrong status of: {command}")
    test = f"[ $status = {expected[1] if expected else 0} ] || {{ echo {complaint} >&2; exit 1; }}"
    return f"status=0; {{ {command}\n}} || status=$?; {test}"


def commands_of(marker, argument, language, text):
    save = f"printf %s {shlex.quote(text)} >"
    if marker == "needs":
        return []
    if marker == "file":
        return [save + argument]
    if language in ("yaml", "ini"):
        return [f"{save}block.{language} && memscope check -c block.{language}"]
    text = text.replace("\\\n", "")
    if language == "sh":
        assert not re.search(r"(-o|--output)[ =]\W?[/~]", text), "it would write outside its folder"
        return re.findall(r"^[^#\n].*", text, re.M)
    assert language or not re.match(r"memscope \S", text), f"mark as sh or text:\n{text}"
    return re.findall(r"^\$ (.*)", text, re.M)


@each_page
def test_the_commands_of_the_page_run(install, tmp_path, page):
    assert "\n    memscope " not in BLOCK.sub("", page.read_text()), "put commands in an sh block"
    commands = [line for block in BLOCK.findall(page.read_text()) for line in commands_of(*block)]
    for tool in set(re.findall(r"\b(mpirun|protoc|zstd) ", "\n".join(commands))):
        need(shutil.which(tool), tool)
    (tmp_path / "bin").mkdir()
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    shutil.copytree(CASES, tmp_path / "t/cases", copy_function=shutil.copyfile)
    (tmp_path / "memscopeDumpResults").mkdir()
    for name in ("memscope_dump.csv", "memscopeDumpResults/memscope_dump_1.csv"):
        shutil.copyfile(CASES / "train-leak.csv", tmp_path / name)
    path = f"{tmp_path}/bin:{install.environment['PATH']}"
    install.shell("\n".join(map(checked, commands)), tmp_path, PATH=path, **LOCAL_MPI)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_of_the_page_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)


def test_the_options_page_is_current():
    made = subprocess.check_output([sys.executable, SOURCE / "doc/options.py", MEMSCOPE], text=True)
    assert "| `warmup_steps` | an integer" in made
    assert (SOURCE / "doc/options.md").read_text() == made, "run: make options-page"


def test_the_analyzer_on_the_page_is_the_installed_one(install):
    assert (install.examples / "analyzer.c").read_text() in (SOURCE / "doc/plugins.md").read_text()


def flags_in(text):
    return set(re.findall(r"(?<![\w-])(?:--[a-z][a-z-]+|-[a-zA-Z]\b)", text))


def commands_in(text):
    return set(re.findall(r"^(?:Usage:)? *memscope ([a-z]+)", text, re.M))


@pytest.fixture
def usage(install, tmp_path):
    return install.shell("memscope --help", tmp_path)


def test_the_man_page_matches_the_help(install, usage, tmp_path):
    need(shutil.which("groff"), "groff")
    page = install.file("man1/memscope.1")
    assert install.shell(f"groff -man -ww -z '{page}' 2>&1", tmp_path) == ""
    text = install.shell(f"groff -man -Tascii -P-cbou '{page}'", tmp_path)
    options = text[text.index("\nOPTIONS") : text.index("\nEXIT STATUS")]
    assert flags_in(options) == flags_in(usage) > {"--set", "-c"}
    synopsis = text[: text.index("\nDESCRIPTION")]
    assert commands_in(synopsis) == commands_in(usage) > {"replay"}
    assert install.shell("memscope --version", tmp_path).split()[1] in text


@pytest.fixture
def complete(install, tmp_path):
    def complete(line):
        script = f". '{install.file('completions/memscope')}'; set +e; _memscope memscope"
        place = {"COMP_LINE": f"memscope {line}", "COMP_POINT": str(len(line) + 9)}
        return set(install.shell(f'{script}; echo "${{COMPREPLY[@]}}"', tmp_path, **place).split())

    return complete


def test_the_completion_matches_the_help(install, usage, complete):
    assert complete("--") == {flag for flag in flags_in(usage) if flag.startswith("--")}
    assert complete("") == commands_in(usage) | {"--"}
    assert complete("-c ") == {file.stem for file in install.file("conf").iterdir()}
    for flag in re.findall(r"(--[a-z-]+) [A-Z]", usage):
        assert "doctor" not in complete(f"{flag} "), f"{flag} takes a value"


def test_every_completed_value_is_accepted(install, complete, tmp_path):
    for flag in "call-stack events level device collect-mode analysis format".split():
        values = complete(f"--{flag} ")
        assert len(values) > 1
        install.shell("\n".join(f"memscope check --{flag} {value}" for value in values), tmp_path)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("--events alloc,f", {"alloc,free"}),
        ("--events=alloc,f", {"alloc,free"}),
        ("--set lea", {"leak."}),
        ("--set leak.w", {"leak.warmup_steps="}),
        ("--fail-on oom,gr", {"oom,growth"}),
        ("plugins chr", {"chrome_json"}),
        ("-q -- memsco", {"memscope"}),
        ("-- ls --", set()),
        ("replay ru", {"run.pb.zst"}),
    ],
)
def test_completion(complete, tmp_path, line, offered):
    (tmp_path / "run.pb.zst").touch()
    assert complete(line) == offered
