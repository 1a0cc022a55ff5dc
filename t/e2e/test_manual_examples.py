"""The manual's PyTorch jobs give the answers that it shows.

A sample is a `text` block. Its commands are the `sh` block before it, and they run here with the
installed examples. In a sample, `...` stands for any text, and a section may have more entries.
"""

import os
import re
import signal
import subprocess

import pytest
from ascend import SIMULATOR, install_cann
from harness import SOURCE, latest_run
from hosted import eventually
from npu import npu_environment
from pythons import torch_python

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
# What differs between runs or machines.
VARYING = [
    r"[\d,]+ events",
    r"0x[0-9a-f]+",
    r"\d+\.\d+\.\d+|glibc [\d.]+|x86_64|aarch64|\d+ KiB pages",
    r"[\d.]+ \w?i?B (?=a second|resident|is free|from the leak)",
    r"full in about [^.]*(?:\.\d[^.]*)?",
    r"(?<=HEAP about )[\d.]+|(?<=PYTHON about )[\d.]+",
    r"\d+ steps,|(?<=SIGKILL in step )\d+",
    r"[▁-█]+",
]


def plain(text):
    return re.sub("|".join(VARYING), "#", " ".join(text.split()))


def sample_of(page, first_word):
    """The commands, and the text that they should print."""
    commands = ""
    for language, text in BLOCK.findall((SOURCE / page).read_text()):
        if language == "sh":
            commands = text.replace("\\\n", "")
        elif language == "text" and text.startswith(first_word):
            return commands.splitlines(), text
    raise AssertionError(f"{page} has no such sample")


def assert_shows(output, sample):
    output, at = plain(output), 0
    for piece in re.split(r"\.\.\.|^(?=[A-Z])", sample, flags=re.M):
        assert plain(piece) in output[at:]
        at = output.index(plain(piece), at)


class Reader:
    """Types commands beside the example jobs. A job that has run before is not run again."""

    def __init__(self, install, folder):
        self.install, self.folder, self.runs = install, folder, {}
        for job in (install.examples / "pytorch").glob("*.py"):
            (folder / job.name).write_bytes(job.read_bytes())
        self.environment = {
            "PATH": f"{torch_python().parent}:{install.environment['PATH']}",
            "OMP_NUM_THREADS": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "GLOO_SOCKET_IFNAME": "lo",
            "PET_LOCAL_ADDR": "127.0.0.1",
        }

    def type(self, command, **environment):
        key, latest = (command, *environment), self.folder / "memscope-out/latest"
        if key in self.runs:
            latest.unlink()
            latest.symlink_to(self.runs[key][1])
            return self.runs[key][0]
        environment = self.environment | {name: str(value) for name, value in environment.items()}
        output = self.install.shell(f"{command} 2>&1", self.folder, **environment)
        if " -- " in command:
            self.runs[key] = output, latest.resolve()
        return output

    def findings(self, kind):
        return latest_run(self.folder).findings(kind)


@pytest.fixture(scope="module")
def reader(install, tmp_path_factory):
    return Reader(install, tmp_path_factory.mktemp("reader"))


@pytest.mark.parametrize(
    ("page", "first_word", "device"),
    [
        ("ascend", "Peak", "npu"),
        ("clusters", "Peak", "cpu"),
        ("from-msmemscope", "Peak", "cpu"),
        ("options", "Not seen", "cpu"),
        ("peak", "Peak", "cpu"),
        ("plugins", "Also", "cpu"),
        ("plugins", "Churn", "cpu"),
        ("python", "Peak", "cpu"),
        ("python", "Also", "cpu"),
        ("recording", "Peak", "cpu"),
        ("report", "Failure", "cpu"),
        ("snapshots", "Growth", "npu"),
    ],
)
def test_the_page_shows_what_its_example_prints(reader, page, first_word, device):
    commands, sample = sample_of(f"doc/{page}.md", first_word)
    environment = npu_environment() if device == "npu" else {}
    outputs = [reader.type(command, **environment) for command in commands]
    assert_shows(outputs[-1], sample)


def test_the_digest_in_the_readme(reader):
    commands, sample = sample_of("README", "memscope:")
    path = "doc/examples/pytorch/"
    assert_shows(reader.type(commands[-1].replace(path, "")), sample.replace(path, ""))


def test_the_stack_of_the_leak(reader):
    (command,), sample = sample_of("doc/stacks.md", "c10::")
    reader.type(command)
    assert_shows(" ".join(reader.findings("leak")[0]["stack"]), sample)


def test_the_screen_of_the_doctor(reader):
    (command,), sample = sample_of("doc/install.md", "memscope")
    home = install_cann(reader.folder / "cann")
    cann = {"ASCEND_HOME_PATH": home, "LD_LIBRARY_PATH": SIMULATOR}
    assert_shows(reader.type(command, **cann, **npu_environment()), sample)


def test_the_answer_of_a_killed_job(reader, tmp_path):
    """Kills the job's group as `timeout` does, but after some steps, however slow the machine."""
    (command, ask), sample = sample_of("doc/guarantees.md", "memscope:")
    job = command.partition(" 10 ")[2].replace(" -- ", f" -q -o {tmp_path} -- ").split()
    environment = reader.install.environment | reader.environment

    def status():
        return reader.type(f"({ask} {tmp_path}/latest || true)")

    with subprocess.Popen(job, cwd=reader.folder, env=environment, start_new_session=True) as run:
        try:
            eventually(lambda: re.search(r"\b([3-9]|\d\d+) steps,", status()))
        finally:
            os.killpg(run.pid, signal.SIGKILL)
    eventually(lambda: "SIGKILL" in status())
    assert_shows(status(), sample)
