"""Reference counts make each worker copy the pages of a long list of strings."""

import time

import numpy as np
import torch
from parts import FIXED, mlp, update


class Lengths(torch.utils.data.Dataset):
    def __init__(self, count):
        paths = [f"/data/shard{i % 97:03}/sample-{i:032}.jpg" for i in range(count)]
        self.paths = np.array(paths, dtype="S") if FIXED else paths

    def __getitem__(self, index):
        return float(len(self.paths[index]))


model = mlp(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 1e-5)
order = np.random.randint(1_500_000, size=256 * 300).tolist()
for batch in torch.utils.data.DataLoader(Lengths(1_500_000), 256, sampler=order, num_workers=2):
    update(optimizer, model(batch.float()[:, None]).mean())
    time.sleep(0.015)
