"""A forward hook keeps the features of every step."""

import torch
from parts import FIXED, mlp, update

model = mlp(256, 1024, 1024, 10)
optimizer = torch.optim.AdamW(model.parameters())
features = []
if not FIXED:
    model[1].register_forward_hook(lambda module, inputs, output: features.append(output.detach()))
for _ in range(30):
    update(optimizer, model(torch.randn(512, 256)).mean())  # here
