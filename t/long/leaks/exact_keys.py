"""A cache of filters is keyed by a float that never repeats. Rounded keys fill it early."""

import functools
import random
import time

import numpy as np
from parts import FIXED


@functools.cache
def filter_for(speed):
    return np.full(8192, speed)  # here


dice = random.Random(1)
for _ in range(640):
    speed = dice.uniform(0.8, 1.2)
    filter_for(round(speed * 300) if FIXED else speed).sum()
    time.sleep(0.003)
