"""`memscope doctor`, on the simulated stack and without one."""

import json
import re
import resource
import shutil
import tarfile
from pathlib import Path

import pytest
from ascend import SIMULATOR, each_layout, install_cann
from harness import SOURCE, compile_library, limited
from npu import npu_environment
from pythons import python_of, torch_python

ROW = re.compile(r"^(ok|-|warn|FAIL) +(\S+) +(.*(?:\n {17}.*)*)", re.M)
CANN = {"ASCEND_HOME_PATH": SIMULATOR.parent, "LD_LIBRARY_PATH": SIMULATOR}


class Screen(dict):
    """For each label, its status and its text: `ok: ...`."""

    def __init__(self, text):
        super().__init__(
            (label, f"{status}: {' '.join(words.split())}")
            for status, label, words in ROW.findall(text)
        )
        self.text = text


@pytest.fixture
def doctor(memscope, tmp_path, monkeypatch):
    for name in CANN:
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))

    def run(*options, python=None, **keywords):
        python = python or python_of("python3.11")
        return Screen(memscope("doctor", *options, python, **keywords).stdout)

    return run


@pytest.fixture(scope="module")
def odd_cann(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    link = f"-L{SIMULATOR}", "-Wl,--no-as-needed", "-lacl_rt", "-ldl"
    compile_library(folder / "libascendcl.so", SOURCE / "t/programs/odd_acl.c", *link)
    return {**CANN, "LD_LIBRARY_PATH": f"{folder}:{SIMULATOR}"}


@pytest.mark.skipif(any(Path("/dev").glob("davinci[0-9]*")), reason="this machine has an NPU")
@pytest.mark.parametrize("version", ["python3.8", "python3.14"])
def test_without_cann_it_confirms_the_host_and_claims_no_npu(doctor, tmp_path, version):
    screen = doctor(python=python_of(version))
    assert re.match(rf"ok: {version[6:]}\.\d+ at .* traced to its line", screen["Python"])
    assert [screen[label][0] for label in ("CANN", "Device", "mstx", "torch_npu")] == ["-"] * 4
    assert screen.text.endswith("No NPU was checked.\n")
    assert [path.name for path in tmp_path.rglob("*")] == ["tmp"]


@each_layout
def test_a_device_is_confirmed_against_the_driver(doctor, tmp_path, layout):
    home = install_cann(tmp_path / "cann")
    device = {"ASCEND_RT_VISIBLE_DEVICES": 3, "ASCEND_SIM_RUNTIME_BYTES": "20M"}
    screen = doctor(env={**CANN, "ASCEND_HOME_PATH": home, **device, **layout})
    assert screen["CANN"].startswith(f"ok: 8.5.0 in {home}")
    assert screen["Device"].startswith("ok: npu:3 (32 GiB)")
    assert "memscope counted 224 MiB and the driver 224 MiB" in screen["Device"]
    assert screen.text.endswith("also on the NPU.\n")


def test_a_python_that_is_too_old_for_stacks_still_confirms_the_device(doctor):
    screen = doctor(python=python_of("python3.7"), env=CANN, status=1)
    assert re.match(r"warn: 3\.7.*cannot read the stacks", screen["Python"])
    assert screen["Device"].startswith("ok: npu:0")


def test_torch_npu_is_confirmed_in_one_screen(doctor):
    screen = doctor(python=torch_python(), env={**CANN, **npu_environment()})
    assert screen["torch_npu"] == (
        "ok: 2.13.0 (release 7.2 or later). The test tensors match memory_allocated()."
    )
    assert {row[:2] for row in screen.values()} == {"ok"} and len(screen) == 8
    assert len(screen.text.splitlines()) <= 24


def test_a_torch_npu_that_reports_no_tensors_is_named(doctor):
    old = {**CANN, **npu_environment(), "ASCEND_SIM_TORCH_NPU": "6.0"}
    screen = doctor(python=torch_python(), env=old, status=1)
    assert screen["torch_npu"].startswith("warn: 2.4.0.post2 (a release before 7.0)")
    assert "upgrade torch_npu" in screen["torch_npu"]


def test_pytorch_alone_is_confirmed_on_the_cpu(doctor):
    row = doctor(python=torch_python(), env=CANN)["PyTorch"]
    assert re.fullmatch(r"ok: 2\..* were traced\.", row)


def test_a_torch_npu_that_cannot_be_imported_is_not_blamed_on_memscope(doctor, tmp_path):
    (tmp_path / "torch.py").touch()
    (tmp_path / "torch_npu.py").write_text("raise ImportError('libhccl.so is missing')")
    row = doctor(env={"PYTHONPATH": tmp_path}, status=1)["torch_npu"]
    assert row.startswith("warn: ") and "also without memscope: ImportError: libhccl.so" in row


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("uses_twice", "memscope counted 224 MiB and the driver 448 MiB"),
        ("bypasses_the_driver", "a HAL block of 134217728 bytes is missing"),
        ("pads", "a HAL block of 134217728 bytes was recorded as 135266336"),
        ("keeps", "still counted after they were freed"),
        ("crashes_when_traced", "fails only under memscope"),
        ("refuses_when_traced", "only under memscope: aclrtMalloc returned the error 207001"),
    ],
)
def test_a_disagreement_leaves_a_report(doctor, memscope, odd_cann, tmp_path, fault, words):
    screen = doctor(env={**odd_cann, "ODD_ACL": fault, "HF_TOKEN": "hf_private"}, status=125)
    assert screen["Device"].startswith("FAIL: ") and words in screen["Device"]
    assert "works here" not in screen.text
    (report,) = (tmp_path / "tmp").iterdir()
    assert str(report) in screen.text and report.stat().st_mode & 0o077 == 0
    with tarfile.open(report) as archive:
        files = {
            member.name.partition("/")[2]: archive.extractfile(member).read()
            for member in archive
            if member.isfile()
        }
    assert Screen(files["doctor.txt"].decode()) == screen
    assert f"ASCEND_HOME_PATH={SIMULATOR.parent}\n" in files["doctor.txt"].decode()
    assert not any(b"hf_private" in content for content in files.values())
    (recording,) = [name for name in files if re.fullmatch(r"device/.*/trace.pb.zst", name)]
    (tmp_path / "sent.pb.zst").write_bytes(files[recording])
    assert memscope("replay", "sent.pb.zst").summary["capture"]["events"]
    if fault == "uses_twice":
        before, during, *_ = json.loads(files["device/traced.json"])["free_bytes"]
        assert (before - during) >> 20 == 448


