"""Third-party plugins, built outside the tree against an installed copy."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from harness import DEMO_TRAIN, INCLUDE, MEMSCOPE, SOURCE, latest_run, need

ABI_1 = SOURCE / "t/abi1"
STRICT = "-Wall -Wextra -pedantic -Werror"
CFLAGS = "$(pkg-config --cflags memscope)"
MIB = 1 << 20
WEIGHT_BLOCK = 24 * MIB + 512  # the allocator pads each request
EXAMPLES = {"largest": "analyzer", "steps": "sink", "shm": "source", "shm-probe": "source-probe"}
SHARING = """
#include <sys/shm.h>
static void *attach(int size)
{
    int id = shmget(IPC_PRIVATE, size, 0600);
    void *address = shmat(id, 0, 0);
    shmctl(id, IPC_RMID, 0);
    return address;
}
int main(void)
{
    char *kept = attach(8192);
    return shmdt(attach(65536)) || !shmdt(kept + 1) || shmat(-1, 0, 0) != (void *)-1;
}
"""


def build_examples(install, folder, sources, flags):
    for name, source in EXAMPLES.items():
        command = f"cc -shared -fPIC {STRICT} {flags} -o {name}.so '{sources}/{source}.c' -ldl"
        install.shell(command, folder)
    (folder / "sharing.c").write_text(SHARING)
    install.shell("cc -g -o sharing sharing.c", folder)
    return folder


@pytest.fixture(scope="module")
def built(install, tmp_path_factory):
    return build_examples(install, tmp_path_factory.mktemp("kit"), install.examples, CFLAGS)


@pytest.fixture
def run(install, built, tmp_path):
    """run(DESCRIPTION, ARGUMENTS) returns the run's folder and its summary."""

    def run(description, arguments, status=0, plugins=built):
        (tmp_path / "p.yaml").write_text(description)
        command = f"memscope -c p.yaml --plugin-dir '{plugins}' {arguments}"
        assert install.shell(f"{command} && echo 0 || echo $?", tmp_path).split()[-1] == str(status)
        latest = latest_run(tmp_path)
        return latest.folder, latest.summary

    return run


def largest(summary, analyzer="largest"):
    return {f["pool"]: f["bytes"] for f in summary["findings"] if f["analyzer"] == analyzer}


def test_the_examples_work_live_and_on_a_replay(run):
    description = "analyzers: [largest]\nsinks: [steps, protobuf]\n"
    folder, live = run(description, f"-- {DEMO_TRAIN}")
    assert largest(live)["PTA"] == WEIGHT_BLOCK
    assert largest(live).keys() == {pool["pool"] for pool in live["pools"]}
    steps = (folder / "steps.txt").read_text()
    after = [int(size) for size in re.findall(r"^step \d+ pid \d+ npu:0 PTA (\d+)$", steps, re.M)]
    assert len(after) == 30 and (after[-1] - after[0]) // MIB // 29 == 3

    again, replayed = run(description, f"replay {folder}")
    assert replayed["findings"] == live["findings"]
    assert (again / "steps.txt").read_text() == steps


def check_source(run, plugins):
    description = "sources: [shm: {pool: SYSV}]\nanalyzers: [largest]\nsinks: [steps, protobuf]\n"
    folder, live = run(description, f"-- {plugins}/sharing", plugins=plugins)
    (pool,) = live["pools"]
    assert (pool["pool"], pool["allocations"], pool["frees"]) == ("SYSV", 2, 1)
    assert (pool["peak_bytes"], pool["live_bytes"]) == (65536 + 8192, 8192)
    (finding,) = live["findings"]
    assert finding["bytes"] == 65536 and finding["stack"][0].startswith("attach (")
    assert (folder / "steps.txt").read_text() == "largest: 64 KiB is the largest block of SYSV\n"
    _, replayed = run(description, f"replay {folder}", plugins=plugins)
    assert (replayed["pools"], replayed["findings"]) == (live["pools"], live["findings"])


def test_the_source_adds_a_pool_with_stacks(run, built):
    check_source(run, built)


def test_plugins_built_for_abi_1_still_work(install, run, tmp_path):
    check_source(run, build_examples(install, tmp_path, ABI_1 / "examples", f"-I'{ABI_1}'"))


def test_the_option_is_explained(install, built):
    shown = install.shell("memscope plugins ./largest.so", built)
    assert re.search(r"min_bytes: a size .*\(default 0\)\n +smaller blocks", shown)
    assert "Findings: largest\n" in shown


def test_the_finding_reaches_every_sink_and_the_gate(install, run, built, tmp_path):
    listing = install.shell(f"memscope plugins --plugin-dir '{built}'", tmp_path)
    sinks = ", ".join(re.findall(r"^(\S+) +sink ", listing, re.M))
    description = f"fail_on: [largest]\nanalyzers: [largest]\nsinks: [{sinks}]\n"
    folder, _ = run(description, f"-- {DEMO_TRAIN} 2>digest", status=23)
    (database,) = folder.glob("*.db")
    with closing(sqlite3.connect(database)) as tables:
        query = "select bytes from findings where kind = 'largest' and pool = 'PTA'"
        assert tables.execute(query).fetchall() == [(WEIGHT_BLOCK,)]
    for name in ("findings.csv", "timeline.json", "report.html", "steps.txt", tmp_path / "digest"):
        assert "is the largest block of PTA" in (folder / name).read_text(), name
    run(description, f"--set largest.min_bytes=1024GiB -- {DEMO_TRAIN}", status=0)


