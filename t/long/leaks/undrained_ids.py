"""A scheduler notes block numbers that nothing takes. After vllm-project/vllm#44490."""

import time

from parts import FIXED

new_blocks = []
for tick in range(1000):
    new_blocks.extend(range(tick * 1000, (tick + 1) * 1000))  # here
    if FIXED:
        new_blocks.clear()
    time.sleep(0.003)
