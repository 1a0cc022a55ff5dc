"""Gradients that are made with their graph are added up, and never reset."""

import torch
from parts import FIXED

weights = torch.randn(512, 512, requires_grad=True)
for _ in range(60):
    inputs = torch.randn(512, 512)  # here
    (weights * inputs).sum().pow(2).backward(create_graph=True)
    if FIXED:
        weights.grad = None
