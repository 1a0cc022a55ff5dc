"""Each conversation registers its own method with atexit, and closing it does not undo that."""

import atexit
import time

from parts import FIXED


class Conversation:
    def __init__(self):
        self.events = [bytes(2048) for _ in range(128)]  # here
        atexit.register(self.close)

    def close(self):
        if FIXED:
            atexit.unregister(self.close)


for _ in range(160):
    Conversation().close()
    time.sleep(0.01)
