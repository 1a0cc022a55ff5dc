"""A leak's rate when the capture window was closed for a part of the run."""

import pytest
from workload import KIB, MILLISECOND, Workload, rates


@pytest.mark.parametrize("leaks_while_closed", [True, False])
@pytest.mark.parametrize(("rounds", "requests"), [(2, 200), (400, 2)])
def test_rate_a_second(judge, rounds, requests, leaks_while_closed):
    work = Workload()

    def serve(count, leaks):
        for _ in range(count):
            work.drop(work.new(KIB, "request", time=work.time + 10 * MILLISECOND))
            if leaks:
                work.new(KIB, "keep")

    for _ in range(rounds):
        work.capture_start()
        serve(requests, True)
        work.capture_stop()
        serve(requests, leaks_while_closed)
    work.capture_start()
    serve(requests, True)
    run = judge(work)
    kept = KIB * requests * (rounds + 1 + rounds * leaks_while_closed)
    assert rates(run, "bytes_per_second") == {
        "keep": pytest.approx(kept / (work.time / 1e9), rel=0.06)
    }


@pytest.mark.parametrize("steps", ["5-15,30-40", "10,20,30,40"])
def test_rate_a_step(judge, steps):
    work = Workload()
    for _ in work.steps(40):
        work.new(KIB, "keep")
    run = judge(work, options=[f"--steps={steps}"])
    assert rates(run) == {"keep": pytest.approx(KIB)}
