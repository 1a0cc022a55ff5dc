"""A server turns off the garbage collector for speed, but its requests are reference cycles."""

import gc
import time

from parts import FIXED


class Request:
    def __init__(self):
        self.body = bytes(8192)  # here
        self.on_done = self.finish

    def finish(self):
        return len(self.body)


if not FIXED:
    gc.disable()
for _ in range(5000):
    Request().on_done()
    time.sleep(0.0003)
