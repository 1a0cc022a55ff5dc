"""What memscope learns from torch_npu's allocator: failures, streams, pools and settings."""

import functools
import json
import shutil

import pytest
from ascend import MIB
from events import PENDING, events, with_events
from harness import run_memscope
from npu import PACKAGES, TORCH, npu_environment, run_on_npu
from pythons import SCRIPTS, line_of, torch_python, write_script

JOB = SCRIPTS / "npu_allocator.py"
ENVIRONMENT = {"ASCEND_SIM_CAPACITY": "1G", "ASCEND_RT_VISIBLE_DEVICES": "2,5"}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("allocator")
    options = *with_events(folder), "--events=alloc,free,launch,access"
    run = run_on_npu(functools.partial(run_memscope, folder), JOB, options=options, env=ENVIRONMENT)
    run.facts = json.loads(run.stdout)
    return run


def block_of(run, requested):
    (block,) = events(run, "alloc", pool="PTA", value=requested)
    return block


def assert_failed_at(run, position, marker):
    stacks = [row["Call Stack(Python)"] for row in run.rows if row["Event"] == "OOM_DETAIL"]
    assert line_of(JOB, marker).replace(":", "(") in stacks[position]
    assert "_allocators.py" not in stacks[position]


def test_blocks_have_their_requested_size_stream_and_private_pool(job):
    plain, side, captured = (block_of(job, size) for size in (1001, 1002, 1003))
    assert (plain.size, plain.stream) == (1536, 0)
    assert side.stream == job.facts["stream"] != 0
    assert [block.labels.get("private_pool") for block in (plain, side, captured)] == [
        *(None, None, "0-1")
    ]


def test_a_block_that_another_stream_uses_is_pending_until_that_finishes(job):
    address = block_of(job, 1004).address
    seen = events(job, "free", "free_completed", pool="PTA")
    (freed,) = (event for event in seen if event.flags & PENDING)
    (completed,) = (event for event in seen if event.kind == "free_completed")
    assert freed.address == completed.address == address
    assert seen[seen.index(completed) - 1].address == block_of(job, 1005).address


def test_the_pools_reserve_falls_as_soon_as_the_cache_is_emptied(job):
    seen = events(job, "pool_size", "alloc", pool="PTA")
    assert seen[seen.index(block_of(job, 1006)) - 2].size == job.facts["emptied"]


