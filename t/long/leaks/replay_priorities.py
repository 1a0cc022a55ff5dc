"""A replay buffer's table of priorities has a fixed size, but each update adds a graph to it."""

import torch
from parts import FIXED, update

network = torch.nn.Linear(1024, 1)
optimizer = torch.optim.SGD(network.parameters(), 1e-4)
priorities = torch.ones(1000)
for _ in range(80):
    states = torch.randn(128, 1024)  # here
    update(optimizer, network(states).pow(2).mean())
    errors = network(states).abs().flatten()  # here
    priorities[torch.randint(1000, (128,))] = errors.detach() if FIXED else errors
