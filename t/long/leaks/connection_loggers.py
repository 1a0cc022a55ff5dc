"""Each connection asks for a logger of its own name, and the logging module keeps them all."""

import logging
import time

from parts import FIXED

for connection in range(60_000):
    log = logging.getLogger("server" if FIXED else f"server.{connection}")  # here
    log.debug("opened")
    if connection % 100 == 0:
        time.sleep(0.002)
