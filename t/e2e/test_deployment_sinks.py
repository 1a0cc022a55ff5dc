"""The prometheus and pprof sinks, read by the real promtool and pprof."""

import re
import shutil
import subprocess

import pytest
from harness import OPTIONAL, need
from jobs import ANALYZERS, MIB, training
from scripted import Script
from workload import Workload


def metrics(path):
    """Each series and its value, once promtool has found no fault."""
    promtool = need(shutil.which("promtool", path=OPTIONAL / "promtool"), "promtool")
    text = path.read_text()
    subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
    series = [line.rsplit(" ", 1) for line in text.split("\n")[:-1] if not line.startswith("#")]
    assert len(dict(series)) == len(series)
    return {name.removeprefix("memscope_"): float(value) for name, value in series}


def pprof(path, *options):
    """The total, and the bytes of each function with its callees."""
    tool = need(next(OPTIONAL.glob("go/go/pkg/tool/*/pprof"), None), "pprof")
    command = [tool, "-top", "-unit=B", "-nodefraction=0", *options, path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stderr
    rows = re.findall(r"^ *\S+ +\S+% +\S+% +(\d+)B +\S+% +(.*)$", done.stdout, re.M)
    total = re.search(r"accounting for (\d+)B?,", done.stdout)[1]
    return int(total), {name: int(size) for size, name in rows}


def test_the_metrics_follow_a_running_job(start, tmp_path):
    path = tmp_path / "job.prom"
    options = ["--set", f"prometheus.path={path}", "--set", "prometheus.run=a"]
    job = start("--format", "prometheus", *options, env={"RANK": "3"})
    host = job.do("leak(40), memscope.report()['pools'][0]['host']")[1]
    pool = f'run="a",host="{host}",rank="3",device="npu:0",pool="HAL"'
    now = metrics(path)
    assert now['running{run="a"}'] == 1
    assert now[f"pool_used_bytes{{{pool}}}"] == 40 * MIB
    rates = [v for name, v in now.items() if name.startswith(f"leak_bytes_per_step{{{pool}")]
    assert rates == [pytest.approx(MIB)]
    assert now[f"time_until_full_seconds{{{pool}}}"] > 0
    owners = [v for name, v in now.items() if name.startswith(f"owner_used_bytes{{{pool},owner=")]
    assert sum(owners) == 40 * MIB
    job.end()
    final = metrics(path)
    assert final['running{run="a"}'] == final[f"pool_used_bytes{{{pool}}}"] == 0
    assert final[f"pool_peak_bytes{{{pool}}}"] == 40 * MIB


def test_the_owners_add_up_to_the_peak_beside_modules(memscope, tmp_path):
    script = Script()
    script.alloc(1 << 32, 8 * MIB, pool="PTA", labels={"nn_module": "Net.head", "role": "weight"})
    run = script.run(memscope, tmp_path, ["decompose"], ["prometheus"])
    assert run.findings("module")
    found = metrics(run.file("memscope.prom"))
    assert sum(size for name, size in found.items() if name.startswith("owner_peak")) == 8 * MIB


def test_a_leak_has_a_rate_for_its_owner(memscope, tmp_path):
    work = Workload()
    for _ in work.steps(20):
        work.new(MIB, "keep", labels={"role": "gradient"})
    run = work.run(memscope, tmp_path, ["decompose", "leak"], sinks=["prometheus"])
    found = metrics(run.file("memscope.prom"))
    ((name, rate),) = [item for item in found.items() if item[0].startswith("leak_bytes")]
    assert 'owner="PTA@model@gradient"' in name and rate == MIB


def test_series_are_bounded_and_names_stay_text(memscope, tmp_path):
    script = Script(host='n"1\\\n')
    for rank in range(30):
        script.pool_size(size=64 * MIB, pool="PTA", pid=rank + 1, rank=rank)
        script.alloc(1 << 32, (rank + 1) * MIB, pool="PTA", pid=rank + 1, rank=rank)
    description = script.pipeline(tmp_path, sinks=[{"prometheus": {"max_series": 4}}])
    run = memscope("replay", "-c", description, "--at", "event:60", "script.jsonl")
    found = metrics(run.file("memscope.prom"))
    used = {name: value / MIB for name, value in found.items() if name.startswith("pool_used")}
    labels = r'host="n\"1\\\n",rank="29",device="npu:0",pool="PTA"'
    assert len(used) == 4 and sum(used.values()) == sum(range(31))
    assert used[f"pool_used_bytes{{{labels}}}"] == 30
    assert found['pool_reserved_bytes{overflow="true"}'] == 27 * 64 * MIB
    assert found['pool_peak_bytes{overflow="true"}'] == 27 * MIB


def test_a_path_that_cannot_be_written_stops_the_run_at_its_start(memscope):
    options = ["--format", "prometheus", "--set", "prometheus.path=none/job.prom"]
    run = memscope(*options, "--", "echo", "ran", status=125)
    assert "cannot write none/job.prom" in run.stderr and not run.stdout


def test_pprof_reads_the_peak_and_what_is_live(memscope, tmp_path):
    script = training(ranks=2)
    script.alloc(9 << 32, 7 * MIB, pool="HAL", device="npu:1")
    run = script.run(memscope, tmp_path, ANALYZERS, ["pprof"])
    peak, live = run.file("peak.pb.gz"), run.file("live.pb.gz")
    sizes = {"build": 100, "linear": 30, "forward": 30, "keep": 12, "main": 142}
    assert pprof(peak, "-tagfocus=rank=^1$") == (142 * MIB, {k: v * MIB for k, v in sizes.items()})
    assert pprof(live)[0] == pprof(live, "-sample_index=PTA")[0] == 2 * 112 * MIB
    assert pprof(live, "-lines")[1]["keep train.py:8"] == 24 * MIB
    assert pprof(live, "-sample_index=HAL") == (7 * MIB, {"blocks of size 7 MiB": 7 * MIB})


def test_the_profile_of_a_running_job(start):
    job = start("--format", "pprof")
    job.do("keep(5 * MIB), leak(3), bool(memscope.report())")
    total, functions = pprof(job.folder / "live.pb.gz")
    assert (total, functions["keep"], functions["leak"]) == (8 * MIB, 5 * MIB, 3 * MIB)
    job.end()
