"""The interpreters and scripts that the tests of Python support run."""

import textwrap
from pathlib import Path

from harness import OPTIONAL, need

SCRIPTS = Path(__file__).parent / "scripts"
# The folders of the optional interpreters. PyTorch's is 3.12.
PYTHONS = [f"python3.{minor}" for minor in (8, 9, 10, 11, 13, 14)] + ["torch"]


def python_of(folder):
    python = OPTIONAL / folder / "bin/python"
    need(python.exists(), folder)
    return python


def torch_python():
    python = OPTIONAL / "torch/bin/python"
    need(python.exists(), "PyTorch")
    return python


def write_script(folder, text, name="job.py"):
    (folder / name).write_text(textwrap.dedent(text))
    return folder / name


def line_of(script, marker):
    """`file:line` of the line that holds the marker, as a frame shows it."""
    (number,) = [n for n, line in enumerate(script.read_text().splitlines(), 1) if marker in line]
    return f"{script.name}:{number})"


def owners(run):
    return {finding["details"]["owner"]: finding for finding in run.findings("owner")}


def in_order(rows, *events):
    return sorted((r for r in rows if r["Event"] in events), key=lambda row: int(row["ID"]))
