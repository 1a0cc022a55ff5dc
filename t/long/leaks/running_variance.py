"""A layer's running statistics extend the graph at each step. After pytorch/pytorch#20275."""

import torch
from parts import FIXED, mlp, update

model = mlp(256, 512)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
variance = torch.ones(512)
for _ in range(100):
    hidden = model(torch.randn(128, 256))  # here
    with torch.set_grad_enabled(not FIXED):
        variance = 0.9 * variance + 0.1 * hidden.var(0)
    update(optimizer, hidden.pow(2).mean())
