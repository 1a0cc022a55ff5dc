"""Trains under torch.compile, and prints all that a profiler might disturb."""

import hashlib
import sys
import warnings

import memscope
import torch
from torch._dynamo.utils import counters

warnings.simplefilter("error", UserWarning)
torch.manual_seed(0)
model = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
optimizer = torch.optim.AdamW(model.parameters(), lr=torch.tensor(0.01), foreach=False)


@torch.compile(backend=sys.argv[1], fullgraph=True)
def forward(batch):
    with memscope.describe.describer(owner="inside"), memscope.RecordFunction("inside"):
        return model(batch).square().mean()


@torch.compile(backend=sys.argv[1])
def update():
    optimizer.step()


for _ in range(3):
    forward(torch.randn(2, 5, 16)).backward()
    update()
    optimizer.zero_grad()

with torch.inference_mode():  # the fused path, which hooks and dispatch modes switch off
    result = model.eval()(torch.randn(2, 5, 16))
print(hashlib.sha256(result.numpy().tobytes()).hexdigest(), counters["stats"]["unique_graphs"])
