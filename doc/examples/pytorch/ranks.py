# SPDX-License-Identifier: Apache-2.0
"""Data-parallel training in which only rank 0 keeps an average of the weights."""

import torch
from model import DEVICE, Model, loss_of, random_tokens
from torch import distributed
from torch.optim.swa_utils import AveragedModel

distributed.init_process_group()
model = Model().to(DEVICE)
parallel = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
optimizer = torch.optim.AdamW(model.parameters())
average = AveragedModel(model) if distributed.get_rank() == 0 else None
for _ in range(10):
    tokens = random_tokens(batch=2)
    loss_of(parallel(tokens), tokens).backward()
    optimizer.step()
    optimizer.zero_grad()
    if average:
        average.update_parameters(model)
distributed.destroy_process_group()
