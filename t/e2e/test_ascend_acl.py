"""The acl source: blocks, virtual and shared memory, failures, samples and device numbers."""

import subprocess

import pytest
from ascend import (
    EVERYTHING,
    MIB,
    REAL,
    SCRIPT,
    counts,
    each_layout,
    own_blocks,
    printed,
    rows,
    simulated,
)

OUT_OF_MEMORY = 207001


@pytest.mark.brief
def test_blocks_carry_the_drivers_size_module_and_page_type(acl_script):
    run = acl_script(
        "padded_malloc a 1000 normal; malloc b 4M huge; host_malloc c 3000; print a b c;"
        "free a; free b; host_free c"
    )
    blocks = own_blocks(run)
    assert [row.address for row in blocks] == printed(run)
    assert [(row.type, row.size, row.attr["page_type"]) for row in blocks] == [
        ("HAL", 1056, "normal"),
        ("HAL", 4 * MIB, "huge"),
        ("HOST_PINNED", 3008, "normal"),
    ]
    assert {row.attr["alloc_type"] for row in blocks} == {"alloc"}
    assert [row.address for row in own_blocks(run, "FREE")] == printed(run)
    assert run.pool("HOST_PINNED")["device"] == "cpu"


@simulated
@pytest.mark.parametrize(
    ("flag", "pool", "device", "module", "page_type"),
    [
        (0x0300000000904403, "HAL", "npu:3", "HCCL", "normal"),
        (0x2100000080004400, "HAL", "npu:0", "APP", "giant"),
        (0x4C00000000000C02, "HAL", "npu:2", "CUSTOM_SCHE", "normal"),
        (0x4D00000000001800, "HOST_PINNED", "cpu", "UNKNOWN", "normal"),
        (0x1700000000001C00, "HAL", "npu:5", "TSDRV", "normal"),  # UVM names no device
    ],
)
def test_the_drivers_flag_is_decoded(acl_script, flag, pool, device, module, page_type):
    run = acl_script(f"device 5; malloc first 1K; free first; hal_malloc a 4K {flag}")
    assert run.pool(pool, device=device)["live_bytes"] == 4096
    attr = rows(run, "MALLOC")[-1].attr
    assert (attr["module"], attr["page_type"]) == (module, page_type)


def test_init_and_finalize_are_reported_once(acl_script):
    run = acl_script("try init")
    assert [row.type for row in rows(run, "SYSTEM")] == ["ACL_INIT", "ACL_FINI"]


@simulated
def test_a_free_that_fails_releases_nothing(acl_script):
    run = acl_script("malloc a 4K; malloc b 1K; free b; try free b; try free a+512")
    assert 0 not in printed(run)
    assert counts(run.pool("HAL")) == (2, 1, 0, 4096)


@simulated
def test_falling_back_from_huge_pages_is_no_failure(acl_script):
    run = acl_script("malloc a 4M; malloc b 4M", env={"ASCEND_SIM_HUGE_CAPACITY": "6M"})
    assert [row.attr["page_type"] for row in own_blocks(run)] == ["huge", "normal"]
    assert rows(run, "OOM_DETAIL") == []


@each_layout
@pytest.mark.parametrize(
    ("request_", "call"),
    [
        ("padded_malloc a 1T", "aclrtMalloc"),
        pytest.param("malloc a 1T", "aclrtMallocAlign32", marks=pytest.mark.brief),
        ("rt_malloc a 1T 3", "rtMalloc"),
        ("create a 1T", "aclrtMallocPhysical"),
    ],
)
def test_a_failed_request_is_one_event_after_a_sample(acl_script, layout, request_, call):
    run = acl_script(f"malloc b 8M; try at 2 {request_}; meminfo", env=layout)
    result, free, total = printed(run)
    assert result == OUT_OF_MEMORY
    seen = rows(run, "OOM_DETAIL", "SAMPLE")
    (failure,) = (row for row in seen if row.event == "OOM_DETAIL")
    padding = {"driver_bytes": str((1 << 40) + 32)} if call == "aclrtMalloc" else {}
    assert failure.attr == {"func": call, "req_size": str(1 << 40), "pool": "HAL", **padding}
    assert "site_2" in failure.stack
    sample = seen[seen.index(failure) - 1]
    assert (sample.type, int(sample.attr["total"])) == ("DEVICE_MEMORY", total)
    assert REAL or int(sample.attr["free"]) == free == total - 8 * MIB


