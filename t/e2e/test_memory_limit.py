"""The container's memory limit and the kernel's OOM killer, on a mock of the cgroup tree."""

import subprocess
from pathlib import Path

import pytest
from harness import MEMSCOPE, Run
from hosted import RESIDENT, under_mount

MIB = 2**20


def in_mock_container(tmp_path, script):
    """A private tmpfs hides the cgroups, and gets a limit of 1 GiB with 768 MiB of room."""
    groups = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    if version_1 := [path for _, names, path in groups if "memory" in names.split(",")]:
        mount, names = "/sys/fs/cgroup/memory", "limit_in_bytes usage_in_bytes oom_control"
    else:
        mount, names = "/sys/fs/cgroup", "max current events"
    limit, usage, kills = (f"{mount}/memory.{name}" for name in names.split())
    hide = f"mount -t tmpfs none {mount}"
    own = mount + (version_1 or [groups[-1][2]])[0]
    kills = f"{own}/{Path(kills).name}"
    fill = (
        f"mkdir -p {own} && echo {1024 * MIB} >{limit} && echo {256 * MIB} >{usage}"
        f" && echo oom_kill 0 >{kills}"
    )
    job = [MEMSCOPE, "--", "sh", "-c", script, RESIDENT, kills, usage]
    command = under_mount(hide, "sh", "-c", f'{fill} && "$@"', "sh", *job)
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    return Run(done, tmp_path / "memscope-out")


@pytest.mark.unsanitized
def test_the_limit_of_the_container_is_forecast(tmp_path):
    run = in_mock_container(tmp_path, '"$0" shared & "$0" small_leak; wait')
    for finding in run.growing():
        details = finding["details"]
        assert details["seconds_until_full"] * details["bytes_per_second"] == pytest.approx(
            768 * MIB, rel=0.1
        )
        assert "the container's limit of 1 GiB is reached in about" in finding["message"]
    assert len(run.findings("leak")) == len(run.findings("growth")) == 1


@pytest.mark.parametrize("kills", [0, 1])
def test_a_kill_is_the_kernels_only_if_it_counted_one(tmp_path, kills):
    # Without the probes, the shell that kills is no part of the job.
    kill = f"echo oom_kill {kills} >$1; kill -9 $0"
    script = f'"$0" small_leak & sleep 2; env -u LD_PRELOAD sh -c \'{kill}\' $! "$1"; wait'
    run = in_mock_container(tmp_path, script)
    said = "killed by the kernel's OOM killer, at the container's limit of 1 GiB"
    assert (said in run.stderr) == bool(kills)
    assert sum(bool(process.get("oom_killed")) for process in run.summary["processes"]) == kills


@pytest.mark.parametrize("kills", [0, 1])
def test_the_kernel_kills_a_process_whose_parent_is_not_traced(tmp_path, kills):
    job = 'env LD_PRELOAD=$2 "$0" small_leak'
    parent = f"{job} & sleep 2; echo oom_kill {kills} >$1; kill -9 $!; wait"
    script = f"env -u LD_PRELOAD sh -c '{parent}' $0 $1 $LD_PRELOAD; :"
    run = in_mock_container(tmp_path, script)
    assert ("killed by the kernel's OOM killer" in run.stderr) == bool(kills)


def test_near_the_limit_no_copy_of_the_collector_is_made(tmp_path):
    ask = f"env -u LD_PRELOAD {MEMSCOPE} status 2>&1"
    script = f"echo {1024 * MIB - 4096} >$2; for _ in $(seq 100); do {ask} | grep near && break"
    run = in_mock_container(tmp_path, f"{script}; sleep 0.3; done")
    assert "too near its memory limit" in run.stdout
    assert run.summary["capture"]["complete"] and not run.summary["capture"]["running"]
