# SPDX-License-Identifier: Apache-2.0
"""Inference with a forward hook that was meant for debugging, and keeps each output of a layer."""

import torch
from model import DEVICE, Model, random_tokens


class Recorder:
    def __init__(self) -> None:
        self.outputs: list[torch.Tensor] = []

    def __call__(self, module: torch.nn.Module, inputs: object, output: torch.Tensor) -> None:
        self.outputs.append(output)


model = Model().to(DEVICE)
model.layers[2].register_forward_hook(Recorder())
with torch.no_grad():
    for _ in range(100):
        model(random_tokens(batch=4))
