"""Includes run one way through the folders of core, in the order that the manual draws."""

import re

from harness import SOURCE

CORE = SOURCE / "core"


def layers():
    manual = (SOURCE / "doc/architecture.md").read_text()
    return re.findall(r"^\| `core/collector/(\w+)` \|", manual, re.M)


def includes(folder):
    """(file, folder of the included header) for each include with a folder in quotes."""
    for file in sorted(folder.rglob("*.[ch]")):
        for path in re.findall(r'^#include "(.*/.*)"', file.read_text(), re.M):
            yield str(file.relative_to(CORE)), path


def outside(folder, allowed):
    return [pair for pair in includes(folder) if pair[1].split("/")[0] not in allowed]


def test_a_folder_of_the_collector_includes_only_those_before_it():
    order = layers()
    assert sorted(order) == sorted(path.name for path in (CORE / "collector").iterdir())
    for at, name in enumerate(order):
        # core/ leads to the header that the build generates.
        assert outside(CORE / "collector" / name, {"wire", "core", *order[: at + 1]}) == []


def test_the_two_processes_share_only_the_wire():
    assert outside(CORE / "probe", {"probe", "wire"}) == []
    assert outside(CORE / "wire", {"wire"}) == []
    assert outside(CORE / "include", set()) == []


def test_only_the_host_sees_its_own_state():
    users = {file.split("/")[1] for file, path in includes(CORE) if path == "host/state.h"}
    assert users == {"host"}


def test_the_core_names_no_kind_of_finding():
    code = "".join(file.read_text() for file in (CORE / "collector/report").glob("*.[ch]"))
    assert re.findall(r'"(?:oom|leak|bounded|unfreed|inefficiency|cause)"[),]', code) == []
