"""A custom autograd function stores its output on its context, which the output refers to."""

import gc

import torch
from parts import FIXED, mlp, update


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(context, inputs):
        output = inputs * inputs.sigmoid()  # here
        if FIXED:
            context.save_for_backward(output)
        else:
            context.output = output
        return output

    @staticmethod
    def backward(context, gradient):
        output = context.saved_tensors[0] if FIXED else context.output
        return gradient * output.sigmoid()


model = mlp(64, 1024)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
# With the default threshold, the imports decide whether a collection falls inside the loop.
gc.set_threshold(10_000)
gc.collect()
for _ in range(50):
    update(optimizer, Swish.apply(model(torch.randn(256, 64))).mean())
