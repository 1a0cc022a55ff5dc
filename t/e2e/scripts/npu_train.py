"""An ordinary training loop on the NPU. It prints the allocator's own figures."""

import json
import sys

import torch
import torch_npu  # noqa: F401
from torch import nn

device = sys.argv[1]
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
model = nn.Sequential(nn.Embedding(50, 32), nn.Conv1d(8, 8, 1), layer, nn.Linear(32, 50)).to(device)
optimizer = torch.optim.AdamW(model.parameters())
kept = []
for _ in range(12):
    tokens = torch.randint(50, (4, 8)).to(device)
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    loss.backward()  # makes the gradients
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    kept.append(model[3].weight.grad)
    optimizer.zero_grad()
figures = {"loss": loss.item()}
if device != "cpu":
    figures["peak"] = torch.npu.max_memory_allocated()
    figures["reserved"] = torch.npu.max_memory_reserved()
print(json.dumps(figures))
