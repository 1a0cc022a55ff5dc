"""A worker captures what its tasks print in one buffer, and never empties it."""

import io
import time

from parts import FIXED

output = io.BytesIO()
for task in range(2000):
    if FIXED:
        output = io.BytesIO()
    output.write(f"task {task:10} ".encode() * 1024)  # here
    time.sleep(0.001)
