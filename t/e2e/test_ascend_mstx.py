"""The mstx source: marks, ranges, steps and pools."""

import pytest
from ascend import MIB, counts, own_blocks, rows
from harness import compile_c


def story(run, pool):
    """The pool's blocks and totals as they come and go, with the marks between."""
    told = []
    for row in rows(run, "MALLOC", "FREE", "SAMPLE", "MSTX"):
        if row.type == pool:
            told.append(row.size if row.event == "MALLOC" else -row.size)
        elif row.type == "POOL_SIZE" and row.name == pool:
            told.append(f"total {row.attr['total']}")
        elif row.type == "Mark":
            told.append(row.name)
    return told


def test_marks_and_ranges_are_seen_in_any_domain(acl_script):
    run = acl_script(
        """mark "a, b"; mark c mine; range r outer; range s inner mine
        thread; range_end r; end; join; range_end s mine"""
    )
    assert [(row.type, row.name) for row in rows(run, "MSTX")] == [
        ("Mark", "a, b"),
        ("Mark", "c"),
        ("Range_start", "outer"),
        ("Range_start", "inner"),
        ("Range_end", "Range end from id 1"),
        ("Range_end", "Range end from id 2"),
    ]


@pytest.mark.brief
def test_a_range_named_step_start_is_a_step(acl_script):
    run = acl_script("repeat 3; step; range r forward; range_end r; mark inside; end; step_end")
    assert run.summary["processes"][0]["steps"] == 3
    order = [r.type for r in rows(run, "SYSTEM", "MSTX") if r.type[:4] in ("STEP", "Mark")]
    assert order == 3 * ["STEP_START", "Mark", "STEP"]


def test_another_mstx_tool_keeps_its_place_and_the_user_is_told(acl_script, tmp_path):
    (tmp_path / "tool.c").write_text("int InitInjectionMstx(void *get) { return 0; }")
    tool = compile_c(tmp_path / "tool.so", "-shared", "-fPIC", tmp_path / "tool.c")
    run = acl_script("mark x", env={"MSTX_INJECTION_PATH": tool})
    assert rows(run, "MSTX") == []
    assert "MSTX_INJECTION_PATH names another tool" in run.stderr


def test_the_caching_pool_reports_its_blocks_and_each_new_total(acl_script):
    run = acl_script(
        """pool_malloc a 1000; pool_malloc b 3M; pool_free a; pool_malloc c 100; pool_free b
        empty_cache; mark emptied; pool_free c"""
    )
    large = 3 * MIB + 512
    assert story(run, "PTA") == [
        *(f"total {2 * MIB}", 1536, f"total {22 * MIB}", large, -1536, 512, -large),
        *("emptied", f"total {2 * MIB}", -512),
    ]
    assert [row.size for row in own_blocks(run)] == [2 * MIB, 20 * MIB]


@pytest.mark.brief
def test_an_access_finds_the_tensor_and_not_its_segment(acl_script):
    run = acl_script("pool_malloc a 1K; pool_malloc b 1K; fill b+8 8", "--events=alloc,access")
    (access,) = rows(run, "ACCESS")
    assert access.attr["allocation_id"] == rows(run, "MALLOC")[-1].attr["allocation_id"]
    assert access.attr["type"] == "PTA"


def test_each_thread_returns_its_own_workspace(acl_script):
    """torch_npu names the buffer of the second thread in both frees."""
    run = acl_script(
        """stream s; stream t; workspace a 1M s
        thread; device 0; workspace b 3M t; end; join; mark first; workspace_free
        mark queue; workspace c 1M s; thread; device 0; workspace_free; end; join"""
    )
    assert story(run, "PTA_WORKSPACE") == [
        *(f"total {2 * MIB}", 2 * MIB, f"total {6 * MIB}", 4 * MIB),
        *("first", -2 * MIB, "queue", 2 * MIB, -4 * MIB),
    ]


