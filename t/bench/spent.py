"""Runs a command and prints its processor time, which leaves out that of the collector."""

import resource
import subprocess
import sys

subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"spent_ns={int((usage.ru_utime + usage.ru_stime) * 1e9)}")
