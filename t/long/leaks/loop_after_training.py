"""A test loop after training sums its losses with their graphs."""

import time

import torch
from parts import FIXED, mlp, update

model = mlp(512, 512)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(20):
    update(optimizer, model(torch.randn(512, 512)).mean())
total = 0
for _ in range(300):
    loss = model(torch.randn(512, 512)).pow(2).mean()  # here
    total += loss.item() if FIXED else loss
    time.sleep(0.01)
