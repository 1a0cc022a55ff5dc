"""Failures are kept with their tracebacks, and so their tensors. After pytorch/pytorch#10348."""

import random

import torch
from parts import FIXED, mlp, update

model = mlp(512, 8)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
dice = random.Random(1)
failures = []


def train_step():
    batch = torch.randn(256, 512)  # here
    if dice.random() < 0.2:
        raise ValueError("bad batch")
    update(optimizer, model(batch).mean())


for _ in range(400):
    try:
        train_step()
    except ValueError as error:
        failures.append(str(error) if FIXED else error)
