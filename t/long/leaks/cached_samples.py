"""A data set caches every sample without a limit. After MoonshotAI/Kimi-Audio#117."""

import functools

import numpy as np
import torch
from parts import FIXED, mlp, update


@functools.lru_cache(maxsize=16 if FIXED else None)
def sample(index):
    return np.random.default_rng(index).random(4096, dtype=np.float32)  # here


model = mlp(4096, 8)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(200):
    batch = np.stack([sample(step * 8 + row) for row in range(8)])
    update(optimizer, model(torch.from_numpy(batch)).mean())
