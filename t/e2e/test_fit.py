"""`memscope fit`, on made-up jobs whose true peak is known at any size."""

import pytest
from snapshots import MIB, Job, dump


def train(batch=2, length=64, steps=2, file="model.py", width=1024, npu=False, line=99, job=None):
    """The optimizer makes the peak of a small run, and attention that of a large one."""
    job = job or Job(npu=npu)
    (device,) = job.devices

    def alloc(size, function):
        return device.alloc(size, f"{function} {file}:{len(function)}", f"train {file}:{line}")

    for _ in range(4):
        alloc(width * width * 4, "weights")
    for _ in range(steps):
        kept = []
        for _ in range(4):
            kept.append(alloc(batch * length * width * 4, "linear"))
            if batch > 1:
                device.free(alloc(batch * length * width * 4, "contiguous"))
            kept.append(alloc(batch * length * (length + 1) * 64, "attention"))
        kept.append(alloc(batch * (length - 1) * 4000, "loss"))
        for handle in reversed(kept):
            device.free(handle)
        device.free(alloc(width * width * 40, "optimizer"))
    return job


@pytest.fixture
def fit(memscope, tmp_path):
    def run(jobs, *options, **keywords):
        files = [
            f"{n}={dump(tmp_path / f'run{n}.pickle', job.snapshot())}" for n, job in jobs.items()
        ]
        return memscope("fit", *options, *files, **keywords)

    return run


def answer(run):
    (finding,) = run.findings("fit")
    return finding["details"]


def requested_peak(job):
    used = peak = 0
    for entry in job.devices[0].trace:
        used += entry["size"] * {"alloc": 1, "free_completed": -1}.get(entry["action"], 0)
        peak = max(peak, used)
    return peak


def test_two_runs_give_a_batch_sixteen_times_as_large(fit):
    run = fit({n: train(n, npu=True) for n in (2, 3)}, "--capacity=8GiB", "--predict=48")
    real = train(48, npu=True)
    assert answer(run)["peak_requested_bytes"] == requested_peak(real)
    assert answer(run)["peak_bytes"] == real.devices[0].peak
    assert answer(run)["peak_reserved_bytes"] == real.devices[0].peak_reserved
    assert (answer(run)["unaligned_requests"], answer(run)["uncertain_bytes"]) == (0, 0)
    assert [line["name"].split()[1] for line in answer(run)["lines"]] == [
        "attention",
        "linear",
        "loss",
    ]


def test_three_runs_give_a_length_that_grows_with_the_square(fit):
    run = fit({n: train(length=n) for n in (96, 32, 64)}, "--capacity=8GiB", "--predict=768")
    assert answer(run)["peak_requested_bytes"] == requested_peak(train(length=768))
    assert "attention (model.py:9), with the square of N" in run.stdout


def test_two_runs_of_such_a_length_give_only_a_bound(fit):
    run = fit({n: train(length=n) for n in (32, 64)}, "--capacity=1GiB", "--predict=256")
    assert "N = 256 may fit" in run.stdout
    assert " is at most " in run.stdout and "Give a third run" in run.stdout


def test_the_largest_n_fits_and_the_next_does_not(fit, memscope, tmp_path):
    largest = answer(fit({n: train(n) for n in (2, 3)}, "--capacity=1GiB"))["largest"]
    for n, fits in (largest, 1), (largest + 1, 0):
        file = dump(tmp_path / "real.pickle", train(n).snapshot())
        run = memscope("whatif", "--alloc-conf=default", "--capacity=1GiB", file)
        assert run.findings("prediction")[0]["details"]["fits"] == fits
    assert requested_peak(train(largest)) > 900 * MIB


def test_a_device_too_small_for_any_batch(fit):
    run = fit({n: train(n) for n in (2, 3)}, "--capacity=32MiB")
    assert answer(run)["largest"] == 0 and "Not even N = 1 fits" in run.stdout


def test_a_run_that_lacks_some_requests_is_aligned(fit):
    run = fit({1: train(1, steps=1), 2: train(2, steps=3)}, "--capacity=8GiB", "--predict=32")
    assert answer(run)["peak_requested_bytes"] == requested_peak(train(32))
    assert answer(run)["unaligned_requests"] == 12
    assert "12 of 46 requests have no match in the other runs" in run.stdout


def test_an_edit_that_moves_lines_leaves_it_the_same_program(fit):
    run = fit({2: train(2), 3: train(3, line=104)}, "--capacity=8GiB", "--predict=48")
    assert answer(run)["peak_requested_bytes"] == requested_peak(train(48))


