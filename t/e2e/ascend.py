"""Runs t/programs/acl_script under memscope, on the simulator or on a real CANN."""

import os
import re
from dataclasses import dataclass

import pytest
from harness import BUILD

SCRIPT = BUILD / "t/programs/acl_script"
SIMULATOR = BUILD / "t/sim/lib64"
OLD_LAYOUT = {"LD_LIBRARY_PATH": BUILD / "t/sim/cann85"}
REAL = bool(os.environ.get("MEMSCOPE_REAL_CANN"))
MIB = 1 << 20
EVERYTHING = ("--events", "alloc,free,launch,access", "--level", "op,kernel")

simulated = pytest.mark.skipif(REAL, reason="needs the simulator")
KERNEL = os.environ.get("ACL_SCRIPT_KERNEL", "MatMul")
needs_kernel = pytest.mark.skipif(
    REAL and "ACL_SCRIPT_KERNELS" not in os.environ,
    reason="set ACL_SCRIPT_KERNELS to a kernel binary and ACL_SCRIPT_KERNEL to a name in it",
)
each_layout = pytest.mark.parametrize(
    "layout", [pytest.param({}, id="current"), pytest.param(OLD_LAYOUT, id="8.5", marks=simulated)]
)


def trace(memscope, tmp_path, *arguments, sources="acl, runtime, mstx", **keywords):
    """Runs with these sources, no analyzer and the csv sink."""
    pipeline = tmp_path / "ascend.yaml"
    pipeline.write_text(f"sources: [{sources}]\nanalyzers: []\nsinks: [csv]\n")
    return memscope("-c", pipeline, *arguments, **keywords)


@dataclass
class Row:
    event: str
    type: str
    name: str
    pid: int
    device: str
    stack: str
    attr: dict

    @property
    def size(self):
        return int(self.attr["size"])

    @property
    def address(self):
        return int(self.attr["addr"], 16)


def rows(run, *events, **attr):
    """The dump's rows of these events, and with these attributes, that stand for a call."""
    found = []
    for cells in run.rows:
        if cells["Event"] not in events:
            continue
        pairs = dict(re.findall(r"(\w+):([^,}]*)", cells["Attr"]))
        if "shadow" not in pairs and all(pairs.get(k) == v for k, v in attr.items()):
            named = (cells["Event"], cells["Event Type"], cells["Name"], int(cells["Process Id"]))
            found.append(Row(*named, cells["Device Id"], cells["Call Stack(C)"], pairs))
    return found


def own_blocks(run, *events):
    """Rows of the driver blocks that the program asked for; a real runtime adds its own."""
    return rows(run, *(events or ["MALLOC"]), module="APP")


def counts(pool):
    return pool["allocations"], pool["frees"], pool["unmatched_frees"], pool["live_bytes"]


def printed(run):
    return [int(word, 0) for word in run.stdout.split()]


def install_cann(home):
    """Makes `home` look like CANN 8.5.0, with the simulator's libraries."""
    (home / "x86_64-linux").mkdir(parents=True)
    (home / "x86_64-linux/ascend_toolkit_install.info").write_text("arch=x86_64\nversion=8.5.0\n")
    (home / "lib64").symlink_to(SIMULATOR)
    return home
