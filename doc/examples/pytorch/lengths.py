# SPDX-License-Identifier: Apache-2.0
"""Inference on inputs that are sorted by length, so that none fits in the memory of the last."""

import torch
from model import DEVICE, Model, random_tokens

model = Model().to(DEVICE)
with torch.no_grad():
    for length in range(64, 257, 16):
        model(random_tokens(batch=8, length=length))
