"""A binding does not free the buffer that a library returns. After xxtea/xxtea-python#5."""

import ctypes
import time

from parts import FIXED

native = ctypes.CDLL("./libnative.so")
native.encode_text.restype = ctypes.c_void_p
free = ctypes.CDLL(None).free
text = b"a" * 1023
for call in range(20480):
    pointer = native.encode_text(text)  # here
    encoded = ctypes.string_at(pointer, len(text))
    if FIXED:
        free(ctypes.c_void_p(pointer))
    if call % 100 == 0:
        time.sleep(0.01)
