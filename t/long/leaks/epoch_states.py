"""Early stopping keeps a copy of the weights from every epoch, and not only the best."""

import copy

import torch
from parts import FIXED, mlp, update

model = mlp(1024, 1024, 1024)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
states = {}
for epoch in range(4):
    for _ in range(12):
        update(optimizer, model(torch.randn(16, 1024)).pow(2).mean())
    states["best" if FIXED else epoch] = copy.deepcopy(model.state_dict())  # here
