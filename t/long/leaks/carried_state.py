"""A recurrent model reads a stream, and its hidden state keeps the graph of all earlier frames."""

import torch
from parts import FIXED

cell = torch.nn.RNNCell(16, 256)
state = torch.zeros(64, 256)
for _ in range(800):
    state = cell(torch.randn(64, 16), state)  # here
    if FIXED:
        state = state.detach()
