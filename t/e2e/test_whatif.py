"""The allocator analyzer and `memscope whatif`."""

import json
import random

import pytest
from harness import SOURCE
from npu import run_on_npu
from recorded import CASES
from scripted import Script
from snapshots import MIB, Job, dump

EXPANDABLE = "expandable_segments:True"
FRAGMENTING = SOURCE / "t/e2e/scripts/npu_fragmenting.py"


def predictions(run):
    return {f["details"]["setting"]: f["details"] for f in run.findings("prediction")}


def churned(seed, count=1500, npu=False):
    job = Job(npu=npu)
    (device,) = job.devices
    device.churn(random.Random(seed), count)
    return job, device


def growing_batches():
    """Each batch is larger than all cached segments, so none is used again."""
    job = Job()
    (device,) = job.devices
    for step in range(1, 9):
        device.free(device.alloc(step * 20 * MIB + 8, "load job.py:3"))
    return job


@pytest.mark.parametrize("case", ["train-clean", "train-leak", "train-window", "oom-fragmented"])
def test_the_model_repeats_a_real_gpu_trace(memscope, case):
    real = json.loads((CASES / f"{case}.json").read_text())["peak_reserved_bytes"]
    run = memscope("whatif", CASES / f"{case}.csv")
    default = predictions(run)["default"]
    assert (default["checked_peak_bytes"], default["misplaced_blocks"]) == (real, 0)
    assert default["checked_blocks"] == run.pool("PTA")["allocations"]
    assert "the exact reserved peak" in run.stdout and not run.stderr


@pytest.mark.parametrize("npu", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_model_repeats_another_implementation(memscope, tmp_path, seed, npu):
    job, device = churned(seed, npu=npu)
    run = memscope("whatif", "--alloc-conf=default", dump(tmp_path / "s.pickle", job.snapshot()))
    (default,) = predictions(run).values()
    assert default["checked_peak_bytes"] == default["peak_reserved_bytes"] == device.peak_reserved
    assert default["misplaced_blocks"] == 0 and default["checked_blocks"] > 500


def test_a_trace_that_starts_late_is_checked_from_its_state(memscope, tmp_path):
    job = Job()
    (device,) = job.devices
    kept = [device.alloc(size * MIB, "a job.py:1") for size in (30, 4, 4, 4, 1, 50, 300)]
    for handle in kept[2], kept[5], kept[6]:
        device.free(handle)
    device.start_recording()
    for size in (3, 40, 1, 60):
        device.alloc(size * MIB, "b job.py:2")
    run = memscope("whatif", dump(tmp_path / "s.pickle", job.snapshot()))
    found = predictions(run)
    assert found["default"]["checked_peak_bytes"] == device.peak_reserved == 402 * MIB
    assert (found["default"]["checked_blocks"], found["default"]["misplaced_blocks"]) == (4, 0)
    # What needed the segment of 300 MiB is not in the trace, so no saving of that size is promised.
    assert found[EXPANDABLE]["peak_reserved_high_bytes"] > 380 * MIB


def test_expandable_segments_can_be_worse(memscope):
    run = memscope("whatif", CASES / "train-clean.csv")
    assert predictions(run)[EXPANDABLE]["peak_reserved_bytes"] == 204 * MIB
    assert "Expandable segments would make it worse, by 16 MiB" in run.stdout
    assert "export" not in run.stdout


def test_the_best_setting_is_a_line_to_paste(memscope, tmp_path):
    run = memscope("whatif", dump(tmp_path / "s.pickle", growing_batches().snapshot()))
    found = predictions(run)
    assert found["default"]["peak_reserved_bytes"] == sum(range(22, 163, 20)) * MIB
    assert found["default"]["min_capacity_bytes"] == 162 * MIB
    assert found["default"]["min_capacity_retries"] == 5
    assert found[EXPANDABLE]["peak_reserved_bytes"] == 180 * MIB
    assert f"\n  export PYTORCH_CUDA_ALLOC_CONF={EXPANDABLE}\n" in run.stdout


@pytest.mark.parametrize(
    ("capacity", "fits", "retries"), [(160, 0, 0), (162, 1, 5), (500, 1, 1), (736, 1, 0)]
)
def test_a_capacity_decides_the_fit_and_the_retries(memscope, tmp_path, capacity, fits, retries):
    file = dump(tmp_path / "s.pickle", growing_batches().snapshot())
    run = memscope("whatif", "--alloc-conf=default", f"--capacity={capacity}MiB", file)
    (found,) = predictions(run).values()
    assert (found["fits"], found["retries"]) == (fits, retries)


def test_a_setting_with_a_list_is_quoted_and_kept_whole(memscope):
    setting = "roundup_power2_divisions:[64:8,>:4],max_split_size_mb:256"
    run = memscope("whatif", "--alloc-conf", setting, CASES / "train-clean.csv")
    assert predictions(run)[setting]["confirmed_rules"] == 0
    assert f"export PYTORCH_NPU_ALLOC_CONF='{setting}'" in run.stdout


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (f"{EXPANDABLE},max_split_size_mb:64", "torch_npu rejects"),
        ("expandable_segments:yes", "True or False"),
        ("max_split_size:64", "unknown key 'max_split_size'"),
        ("per_process_memory_fraction:0.5", "--capacity"),
    ],
)
def test_what_the_allocator_rejects_is_an_error(memscope, setting, cause):
    run = memscope("whatif", "--alloc-conf", setting, CASES / "train-clean.csv", status=125)
    assert cause in run.stderr and "export" not in run.stdout


