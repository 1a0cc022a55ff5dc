"""Each step adds a validation loss to a sum, with its whole graph."""

import torch
from parts import FIXED, mlp, update

model = mlp(256, 1024, 1024, 10)
optimizer = torch.optim.AdamW(model.parameters())
total = 0
for _ in range(30):
    x = torch.randn(512, 256)
    y = torch.randint(10, (512,))
    update(optimizer, torch.nn.functional.cross_entropy(model(x), y))
    with torch.set_grad_enabled(not FIXED):
        loss = torch.nn.functional.cross_entropy(model(x), y)  # here
    total += loss
