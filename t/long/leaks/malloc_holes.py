"""A small cache lies between large freed arrays, so malloc cannot return their pages."""

import ctypes
import time

import numpy as np
import psutil
from parts import FIXED

scores = {}


def rerank(documents):
    features = []
    for document in range(documents):
        features.append(np.ones(12_000))
        if document % 40 == 0 and document not in scores:
            scores[document] = bytes(20_000)


before = psutil.Process().memory_info().rss
for request in range(120):
    rerank({20: 800, 50: 1600, 80: 2400}.get(request, 50))
    if FIXED:
        ctypes.CDLL(None).malloc_trim(0)
    time.sleep(0.04)
with open("grown", "w") as file:
    print(psutil.Process().memory_info().rss - before, file=file)
