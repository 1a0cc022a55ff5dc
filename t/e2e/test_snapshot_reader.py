"""Replays PyTorch's memory snapshots."""

import collections
import pickle
import pickletools
import random
import resource
import subprocess

import pytest
from harness import limited
from snapshots import MIB, OPTIMIZER, Job, dump, frames


@pytest.fixture
def replay(memscope, tmp_path):
    def replay(snapshot, *options, protocol=4, **arguments):
        return memscope(
            "replay", *options, dump(tmp_path / "s.pickle", snapshot, protocol), **arguments
        )

    return replay


def figures(run, name="TORCH", **fields):
    pool = run.pool(name, **fields)
    reserved = pool["reserved_bytes"]
    assert reserved == run.pool("SEGMENTS", **fields)["live_bytes"]
    assert not pool["unmatched_frees"]
    return [pool["live_bytes"], pool["peak_bytes"], reserved, pool["peak_reserved_bytes"]]


def truth(device):
    return [device.allocated, device.peak, device.reserved, device.peak_reserved]


def small_job(**arguments):
    job = Job(**arguments)
    device = job.devices[0]
    device.alloc(4096, "load /src/job.py:3")
    device.free(device.alloc(8 * MIB, "forward /src/job.py:9"))
    return job


@pytest.mark.parametrize("seed", range(12))
def test_figures_are_exact_for_whole_and_late_traces(replay, seed):
    chance, npu, late = random.Random(seed), bool(seed % 2), seed % 3
    job = Job(npu, devices=2)
    for device in job.devices:
        earlier = device.churn(chance, 150)
        if late:
            device.start_recording()
        for handle in earlier[::2]:
            device.free(handle)
        device.churn(chance, 300)
    run = replay(job.snapshot(), protocol=2 + seed % 4)
    for device in job.devices:
        name, kind = ("PTA", "npu") if npu else ("TORCH", "cuda")
        assert figures(run, name, device=f"{kind}:{device.number}") == truth(device)
    assert "does not lead" not in run.unwrapped
    assert ("has no times" in run.unwrapped) == npu
    assert ("starts late" in run.unwrapped) == bool(late)


def test_any_cut_of_the_trace_ends_in_the_dump(replay):
    job = small_job()
    snapshot = job.snapshot()
    while snapshot["device_traces"][0]:
        snapshot["device_traces"][0].pop(0)
        run = replay(snapshot)
        assert figures(run)[::2] == [4096, 22 * MIB] and "does not lead" not in run.unwrapped


def test_the_oldest_files_and_bare_lists_give_their_state(replay):
    segments = small_job().snapshot()["segments"]
    for block in (block for segment in segments for block in segment["blocks"]):
        past = {"addr": block.pop("address"), "real_size": block.pop("requested_size", 0)}
        block["history"] = [{**past, "frames": block.pop("frames", [])}]
    for snapshot in (segments, {"segments": segments, "device_traces": []}):
        run = replay(snapshot)
        assert figures(run) == [4096, 4096, 22 * MIB, 22 * MIB]
        assert "load (job.py:3)" in run.stderr and "has no trace" in run.unwrapped
        assert "No request for memory failed" not in run.unwrapped


def test_pages_are_unmapped_in_other_pieces_than_they_were_mapped(replay):
    base = 1 << 40
    block = {"address": base, "size": 3 * MIB, "requested_size": 3 * MIB}
    segment = {"address": base, "total_size": 20 * MIB, "is_expandable": True}
    segment["blocks"] = [{**block, "state": "active_allocated"}]
    later = {"address": base + 60 * MIB, "total_size": 20 * MIB, "is_expandable": True}
    trace = [
        {"action": "segment_map", "addr": base + 40 * MIB, "size": 40 * MIB},
        {"action": "segment_unmap", "addr": base + 20 * MIB, "size": 40 * MIB},
    ]
    run = replay({"segments": [segment, later], "device_traces": [trace]})
    assert figures(run) == [3 * MIB, 3 * MIB, 40 * MIB, 80 * MIB]
    assert "does not lead" not in run.unwrapped


@pytest.mark.parametrize("left_out", ["free_requested", "free_completed"])
def test_either_free_may_be_left_out(replay, left_out):
    job = Job()
    device = job.devices[0]
    device.churn(random.Random(1), 200)
    device.trace = [event for event in device.trace if event["action"] != left_out]
    device.trace.append({"action": "from_the_future", "novel": {"a": [1.5, None, (1, 2, 3, 4)]}})
    assert figures(replay(job.snapshot())) == truth(device)


