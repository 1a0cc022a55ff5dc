"""A moving average of the loss keeps every graph. After alexhernandezgarcia/gflownet#133."""

import torch
from parts import FIXED, mlp, update

model = mlp(*[8] * 9)
optimizer = torch.optim.Adam(model.parameters())
average = 0
for _ in range(1500):
    loss = model(torch.randn(4, 8)).abs().mean()  # here
    update(optimizer, loss)
    average = 0.99 * average + 0.01 * (loss.item() if FIXED else loss)
