# SPDX-License-Identifier: Apache-2.0
"""The small language model of the manual's examples. It runs on an NPU, or else on the CPU."""

import importlib.util

import torch
from torch import nn

VOCABULARY, WIDTH, LENGTH = 4096, 128, 128
DEVICE = "cpu"
if importlib.util.find_spec("torch_npu"):
    import torch_npu  # noqa: F401

    DEVICE = "npu"


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0, batch_first=True) for _ in range(4)
        )
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.embed(tokens)
        for layer in self.layers:
            hidden = layer(hidden)
        return self.head(hidden)


def random_tokens(batch: int, length: int = LENGTH) -> torch.Tensor:
    return torch.randint(VOCABULARY, (batch, length), device=DEVICE)


def loss_of(logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
