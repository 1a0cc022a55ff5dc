"""Scripted jobs with known answers, for the tests of the digest and the page."""

from scripted import Script

MIB = 1 << 20
ANALYZERS = ["leak", "decompose", "inefficiency", "oom"]
MAIN = "main train.py:90"


def training(ranks=1, steps=12, odd_rank=None, odd_bytes=40 * MIB, keep="keep train.py:8"):
    """Each rank holds 100 MiB of weights and 30 MiB of activations, and leaks 1 MiB a step."""
    script = Script()
    for rank in range(ranks):
        script.defaults.update(pid=100 + rank, rank=rank if ranks > 1 else -1)
        pool = {"pool": "PTA", "device": f"npu:{rank % 8}"}
        script.pool_size(size=200 * MIB, **pool)
        script.alloc(1 << 32, 100 * MIB, stack=["build train.py:3", MAIN], **pool)
        if rank == odd_rank:
            script.alloc(2 << 32, odd_bytes, stack=["cache data.py:5", MAIN], **pool)
        forward = ["linear site-packages/nn.py:1", "forward train.py:20", MAIN]
        for step in range(1, steps + 1):
            script.step_begin(id=step)
            script.alloc(3 << 32, 30 * MIB, stack=forward, **pool)
            script.alloc((4 << 32) + step * MIB, MIB, stack=[keep, MAIN], **pool)
            script.free(3 << 32, **pool)
            script.step_end(id=step)
    return script


def answers(run):
    """The entries of each answer, by topic."""
    return {answer["topic"]: answer["entries"] for answer in run.summary["report"]["answers"]}


def texts(run, topic):
    return [entry["text"] for entry in answers(run)[topic]]