def test_a_failure_under_expandable_segments_has_the_size_of_the_request(job):
    *pieces, final = events(job, "oom")[:3]
    assert (final.pool, final.size, final.labels) == ("PTA", 800 * MIB, {"final": "1"})
    for piece in pieces:
        assert (piece.pool, piece.size) == ("HAL", 20 * MIB)
    assert pieces[-1].labels == {"unmapped_bytes": str(job.facts["free"] // (20 * MIB) * 20 * MIB)}
    seen = events(job, "oom", "device_memory")
    assert seen[seen.index(final) - 1].value == job.facts["free"]
    assert_failed_at(job, 2, "# too much")


def test_an_early_rejection_has_the_stack_of_the_request(job):
    rejected = events(job, "oom")[3]
    assert (rejected.pool, rejected.size, rejected.labels) == ("PTA", 900 * MIB, {"final": "1"})
    assert_failed_at(job, 3, "# rejected")


def test_a_memory_fraction_is_a_failure_with_its_limit(job):
    (refused,) = events(job, "oom")[4:]
    assert (refused.pool, refused.size) == ("PTA", 300 * MIB)
    assert refused.labels == {"final": "1", "limit_bytes": str(768 * MIB)}


def test_the_settings_are_reported_at_the_start_and_at_each_change(job):
    settings = [event.text for event in events(job, "system", name="ALLOC_CONF")]
    assert settings == ["max_split_size_mb:512", "expandable_segments:True"]


def test_all_sources_agree_on_the_device_number(job):
    assert {row["Device Id"] for row in job.rows} - {"cpu", "N/A"} == {"5"}
    assert {"ACCESS", "SNAPSHOT", "MALLOC"} <= {
        r["Event"] for r in job.rows if r["Device Id"] == "5"
    }


def test_the_reset_at_exit_leaves_no_unmatched_free(job):
    assert events(job, "system", name="DEVICE_RESET", device="npu:5")
    pool = job.pool("PTA")
    assert (pool["live_bytes"], pool["unmatched_frees"]) == (0, 0)


def test_cuda_devices_have_the_numbers_of_their_list(memscope, tmp_path):
    """With no GPU, the call that the caching allocator makes is made by hand."""
    script = write_script(
        tmp_path,
        """
        import ctypes, sys
        ctypes.CDLL(sys.argv[1])
        usage = ctypes.CDLL(None)._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
        usage.argtypes = [ctypes.c_int64] * 5
        usage(0x10000, 512, 512, 2 << 20, 1 | 1 << 8)
        """,
    )
    command = "--", torch_python(), script, TORCH / "lib/libc10.so"
    for devices, expected in ("6,3", "cuda:3"), ("GPU-1f,GPU-2e", "cuda:1"):
        run = memscope(*command, env={"CUDA_VISIBLE_DEVICES": devices})
        assert run.pool("TORCH")["device"] == expected


def test_a_replay_has_the_same_events(job, memscope, tmp_path):
    again = memscope("replay", *with_events(tmp_path), job.file("*.pb*"))
    kinds = "alloc", "free", "free_completed", "oom", "system"
    assert events(again, *kinds, device="npu:5") == events(job, *kinds, device="npu:5")


def test_a_dump_keeps_the_labels_of_failures(job, memscope, tmp_path):
    again = memscope("replay", *with_events(tmp_path), job.file("memscope_dump_*.csv"))
    assert [e.labels for e in events(again, "oom")] == [e.labels for e in events(job, "oom")]


def copy_package_with(folder, text, replacement):
    """A torch_npu with another header, for a script in the same folder."""
    npu_environment()
    package = shutil.copytree(PACKAGES / "torch_npu", folder / "torch_npu")
    (header,) = package.rglob("NPUCachingAllocator.h")
    header.write_text(header.read_text().replace(text, replacement))


def test_a_release_without_the_trace_still_gives_streams_and_private_pools(memscope, tmp_path):
    copy_package_with(tmp_path, "attachAllocatorTraceTracker", "somethingElse")
    script = write_script(
        tmp_path,
        """
        import contextlib, torch, torch_npu
        def block(mib):
            return torch.empty((mib << 20) - 32, dtype=torch.uint8, device="npu")
        kept, side = [block(10)], torch.npu.Stream()
        print(side.stream_id)
        with torch.npu.stream(side):
            block(100)
            with contextlib.suppress(torch.OutOfMemoryError):
                block(2000)
            block(102)
        first = torch.npu.NPUGraph()
        with torch.npu.graph(first):
            kept.append(block(12))
        with torch.npu.graph(torch.npu.NPUGraph(), pool=first.pool()):
            kept.append(block(14))
        with torch.npu.graph(torch.npu.NPUGraph()):
            kept.append(block(16))
        kept.append(block(18))
        """,
    )
    run = run_on_npu(memscope, script, options=with_events(tmp_path), env=ENVIRONMENT)
    blocks = {e.size // MIB: e for e in events(run, "alloc", pool="PTA")}
    assert [blocks[mib].stream for mib in (10, 100, 18)] == [0, int(run.stdout), 0]
    assert events(run, "oom", pool="PTA")[0].stream == int(run.stdout)
    pools = [blocks[mib].labels.get("private_pool") for mib in (100, 12, 14, 16, 18)]
    assert pools == [None, "1", "1", "2", None]
    assert [found["details"]["reason"] for found in run.findings("cached")] == ["other_stream"]


def test_headers_that_do_not_fit_the_library_are_not_trusted(memscope, tmp_path):
    copy_package_with(tmp_path, "virtual void *raw_alloc", "void *raw_alloc")
    script = write_script(tmp_path, "import torch, torch_npu; torch.empty(250, device='npu')")
    run = run_on_npu(memscope, script, options=with_events(tmp_path))
    assert [(e.size, e.value) for e in events(run, "alloc", pool="PTA")] == [(1536, 0)]
    assert "the allocator of torch_npu has a new layout" in run.stderr
