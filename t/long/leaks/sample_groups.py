"""Copies of the parameters stay in a table of requests. After vllm-project/vllm#15597."""

import json
import time

from parts import FIXED

groups = {}
body = json.dumps({"prompt": "word " * 1500, "stop": ["</s>"], "n": 2})
for request in range(4000):
    groups[request] = json.loads(body)  # here
    answer = groups[request]["prompt"].upper().split()
    if FIXED:
        del groups[request]
    time.sleep(0.0005)
