"""Scripted jobs with known answers, for the tests of the digest, the page and the sinks."""

from scripted import Script

MIB = 1 << 20
ANALYZERS = ["leak", "decompose", "inefficiency", "oom"]
MAIN = "main train.py:90"
STACK = ["malloc_it alloc.c:7", "forward /m/model.py:12", "main app.c:3", "<module> /m/run.py:1"]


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


def every_kind():
    script = Script()
    script.system(name="ACL_INIT")
    script.thread_name(text="main")
    script.step_begin(id=1)
    script.range_begin(text="forward", id=7)
    script.scope_begin(category="phase", name="fwd")
    script.alloc(0x1000, 4096, labels={"page_type": "huge"})
    script.pool_size(size=4096, pool="PTA")
    script.op_begin(name="aten.mm", category="ATEN")
    script.alloc(0x1200, 512, pool="PTA", stack=STACK)
    tensor = {"shape": [2, 3], "dtype": "float16"}
    script.access(0x1210, 12, name="aten.mm", category="ATEN", flags=["write"], **tensor)
    script.launch(name="MatMul", stream=2, task=9, id=5)
    script.op_end(name="aten.mm", category="ATEN")
    for kind in "op_begin", "op_end":
        script.add(kind, 0xF00, 64, name="Linear", category="ATB", text="0/Linear")
    for kind in "kernel_begin", "kernel_end":
        script.add(kind, name="Gemm", category="ATB", text="0/Linear/Gemm", stream=2)
    script.device_task(name="MatMul", stream=2, task=9, id=5, start=12000, duration=300)
    script.label(0x1200, labels={"owner": "PTA@model@weight"})
    script.content(0x1200, 512, name="aten.mm", text="w", checksum=0xAB, flags=["after"])
    script.free(0x1200, pool="PTA")
    script.scope_end()
    script.range_end(id=7)
    script.mark(text="here")
    script.step_end(id=1)
    script.snapshot(name="now", text="reserved=4096\nrate=0.5\n")
    script.device_memory(size=1000, free_bytes=400)
    script.resident(size=77)
    script.oom(size=9000, name="halMemAlloc", stack=STACK)
    script.move(0x1000, new_address=0x9000)
    script.notice(name="topic", text="not seen")
    script.finding(text="look, here", id=2, size=64, stack=STACK)
    script.process_end(id=1, status=0)
    return script