def test_another_job_on_the_device_gives_no_verdict(doctor, odd_cann):
    row = doctor(env={**odd_cann, "ODD_ACL": "is_shared"}, status=1)["Device"]
    assert row.startswith("warn: ") and "Not confirmed" in row and "no other job" in row


def test_a_full_device_is_not_blamed_on_memscope(doctor):
    row = doctor(env={**CANN, "ASCEND_SIM_CAPACITY": "64M"}, status=1)["Device"]
    assert "also without memscope: aclrtMalloc returned the error 207001" in row
    assert row.startswith("warn: ") and "ASCEND_RT_VISIBLE_DEVICES" in row


def test_missing_parts_of_cann_are_named(doctor, tmp_path):
    screen = doctor(env={"ASCEND_HOME_PATH": tmp_path}, status=1)
    assert re.match(r"warn: It cannot be loaded: libascendcl.so.*set_env.sh", screen["CANN"])
    assert re.match(r"warn: .*libms_tools_ext.so is missing", screen["mstx"])
    assert screen["Device"].startswith("-") and "works here" not in screen.text


def test_other_profilers_limits_and_the_output_folder_are_named(doctor, tmp_path):
    limit = limited(resource.RLIMIT_FSIZE, 1 << 30)
    (tmp_path / "file").touch()
    rivals = {"MSTX_INJECTION_PATH": "/opt/libother.so", "PROFILER_SAMPLECONFIG": "{}"}
    screen = doctor("-o", "file/out", env=rivals, preexec_fn=limit, status=1)
    assert re.match(r"warn: .*/opt/libother.so; unset it.*msprof", screen["Profilers"])
    assert screen["Limits"].startswith("warn: ulimit -f is 1 GiB")
    assert screen["Disk"].startswith(f"warn: {tmp_path}/file/out cannot be written")


def test_a_broken_install_fails(install, tmp_path):
    copy = shutil.copytree(install.command.parents[1], tmp_path / "copy")
    (probe,) = copy.rglob("heap-probe.so")
    probe.unlink()
    command = f"copy/bin/memscope doctor {python_of('python3.11')} || echo status $?"
    screen = Screen(install.shell(command, tmp_path, TMPDIR=str(tmp_path)))
    assert screen["Python"].startswith("FAIL: ") and "heap-probe.so" in screen["Python"]
    assert screen.text.endswith("status 125\n")


def test_it_takes_the_python_on_the_path(memscope):
    folder = python_of("python3.9").parent
    screen = Screen(memscope("doctor", env={**CANN, "PATH": folder}).stdout)
    assert f" at {folder}/python" in screen["Python"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "doctor found no Python"),
        (["python9"], "doctor cannot run python9: No such file"),
        (["/bin/true"], "'/bin/true' is none"),
        (["python3", "train.py"], "doctor takes one Python at most"),
        (["-c", "full"], "doctor does not take -c"),
    ],
)
def test_bad_use(memscope, tmp_path, arguments, message):
    assert message in memscope("doctor", *arguments, env={"PATH": tmp_path}, status=125).stderr
