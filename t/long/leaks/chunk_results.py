"""A metric gathers all predictions of one validation. After Lightning-AI/pytorch-lightning#5733."""

import torch
from parts import FIXED, mlp, update

model = mlp(64, 1024)
optimizer = torch.optim.SGD(model.parameters(), 0.01)


def validate():
    outputs = torch.empty(0, 1024)
    for _ in range(40):
        output = model(torch.randn(128, 64))
        outputs = output.mean(0)[None] if FIXED else torch.cat([outputs, output])  # here
    return outputs.mean().item()


for step in range(1, 31):
    update(optimizer, model(torch.randn(128, 64)).mean())
    if step == 20:
        with torch.no_grad():
            validate()