def test_missing_events_are_told_and_the_end_is_still_exact(replay):
    job = Job()
    device = job.devices[0]
    live = device.churn(random.Random(2), 200)
    recorded = list(device.trace)
    for handle in live[1:]:
        device.free(handle)
    device.empty_cache()
    device.churn(random.Random(3), 100)
    no_frees = [event for event in device.trace if not event["action"].startswith("free")]
    for device.trace, told in ((recorded, "does not lead to"), (no_frees, "has no frees")):
        run = replay(job.snapshot())
        assert figures(run)[::2] == truth(device)[::2] and told in run.unwrapped


@pytest.mark.parametrize("npu", [False, True])
def test_optimizers_end_steps_and_a_leak_is_found(replay, npu):
    job = Job(npu)
    device = job.devices[0]
    for _ in range(12):
        device.alloc(2 * MIB, "keep /src/train.py:20", "main /src/train.py:40")
        for name in ("Optimizer.step#SGD.step", "Optimizer.step#Adam.step"):
            job.annotate("START", name)
            device.free(device.alloc(MIB, OPTIMIZER, "main /src/train.py:41"))
            job.annotate("END", name)
    device.free(device.alloc(512, "main /src/train.py:50"))
    run = replay(job.snapshot())
    assert run.summary["processes"][0]["steps"] == 12
    (leak,) = run.findings("leak")
    assert "keep (train.py:20)" in leak["message"] and leak["pool"] == ("PTA" if npu else "TORCH")