def test_an_oom_gets_the_answer_unasked(memscope):
    run = memscope("replay", CASES / "oom-fragmented.csv")
    (finding,) = run.findings("prediction")
    assert (finding["details"]["setting"], finding["details"]["fits"]) == (EXPANDABLE, 1)
    assert "The failed request would pass" in run.stderr and "later ones may not" in run.stderr
    assert f"export PYTORCH_NPU_ALLOC_CONF={EXPANDABLE}" in run.stderr
    assert len(finding["details"]["reserved"]["points"]) > 100
    assert "Reserved in the model" not in run.stderr
    asked = predictions(memscope("whatif", "--capacity=1GiB", CASES / "oom-fragmented.csv"))
    assert (asked["default"]["fits"], asked[EXPANDABLE]["fits"]) == (0, 1)
    assert asked["default"]["min_capacity_bytes"] == (960 + 256) * MIB


def test_no_setting_is_offered_for_a_full_device(memscope, tmp_path):
    job = Job()
    (device,) = job.devices
    for _ in range(10):
        device.alloc(100 * MIB - 8, "grow job.py:2")
    device.record("oom", size=100 * MIB, device_free=24 * MIB)
    run = memscope("replay", dump(tmp_path / "s.pickle", job.snapshot()))
    (finding,) = run.findings("prediction")
    assert (finding["details"]["fits"], finding["details"]["capacity_bytes"]) == (0, 1024 * MIB)
    assert finding["details"]["min_capacity_bytes"] == 1100 * MIB
    assert "No allocator setting would let" in run.stderr and "ALLOC_CONF" not in run.stderr


def test_a_failure_whose_cause_is_before_the_trace_is_not_promised_away(memscope, tmp_path):
    job = Job()
    (device,) = job.devices
    fillers = []
    for _ in range(8):
        device.free(device.alloc(100 * MIB, "load job.py:1"))
        device.alloc(12 * MIB - 8, "keep job.py:2")
        fillers.append(device.alloc(88 * MIB, "fill job.py:3"))
    for handle in fillers:
        device.free(handle)
    device.start_recording()
    device.alloc(30 * MIB, "step job.py:4")
    device.record("oom", size=200 * MIB, device_free=0)
    found = predictions(memscope("whatif", dump(tmp_path / "s.pickle", job.snapshot())))
    assert (found["default"]["fits"], found["default"]["certain"]) == (0, 1)
    assert (found[EXPANDABLE]["fits"], found[EXPANDABLE]["certain"]) == (1, 0)
    assert "fits" not in found["max_split_size_mb:512"]


def test_a_large_cache_gets_the_answer_unasked_and_a_small_one_none(memscope, tmp_path):
    run = memscope("replay", dump(tmp_path / "s.pickle", growing_batches().snapshot()))
    assert "would reserve 180 MiB in place of 736 MiB" in run.stderr
    assert not memscope("replay", CASES / "train-clean.csv").findings("prediction")


