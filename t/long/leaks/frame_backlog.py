"""A camera gives three frames in the time that the model needs for two."""

import collections
import time

import numpy as np
from parts import FIXED

frames = collections.deque(maxlen=8 if FIXED else None)
for _ in range(200):
    for _ in range(3):
        frames.append(np.ones((256, 256), np.float32))  # here
    for _ in range(2):
        frames.popleft().mean()
    time.sleep(0.01)
