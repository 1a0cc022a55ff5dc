"""ctypes keeps each pointer type that it has made, and here each length makes a new one."""

import ctypes
import time

from parts import FIXED

samples = ctypes.create_string_buffer(1 << 16)
for length in range(1, 6000):
    pointer_type = ctypes.POINTER(ctypes.c_float if FIXED else ctypes.c_float * length)  # here
    ctypes.cast(samples, pointer_type)
    time.sleep(0.0002)
