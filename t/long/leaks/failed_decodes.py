"""One file in five is damaged, and the path for that error does not free the decoder's buffer."""

import ctypes
import random
import time

from parts import FIXED

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
dice = random.Random(1)
damaged = set(dice.sample(range(1000), 200))
for number in range(1000):
    buffer = libc.malloc(150 << 10)  # here
    ctypes.memset(buffer, 1, 150 << 10)
    time.sleep(0.002)
    if FIXED or number not in damaged:
        libc.free(ctypes.c_void_p(buffer))
