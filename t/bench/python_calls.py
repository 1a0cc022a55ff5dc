"""Prints the time of one call of the Python package."""

import sys
import timeit

import memscope

COUNT = 50_000
STATEMENTS = {
    "step": "memscope.step()",
    "RecordFunction": "with memscope.RecordFunction('part'): pass",
    "describer": "with memscope.describe.describer(owner='part'): pass",
}

seconds = timeit.timeit(STATEMENTS[sys.argv[1]], number=COUNT, globals={"memscope": memscope})
print(f"spent_ns={int(seconds * 1e9 / COUNT)}")