def test_one_plugin_twice_with_different_options(run, built):
    uses = f"[{built}/largest.so, {built}/largest.so@big: {{min_bytes: 24MiB}}]"
    _, summary = run(f"analyzers: {uses}\nsinks: []\n", f"-- {DEMO_TRAIN}")
    every = largest(summary)
    big = {pool: size for pool, size in every.items() if size >= 24 * MIB}
    assert largest(summary, "largest@big") == big and {} != big != every


COMPILERS = ["cc -std=c11", "clang -std=c11", "c++ -std=c++11 -xc++", "clang++ -std=c++17 -xc++"]
USES_THE_MACROS = """
#include <dlfcn.h>
#include <memscope/plugin.h>
#include <memscope/probe.h>
MS_PROBE_RESOLVER
static void finish(ms_instance *self, void *state)
{
    (void)state;
    ms_notice(self, NULL, "test", "%s", ms_bytes_text(3072).text);
}
MS_PLUGIN(.name = "plain", .role = MS_ANALYZER, .finish = finish);
"""


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_headers_are_clean_in_c_and_cxx(install, run, tmp_path, compiler):
    need(shutil.which(compiler.split()[0]), compiler.split()[0])
    for header in install.headers.iterdir():
        (tmp_path / f"only_{header.stem}.c").write_text(f"#include <memscope/{header.name}>\n")
    (tmp_path / "plain.c").write_text(USES_THE_MACROS)
    command = f"{compiler} {STRICT} {CFLAGS} -fPIC -fvisibility=hidden"
    install.shell(f"{command} -fsyntax-only only_*.c", tmp_path)
    install.shell(f"{command} -D_GNU_SOURCE=1 -shared -o plain.so plain.c", tmp_path)
    _, summary = run("analyzers: [./plain.so]\nsinks: []\n", "-- true")
    assert '"3 KiB"' in json.dumps(summary)


def code_of(headers, *names):
    paths = [headers / "memscope" / name for name in names] or sorted(headers.glob("memscope/*.h"))
    return re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in paths), flags=re.S)


def functions(code):
    """Maps each exported function to its declaration."""
    found = re.findall(r"^MS_API ([^;(]*?(\w+)\([^;]*);", code, re.M)
    return {name: declaration for declaration, name in found}


def exported(path):
    table = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
    return {line.split()[-1] for line in table.splitlines()}


def test_the_executable_exports_the_public_calls_and_no_others():
    if any(name.startswith(("__asan", "__tsan", "__ubsan")) for name in exported(MEMSCOPE)):
        pytest.skip("a sanitizer exports its own")
    # The C runtime's are reserved names, or copies of libc's variables with a version.
    own = {name for name in exported(MEMSCOPE) if not re.search("^_|@|^data_start$", name)}
    headers = "plugin.h", "util.h", "align.h", "csv.h", "holders.h", "curve.h", "shards.h"
    assert own == functions(code_of(INCLUDE, *headers)).keys()


def layout_facts(code):
    """C expressions for the place and size of each field, and for each constant."""
    facts = []
    for name, body in re.findall(r"^(?:typedef )?struct (\w+) \{(.*?)^\}", code, re.M | re.S):
        for field in re.findall(r"\(\*(\w+)\)\(.*;|(\w+)(?:\[.*\])?;", body):
            field = "".join(field)
            facts += [f"offsetof(struct {name}, {field})", f"sizeof(((struct {name} *)0)->{field})"]
        if name not in GROWING:
            facts.append(f"sizeof(struct {name})")
    for body in re.findall(r"\benum \w* ?\{(.*?)\}", code, re.S):
        facts += re.findall(r"(?:^|,)\s*(MS_\w+)", body)
    facts += re.findall(r"^#define (MS_\w+) (?:\d|UINT|MS_DEVICE)", code, re.M)
    return [fact for fact in facts if fact != "MS_KIND_COUNT"]


# Only the host makes these, or it is told their size, so they may gain fields at the end.
GROWING = {
    "ms_process",
    "ms_finding",
    "ms_plugin",
    "ms_message",
    "ms_name",
    "ms_label",
    "ms_stack",
    "ms_allocator",
}
GROWING |= {"ms_thread", "ms_pool", "ms_site", "ms_block", "memscope_annotations"}


def test_layouts_constants_and_calls_agree_with_abi_1(install, tmp_path):
    code = code_of(ABI_1)
    facts = layout_facts(code)
    assert {"offsetof(struct ms_event, checksum)", "MS_FLUSH", "MS_TABLE_PAGE"} <= set(facts)
    lines = [f"#include <memscope/{header.name}>" for header in ABI_1.glob("memscope/*.h")]
    # A declaration that conflicts with today's does not compile.
    lines += [f"MS_API {declaration};" for declaration in functions(code).values()]
    lines += ["#include <stdio.h>", "int main(void) {"]
    lines += [f'printf("{fact} %llu\\n", (unsigned long long)({fact}));' for fact in facts]
    (tmp_path / "facts.c").write_text("\n".join([*lines, "}"]))
    then, now = (
        install.shell(f"cc {flags} -o facts facts.c && ./facts", tmp_path).splitlines()
        for flags in (f"-I'{ABI_1}'", CFLAGS)
    )
    assert now == then
    provided = exported(install.command) | exported(install.file("libmemscope-probe.so"))
    assert functions(code).keys() <= provided
