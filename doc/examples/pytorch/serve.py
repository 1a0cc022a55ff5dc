# SPDX-License-Identifier: Apache-2.0
"""A server's loop that keeps each reply on the host."""

import time

import torch
from model import DEVICE, Model, random_tokens

model = Model().to(DEVICE)
replies = {}
with torch.no_grad():
    for request in range(200):
        logits = model(random_tokens(batch=1, length=4))
        replies[request] = logits[0, -1].tolist()
        time.sleep(0.02)
