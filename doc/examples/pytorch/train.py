# SPDX-License-Identifier: Apache-2.0
"""A training loop with no fault."""

import argparse

import torch
from model import DEVICE, Model, loss_of, random_tokens

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=8)
parser.add_argument("--steps", type=int, default=12)
options = parser.parse_args()

model = Model().to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(options.steps):
    tokens = random_tokens(options.batch)
    logits = model(tokens)
    loss = loss_of(logits, tokens)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
