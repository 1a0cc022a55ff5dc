# SPDX-License-Identifier: Apache-2.0
"""A training loop that keeps a metric of each step, and the metric's autograd graph with it."""

import torch
from model import DEVICE, Model, loss_of, random_tokens

model = Model().to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters())
history = []
for _ in range(20):
    tokens = random_tokens(batch=2)
    logits = model(tokens)
    loss_of(logits, tokens).backward()
    optimizer.step()
    optimizer.zero_grad()
    confidence = logits.softmax(-1).max()
    history.append(confidence)