@simulated
def test_a_device_too_full_to_open_is_a_failed_request(acl_script):
    sizes = {"ASCEND_SIM_CAPACITY": "8M", "ASCEND_SIM_RUNTIME_BYTES": 20 * MIB}
    (failure,) = rows(acl_script("bare; init; try device 3", env=sizes), "OOM_DETAIL")
    request = {"func": "aclrtSetDevice", "req_size": str(20 * MIB)}
    assert failure.attr == {**request, "pool": "HAL", "module": "RUNTIME"}
    assert failure.device == "3"


@simulated
def test_a_failed_host_request_is_charged_to_the_host(acl_script):
    (failure,) = rows(acl_script("try host_malloc a 100T"), "OOM_DETAIL")
    assert (failure.attr["pool"], failure.device) == ("HOST_PINNED", "cpu")


@pytest.mark.brief
def test_hooks_change_no_result_errno_or_last_error(acl_script):
    commands = """malloc a 4M; fill a; pool_malloc p 1K; step; mark x; last_error
        try malloc b 1T; last_error; fill a; free a; last_error"""
    if not REAL:
        commands = f"errno 77; {commands}; launch k; ipc_export p; ipc_open i; last_error; errno"
    alone = subprocess.run([SCRIPT, commands], capture_output=True, text=True, check=True)
    assert acl_script(commands, *EVERYTHING).stdout == alone.stdout
    assert str(OUT_OF_MEMORY) in alone.stdout


def life(run):
    """What happened to the physical blocks, in order, with the marks between."""
    return [
        row.name if row.event == "MSTX" else row.event
        for row in rows(run, "MALLOC", "MOVE", "FREE", "MSTX")
        if row.event in ("MSTX", "MOVE") or row.attr.get("alloc_type") == "create"
    ]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("unmap r; mark x; release h", ["MOVE", "x", "FREE"]),
        ("release h; mark x; unmap r", ["x", "FREE"]),
        ("retain g r; unmap r; release h; mark x; release g", ["MOVE", "x", "FREE"]),
    ],
)
def test_physical_memory_goes_back_with_its_last_reference(acl_script, ending, expected):
    run = acl_script(f"reserve r 1G; create h 2M; map r h; {ending}; unreserve r")
    assert life(run) == ["MALLOC", "MOVE", *expected]
    assert run.pool("HAL")["unmatched_frees"] == 0


@pytest.mark.brief
def test_an_address_in_a_mapping_finds_its_physical_block(acl_script):
    run = acl_script(
        "reserve r 1G; create g 2M; create h 2M; map r g; map r+2M h; fill r+3M 64", *EVERYTHING
    )
    (access,) = rows(run, "ACCESS")
    _, second = rows(run, "MALLOC", alloc_type="create")
    assert access.attr["allocation_id"] == second.attr["allocation_id"]
    assert (second.size, second.attr["page_type"]) == (2 * MIB, "huge")


@simulated
def test_threads_reuse_each_others_handles(acl_script):
    loop = "thread; reserve r 2M; repeat 500; create h 2M; map r h; release h; unmap r; end; end;"
    assert counts(acl_script(4 * loop).pool("HAL")) == (2000, 2000, 0, 0)


@simulated
def test_physical_host_memory_is_not_charged_to_a_device(acl_script):
    run = acl_script("create h 2M host")
    assert [(pool["pool"], pool["device"]) for pool in run.summary["pools"]] == [
        ("HOST_PINNED", "cpu")
    ]


@simulated
@each_layout
@pytest.mark.parametrize(
    ("commands", "pool"),
    [
        ("create h 2M; reserve r 8M; map r h; map r+4M h; unmap r+4M", "ALIAS"),
        ("create h 2M; reserve r 8M; import i h; map r i; release i; unmap r", "IMPORTED"),
        ("malloc a 2M; ipc_export a; ipc_open i; ipc_close", "IPC"),
    ],
)
def test_shared_memory_is_not_charged_twice(acl_script, layout, commands, pool):
    run = acl_script(commands, env=layout)
    assert run.pool("HAL")["peak_bytes"] == 2 * MIB
    assert run.pool(pool, device="npu:0")["peak_bytes"] == 2 * MIB
    assert counts(run.pool(pool)) == (1, 1, 0, 0)


