"""Each experiment adds a hook with its mask, and none is removed. After fffasttime/MRFI#5."""

import time

import torch
from parts import FIXED, mlp

model = mlp(64, 64)


def add_fault():
    mask = torch.rand(256, 256)  # here
    return model.register_forward_hook(lambda module, inputs, output: output * mask[0, 0])


with torch.no_grad():
    for _ in range(120):
        hook = add_fault()
        model(torch.randn(8, 64))
        if FIXED:
            hook.remove()
        time.sleep(0.01)
