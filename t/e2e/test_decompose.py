"""The decompose analyzer: every byte of a device has one owner, at the peak and at the end."""

import json
import random
import re
from collections import Counter

import pytest
from recorded import CASES
from workload import KIB, MIB, Workload


@pytest.fixture
def split(memscope, tmp_path):
    def run(work, sinks=(), **settings):
        return work.run(memscope, tmp_path, [{"decompose": settings}], sinks)

    return run


def owners(run, detail=None, device="npu:0"):
    rows = {
        f["details"]["owner"]: f["details"][detail] if detail else f["bytes"]
        for f in run.findings("owner", device=device)
    }
    return {owner: size for owner, size in rows.items() if size}


@pytest.mark.parametrize("case", ["train-clean", "train-leak", "train-window", "oom-fragmented"])
def test_real_runs_match_the_allocator(memscope, case):
    truth = json.loads((CASES / f"{case}.json").read_text())
    run = memscope("replay", CASES / f"{case}.csv")
    for when, rows in (("peak", owners(run)), ("end", owners(run, "end_bytes"))):
        assert rows["PTA"] == truth[f"{when}_requested_bytes"]
        assert sum(rows.values()) == truth[f"{when}_reserved_bytes"]


def training():
    work = Workload()
    work.device_memory(size=1000 * MIB, free_bytes=970 * MIB)
    work.new(16 * MIB, pool="HAL", labels={"module": "HCCL"})
    base = work.new(64 * MIB, pool="HAL", labels={"module": "APP"})
    weight = work.new(8 * MIB, at=base)
    with work.scope("phase", "forward"), work.scope("user", "encoder"):
        activation = work.new(20 * MIB, at=base + 8 * MIB)
    with work.scope("phase", "backward"):
        gradient = work.new(7 * MIB, at=base + 28 * MIB)
    with work.scope("component", "vllm"):
        cache = work.new(4 * MIB, at=base + 40 * MIB)
    work.use(work.new(MIB, at=base + 44 * MIB))
    work.drop(activation)
    state = work.new(2 * MIB, at=base + 8 * MIB)
    work.label(weight + 100, labels={"role": "weight"})
    work.label(gradient, labels={"role": "gradient"})
    work.label(state, labels={"role": "optimizer_state"})
    work.label(cache, labels={"user": "kv"})
    work.drop(gradient)
    return work


def test_tree_with_late_labels(split):
    run = split(training())
    both = {
        "CANN@HCCL": 16 * MIB,
        "PTA@model@weight": 8 * MIB,
        "PTA@vllm@kv": 4 * MIB,
        "PTA@ops@aten": MIB,
        "untraced": 30 * MIB,
    }
    assert owners(run) == {
        **both,
        "PTA@forward@activation@encoder": 20 * MIB,
        "PTA@model@gradient": 7 * MIB,
        "PTA@cached": 24 * MIB,
    }
    assert owners(run, "end_bytes") == {
        **both,
        "PTA@model@optimizer_state": 2 * MIB,
        "PTA@cached": 49 * MIB,
    }


def test_owners_reach_the_dump_and_survive_its_replay(split, memscope):
    run = split(training(), ["csv"])

    def labels(*events):
        found = [row["Attr"] for row in run.rows if row["Event"] in events]
        return Counter(re.search(r"owner:([^,}]*)", attr)[1] for attr in found)

    early = ["CANN@HCCL", "CANN@APP", "PTA@forward@activation@encoder"]
    assert labels("MALLOC") == Counter([*early, "PTA@backward", "PTA@vllm", "PTA", "PTA", "PTA"])
    roles = [f"PTA@model@{role}" for role in ("weight", "gradient", "optimizer_state")]
    assert labels("FREE", "LIVE") == Counter([*early, *roles, "PTA@vllm@kv", "PTA@ops@aten"])
    expected = owners(run)
    replayed = owners(memscope("replay", run.file("memscope_dump_*.csv")))
    assert {**replayed, "untraced": expected["untraced"]} == expected


def test_nested_and_foreign_blocks_count_once(split):
    work = Workload()
    base = work.new(64 * MIB, pool="HAL")
    work.new(32 * MIB, at=base)
    work.new(5 * MIB, at=base + MIB, pool="ATB", level=2)
    work.new(9 * MIB, pool="IMPORTED", level=3)
    assert owners(split(work)) == {"PTA": 27 * MIB, "ATB": 5 * MIB, "PTA@cached": 32 * MIB}