def test_a_pool_with_other_rules_is_declined(memscope, tmp_path):
    job = Job()
    (device,) = job.devices
    for stream in range(12):
        device.free(device.alloc(30 * MIB, "a job.py:1", stream=stream))
    for item in (*device.trace, *device.segments):
        item["stream"] = 0
    run = memscope("whatif", dump(tmp_path / "s.pickle", job.snapshot()))
    assert not run.findings("prediction")
    assert "does not match the recording" in run.stdout and "reserved 360 MiB" in run.stdout


def test_a_small_mismatch_widens_the_ranges(memscope, tmp_path):
    job = Job()
    (device,) = job.devices
    device.alloc(1000 * MIB - 8, "a job.py:1")
    for stream in range(2):
        device.free(device.alloc(20 * MIB, "a job.py:2", stream=stream))
    for item in (*device.trace, *device.segments):
        item["stream"] = 0
    found = predictions(memscope("whatif", dump(tmp_path / "s.pickle", job.snapshot())))
    assert found[EXPANDABLE]["peak_reserved_bytes"] == 1020 * MIB
    assert found[EXPANDABLE]["peak_reserved_high_bytes"] == 1040 * MIB


def test_a_long_run_keeps_its_peak_and_its_end(memscope, tmp_path):
    job = Job()
    (device,) = job.devices
    device.alloc(50 * MIB, "weights job.py:1")
    for step in range(1500):
        sizes = range(30, 200, 20) if step == 400 else (12, 3, 1)
        for size in sizes:
            device.free(device.alloc(size * MIB + 8, "step job.py:2"))
        if step % 100 == 0:
            device.alloc(4096, "log job.py:3")
    file = dump(tmp_path / "s.pickle", job.snapshot())
    whole = predictions(memscope("whatif", file))
    run = memscope("whatif", "--set=allocator.history=512", file)
    assert "were not kept" in run.stdout
    for setting, thinned in predictions(run).items():
        assert thinned["checked_blocks"] < 256 and thinned["misplaced_blocks"] == 0
        assert thinned["checked_peak_bytes"] == device.peak_reserved
        assert thinned["peak_reserved_bytes"] == whole[setting]["peak_reserved_bytes"]


@pytest.mark.parametrize("seed", range(4))
def test_any_history_can_be_thinned(memscope, tmp_path, seed):
    job, device = churned(seed, count=3000)
    file = dump(tmp_path / "s.pickle", job.snapshot())
    run = memscope("whatif", "--set=allocator.history=256", "--alloc-conf=default", file)
    (found,) = predictions(run).values()
    assert (found["checked_peak_bytes"], found["misplaced_blocks"]) == (device.peak_reserved, 0)


def test_an_input_without_a_caching_pool_is_refused(memscope, tmp_path):
    file = tmp_path / "driver.csv"
    header, *rows = (CASES / "oom-fragmented.csv").read_text().splitlines(keepends=True)
    file.write_text(header + "".join(rows[:2]))
    assert "no pool of PyTorch" in memscope("whatif", file, status=125).stderr


def test_the_advice_after_a_live_oom_cures_it(memscope):
    device = {"ASCEND_SIM_CAPACITY": "512M"}
    failed = run_on_npu(memscope, FRAGMENTING, env=device, status=1)
    (finding,) = failed.findings("prediction")
    advice = finding["details"]
    assert (advice["setting"], advice["fits"], advice["misplaced_blocks"]) == (EXPANDABLE, 1, 0)
    cured = run_on_npu(memscope, FRAGMENTING, env={**device, "PYTORCH_NPU_ALLOC_CONF": EXPANDABLE})
    assert advice["peak_reserved_bytes"] == int(cured.stdout)
    again = predictions(memscope("whatif", cured.folder))
    assert again[EXPANDABLE]["checked_peak_bytes"] == int(cured.stdout)
    assert (again[EXPANDABLE]["fits"], again["default"]["fits"]) == (1, 0)


def live_prediction(memscope, tmp_path, script):
    run = script.run(memscope, tmp_path, analyzers=[{"allocator": {"alloc_conf": ["default"]}}])
    return predictions(run)["default"]


