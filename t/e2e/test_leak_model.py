"""Random programs, whose sites know their true leak rates."""

import random
from collections import deque

import pytest
from workload import KIB, MIB, Workload, rates


class Site:
    """One way to use memory. Each has its true rate, which is None unless it leaks."""

    def __init__(self, work, name, dice, steps):
        self.work, self.name, self.dice, self.steps = work, name, dice, steps
        self.size = dice.choice([8, 512, 3 * KIB, MIB])
        self.held = deque()
        self.rate = None
        self.behaviour = dice.choice(self.BEHAVIOURS)
        self.period = dice.randint(2, steps // 6)
        self.start = dice.randint(1, steps - 6)
        self.seen = set()

    def keep(self, size=None):
        self.held.append(self.work.new(size or self.size, self.name))

    def release(self, down_to=0):
        while len(self.held) > down_to:
            self.work.drop(self.held.popleft())

    def batch(self):
        return self.dice.randint(1, 64) * MIB

    def steady_leak(self, step):
        self.keep()
        self.rate = self.size

    def late_leak(self, step):
        if step >= self.start:
            self.steady_leak(step)

    def periodic_leak(self, step):
        if step % self.period == 0:
            self.keep()
        self.rate = self.size / self.period

    def leak_beside_churn(self, step):
        self.release()
        for _ in range(self.dice.randint(0, 4)):
            self.keep(self.batch())
        self.work.new(self.size, self.name)
        self.rate = self.size

    def regrown_buffer(self, step):
        self.keep(step * self.size)
        self.release(1)
        self.rate = self.size

    def backlog(self, step):
        self.keep()
        self.keep()
        self.release(step)
        self.rate = self.size

    def churn(self, step):
        self.keep(self.batch())
        self.release()

    def double_buffer(self, step):
        self.keep(self.batch())
        self.release(2)

    def window(self, step):
        self.keep(self.batch())
        self.release(min(self.start, self.steps - 2))

    def garbage(self, step):
        if step % self.period == 0:
            self.release()
        self.keep(self.batch())

    def cache(self, step):
        if step <= self.steps * 2 // 3:
            self.keep()

    def shape_cache(self, step):
        shape = self.dice.randrange(self.steps // 10)
        if shape not in self.seen:
            self.seen.add(shape)
            self.keep()

    def workspace(self, step):
        wanted = self.batch()
        if wanted > max(self.seen, default=0):
            self.seen.add(wanted)
            self.release()
            self.keep(wanted)

    def lazy_state(self, step):
        for _ in range(5 * (step == self.start)):
            self.keep()

    BEHAVIOURS = (
        *(steady_leak, late_leak, periodic_leak, leak_beside_churn, regrown_buffer, backlog),
        *(churn, double_buffer, window, garbage, cache, shape_cache, workspace, lazy_state),
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_match_their_model(judge, seed):
    dice = random.Random(seed)
    work = Workload()
    steps = dice.choice([30, 60, 150])
    sites = [Site(work, f"site{i}", dice, steps) for i in range(24)]
    for step in work.steps(steps):
        for site in sites:
            site.behaviour(site, step)
    if seed % 2:
        for site in sites:
            site.release()
    found = rates(judge(work, top=100))
    names = {site.name: f"{site.name} {site.behaviour.__name__}" for site in sites}
    assert {names[name]: rate for name, rate in found.items()} == pytest.approx(
        {names[site.name]: site.rate for site in sites if site.rate}
    )
