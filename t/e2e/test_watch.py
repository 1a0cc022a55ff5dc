"""Finding the operator that corrupts a block."""

import struct

import pytest
from harness import BUILD
from pythons import SCRIPTS, line_of, torch_python, write_script

CORRUPT = SCRIPTS / "corrupt.py"


def checksums(run):
    return run.csv_rows("watch_checksums.csv")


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


def atb_model(*settings):
    model, library = BUILD / "t/programs/atb_model", BUILD / "t/sim/atb_abi1/libatb.so"
    return "--", model, library, "local", "rounds=2", *settings


@pytest.mark.parametrize(
    "option, culprit",
    [("--events=none", "DemoOperation"), ("--level=op,kernel", "AddKernel")],
)
def test_an_atb_operator_or_kernel_on_the_simulator(memscope, option, culprit):
    run = memscope("--watch=0/0_Model,1/0_Model", option, *atb_model("scribble_at=8"))
    (finding,) = run.findings("changed")
    assert (finding["details"]["operator"], finding["device"]) == (culprit, "npu:0")


def test_a_declared_atb_output_may_change_and_the_copies_are_not_accesses(memscope):
    options = "--watch=Model,Model", "--events=launch,access", "--format=csv"
    run = memscope(*options, *atb_model("scribble_at=12"))
    assert len({row["checksum"] for row in checksums(run)}) == 2
    assert not run.findings("changed")
    assert {row["Name"] for row in run.rows if row["Event"] == "ACCESS"} == {
        "Model",
        "Layer",
        "DemoOperation",
    }


def test_batch_norm_may_update_its_statistics(memscope, tmp_path):
    """Its schema does not say that it does."""
    script = write_script(
        tmp_path,
        """
        import memscope, torch
        norm = torch.nn.BatchNorm1d(3)
        memscope.watcher.watch(norm.running_mean, name="mean")
        memscope.watcher.watch(norm.running_var, name="variance")
        norm(torch.randn(4, 3))
        """,
    )
    run = memscope("--", torch_python(), script)
    assert "native_batch_norm" in run.file("watch_checksums.csv").read_text()
    assert not run.findings("changed")
