"""The sum of the losses keeps the nodes of every graph, which lie in the heap."""

import torch
from parts import FIXED, mlp, update

model = mlp(*[16] * 13)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
total = 0
for _ in range(2000):
    loss = model(torch.randn(8, 16)).pow(2).mean()  # here
    update(optimizer, loss)
    total += loss.item() if FIXED else loss
