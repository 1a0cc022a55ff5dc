"""itertools.cycle() keeps every batch of a loader. After pytorch/pytorch#23900."""

import itertools

import torch
from parts import FIXED, mlp, update

model = mlp(1024, 8)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
loader = torch.utils.data.DataLoader(torch.randn(64, 1024), 128, sampler=[0] * 128_000)
batches = iter(loader) if FIXED else itertools.cycle(loader)
for _ in range(80):
    update(optimizer, model(next(batches)).mean())  # here
