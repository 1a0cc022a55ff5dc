"""One of two ranks keeps its outputs."""

import os

import torch
from parts import FIXED, mlp, update

store = f"file://{os.getcwd()}/store-{os.getpid()}"
rank = int(os.fork() == 0)
torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(mlp(*[1024] * 5))
optimizer = torch.optim.AdamW(model.parameters())
kept = []
for _ in range(12):
    output = model(torch.randn(64, 1024))  # here
    update(optimizer, output.pow(2).mean())
    if rank and not FIXED:
        kept.append(output.detach())
torch.distributed.destroy_process_group()
if not rank:
    os.wait()
