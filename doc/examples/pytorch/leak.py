# SPDX-License-Identifier: Apache-2.0
"""A training loop that keeps a small view of each output, and the whole output with it."""

import torch
from model import DEVICE, Model, loss_of, random_tokens

model = Model().to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters())
predictions = []
for _ in range(30):
    tokens = random_tokens(batch=2)
    logits = model(tokens)
    loss_of(logits, tokens).backward()
    optimizer.step()
    optimizer.zero_grad()
    predictions.append(logits[:, -1].detach())
