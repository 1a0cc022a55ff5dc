"""A method's cache keeps each data set of a service. After sktime/pytorch-forecasting#648."""

import functools
import time

import numpy as np
import torch
from parts import FIXED, mlp, update


class Series:
    def __init__(self):
        self.values = np.ones((128, 1024), dtype=np.float32)  # here

    @functools.lru_cache(0 if FIXED else None)  # noqa: B019
    def scale(self):
        return float(self.values.max())


model = mlp(1024, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(10):
    update(optimizer, model(torch.randn(128, 1024)).mean())
with torch.no_grad():
    for _ in range(100):
        series = Series()
        model(torch.from_numpy(series.values) / series.scale())
        time.sleep(0.01)
