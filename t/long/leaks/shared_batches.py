"""Batches from a loader's worker are kept, and each holds a file of shared memory."""

import time

import torch
from parts import FIXED


class Masks(torch.utils.data.Dataset):
    def __len__(self):
        return 1200

    def __getitem__(self, index):
        return torch.ones(3, 64, 64), torch.ones(64, 64)


truth = []
for _, masks in torch.utils.data.DataLoader(Masks(), 8, num_workers=1):  # here
    truth.append(masks.sum().item() if FIXED else masks)
    time.sleep(0.01)
