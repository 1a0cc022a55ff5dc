"""A histogram is labelled with the user, so each new user adds a series."""

import time

from parts import FIXED

series = {}


def observe(user, seconds):
    labels = ("generate", "all" if FIXED else user)
    if labels not in series:
        series[labels] = [{"limit": 2.0**power, "count": 0} for power in range(-10, 10)]  # here
    for bucket in series[labels]:
        bucket["count"] += seconds <= bucket["limit"]


for request in range(8000):
    observe(f"user-{request}", 0.2)
    time.sleep(0.0002)