def test_a_block_is_not_used_again_across_streams_pools_or_a_waiting_free(memscope, tmp_path):
    script = Script()
    waiting, private = {"flags": ["pending"]}, {"labels": {"private_pool": "1-0"}}
    requests = ({}, waiting), ({"stream": 7}, {}), ({"stream": 7, **private}, {}), ({}, waiting)
    for number, (alloc, free) in enumerate(requests, 1):
        script.pool_size(size=number * 30 * MIB, pool="PTA")
        script.alloc(number << 30, 30 * MIB, pool="PTA", **alloc)
        script.free(number << 30, pool="PTA", **free)
    script.free_completed(4 << 30, pool="PTA", level=1, device="npu:0")
    script.alloc(4 << 30, 30 * MIB, pool="PTA")
    found = live_prediction(memscope, tmp_path, script)
    assert (found["checked_peak_bytes"], found["misplaced_blocks"]) == (120 * MIB, 0)
    # Only the second block's segment can be given up.
    assert found["min_capacity_bytes"] == 90 * MIB


def test_a_pool_that_hit_its_own_cap_is_judged_by_the_cap(memscope, tmp_path):
    script = Script()
    script.pool_size(size=60 * MIB, pool="PTA")
    script.alloc(1 << 30, 60 * MIB, pool="PTA")
    script.device_memory(size=1000 * MIB, free_bytes=900 * MIB)
    script.oom(size=60 * MIB, pool="PTA", labels={"final": "1", "limit_bytes": str(100 * MIB)})
    found = live_prediction(memscope, tmp_path, script)
    assert (found["fits"], found["outside_pool_bytes"]) == (0, 40 * MIB)
    assert (found["capacity_bytes"], found["min_capacity_bytes"]) == (140 * MIB, 160 * MIB)


def test_a_new_segment_is_not_outside_the_pool_while_the_device_is_sampled(memscope, tmp_path):
    script = Script()
    script.alloc(1 << 20, 10 * MIB, labels={"module": "RUNTIME"})
    for number in 1, 2:
        script.alloc(number << 30, 60 * MIB, labels={"module": "APP"})
        script.device_memory(size=1000 * MIB, free_bytes=(990 - number * 60) * MIB)
        script.pool_size(size=number * 60 * MIB, pool="PTA")
        script.alloc(number << 30, 60 * MIB, pool="PTA")
    found = live_prediction(memscope, tmp_path, script)
    assert (found["outside_pool_bytes"], found["min_capacity_bytes"]) == (10 * MIB, 130 * MIB)


def test_fit_extends_the_jobs_own_workspace_and_not_another_process(memscope, tmp_path):
    runs = []
    for n, neighbour in (2, 50), (3, 150):
        script = Script(host=f"n{n}")
        script.alloc(1 << 20, n * MIB, labels={"module": "RUNTIME"})
        script.device_memory(size=1000 * MIB, free_bytes=(1000 - n - neighbour) * MIB)
        script.pool_size(size=n * 10 * MIB, pool="PTA")
        script.alloc(1 << 30, n * 10 * MIB, labels={"module": "APP"})
        script.alloc(1 << 30, n * 10 * MIB, pool="PTA", stack=["batch train.py:3"])
        runs.append(f"{n}={script.run(memscope, tmp_path, sinks=['protobuf']).folder}")
    (fit,) = memscope("fit", "--capacity=1000MiB", "--predict=10", *runs).findings("fit")
    assert fit["details"]["outside_pool_bytes"] == (150 + 10) * MIB


def test_a_pool_with_very_many_holes_is_modelled_quickly(memscope, tmp_path):
    count, base = 120_000, 1 << 40
    per_segment = 2 * MIB // 512
    trace = []
    for number in range(count):
        if number % per_segment == 0:
            trace.append({"action": "segment_alloc", "addr": base + number * 512, "size": 2 * MIB})
        trace.append({"action": "alloc", "addr": base + number * 512, "size": 500})
    for action, stride in ("free_completed", 2), ("alloc", 2), ("free_completed", 1):
        addresses = range(base, base + count * 512, stride * 512)
        trace += [{"action": action, "addr": address, "size": 500} for address in addresses]
    trace += [{**e, "action": "segment_free"} for e in trace if e["action"] == "segment_alloc"]
    file = dump(tmp_path / "s.pickle", {"segments": [], "device_traces": [trace]})
    found = predictions(memscope("whatif", file, timeout=60))["default"]
    assert found["checked_peak_bytes"] == found["min_capacity_bytes"] == 60 * MIB
