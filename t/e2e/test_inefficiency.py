"""The inefficiency analyzer: its patterns, and that a fix saves what it predicts."""

import random
from collections import Counter
from itertools import pairwise

import pytest
from workload import KIB, MIB, Workload, function_of

EARLY, LATE = "early_allocation", "late_deallocation"
IDLE, UNUSED = "temporary_idleness", "unused_allocation"


@pytest.fixture
def analyze(memscope, tmp_path):
    def run(work, sinks=(), options=(), settings=None, **arguments):
        analyzers = [{"inefficiency": settings or {}}]
        return work.run(memscope, tmp_path, analyzers, sinks, options, **arguments)

    return run


def savings(run):
    return {
        (f["kind"], function_of(f)): f["details"]["peak_saving_bytes"]
        for f in run.summary["findings"]
    }


def temporary(work, size=KIB, site="temporary", **fields):
    with work.op(**fields):
        block = work.new(size, site, **fields)
        work.touch(block, **fields)
        work.drop(block, **fields)


def test_patterns_are_ranked_and_labelled(analyze):
    work = Workload()
    both = work.new(MIB, "both")
    temporary(work)
    work.use(both)
    early = work.new(4 * MIB, "early")
    unused = work.new(2 * MIB, "unused")
    temporary(work, 16 * MIB)
    work.use(early)
    work.drop(early, unused, both)
    run = analyze(work, ["csv"])
    assert list(savings(run).items()) == [
        ((EARLY, "early"), 4 * MIB),
        ((UNUSED, "unused"), 2 * MIB),
        ((LATE, "both"), MIB),
        ((EARLY, "both"), 0),
    ]
    assert any(f"inefficient_type:{EARLY},{LATE}" in row["Attr"] for row in run.rows)
    chosen = {"patterns": [LATE, UNUSED], "min_bytes": "2MiB"}
    assert savings(analyze(work, settings=chosen)) == {(UNUSED, "unused"): 2 * MIB}


def test_peak_moves_elsewhere(analyze):
    work = Workload()
    early = work.new(8 * MIB, "early")
    temporary(work, 16 * MIB)
    work.use(early)
    work.drop(early)
    temporary(work, 21 * MIB)
    assert savings(analyze(work)) == {(EARLY, "early"): 3 * MIB}


def test_nested_operators_are_one(analyze):
    work = Workload()
    with work.op("outer"):
        block = work.new(MIB, "output")
        temporary(work)
        work.use(block)
    temporary(work)
    work.use(block)
    assert not savings(analyze(work))


def test_threads_have_their_own_operators(analyze):
    work = Workload()
    with work.op("long", tid=2):
        output = work.new(MIB, "output", tid=2)
        early = work.new(MIB, "early")
        temporary(work)
        work.use(early)
        work.touch(output, tid=2)
    assert set(savings(analyze(work))) == {(EARLY, "early")}


@pytest.mark.parametrize("between", [3000, 3001])
def test_idle_threshold(analyze, between):
    work = Workload()
    block = work.new(MIB, "state")
    work.use(block)
    work.new(64, pool="HEAP", device="cpu")
    for _ in range(between - 1):
        work.use()
    temporary(work, 4 * MIB)
    work.use(block)
    assert savings(analyze(work)) == ({(IDLE, "state"): MIB} if between > 3000 else {})


def test_segments_and_outer_blocks_are_not_unused(analyze):
    work = Workload()
    work.use(work.new(MIB, "direct", pool="HAL"))
    segment = work.new(8 * MIB, "segment", pool="HAL")
    work.use(work.new(MIB, "tensor", at=segment))
    work.new(4 * MIB, "outer", at=segment + MIB)
    work.use(work.new(MIB, "inner", at=segment + 2 * MIB, pool="ATB", level=2))
    work.new(MIB, "no_accesses_here", pool="PTA_WORKSPACE")
    assert not savings(analyze(work))


def test_nothing_is_judged_outside_the_window(analyze):
    work = Workload()
    previous = []
    for step in work.steps(5):
        early = work.new(MIB, "early")
        temporary(work, (50 if step == 1 else 4) * MIB)
        work.use(early, *previous)
        work.drop(early, *previous)
        previous = [work.new(KIB, "for_the_next_step")]
    assert savings(analyze(work, options=["--steps=3"])) == {(EARLY, "early"): MIB}


@pytest.mark.parametrize("options", [[], ["--steps=2-4"]])
def test_the_last_iteration_does_not_hide_what_a_fix_saves(analyze, options):
    work = Workload()
    previous = []
    for _ in work.steps(6):
        with work.op():
            logits = work.new(4 * MIB, "logits")
            work.touch(logits)
        work.drop(*previous)
        previous = [logits]
        temporary(work, 16 * MIB)
    assert savings(analyze(work, options=options)) == {(LATE, "logits"): 4 * MIB}


def test_no_accesses(analyze):
    work = Workload()
    work.drop(work.new(MIB, "tensor"))
    run = analyze(work)
    assert not run.summary["findings"]
    assert "--events=alloc,free,launch,access" in run.stderr


def test_first_access_comes_late_and_the_journal_spills(analyze, tmp_path):
    work = Workload()
    weight = work.new(MIB, "weight")
    for _ in range(17000):
        work.drop(work.new(KIB))
    work.use(weight)
    early = work.new(2 * MIB, "early")
    temporary(work, 8 * MIB)
    for _ in range(17000):
        work.drop(work.new(KIB))
    work.use(early)
    assert savings(analyze(work)) == {(EARLY, "early"): 2 * MIB, (UNUSED, None): 0}
    run = analyze(work, env={"TMPDIR": tmp_path / "missing"}, status=125)
    assert "temporary file" in run.stderr


