"""Training and evaluation loops on a Workload, for the tests of the leak analyzer."""

from workload import KIB, MIB, MILLISECOND

SAMPLE = {"flags": ["sampled"], "labels": {"estimated": "true"}}
MODULE_CALL = "_call_impl /site-packages/torch/nn/modules/module.py:9"


def train(work, steps, size=10 * MIB):
    for _ in work.steps(steps):
        for _ in range(3):
            work.drop(work.new(size, "train", time=work.time + MILLISECOND))


def evaluate(work, batches, keep):
    for batch in range(1, batches + 1):
        work.drop(work.new(KIB, "batch", time=work.time + 10 * MILLISECOND))
        keep(batch)


def concatenate(work, batches):
    whole = []

    def grow(batch):
        whole.append(work.new(batch * MIB, "cat"))
        work.drop(*whole[:-1], time=work.time + batch * MILLISECOND)
        del whole[:-1]

    evaluate(work, batches, grow)
    return whole
