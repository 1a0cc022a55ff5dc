"""<memscope/annotate.h>, as a C or C++ program uses it."""

import subprocess

import pytest
from harness import compile_c
from pythons import owners

PROGRAM = r"""
#include <memscope/annotate.h>
#include <stdlib.h>

void *volatile kept;

int main(void)
{
    int step;
    kept = malloc(1111);
    memscope_start();
    for (step = 0; step < 4; step++)
        memscope_step();
    memscope_scope_begin("cache");
    kept = malloc(200000);
    memscope_scope_end();
    kept = malloc(300000);
    memscope_label((char *)kept + 8, "two\nrole=weight");
    memscope_stop();
    kept = malloc(4444);
    return 0;
}
"""


@pytest.mark.parametrize(
    "compiler, flags",
    [("cc", ["-std=c89", "-fno-pie", "-no-pie"]), ("c++", ["-x", "c++", "-pedantic"])],
)
def test_needs_no_library_and_works_under_memscope(memscope, tmp_path, compiler, flags):
    (tmp_path / "app.c").write_text(PROGRAM)
    flags = [*flags, "-Wall", "-Wextra", "-Werror", tmp_path / "app.c"]
    app = compile_c(tmp_path / "app", *flags, compiler=compiler)
    assert subprocess.run([app], capture_output=True, check=True).stderr == b""

    run = memscope("-c", "heap", "--collect-mode=deferred", "--format=csv", "--", app)
    assert run.summary["processes"][0]["steps"] == 4
    assert owners(run)["HEAP@cache"]["bytes"] == 200000
    assert owners(run)["HEAP@two role=weight"]["bytes"] == 300000
    seen = "".join(row["Attr"] for row in run.rows if "shadow" not in row["Attr"])
    assert "size:200000" in seen and "size:1111" not in seen and "size:4444" not in seen
