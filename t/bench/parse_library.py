"""A job that allocates a great deal: parses the top level of the standard library.

With an argument, turns.py asks it for one file at a time.
"""

import ast
import itertools
import sys
import sysconfig
from pathlib import Path


def parse(path: Path) -> None:
    sum(1 for _ in ast.walk(ast.parse(path.read_bytes())))
    compile(path.read_bytes(), str(path), "exec")


paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
if sys.argv[1:]:
    from turns import serve

    endless = itertools.cycle(paths)
    serve(lambda name: lambda: parse(next(endless)))
else:
    for path in paths:
        parse(path)
