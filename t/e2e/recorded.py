"""What the tests of recordings, dumps and compare share."""

import random

from harness import SOURCE
from scripted import Script

CASES = SOURCE / "t/cases"
ANALYZERS = ["leak", "decompose", "inefficiency", "oom"]
HEADER = (
    "ID,Event,Event Type,Name,Timestamp(ns),Process Id,Thread Id,Device Id,Ptr,Attr,"
    "Call Stack(Python),Call Stack(C)\n"
)
EPOCH = 1_800_000_000_000_000_123
FIGURES = "allocations frees unmatched_frees peak_bytes live_blocks live_bytes".split()
TEXTS = [" padded ", 'say "hi", twice', "=SUM(A1)", "'-quoted", "two\nlines", "训练 🙂", "a;b\tc"]


def figures(run, names=FIGURES):
    keys = ["pid", "device", "pool", *names]
    return sorted(tuple(pool[key] for key in keys) for pool in run.summary["pools"])


def notices(run):
    return "\n".join(notice["message"] for notice in run.summary["notices"])


def row(number, event, kind, name="N/A", attr="", stacks=",", pid=7, device=0, time=None):
    """A row as msMemScope writes it, with nothing escaped."""
    time = EPOCH + number * 1000 if time is None else time
    attr = attr and f'"{{{attr}}}"'
    return f"{number},{event},{kind},{name},{time},{pid},{pid},{device},N/A,{attr},{stacks}\n"


def block(number, event, address, size, more="", pool="PTA", **cells):
    return row(number, event, pool, attr=f"addr:{address:#018x},size:{size}{more}", **cells)


def random_script(seed, count):
    """Every kind of event, from equal pids on two hosts, with blocks that reuse addresses."""
    chance = random.Random(seed)
    script = Script()
    stacks = [
        [f"f{i} k{i % 3}.c:{i}", f"layer model.py:{i % 7 + 1}", "main train.py:3"]
        for i in range(1, 40)
    ]
    owners = [
        {"who": dict(host=host, pid=pid, rank=rank), "live": {}, "step": 0}
        for rank, (host, pid) in enumerate([("n1", 41), ("n2", 41), ("n1", 42)])
    ]
    for _ in range(count):
        owner = chance.choice(owners)
        script.defaults.update(owner["who"], tid=owner["who"]["pid"] + chance.randrange(2))
        script.time += chance.choice([0, 7, 300, 10**5])
        _block_event(script, chance, owner["live"], chance.choice(stacks))
        if chance.random() < 0.3:
            _other_event(script, chance, owner)
    return script


def _block_event(script, chance, live, stack):
    pool, base = chance.choice([("PTA", 0x12C0_0000_0000), ("HAL", 0x7000), ("my pool", 2**62)])
    address = base + chance.randrange(200) * 2**21
    if address in live and chance.random() < 0.9:
        script.free(address, pool=live.pop(address))
    elif chance.random() < 0.02:
        script.free(base + 1, 5, pool=pool, device="npu:0")
    else:
        labels = chance.choice([{}, {}, {"module": "HCCL", "page_type": "huge"}])
        size = chance.choice([1, 512, 20000, 2**21])
        script.alloc(address, size, pool=pool, stack=chance.choice([stack, ()]), labels=labels)
        live[address] = pool


def _other_event(script, chance, owner):
    text, number = chance.choice(TEXTS), chance.randrange(1, 1000)
    live = owner["live"]
    address = chance.choice([*live, 0x50])
    kind = chance.randrange(12)
    if kind == 0:
        if owner["step"]:
            script.step_end(id=owner["step"])
        owner["step"] += 1
        script.step_begin(id=owner["step"])
    elif kind == 1:
        script.op_begin(name=f"op{number % 5}", category="ATEN")
        tensor = dict(shape=[2, -1, 2**40][: number % 4], dtype="f16", format="ND")
        script.access(address, 1, flags=["write"], name="op", category="ATEN", **tensor)
        script.op_end(name=f"op{number % 5}", category="ATEN", status=-(number % 2))
    elif kind == 2:
        script.kernel_begin(name="k", category="ATB", text="0/1", stream=3)
        script.launch(name=text, task=number, stream=3, id=number)
        script.kernel_end(name="k", category="ATB", text="0/1", stream=3)
        script.device_task(name=text, task=number, stream=3, start=script.time, duration=number)
    elif kind == 3:
        script.range_begin(text=text, id=number)
        script.mark(text=text)
        script.range_end(id=number)
    elif kind == 4:
        script.scope_begin(category="process", name=chance.choice(["forward", "backward"]))
        script.alloc(0x100, 9, pool="PTA")
        script.scope_end()
        script.free(0x100, pool="PTA")
    elif kind == 5:
        script.label(address, labels={"detail_1": "weight"})
    elif kind == 6 and address in live:
        script.move(address, pool=live[address], new_address=address + 2**33)
        live[address + 2**33] = live.pop(address)
    elif kind == 7:
        script.pool_size(size=number << 30, pool="PTA")
        script.device_memory(size=2**36, free_bytes=number << 20)
        script.resident(size=number << 12)
    elif kind == 8:
        script.alloc(0x9000_0000_0000, 3 * 4096, pool="MMAP", device="cpu")
        script.free(0x9000_0000_1000, 4096, pool="MMAP", flags=["span"])
        script.free(0x9000_0000_0000, 3 * 4096, pool="MMAP", flags=["span"])
    elif kind == 9:
        script.content(address, 4, name="op", text="out", checksum=number, flags=["after"])
        script.snapshot(name=text, text="reserved=1\nallocated=2\n")
    elif kind == 10:
        script.thread_name(text=text)
        script.system(name="ACL_INIT")
    elif number < 50:
        script.oom(size=2**35, pool="HAL", name="aclrtMalloc", stack=["big train.py:9"])
