"""Each step keeps a NumPy copy of its output."""

import torch
from parts import FIXED, mlp, update

model = mlp(256, 256)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
predictions = []
for _ in range(200):
    output = model(torch.randn(1024, 256))
    update(optimizer, output.mean())
    predictions.append(output.detach().numpy().copy())  # here
    if FIXED:
        predictions.clear()