def test_gradients_of_one_backward_pass_are_no_leak(replay):
    """With no optimizer in the stacks, each backward pass ends a step."""
    job = Job(npu=True)
    device = job.devices[0]
    device.alloc(30 * MIB, "_apply /env/site-packages/torch/nn/modules/module.py:9", "main /a.py:1")
    for _ in range(2000):
        device.free(device.alloc(4096, "forward /a.py:2"))
    for _ in range(200):
        for _ in range(10):
            device.free(device.alloc(4096, "torch::autograd::Engine::thread_main() ??:0"))
        device.alloc(MIB // 4, "torch::autograd::Engine::thread_main() ??:0")
    run = replay(job.snapshot())
    assert run.summary["processes"][0]["steps"] == 1 and not run.findings("leak")
    assert "PTA@model@weight" in run.stderr


def test_a_failed_request_is_explained(replay):
    job = small_job(devices=2)
    device = job.devices[1]
    device.alloc(900 * MIB, "attend /src/model.py:7")
    device.record("oom", size=200 * MIB, device_free=50 * MIB, frames=frames("mlp /src/model.py:8"))
    (failure,) = replay(job.snapshot()).findings("oom")
    assert (failure["device"], failure["bytes"]) == ("cuda:1", 200 * MIB)
    assert failure["details"]["shortfall_bytes"] == 150 * MIB
    assert "mlp (model.py:8)" in failure["message"] and "attend (model.py:7)" in failure["message"]


def growing_until_it_fails(*callers, npu=False):
    job = Job(npu)
    (device,) = job.devices
    for _ in range(600):
        device.free(device.alloc(4096, "norm /src/model.py:6", *callers, "main /src/job.py:2"))
        device.alloc(4 * MIB - 32, "layer /src/model.py:7", *callers, "main /src/job.py:2")
    device.record("oom", size=200 * MIB, device_free=MIB, frames=frames("mlp /src/model.py:8"))
    return job.snapshot()


def test_a_first_forward_pass_that_runs_out_is_no_leak(replay):
    module = "_call_impl /env/site-packages/torch/nn/modules/module.py:1750"
    (failure,) = replay(growing_until_it_fails(module)).findings("oom")
    assert failure["details"]["cause"] == "exhausted" and "smaller batch" in failure["remedy"]
    (failure,) = replay(growing_until_it_fails()).findings("oom")
    assert failure["details"]["cause"] == "leak" and " a second" in failure["message"]


def test_a_trace_without_times_gets_no_rate(replay):
    run = replay(growing_until_it_fails(npu=True))
    (failure,) = run.findings("oom")
    assert failure["details"]["cause"] == "leak" and "bytes_per_second" not in failure["details"]
    assert " a second" not in run.unwrapped


def test_a_late_trace_gets_no_plain_all_clear(replay):
    job = small_job()
    assert "No request for memory failed." in replay(job.snapshot()).unwrapped
    job.devices[0].start_recording()  # the earlier block has a stack, as after max_entries
    job.devices[0].alloc(MIB, "forward /src/job.py:9")
    job.devices[0].alloc(MIB, "forward /src/job.py:9")
    said = replay(job.snapshot()).unwrapped
    assert "No request for memory failed during the trace, which starts late." in said
    assert "4 KiB was allocated before it" in said and "run the job under memscope --events" in said


def test_the_segments_of_another_device_are_not_said_to_hold_the_main_pool(replay):
    job = small_job(devices=2)
    job.devices[1].alloc(900 * MIB, "attend /src/model.py:7")
    assert "SEGMENTS" not in replay(job.snapshot()).unwrapped


def test_stacks_lead_with_the_users_line_or_the_autograd_node(replay):
    job = Job()
    native = ["torch::unwind::unwind() ??:0", "at::empty(long) Empty.cpp:0"]
    library = "forward /env/site-packages/torch/nn/linear.py:5"
    job.devices[0].alloc(9 * MIB, *native, library, "_PyEval_Vector :0", "run /src/job.py:4")
    node = "torch::autograd::generated::MmBackward0::apply(std::vector<at::Tensor>&&) ??:0"
    engine = "torch::autograd::Engine::thread_main() ??:0"
    job.devices[0].alloc(
        5 * MIB, *native, node, engine, "routine thread.cc:82", "start thread48.o:0"
    )
    run = replay(job.snapshot(), "--format", "csv")
    assert "run (job.py:4)" in run.stderr and "generated::MmBackward0" in run.stderr
    assert "TORCH@backward" in {f["details"].get("owner") for f in run.summary["findings"]}
    dumped = str(run.rows)
    assert "at::empty" in dumped and "unwind" not in dumped and "_PyEval" not in dumped


def test_a_workspace_is_a_pool_of_its_own(replay):
    job = small_job(npu=True)
    snapshot = job.snapshot()
    place = {"addr": 9 << 40, "size": 64 * MIB, "stream": job.stream}
    made_up = [
        {"action": name, **place} for name in ("workspace_snapshot", "segment_alloc", "alloc")
    ]
    snapshot["device_traces"][0][:0] = made_up
    snapshot["segments"].append({"address": 9 << 40, "total_size": 64 * MIB, "blocks": []})
    run = replay(snapshot)
    assert figures(run, "PTA") == truth(job.devices[0])
    assert run.pool("PTA_WORKSPACE")["live_bytes"] == 64 * MIB


def test_settings_pools_and_metadata_are_passed_on(replay):
    job = Job()
    job.pool = (1, 0)
    job.devices[0].alloc(4096, user_metadata="cache", stream=2**64 - 64)
    place = {"addr": 7 << 40, "size": 65 * MIB}
    job.devices[0].record("alloc", **place)
    job.devices[0].record("free", **place)
    settings = {
        "PYTORCH_CUDA_ALLOC_CONF": "roundup_power2_divisions:4",
        "max_split_size": 128 * MIB,
    }
    settings["roundup_power2_divisions"] = {str(1 << i): 4 for i in range(16)}
    run = replay({**job.snapshot(), "allocator_settings": settings}, "--format", "csv")
    assert run.pool("TORCH")["peak_bytes"] == 4096 + 80 * MIB
    attributes = next(
        row["Attr"] for row in run.rows if row["Event"] == "MALLOC" and row["Event Type"] == "TORCH"
    )
    assert "private_pool:1-0" in attributes and "user:cache" in attributes
    recording = subprocess.check_output(["zstd", "-dc", run.file("trace.pb.zst")])
    assert b"roundup_power2_divisions:4,max_split_size_mb:128" in recording


def test_cached_segments_are_the_pools_also_in_a_recording(memscope, replay):
    job = small_job()
    job.devices[0].start_recording()
    job.devices[0].free(job.devices[0].alloc(512))
    first = replay(job.snapshot())
    for run in (first, memscope("replay", first.folder)):
        owners = {finding["details"].get("owner") for finding in run.summary["findings"]}
        assert owners - {None} == {"TORCH", "TORCH@cached"}


def test_the_device_type_can_be_given(replay):
    run = replay(small_job().snapshot(), "--set", "torch_snapshot.device_type=npu")
    assert run.pool("PTA")["device"] == "npu:0"


def test_a_folder_of_ranks_and_compare(memscope, tmp_path):
    folder = tmp_path / "job"
    folder.mkdir()
    dump(folder / "weights.pkl", collections.OrderedDict())
    for rank in range(3):
        job = small_job()
        job.devices[0].alloc((rank + 2) * 20 * MIB, "embed /src/job.py:12")
        dump(folder / f"rank{rank}_memory.pickle", job.snapshot())
    run = memscope("replay", folder)
    assert sorted(process["rank"] for process in run.summary["processes"]) == [0, 1, 2]
    run = memscope("compare", f"{folder}@rank=0", f"{folder}@rank=2")
    rows = [row for row in run.csv_rows("compare.csv") if row["pool"] == "TORCH"]
    (site,) = [row for row in rows if row["by"] == "site" and row["peak_change"] != "0"]
    assert (site["name"], int(site["peak_change"])) == ("embed (job.py:12)", 40 * MIB)
    assert "SEGMENTS" not in run.stdout.partition("by site")[2]


def test_a_pipe_and_long_text_are_read(memscope, tmp_path):
    job = small_job()
    file = dump(tmp_path / "s", {"note": "x" * 700_000, **job.snapshot()})
    with subprocess.Popen(["cat", file], stdout=subprocess.PIPE) as cat:
        run = memscope("replay", "/dev/stdin", stdin=cat.stdout)
    assert figures(run) == truth(job.devices[0])


@pytest.fixture
def refusal(memscope, tmp_path):
    limit = limited(resource.RLIMIT_CPU, 10)

    def refusal(content):
        (tmp_path / "x.pickle").write_bytes(content)
        told = memscope("replay", "x.pickle", status=125, preexec_fn=limit).stderr
        assert "x.pickle " in told and told.count("\n") == 1
        return told

    return refusal


RUNNING = (
    "GLOBAL STACK_GLOBAL EXT1 EXT2 EXT4 REDUCE BUILD INST OBJ NEWOBJ NEWOBJ_EX PERSID BINPERSID"
)


def test_opcodes_that_run_something_are_refused_by_name(refusal):
    codes = {opcode.name: opcode.code.encode("latin-1") for opcode in pickletools.opcodes}
    for name in RUNNING.split():
        assert f"the opcode {name}, which would" in refusal(b"\x80\x04}" + codes[name] + b"N.")
    assert "opcode STACK_GLOBAL" in refusal(pickle.dumps({"segments": collections.Counter()}, 4))


def test_a_file_cut_anywhere_is_refused_as_cut(refusal):
    whole = pickle.dumps(small_job().snapshot(), 4)
    for length in [*range(0, len(whole), 23), len(whole) - 1]:
        assert f"is truncated: it ends at byte {length}," in refusal(whole[:length])


def cycles():
    loop, table, pair = [], {}, ([],)
    loop.append(loop)
    table["segments"] = [{"blocks": [table, 1]}]
    pair[0].append(pair[0])
    return [(pickle.dumps(each, 4), "has a cycle") for each in (loop, table, pair)]


def with_block(**fields):
    block = {"address": 4096, "size": 512, "state": "active_allocated", **fields}
    return pickle.dumps([{"address": 4096, "total_size": 512, "blocks": [block]}], 4)


EMPTY_BLOCKS = {"address": 1, "total_size": 1, "blocks": [{"size": 0, "state": "inactive"}] * 9000}
BAD_FILES = [
    *cycles(),
    (b"\x80\x04" + b"](" * 1_000_000, "nested more than 32"),
    (b"\x80\x04" + b"]" * 1_000_000, "nested more than 32"),
    (b"\x80\x04" + b"]" * 40 + b"a" * 39 + b".", "nested more than 32"),
    (b"\x80\x04N" + b"\x85" * 1_000_000, "nested more than 32"),
    (b"\x80\x04X\xff\xff\xff\xffabc", "is truncated"),
    (b"\x80\x04Nr\xff\xff\xff\x7f.", "past the end of the memo"),
    (b"\x80\x04h\x07.", "has not stored"),
    (b"\x80\x04a.", "lacks its objects"),
    (b"\x80\x09N.", "protocol above 5"),
    (pickle.dumps(2**70, 4), "more than 64 bits"),
    (pickle.dumps({"loss": [0.5]}, 4), "is a pickle, but not a snapshot"),
    (pickle.dumps({"segments": 7}, 4), '"segments" is not a list'),
    (pickle.dumps({"segments": [], "device_traces": [[3]]}, 4), "lacks its usual keys"),
    (pickle.dumps({"segments": [EMPTY_BLOCKS] * 9000}, 4), "more items than bytes"),
    (with_block(size=-512), '"size" is negative or too large'),
    (with_block(size="big"), '"size" is no integer'),
    (with_block(size=1024), "outside its segment"),
]


@pytest.mark.parametrize("content, cause", BAD_FILES, ids=[cause for _, cause in BAD_FILES])
def test_bad_files_are_refused_quickly(refusal, content, cause):
    assert cause in refusal(content)