# A program is a list of operators. Each is a list of actions, and an action is (verb, block).
# An operator of one action may stand outside any operator.


def random_program(dice):
    program, live, blocks = [], [], {}
    for _ in range(120):
        actions = []
        for _ in range(dice.choice([1, 1, 2, 4])):
            verb = dice.choice(["new", "new", "touch", "touch", "touch", "drop", "drop"])
            if verb == "new" or not live:
                verb, block = "new", len(blocks)
                blocks[block] = (dice.randint(1, 64) * KIB, f"site{dice.randrange(5)}")
                live.append(block)
            else:
                block = dice.choice(live)
            if verb == "drop":
                live.remove(block)
            actions.append((verb, block))
        program.append(actions)
    return program, blocks


def perform(program, blocks):
    work, addresses = Workload(), {}
    for number, actions in enumerate(program):
        loose = len(actions) == 1 and number % 2
        if not loose:
            work.op_begin(name="op", category="ATEN")
        for verb, block in actions:
            if verb == "new":
                addresses[block] = work.new(*blocks[block])
            else:
                getattr(work, verb)(addresses[block])
        if not loose:
            work.op_end(name="op", category="ATEN")
    return work


def peak_of(program, blocks):
    level = peak = 0
    for verb, block in (action for actions in program for action in actions):
        level += {"new": 1, "drop": -1, "touch": 0}[verb] * blocks[block][0]
        peak = max(peak, level)
    return peak


def flagged(program, blocks, idle_ops):
    """Yields (pattern, block, the operators on either side of each wasted stretch)."""

    def when(verb, block=None):
        return [
            number
            for number, actions in enumerate(program)
            if any(v == verb and block in (None, b) for v, b in actions)
        ]

    news, drops = when("new"), when("drop")

    def is_late(block, end):
        uses = when("touch", block)
        return uses and any(uses[-1] < number < end for number in news)

    late_sites = {blocks[b][1] for b in blocks for end in when("drop", b) if is_late(b, end)}
    for block in blocks:
        (born,), uses, died = when("new", block), when("touch", block), when("drop", block)
        if not uses:
            yield UNUSED, block, []
            continue
        if any(born < number < uses[0] for number in drops):
            yield EARLY, block, [(None, uses[0])]
        if is_late(block, died[0] if died else len(program)) and blocks[block][1] in late_sites:
            yield LATE, block, [(uses[-1], None)]
        if gaps := [(a, b) for a, b in pairwise(uses) if b - a - 1 > idle_ops]:
            yield IDLE, block, gaps


def fixed(program, pattern, flags):
    program = [list(actions) for actions in program]
    removed = {EARLY: ["new"], LATE: ["drop"], IDLE: [], UNUSED: ["new", "drop"]}[pattern]
    for block, stretches in flags:
        program = [[a for a in each if a[1] != block or a[0] not in removed] for each in program]
        for after, before in stretches:
            if after is not None:
                program[after].append(("drop", block))
            if before is not None:
                program[before].insert(0, ("new", block))
    return program


@pytest.mark.parametrize("seed", range(25))
def test_random_programs_match_a_naive_model(analyze, seed):
    program, blocks = random_program(random.Random(seed))
    groups, sizes = {}, Counter()
    for pattern, block, stretches in flagged(program, blocks, idle_ops=6):
        groups.setdefault((pattern, blocks[block][1]), []).append((block, stretches))
        sizes[pattern, blocks[block][1]] += blocks[block][0]
    peak = peak_of(program, blocks)

    run = analyze(perform(program, blocks), settings={"idle_ops": 6})
    found = savings(run)
    assert found == {
        key: peak - peak_of(fixed(program, key[0], flags), blocks) for key, flags in groups.items()
    }
    assert {(f["kind"], function_of(f)): f["bytes"] for f in run.summary["findings"]} == sizes
    assert list(found.values()) == sorted(found.values(), reverse=True)

    top, saving = next(iter(found.items()))
    rerun = analyze(perform(fixed(program, top[0], groups[top]), blocks))
    assert rerun.pool("PTA")["peak_bytes"] == run.pool("PTA")["peak_bytes"] - saving


@pytest.mark.parametrize("seed", range(2))
def test_a_long_stretch_of_accesses_matches_the_naive_model(analyze, seed):
    dice = random.Random(seed)
    blocks = {block: (dice.randint(1, 64) * KIB, "cache") for block in range(40)}
    program = [[("new", block), ("touch", block)] for block in blocks]
    program += [[("touch", dice.randrange(40)) for _ in range(3)] for _ in range(1000)]
    program += [[("touch", block), ("drop", block)] for block in blocks]
    flags = [(block, gaps) for _, block, gaps in flagged(program, blocks, idle_ops=6)]
    expected = peak_of(program, blocks) - peak_of(fixed(program, IDLE, flags), blocks)
    found = savings(analyze(perform(program, blocks), settings={"idle_ops": 6}))
    assert found[IDLE, "cache"] == expected > 0


def test_blocks_that_a_compiled_graph_may_use_are_not_judged(analyze):
    work = Workload()
    graph = ["call cabc.py:30", "__call__ /site-packages/torch/_inductor/output_code.py:600"]
    temporary(work)
    weight = work.new(MIB, "weight")
    buffer = work.new(MIB, stack=graph)
    work.use(buffer)
    temporary(work)
    work.drop(work.new(MIB, stack=graph), weight)
    temporary(work)
    work.drop(buffer, work.new(4 * MIB, "eager"))
    assert list(savings(analyze(work))) == [(UNUSED, "eager")]
