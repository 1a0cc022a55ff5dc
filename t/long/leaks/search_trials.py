"""A search keeps the model of every trial. After huggingface/transformers#13019."""

import torch
from parts import FIXED, update


def run_trial(rate):
    model = torch.nn.Linear(1024, 2048)  # here
    optimizer = torch.optim.SGD(model.parameters(), rate)
    for _ in range(10):
        update(optimizer, model(torch.randn(32, 1024)).mean())
    return None if FIXED else model


results = [run_trial(10.0**-power) for power in range(1, 6)]
