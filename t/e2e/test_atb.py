"""The atb source, on the stand-in for ATB in t/sim/atb."""

import re
import subprocess

import pytest
from ascend import EVERYTHING, SIMULATOR, counts, rows, trace
from harness import BUILD, PLUGINS, compile_library

MODEL = BUILD / "t/programs/atb_model"
DEMO = ["+DemoOperation", "+CopyKernel", "-CopyKernel", "+AddKernel", "-AddKernel"]
DEMO += ["-DemoOperation"]
ROUND = ["+Model", "+Layer", *DEMO, *DEMO, "-Layer", *DEMO, "-Model"]
EDGES = {"ATB_START": "+", "KERNEL_START": "+", "ATB_END": "-", "KERNEL_END": "-"}


def library(build):
    return BUILD / f"t/sim/atb_{build}/libatb.so"


@pytest.fixture
def model(memscope, tmp_path):
    def run(settings="", options=EVERYTHING, atb=None, scope="local", sources="atb", **keywords):
        command = (MODEL, atb or library("abi1"), scope, *settings.split())
        done = trace(memscope, tmp_path, *options, "--", *command, sources=sources, **keywords)
        done.said = {key: int(value, 0) for key, value in re.findall(r"(\w+)=(\w+)", done.stdout)}
        return done

    return run


def calls(run):
    return [row for row in rows(run, "OP_LAUNCH", "KERNEL_LAUNCH") if row.type in EDGES]


def story(run):
    return [EDGES[row.type] + row.name for row in calls(run)]


def accesses(run, name):
    return [(row.type, row.address) for row in rows(run, "ACCESS") if row.name == name]


@pytest.mark.parametrize("scope", ["local", "global"])
@pytest.mark.parametrize(
    "build, settings", [("abi0", ""), ("abi1", ""), ("abi0", "ir=1"), ("abi1", "ir=1"), ("80", "")]
)
def test_all_is_shown_and_nothing_is_dumped(model, build, settings, scope):
    run = model(f"rounds=2 {settings}", atb=library(build), scope=scope)
    assert story(run) == ROUND * 2
    assert (run.said["launches"], run.said["dumps"]) == (12, 0)
    x, y, out = (run.said[name] for name in ("x", "y", "out"))
    assert accesses(run, "Model") == [("READ", x), ("READ", y), ("WRITE", out)] * 2
    assert accesses(run, "CopyKernel")[0] == ("READ", x)
    assert accesses(run, "AddKernel")[-2:] == [("READ", y), ("WRITE", out)]
    details = "size:2048,dtype:ACL_FLOAT16,format:ACL_FORMAT_ND,shape:[8,128],category:ATB"
    described = [row for row in run.rows if row["Event"] == "ACCESS" and details in row["Attr"]]
    assert len(described) == len(rows(run, "ACCESS")) == 2 * (5 * 3 + 3 * 2 + 3 * 3)


def test_a_begin_and_its_end_carry_the_path_and_the_workspace(model):
    run = model()
    seen = calls(run)
    top = f"0_{seen[0].pid}/0/0_Model"
    assert seen[0].attr == seen[-1].attr
    assert seen[0].attr["path"] == top
    assert seen[4].attr["path"] == f"{top}/0_Layer/0_DemoOperation/0_CopyKernel"
    assert seen[4].attr["streamId"] == "1"
    ranges = [(int(row.attr["workspace_ptr"], 16), row.attr["workspace_size"]) for row in seen[:2]]
    # The layer's intermediates lie apart from its scratch, behind a tensor of the model.
    assert ranges == [(run.said["workspace"], "10240"), (run.said["workspace"], "4096")]


def test_the_default_pipeline_shows_operators_and_the_pool(memscope):
    run = memscope("--format=csv", "--", MODEL, library("abi1"), "local")
    assert story(run) == [step for step in ROUND if "Kernel" not in step]
    assert rows(run, "ACCESS") == []
    assert counts(run.pool("ATB")) == (6, 6, 0, 0)


def test_kernel_level_shows_no_operator(model):
    run = model(options=("--level=kernel", "--events=launch,access"))
    assert story(run) == [step for step in ROUND if "Kernel" in step]
    assert {row.name for row in rows(run, "ACCESS")} == {"CopyKernel", "AddKernel"}


def test_a_window_that_opens_after_the_only_setup_has_full_paths(model):
    run = model("rounds=3 setups=1", options=(*EVERYTHING, "--steps=2"), sources="atb, mstx")
    assert story(run) == ROUND
    assert calls(run)[1].attr["path"].endswith("/0/0_Model/0_Layer")


@pytest.mark.parametrize("setting, status", [("fail_at=2", 3), ("throw_at=2", 4)])
def test_a_failure_ends_all_that_is_open_and_the_next_round_is_whole(model, setting, status):
    run = model(f"rounds=2 {setting}")
    assert run.said["status"] == status
    assert story(run) == ["+Model", "+Layer", *DEMO, "-Layer", "-Model", *ROUND]
    ends = [row.attr.get("status") for row in calls(run) if row.type == "ATB_END"]
    assert ends == [str(status)] * 3 + [None] * 5
    assert [kind for kind, _ in accesses(run, "Model")] == ["READ"] * 4 + ["WRITE"]


