"""Each request has a new string, for which a new graph is compiled."""

import torch
from parts import FIXED

torch._dynamo.config.cache_size_limit = torch._dynamo.config.accumulated_cache_size_limit = 10_000


@torch.compile(backend="aot_eager")
def score(x, tag):
    for _ in range(12):
        x = (x * len(tag)).sin()
    return x


for request in range(200):
    score(torch.ones(64, 64), "same" if FIXED else f"request-{request}")  # here
