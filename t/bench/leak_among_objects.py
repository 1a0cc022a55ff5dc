"""Leaks 1 MiB a step behind OBJECTS other objects, and prints its longest step."""

import gc
import sys
import time

import memscope

STEPS = 200


def main(objects: int) -> None:
    gc.disable()
    graph: list[list[object]] = [[] for _ in range(objects)]
    longest = 0
    for _ in range(STEPS):
        start = time.perf_counter_ns()
        graph[-1].append(bytearray(1 << 20))
        memscope.step()
        time.sleep(0.01)
        longest = max(longest, time.perf_counter_ns() - start)
    print(f"spent_ns={longest}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
