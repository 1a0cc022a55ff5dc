"""An arena reserves address space, commits it and keeps it."""

import ctypes
import time

from parts import FIXED

native = ctypes.CDLL("./libnative.so")
for _ in range(200):
    native.commit_arena(1 << 20, FIXED)  # here
    time.sleep(0.01)
