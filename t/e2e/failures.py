"""Segments, tensors and failed requests on a Workload, with a device of 1 GiB."""

from workload import MIB

GIB = 1024 * MIB
ASKING = ["logits train.py:40", "main train.py:1"]


def segment(work, size, site=None, **fields):
    return work.new(size, site, pool="HAL", labels={"module": "APP"}, **fields)


def tensor(work, size, site, **fields):
    return work.new(size, site, at=segment(work, size, site), **fields)


def refuse(work, size, free, **fields):
    work.device_memory(size=GIB, free_bytes=free)
    work.oom(size=size, **{"stack": ASKING, "name": "aclrtMalloc", **fields})


def figures(oom, *names):
    return [oom["details"][name] for name in ("cause", *names)]
