"""memscope compare."""

import pytest
from recorded import CASES
from scripted import Script


@pytest.fixture
def record(memscope, tmp_path):
    return lambda script: script.run(memscope, tmp_path, sinks=["protobuf"]).folder


def rows(run, name="compare.csv", **wanted):
    return [row for row in run.csv_rows(name) if wanted.items() <= row.items()]


def cells(found, *names):
    return [tuple(row[name] for name in names) for row in found]


def test_the_leaking_line_comes_first(memscope):
    run = memscope("compare", CASES / "train-clean.csv", CASES / "train-leak.csv")
    assert cells(rows(run, by="pool"), "pool", "base_peak", "other_peak", "live_change") == [
        ("HAL", "197132288", "199229440", "2097152"),
        ("PTA", "190256648", "192091656", "2097152"),
    ]
    site = rows(run, by="site", pool="PTA")[0]
    assert (site["name"], site["live_change"]) == ("<lambda> (record_gpu_cases.py:40)", "2097152")
    assert "PTA <lambda> (record_gpu_cases.py:40)" in run.stdout
    assert sum(int(row["other_peak"]) for row in rows(run, by="site", pool="PTA")) == 192091656
    assert sum(int(row["other_live"]) for row in rows(run, by="owner")) == 199229440


def test_a_run_equals_itself(memscope):
    run = memscope("compare", CASES / "format-1.pb.zst", CASES / "format-1.pb.zst")
    assert set(cells(rows(run), "peak_change", "live_change")) == {("0", "0")}
    assert set(cells(rows(run, "compare_operators.csv"), "allocated_change")) == {("0",)}
    assert run.stdout.count("no change") == 5


def test_sites_still_correspond_after_an_edit(memscope, record):
    base, other = Script(), Script()
    for script, folder, shift, cache in [(base, "/old", 0, 100), (other, "/new", 5, 900)]:
        for line, size in [(10, 1000), (20, cache)]:
            stack = [
                f"step {folder}/train.py:{line + shift}",
                f"main {folder}/train.py:{50 + shift}",
            ]
            script.alloc(line << 20, size, pool="PTA", stack=stack)
    run = memscope("compare", record(base), record(other))
    assert cells(rows(run, by="site"), "name", "base_live", "other_live") == [
        ("step (train.py:25)", "100", "900"),
        ("step (train.py:15)", "1000", "1000"),
    ]


def test_owners(memscope, record):
    folders = []
    for size in (300, 100):
        script = Script()
        script.alloc(0x1000, size, labels={"module": "HCCL"})
        script.alloc(0x2000, 50, labels={"module": "GE"})
        script.free(0x2000)
        folders.append(record(script))
    found = rows(memscope("compare", *folders), by="owner")
    assert cells(found, "name", "other_peak", "peak_change", "other_live") == [
        ("CANN@HCCL", "100", "-200", "100"),
        ("CANN@GE", "50", "0", "0"),
    ]


def operators(*calls):
    script = Script()
    for number, (name, size) in enumerate(calls, 1):
        script.op_begin(name=name, category="ATEN")
        script.alloc(number << 30, 1 << 20, pool="HAL")
        script.alloc(number << 30, size, pool="PTA")
        script.launch(name=f"{name} kernel")
        script.op_end(name=name)
    return script


def test_operators_and_kernels_are_aligned(memscope, record):
    odd = '=say("a, b")\x1b'
    base = operators(("mm", 10), ("relu", 20), ("sum", 30))
    other = operators(("mm", 10), (odd, 700), ("sum", 35))
    run = memscope("compare", record(base), record(other))
    wanted = ["base_allocated", "other_allocated", "allocated_change", "other_in_use"]
    for level, suffix in [("operator", ""), ("kernel", " kernel")]:
        found = cells(rows(run, "compare_operators.csv", level=level), "name", *wanted)
        assert found == [
            (f"mm{suffix}", "10", "10", "0", "10"),
            (f"relu{suffix}", "20", "", "-20", ""),
            (f"'{odd}{suffix}", "", "700", "700", "710"),
            (f"sum{suffix}", "30", "35", "5", "745"),
        ]
    assert "by operator: 2 in both, 1 only in base, 1 only in other" in run.stdout
    assert "\x1b" not in run.stdout


@pytest.fixture
def job(record):
    script = Script()
    for rank in range(3):
        script.alloc(16, 100 + rank, rank=rank, pid=50 + rank, device=f"npu:{rank}")
    return record(script)


@pytest.mark.parametrize(
    "base, other",
    [("0", "2"), ("rank=0", "host=n1,pid=52"), ("device=npu:0", "device=npu:2")],
)
def test_two_ranks(memscope, job, base, other):
    found = rows(memscope("compare", f"{job}@{base}", f"{job}@{other}"), by="pool")
    assert cells(found, "base_device", "other_device", "peak_change") == [("npu:0", "npu:2", "2")]


def test_ranks_that_were_learned_late(memscope, record):
    script = Script(rank=0)
    for rank in range(3):
        script.add("rank", id=rank, pid=50 + rank)
        script.op_begin(name="mm", category="ATEN", pid=50 + rank)
        script.alloc(16, 100 + rank, pid=50 + rank)
        script.op_end(name="mm", pid=50 + rank)
    job = record(script)
    found = rows(memscope("compare", f"{job}@0", f"{job}@2"), "compare_operators.csv")
    assert cells(found, "base_allocated", "other_allocated") == [("100", "102")]


def test_whole_jobs_keep_their_devices_apart(memscope, job):
    found = rows(memscope("compare", job, job), by="pool")
    assert sorted(cells(found, "other_device", "other_peak")) == [
        (f"npu:{rank}", str(100 + rank)) for rank in range(3)
    ]


def test_a_wrong_side_is_refused(memscope, job):
    run = memscope("compare", job, f"{job}@rank=7", status=125)
    assert "@rank=2,pid=52,host=n1,device=npu:2" in run.stderr and not run.stdout
    assert "is not rank=N" in memscope("compare", job, f"{job}@rnk=1", status=125).stderr
    assert "gone: No such file" in memscope("compare", "gone", job, status=125).stderr


def test_a_cut_side_is_compared_and_marked(memscope, tmp_path):
    (tmp_path / "cut@1.csv").write_bytes((CASES / "train-leak.csv").read_bytes()[:200_000])
    run = memscope("compare", CASES / "train-leak.csv", "cut@1.csv", status=125)
    assert "cut@1.csv (incomplete)" in run.stdout and "is truncated" in run.stderr
    assert rows(run, by="pool", pool="PTA")[0]["base_peak"] == "192091656"


def test_a_line_is_named_as_in_the_digest(memscope, record):
    def job(kept):
        script = Script()
        for number, (caller, size) in enumerate([("keep_metrics", kept), ("build", 500)], 1):
            stack = ["pool_alloc app.c:62", f"{caller} app.c:{number}", "main app.c:99"]
            script.alloc(number << 20, size, pool="PTA", stack=stack)
        return record(script)

    base, other = job(100), job(900)
    name = "pool_alloc (app.c:62) via keep_metrics (app.c:1)"
    assert name in memscope("replay", other).stderr
    run = memscope("compare", base, other)
    assert f"PTA {name}" in run.stdout and rows(run, by="site")[0]["name"] == name
