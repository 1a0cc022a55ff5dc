# SPDX-License-Identifier: Apache-2.0
"""Inference with two models. It marks its own steps, and says which memory is whose."""

import memscope
import torch
from memscope.describe import describer
from model import DEVICE, Model, random_tokens

draft, target = Model().to(DEVICE), Model().to(DEVICE)
with torch.no_grad():
    for _ in range(5):
        tokens = random_tokens(batch=2, length=32)
        with describer(owner="draft"):
            for _ in range(48):
                logits = draft(tokens)
                tokens = torch.cat([tokens, logits[:, -1:].argmax(-1)], dim=1)
        with describer(owner="target"):
            scores = target(tokens)
        memscope.step()
