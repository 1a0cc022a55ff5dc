"""One Accelerator prepares a model for each fold of a cross-validation, and keeps them all."""

import torch
from accelerate import Accelerator
from parts import FIXED, update

accelerator = Accelerator(cpu=True)
for _ in range(8):
    model = torch.nn.Linear(1024, 1024)  # here
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.01))
    for _ in range(6):
        update(optimizer, model(torch.randn(32, 1024)).mean())
    if FIXED:
        accelerator.free_memory()
