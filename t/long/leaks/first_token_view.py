"""A view of one token keeps the whole output. After huggingface/transformers#12286."""

import time

import torch
from parts import FIXED, mlp

model = mlp(256, 256)
total = 0
embeddings = []
with torch.no_grad():
    for _ in range(150):
        hidden = model(torch.randn(4, 128, 256))  # here
        embeddings.append(hidden[:, 0])
        if FIXED:
            total += embeddings.pop().sum()
        time.sleep(0.005)
