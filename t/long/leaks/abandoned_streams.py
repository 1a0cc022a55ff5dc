"""A client stops reading, and the thread that generates for it waits for ever with its cache."""

import queue
import threading
import time

import torch
from parts import FIXED


def generate(tokens):
    cache = torch.ones(512, 1024)  # here
    for position in range(8):
        tokens.put(cache[position].sum().item())


for request in range(90):
    tokens = queue.Queue(0 if FIXED else 1)
    threading.Thread(target=generate, args=[tokens], daemon=True).start()
    for _ in range(2 if request % 3 == 0 else 8):
        tokens.get()
    time.sleep(0.01)
