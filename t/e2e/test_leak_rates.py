"""How often generated sites get a wrong leak verdict. `make check-leaks` adds longer runs."""

import os
import random
from collections import Counter

import pytest
from workload import KIB, Workload, function_of

SITES = 100  # of each kind in a run
LENGTHS = (20, 30, 60, 150, 400) if os.environ.get("LEAK_LONG") else (20, 60)


def keyed_cache(draw, lookups=1):
    seen = set()
    while True:
        new = {draw() for _ in range(lookups)} - seen
        seen |= new
        yield len(new), 0


def filling_cache(dice, steps):
    """Equally likely keys. At the end, 63% to 99% of them have been seen."""
    lookups = dice.choice([1, 1, 4])
    keys = int(steps * lookups * dice.uniform(0.2, 1))
    return keyed_cache(lambda: dice.randrange(keys), lookups)


def skewed_cache(dice, steps):
    """Some keys are rare, as the lengths of batches are, so it never quite fills."""
    spread = steps * dice.uniform(0.05, 0.3)
    draws = (lambda: dice.gauss(0, spread), lambda: dice.expovariate(1 / spread))
    draw = dice.choice(draws)
    return keyed_cache(lambda: round(draw()))


def collected_garbage(dice, steps):
    mean = dice.uniform(2, steps / 5)
    gaps = (lambda: dice.uniform(1, 2 * mean), lambda: dice.expovariate(1 / mean))
    gap = dice.choice(gaps)
    held = 0
    while True:
        # Garbage that is never collected in the run cannot be told from a leak.
        for _ in range(min(max(1, round(gap())), steps if held else steps // 2)):
            yield 1, 0
            held += 1
        yield 1, held
        held = 1


def random_lifetimes(dice, steps):
    chance = 1 / dice.uniform(2, steps / 5)
    held = 0
    while True:
        freed = sum(dice.random() < chance for _ in range(held))
        held += 1 - freed
        yield 1, freed


def steady_leak(dice, steps):
    blocks = dice.randint(1, 3)
    while True:
        yield blocks, 0


def random_leak(dice, steps):
    chance = dice.uniform(max(0.1, 12 / steps), 0.9)
    while True:
        yield int(dice.random() < chance), 0


HARMLESS = (filling_cache, skewed_cache, collected_garbage, random_lifetimes)
LEAKING = (steady_leak, random_leak)


def verdicts(judge, kind, stepped):
    """The percentage of sites that got each kind of finding."""
    counts = Counter()
    for steps in LENGTHS:
        dice = random.Random(steps)
        work = Workload()
        sites = [(f"site{number}", kind(dice, steps), []) for number in range(SITES)]
        for _ in work.steps(steps) if stepped else range(steps):
            work.time += 50_000_000
            for name, behaviour, held in sites:
                work.drop(work.new(8, "scratch"))
                kept, freed = next(behaviour)
                work.drop(*(held.pop(dice.randrange(len(held))) for _ in range(freed)))
                held.extend(work.new(KIB, name) for _ in range(kept))
        run = judge(work, top=SITES)
        counts.update(f["kind"] for f in run.summary["findings"] if function_of(f))
    rates = {found: 100 * count / SITES / len(LENGTHS) for found, count in counts.items()}
    print(kind.__name__, "with steps" if stepped else "without steps", rates)
    return Counter(rates)


@pytest.mark.parametrize("stepped", [True, False])
@pytest.mark.parametrize("kind", HARMLESS)
def test_false_leaks_are_under_two_percent(judge, kind, stepped):
    rates = verdicts(judge, kind, stepped)
    assert rates["leak"] < 2 and rates["growth"] < 55


@pytest.mark.parametrize("stepped", [True, False])
@pytest.mark.parametrize("kind", LEAKING)
def test_leaks_are_still_found(judge, kind, stepped):
    rates = verdicts(judge, kind, stepped)
    assert rates["leak"] == 100 if kind is steady_leak else rates["leak"] + rates["growth"] > 95
