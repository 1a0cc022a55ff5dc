"""Weights are queued for a generator that takes too few. After lsdefine/simple_GRPO#54."""

import queue

import torch
from parts import FIXED, mlp, update

model = mlp(512, 512)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
updates = queue.Queue()
for step in range(1, 121):
    update(optimizer, model(torch.randn(32, 512)).mean())
    if step % 2 == 0:
        updates.put({name: value.clone() for name, value in model.state_dict().items()})  # here
    if step % (2 if FIXED else 6) == 0:
        updates.get()
