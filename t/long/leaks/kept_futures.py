"""A list of finished futures keeps their results. After simonsobs/sotodlib#884."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from parts import FIXED


def process(chunk):
    time.sleep(0.02)
    return np.full(65536, float(chunk))  # here


total = 0
with ThreadPoolExecutor(2) as pool:
    futures = [pool.submit(process, chunk) for chunk in range(160)]
    for index in range(len(futures)):
        total += futures[index].result().sum()
        if FIXED:
            futures[index] = None
