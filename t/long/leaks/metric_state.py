"""A metric stores every prediction and is never reset. After Lightning-AI/torchmetrics#1461."""

import torch
from parts import FIXED, mlp, update
from torchmetrics.classification import BinaryAUROC

model = mlp(64, 1024)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
metric = BinaryAUROC(thresholds=20 if FIXED else None)
target = torch.randint(2, (64, 1024))
for _ in range(100):
    logits = model(torch.randn(64, 64))
    metric.update(logits.detach(), target)  # here
    update(optimizer, logits.mean())
