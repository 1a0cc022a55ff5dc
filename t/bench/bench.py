"""Measures memscope beside its peers, in one run. doc/performance.md gives the method."""

import os
import platform
import sys
from pathlib import Path

import commands  # noqa: F401 (it adds its cases)
import jobs  # noqa: F401 (it adds its cases)
import shards  # noqa: F401
from cases import CASES
from measure import missing_tools


def main(names: list[str]) -> int:
    unknown = sorted(set(names) - set(CASES))
    if unknown:
        print(f"no such case: {', '.join(unknown)}; there are {', '.join(CASES)}", file=sys.stderr)
        return 2
    models = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    ]
    processor = models[0].partition(":")[2].strip() if models else platform.machine()
    print(f"{processor}, {os.cpu_count()} cores, Linux {platform.release()}")
    for name in names or CASES:
        print(f"\n{name}: {CASES[name].__doc__}", flush=True)
        CASES[name]()
    for tool, variable in sorted(missing_tools.items()):
        print(f"missing: {tool} (put it on PATH, or name it in {variable})")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