def test_the_late_return_of_a_dropped_workspace_spares_the_next_at_its_address(acl_script):
    run = acl_script(
        """malloc m 8K; heap h ptaWorkspace m 1K; region r ptaWorkspace m 1K
        heap h ptaWorkspace m 0; heap h ptaWorkspace m 2K; region r ptaWorkspace m 3K
        thread; region_end_at m ptaWorkspace; mark late; region_end_at m ptaWorkspace; end; join"""
    )
    assert story(run, "PTA_WORKSPACE") == [
        *("total 1024", 1024, -1024, "total 0", "total 2048", 2048, "late", -2048)
    ]


def test_a_workspace_may_be_returned_while_there_is_no_buffer(acl_script):
    run = acl_script(
        """malloc m 8K; heap h ptaWorkspace m 1K; region r ptaWorkspace m 1K
        heap h ptaWorkspace m 0; region_end_at m ptaWorkspace
        heap h ptaWorkspace m+4K 2K; region r ptaWorkspace m+4K 2K
        thread; region_end_at m+4K ptaWorkspace; end; join"""
    )
    assert counts(run.pool("PTA_WORKSPACE")) == (2, 2, 0, 0)


def test_two_live_workspaces_have_their_own_sizes(acl_script):
    run = acl_script(
        """stream s; stream t; workspace a 1M s; workspace b 3M t; workspace_free; workspace_free
        mark regrown; workspace a 5M s; workspace_free"""
    )
    assert story(run, "PTA_WORKSPACE") == [
        *(f"total {2 * MIB}", 2 * MIB, f"total {6 * MIB}", 4 * MIB, -4 * MIB, -2 * MIB),
        *("regrown", f"total {4 * MIB}", f"total {10 * MIB}", 6 * MIB, -6 * MIB),
    ]


@pytest.mark.parametrize(
    ("domain", "pool"), [("mindsporeMemPool", "MINDSPORE"), ("msleaks", "PTA")]
)
def test_a_frameworks_heap_is_its_total_and_not_a_range(acl_script, domain, pool):
    run = acl_script(
        f"""malloc m 8K; region r {domain} m 512; heap h {domain} m 8K
        region_end_at m {domain}; heap h {domain} m 8K"""
    )
    assert story(run, pool) == [512, "total 8192", -512]


@pytest.mark.parametrize(
    ("domain", "pool"),
    [("kv", "kv"), ("-", "default"), ("HAL", "mstx:HAL"), ("PYTHON", "mstx:PYTHON")],
)
def test_a_custom_domain_is_a_pool(acl_script, domain, pool):
    run = acl_script(
        f"""malloc m 12K; heap h {domain} m 8K; heap g {domain} m+8K 4K
        at 4 region a {domain} m 100 h; region b {domain} m+1K 200 h; region c {domain} m+2K 300 h
        region d {domain} m+8K 400 g
        region_end a {domain}; region_end_at m+1K {domain}; mark gone; heap_end h {domain}"""
    )
    assert story(run, pool) == [
        *("total 8192", "total 12288", 100, 200, 300, 400, -100, -200),
        *("gone", -300, "total 4096"),
    ]
    assert "site_4" in rows(run, "MALLOC", size="100")[0].stack
    assert counts(run.pool(pool, device=run.pool("HAL")["device"])) == (4, 3, 0, 400)


def test_atbs_unbalanced_regions_are_balanced(acl_script):
    run = acl_script(
        """malloc w 8K; heap h atb w 8K
        region graph atb w 1K h; region kernel atb w 1K h; region_end kernel atb; mark shared
        region a atb w+4K 512 h; region_end a atb
        region b atb w+4K 512 h; region_end a atb; mark stale; region_end b atb
        region over atb w+512 2K h; mark left; heap_end h atb"""
    )
    assert story(run, "ATB") == [
        *("total 8192", 1024, "shared", 512, -512, 512, "stale", -512),
        *(-1024, 2048, "left", -2048, "total 0"),
    ]
    assert counts(run.pool("ATB")) == (4, 4, 0, 0)