@each_layout
@pytest.mark.parametrize("way", ["mapped", "pinned"])
def test_a_registered_range_is_one_block(acl_script, layout, way):
    run = acl_script(f"heap_malloc a 64K; register a {way}; unregister a", env=layout)
    registered = run.pool("HOST_REGISTERED", device="cpu")
    assert (counts(registered), registered["peak_bytes"]) == ((1, 1, 0, 0), 65536)


@simulated
def test_a_stream_ordered_pool_is_seen(acl_script):
    run = acl_script("async_malloc a 4K; async_malloc b 1K; async_free a; try async_malloc c 1G")
    assert counts(run.pool("STREAM_POOL", device="npu:0")) == (2, 1, 0, 1024)
    assert [row.attr["pool"] for row in rows(run, "OOM_DETAIL")] == ["STREAM_POOL"]


ALL_SOURCES = """device 1; malloc a 1K; pool_malloc p 1K; workspace w 1K; create h 2M; launch k
    fill a; try malloc b 1T; heap x own a 1K; region r own a 64"""


@simulated
@pytest.mark.parametrize(
    ("visible", "prologue"),
    [
        ("2,5", ""),
        ("2,5,x,7", ""),
        ("2,5,99999999999999999999", ""),
        ("2,5", "setenv ASCEND_RT_VISIBLE_DEVICES 6,7;"),  # too late for the runtime
    ],
)
def test_every_source_uses_the_drivers_device_numbers(acl_script, visible, prologue):
    environment = {"ASCEND_RT_VISIBLE_DEVICES": visible}
    run = acl_script(prologue + ALL_SOURCES, *EVERYTHING, env=environment)
    assert {(pool["pool"], pool["device"]) for pool in run.summary["pools"]} == {
        (name, "npu:5") for name in ("HAL", "PTA", "PTA_WORKSPACE", "own")
    }
    others = rows(run, "KERNEL_LAUNCH", "ACCESS", "OOM_DETAIL")
    assert [row.device for row in others] == ["5", "5", "5"]


@each_layout
@pytest.mark.parametrize(
    ("command", "name", "expected"),
    [
        ("copy d+64 h 100 h2d", "aclrtMemcpy", [("READ", "h", 0, 100), ("WRITE", "d", 64, 100)]),
        ("copy_async h d 8 d2h", "aclrtMemcpyAsync", [("READ", "d", 0, 8), ("WRITE", "h", 0, 8)]),
        ("rt_copy d h 8 h2d", "rtMemcpy", [("READ", "h", 0, 8), ("WRITE", "d", 0, 8)]),
        ("copy_rows d h 64 h2d", "aclrtMemcpy2d", [("READ", "h", 0, 192), ("WRITE", "d", 0, 320)]),
        (
            "copy_batch d h 64",
            "aclrtMemcpyBatch",
            [
                ("READ", "h", 0, 32),
                ("WRITE", "d", 0, 32),
                ("READ", "h", 32, 32),
                ("WRITE", "d", 32, 32),
            ],
        ),
        (
            "copy_described d+64 d 8",
            "aclrtMemcpyAsyncWithDesc",
            [("READ", "d", 0, 8), ("WRITE", "d", 64, 8)],
        ),
        ("fill d 100", "aclrtMemset", [("WRITE", "d", 0, 100)]),
        ("fill_words d 100", "aclrtMemsetD32", [("WRITE", "d", 0, 400)]),
        ("rt_fill d 100", "rtMemset", [("WRITE", "d", 0, 100)]),
        ("try fill d 8K", "", []),
    ],
)
def test_copies_and_fills_are_accesses(acl_script, layout, command, name, expected):
    run = acl_script(f"malloc d 4K; host_malloc h 4K; {command}; sync", *EVERYTHING, env=layout)
    blocks = dict(zip("dh", own_blocks(run)))
    assert [
        (row.name, row.type, row.attr["allocation_id"], row.address, row.size)
        for row in rows(run, "ACCESS")
    ] == [
        (name, kind, blocks[block].attr["allocation_id"], blocks[block].address + offset, size)
        for kind, block, offset, size in expected
    ]


@pytest.mark.parametrize("level", ["op", "kernel"])
def test_accesses_are_shown_at_either_level(acl_script, level):
    run = acl_script("malloc d 4K; fill d", "--events=access", f"--level={level}")
    assert [row.type for row in rows(run, "ACCESS")] == ["WRITE"]