def test_a_failed_kernel_ends_where_no_operator_is_shown(model):
    seen = calls(model("fail_at=1", options=["--level=kernel"]))
    assert [row.type for row in seen] == ["KERNEL_START", "KERNEL_END"]
    assert seen[0].attr == seen[1].attr


def test_deep_graphs_keep_their_paths_and_names(model):
    run = model("wrappers=40")
    assert story(run) == ["+blocks/attention"] * 40 + ROUND + ["-blocks/attention"] * 40
    assert calls(run)[40].attr["path"].endswith("/0" + "/0_blocks/attention" * 40 + "/0_Model")


@pytest.mark.parametrize("inputs", [64, 65, 256])
def test_long_lists_of_tensors_are_read_inline_and_from_the_heap(model, inputs):
    run = model(f"inputs={inputs - 1} absent=1")
    reads = [address for kind, address in accesses(run, "Model") if kind == "READ"]
    assert reads == [run.said["x"]] + [run.said["y"]] * (inputs - 2)


@pytest.mark.parametrize(
    "codes, names",
    [
        ("dtype=41 format=54", ("ACL_FLOAT4_E1M2", "ACL_FORMAT_FRACTAL_NZ_C0_8")),
        ("dtype=-1 format=700", ("-1", "700")),
    ],
)
def test_codes_have_names_or_are_numbers(model, codes, names):
    seen = rows(model(codes), "ACCESS")
    assert {(row.attr["dtype"], row.attr["format"]) for row in seen} == {names}


def test_an_unknown_layout_costs_only_the_details(model):
    run = model("rounds=2", atb=library("unknown"), sources="atb, mstx")
    assert story(run) == ROUND * 2
    assert (run.said["launches"], run.said["dumps"]) == (12, 0)
    assert rows(run, "ACCESS") == []
    assert run.stderr.count("lays out its tensors in an unknown way") == 1


def test_devices_have_the_drivers_numbers(model):
    run = model("device=1", env={"ASCEND_RT_VISIBLE_DEVICES": "2,5"})
    assert {row.device for row in rows(run, "OP_LAUNCH", "KERNEL_LAUNCH", "ACCESS")} == {"5"}


def test_threads_nest_apart(model):
    run = model("threads=3 rounds=50")
    stories = {}
    for row in run.rows:
        if row["Event Type"] in EDGES:
            stories.setdefault(row["Thread Id"], []).append(EDGES[row["Event Type"]] + row["Name"])
    assert list(stories.values()) == [ROUND * 50] * 3


@pytest.mark.parametrize("sources", ["mstx", "atb, mstx", "mstx, atb"])
def test_atb_does_not_use_its_freed_register(model, sources):
    run = model("rounds=3 no_workspace_at=2", sources=sources)
    assert (run.said["launches"], run.said["dangling_uses"]) == (18, 0)
    assert counts(run.pool("ATB")) == (12, 12, 0, 0)


def test_a_library_that_a_wheel_renamed_still_runs(model, tmp_path):
    renamed = tmp_path / "libxyz.so"
    renamed.write_bytes(library("abi1").read_bytes().replace(b"libatb.so\0", b"libxyz.so\0"))
    run = model(atb=renamed, sources="mstx, atb", env={"LD_LIBRARY_PATH": SIMULATOR})
    assert story(run) == ROUND


DUMP_TOOL = """
#define YES(name) _Bool _ZN3atb5Probe##name(void) { return 1; }
YES(21IsExecuteCountInRangeEm) YES(18IsSaveTensorBeforeEv) YES(17IsSaveTensorAfterEv)
YES(16IsTensorNeedSaveERKSt6vectorIlSaIlEERKSs)
"""


@pytest.mark.parametrize("order", ["$0:$LD_PRELOAD", "$LD_PRELOAD:$0"])
def test_another_tools_dumps_go_on(memscope, tmp_path, order):
    (tmp_path / "tool.c").write_text(DUMP_TOOL)
    tool = compile_library(tmp_path / "tool.so", tmp_path / "tool.c")
    shell = ("sh", "-c", f'LD_PRELOAD={order} exec "$@"', tool)
    run = trace(memscope, tmp_path, "--", *shell, MODEL, library("abi0"), "local", sources="atb")
    assert f"dumps={len(ROUND)} " in run.stdout
    assert story(run) == []
    assert run.stderr.count("is dumping ATB's tensors") == 1


def test_the_probe_does_nothing_without_a_collector():
    command = [MODEL, library("abi1"), "local"]
    env = {"LD_PRELOAD": str(PLUGINS / "atb-probe.so")}
    assert "launches=6 dumps=0 " in subprocess.check_output(command, env=env, text=True)


@pytest.mark.unsanitized
def test_the_probes_load_no_unwinder_ahead_of_the_program(memscope):
    """The system's libgcc_s would shut out a newer one, such as conda's."""
    maps = memscope("--", "cat", "/proc/self/maps").stdout
    assert "atb-probe.so" in maps
    assert "libgcc_s" not in maps