def test_expandable_segment(split):
    work = Workload()
    for piece in range(4):
        work.new(2 * MIB, at=(1 << 40) + piece * 2 * MIB, pool="HAL")
    work.new(7 * MIB, at=1 << 40)
    assert owners(split(work)) == {"PTA": 7 * MIB, "PTA@cached": MIB}


@pytest.mark.parametrize(("pool", "level", "device"), [("PTA", 1, "npu:0"), ("TORCH", 0, "cuda:0")])
def test_reserve_without_segments(split, pool, level, device):
    work = Workload(pool, level=level, device=device)
    work.pool_size(size=20 * MIB, pool=pool)
    work.drop(work.new(3 * MIB))
    assert owners(split(work), device=device) == {pool: 3 * MIB, f"{pool}@cached": 17 * MIB}


def test_resident_remainder(split):
    work = Workload("HEAP", device="cpu")
    work.resident(size=10 * MIB)
    block = work.new(40 * MIB, time=10**9)
    work.resident(size=55 * MIB)
    work.drop(block)
    work.resident(size=12 * MIB)
    run = split(work)
    assert owners(run, device="cpu") == {"HEAP": 40 * MIB, "untraced": 15 * MIB}
    assert owners(run, "end_bytes", "cpu") == {"untraced": 12 * MIB}


def test_a_sampled_heap_is_not_called_unexplained(split):
    work = Workload("TORCH", device="cpu")
    work.new(MIB)
    work.new(40 * MIB, pool="HEAP", flags=["sampled"])
    work.resident(size=50 * MIB)
    (rest,) = [f for f in split(work).findings("owner") if f["details"]["owner"] == "untraced"]
    assert (
        rest["message"].startswith("The sampled heap, with all other memory")
        and rest["bytes"] == 49 * MIB
    )


def test_other_owners_are_summed_up(split):
    work = Workload()
    for number in range(1, 6):
        work.new(number * KIB, labels={"user": f"u{number}"})
    assert owners(split(work, top=2)) == {"PTA@u5": 5 * KIB, "PTA@u4": 4 * KIB, "other": 6 * KIB}


@pytest.mark.parametrize("seed", range(10))
def test_random_programs_match_a_naive_model(split, seed):
    dice = random.Random(seed)
    work = Workload()
    tensors, direct, segments, scopes = {}, {}, [], {1: [], 2: []}
    states = []
    for _ in range(400):
        choice, thread = dice.random(), dice.choice([1, 2])
        if choice < 0.35:
            if all(segment in tensors for segment in segments):
                segments.append(work.new(MIB, pool="HAL"))
            at = next(segment for segment in segments if segment not in tensors)
            tensors[at] = {"size": dice.randint(1, MIB), "path": ["PTA", *scopes[thread]]}
            work.new(tensors[at]["size"], at=at, tid=thread)
        elif choice < 0.42:
            block = {"size": dice.randint(1, MIB), "path": ["CANN", "GE", *scopes[thread]]}
            direct[work.new(block["size"], pool="HAL", labels={"module": "GE"}, tid=thread)] = block
        elif choice < 0.8 and (held := dice.choice([tensors] * 5 + [direct])):
            at = dice.choice(list(held))
            work.drop(at)
            del held[at]
        elif choice < 0.9 and tensors:
            at = dice.choice(list(tensors))
            tensors[at]["user"] = [dice.choice("xyz")]
            work.label(at, labels={"user": tensors[at]["user"][0]})
        elif len(scopes[thread]) < 2:
            scopes[thread].append(f"{dice.choice('ab')}{len(scopes[thread])}")
            work.scope_begin(category="user", name=scopes[thread][-1], tid=thread)
        else:
            scopes[thread].pop()
            work.scope_end(tid=thread)
        used = sum(block["size"] for block in tensors.values())
        total = len(segments) * MIB + sum(block["size"] for block in direct.values())
        states.append((total, used, [*tensors.values()], [*direct.values()]))

    def rows(state, with_cache=True):
        sizes = Counter()
        for block in state[2] + state[3] * with_cache:
            sizes["@".join(block["path"] + block.get("user", []))] += block["size"]
        sizes["PTA@cached"] = (state[0] - sum(sizes.values())) * with_cache
        return dict(+sizes)

    run = split(work)
    assert owners(run) == rows(max(states, key=lambda state: state[:2]))
    assert owners(run, "end_bytes") == rows(states[-1])
    at_pool_peak = {k: v for k, v in owners(run, "bytes_at_pool_peak").items() if "PTA" in k}
    assert at_pool_peak == rows(max(states, key=lambda state: state[1]), with_cache=False)
