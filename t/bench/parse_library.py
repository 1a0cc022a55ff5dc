"""A job that allocates a great deal: parses the top level of the standard library."""

import ast
import sysconfig
from pathlib import Path

for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
    sum(1 for _ in ast.walk(ast.parse(path.read_bytes())))
    compile(path.read_bytes(), str(path), "exec")
