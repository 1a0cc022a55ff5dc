# SPDX-License-Identifier: Apache-2.0
"""Training with no fault, and then a test loop that forgets torch.no_grad()."""

import torch
from model import DEVICE, Model, loss_of, random_tokens

model = Model().to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(10):
    tokens = random_tokens(batch=2)
    loss_of(model(tokens), tokens).backward()
    optimizer.step()
    optimizer.zero_grad()

total = torch.zeros((), device=DEVICE)
for _ in range(40):
    tokens = random_tokens(batch=1)
    total += loss_of(model(tokens), tokens)
