"""Leaves a small tensor in each large segment, and then asks for a tensor that fits in none."""

import torch
import torch_npu  # noqa: F401


def tensor(mebibytes):
    return torch.empty(mebibytes << 20, dtype=torch.uint8, device="npu")


kept, fillers = [], []
for _ in range(4):
    tensor(100)
    kept.append(tensor(4))
    fillers.append(tensor(94))
fillers.clear()
kept.append(tensor(190))
print(torch.npu.max_memory_reserved())
