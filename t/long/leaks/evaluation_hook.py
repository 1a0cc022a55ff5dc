"""Only backward takes what a hook keeps, and evaluation has none. After meta-pytorch/opacus#176."""

import torch
from parts import FIXED, mlp, update

model = mlp(128, 512, 10)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
activations = []


def remember(module, inputs):
    if torch.is_grad_enabled() or not FIXED:
        activations.append(inputs[0].detach())


model[2].register_forward_pre_hook(remember)
for epoch in range(4):
    for _ in range(15 + epoch % 2):
        update(optimizer, model(torch.randn(128, 128)).mean())
        activations.pop()
    with torch.no_grad():
        for _ in range(30):
            model(torch.randn(128, 128))  # here
