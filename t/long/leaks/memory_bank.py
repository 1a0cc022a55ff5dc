"""Contrastive training adds each batch to its bank of negatives, and never cuts the bank."""

import torch
from parts import FIXED, mlp, update

encoder = mlp(32, 512)
optimizer = torch.optim.SGD(encoder.parameters(), 0.01)
bank = torch.zeros(0, 512)
for _ in range(60):
    keys = encoder(torch.randn(256, 32))
    update(optimizer, (keys @ bank[-64:].T).sum() * 1e-6)
    bank = torch.cat([bank[-2048:] if FIXED else bank, keys.detach()])  # here
