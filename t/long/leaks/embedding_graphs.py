"""Embeddings are made without no_grad in a function. After huggingface/transformers#26275."""

import time

import torch
from parts import FIXED, mlp

encoder = mlp(256, 1024, 1024, 4)


def embed_all():
    embeddings = []
    for _ in range(60):
        with torch.set_grad_enabled(not FIXED):
            embeddings.append(encoder(torch.randn(64, 256)))  # here
        time.sleep(0.02)
    return torch.cat(embeddings).detach()


embed_all()
