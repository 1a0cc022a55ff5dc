"""When the digest may say that nothing grows, and which findings are too small for it."""

import pytest
from jobs import answers
from loops import evaluate, train
from workload import KIB, MIB, MILLISECOND, Workload, function_of


@pytest.mark.parametrize(("job_seconds", "found"), [(10, False), (0, True)])
def test_short_helper_is_not_the_job(judge, job_seconds, found):
    work = Workload("HEAP", device="cpu")
    train(work, 8)
    helper = {"pid": 42, "parent_pid": 41}
    for _ in range(100):
        work.drop(work.new(KIB, "parse", time=work.time + 10 * MILLISECOND, **helper), **helper)
        work.new(MIB, "tree", **helper)
    work.process_end(id=1, **helper)
    work.process_end(id=1, time=work.time + job_seconds * 1000 * MILLISECOND)
    run = judge(work)
    assert [function_of(f) for f in run.growing()] == ["tree"] * found
    assert ("short helper" in run.stderr) != found


@pytest.mark.parametrize("heap", [True, False])
def test_no_all_clear_unless_the_heap_was_watched(judge, heap):
    work = Workload()
    work.resident(size=500 * MIB)
    train(work, 8)
    if heap:
        work.new(KIB, "config", pool="HEAP", device="cpu")
    row = answers(judge(work))["growth"][0]
    assert (row["tone"] == "good", "heap was not watched" in row["text"]) == (heap, not heap)


@pytest.mark.parametrize(("size", "tone"), [(KIB, "good"), (20 * KIB, "advice")])
def test_few_results_that_are_freed_take_no_row(judge, size, tone):
    work = Workload("HEAP", device="cpu")
    results = [work.new(50 * MIB, "model")]
    evaluate(work, 100, lambda _: results.append(work.new(size, "result")))
    work.drop(*results)
    assert [row["tone"] for row in answers(judge(work))["growth"]] == [tone]


def test_no_all_clear_for_a_launcher_alone(judge):
    work = Workload("HEAP", device="cpu")
    evaluate(work, 100, lambda _: None)
    work.new(900 * MIB, "model", pid=42, pool="HAL", device="npu:0")
    assert "too short" in answers(judge(work))["growth"][0]["text"]


def test_digest_goes_by_size_and_leaves_out_crumbs(judge):
    work = Workload()
    for step in work.steps(30):
        work.new(8, "crumb")
        work.new(MIB, "keep")
        for _ in range(50 - step):
            work.new(MIB, "cache")
    run = judge(work)
    assert [(f["kind"], function_of(f)) for f in run.growing()] == [
        ("leak", "keep"),
        ("leak", "crumb"),
        ("growth", "cache"),
    ]
    rows = [(row["lead"].split()[0], row.get("more")) for row in answers(run)["growth"]]
    assert rows == [("cache", None), ("keep", 1)]


@pytest.mark.parametrize(("size", "rows"), [(8, 1), (5 * MIB, 2)])
def test_small_blocks_that_are_left_take_no_row(judge, size, rows):
    work = Workload()
    work.new(size, "table")
    train(work, 8)
    assert len(answers(judge(work))["growth"]) == rows


def test_small_blocks_in_a_large_pool_take_no_row(judge):
    work = Workload()
    work.drop(work.new(100 * MIB, "load", pool="HEAP", device="cpu"), device="cpu")
    work.new(256 * KIB, "table", pool="HEAP", device="cpu")
    train(work, 8, KIB)
    run = judge(work)
    assert [function_of(finding) for finding in run.findings("unfreed")] == ["table"]
    assert len(answers(run)["growth"]) == 1
