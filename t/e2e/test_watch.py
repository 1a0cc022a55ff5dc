"""Finding the operator that corrupts a block."""

import csv
import struct

from pythons import SCRIPTS, line_of, torch_python

CORRUPT = SCRIPTS / "corrupt.py"


def checksums(run):
    with run.file("watch_checksums.csv").open() as table:
        return list(csv.DictReader(table))


def test_outputs_between_two_operators_in_full(memscope):
    span = "--watch=aten::cumsum:0,torch._ops.aten.tanh.default,full-content"
    run = memscope(span, "--fail-on=changed", "--", torch_python(), CORRUPT, status=23)
    (finding,) = run.findings("changed")
    assert (finding["details"]["operator"], finding["bytes"]) == ("demo.scribble.default", 12000)
    assert any(frame.endswith(line_of(CORRUPT, "# the victim")) for frame in finding["stack"])

    one_pass = ["cumsum", "slice", "slice", "mul_", "mul_", "scribble", "scribble", "tanh", "tanh"]
    assert [row["operator"].split(".")[1] for row in checksums(run)] == one_pass * 2
    samples = sorted(run.folder.glob("watch_*scribble*.bin"))
    before, after = (struct.unpack("3000f", path.read_bytes()) for path in samples[:2])
    assert (before[:2], after[:2], after[-1]) == ((2, 4), (2, 5), 3000)


def test_blocks_chosen_from_python_need_no_flag(memscope):
    run = memscope("--", torch_python(), CORRUPT, "api")
    (finding,) = run.findings("changed")
    assert finding["details"]["operator"] == "demo.scribble.default"
    assert finding["details"]["watch"] == "victim"
    assert "victim changed outside any operator" in run.stderr
    assert [row["watch"] for row in checksums(run)].count("brief") == 3
    assert not list(run.folder.glob("*.bin"))


def test_an_operator_that_never_ran_is_named(memscope):
    run = memscope("--watch=first,last", "--", "true")
    assert "no operator called first ran" in run.stderr
