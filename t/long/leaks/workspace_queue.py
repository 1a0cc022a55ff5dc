"""A queue keeps the last 128 workspaces, in case their kernels still run."""

import collections
import time

import torch
from parts import FIXED

in_flight = collections.deque(maxlen=1 if FIXED else 128)
x = torch.ones(512, 512)
for _ in range(400):
    in_flight.append(torch.empty(4 << 20, dtype=torch.uint8))  # here
    y = x * 2
    time.sleep(0.01)