def test_blocks_from_before_the_traces_are_paired_by_size(fit):
    def job(batch, order):
        job = Job()
        (device,) = job.devices
        for size in [4 * MIB, 4 * MIB, 6 * MIB, batch * MIB][::order]:
            device.alloc(size)
        device.start_recording()
        device.alloc(batch * 3 * MIB, "step model.py:1")
        return job

    run = fit({2: job(2, 1), 4: job(4, -1)}, "--capacity=8GiB", "--predict=100")
    assert answer(run)["peak_requested_bytes"] == (14 + 4 * 100) * MIB


def test_the_fullest_rank_decides(memscope, tmp_path):
    for n in 2, 3:
        (tmp_path / str(n)).mkdir()
        for rank, length in enumerate((64, 256)):
            dump(tmp_path / f"{n}/rank{rank}.pickle", train(n, length).snapshot())
    run = memscope("fit", "--capacity=8GiB", "--predict=16", "2=2", "3=3")
    assert answer(run)["peak_requested_bytes"] == requested_peak(train(16, 256))
    assert "of rank 1, the fullest of 2" in run.stdout


@pytest.mark.parametrize(
    ("larger", "cause"),
    [
        ({"batch": 3, "file": "other.py"}, "are not runs of one program"),
        ({"batch": 3, "width": 512}, "differ in more than N"),
        ({"batch": 2}, "N makes no difference"),
    ],
)
def test_runs_that_do_not_belong_together_are_refused(fit, larger, cause):
    run = fit({2: train(2), 3: train(**larger)}, "--capacity=8GiB", status=125)
    assert cause in run.stderr and "largest" not in run.stdout


def test_two_models_under_one_training_loop_are_refused(fit):
    def job(batch, model):
        job = train(batch)
        for line in range(8):
            job.devices[0].alloc(batch * MIB, f"forward {model}.py:{line}")
        return job

    run = fit({2: job(2, "bert"), 3: job(3, "gpt")}, "--capacity=8GiB", status=125)
    assert "share only 43% of their stacks" in run.stderr


def with_optimizer_state(job, size):
    for _ in range(4):
        job.devices[0].alloc(size, "step optimizer.py:8")
    return job


def test_a_peak_that_is_partly_a_guess_is_not_stated_as_a_fact(fit):
    jobs = {2: train(2), 3: train(3)}
    assert "N = 48 fits" in fit(jobs, "--capacity=8GiB", "--predict=48").stdout
    jobs[3] = train(3, job=with_optimizer_state(Job(), MIB // 4))
    run = fit(jobs, "--capacity=8GiB", "--predict=48")
    assert " is about " in run.stdout and "N = 48 may fit" in run.stdout


def test_a_run_that_stops_before_the_optimizer_is_refused_beside_a_whole_one(fit):
    jobs = {2: train(2), 3: with_optimizer_state(train(3), 64 * MIB)}
    assert "blocks that only" in fit(jobs, "--capacity=8GiB", status=125).stderr


def test_snapshots_with_no_trace_are_refused(fit):
    jobs = {n: with_optimizer_state(train(n), n * MIB) for n in (2, 3)}
    for job in jobs.values():
        job.devices[0].start_recording()
    assert "none of its requests" in fit(jobs, "--capacity=8GiB", status=125).stderr


def test_a_run_that_failed_is_refused(fit):
    failed = train(3)
    failed.devices[0].record("oom", size=900 * MIB, device_free=MIB)
    assert "ran out of memory" in fit({2: train(2), 3: failed}, status=125).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit --capacity=1GiB 2=a", "two or three runs"),
        ("fit --capacity=1GiB a b", "as N=FILE"),
        ("fit --capacity=1GiB 0=a 3=b", "not '0'"),
        ("fit --capacity=1GiB 3=a 3=b", "the same N"),
        ("fit --capacity=large 2=a 3=b", "--capacity: capacity takes a size"),
        ("fit --capacity=1GiB 2=a 3=a", "a has no tensors of its own"),
        ("fit 2=a 3=b", "give --capacity"),
        ("whatif --predict=3 a", "only fit takes --predict"),
        ("replay --capacity=1GiB a", "only whatif and fit take --capacity"),
    ],
)
def test_a_wrong_command_line_names_its_fault(memscope, tmp_path, arguments, cause):
    dump(tmp_path / "a", train(2).snapshot())
    dump(tmp_path / "b", train(3).snapshot())
    assert cause in memscope(*arguments.split(), status=125).stderr
