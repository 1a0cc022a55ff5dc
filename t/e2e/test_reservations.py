"""Address space that a program reserves with PROT_NONE, and then makes usable in parts."""

import pytest
from harness import compile_c

PROGRAM = """
#include <sys/mman.h>
#define MIB (1L << 20)
int main(void)
{
    char *space = mmap(0, 64 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mprotect(space + 8 * MIB, 8 * MIB, PROT_READ | PROT_WRITE) ||
           mprotect(space + 32 * MIB, 16 * MIB, PROT_READ | PROT_WRITE) ||
           mprotect(space, 44 * MIB, PROT_NONE);
}
"""


def test_one_call_takes_back_all_usable_parts_in_its_range(memscope, tmp_path):
    (tmp_path / "reserve.c").write_text(PROGRAM)
    compile_c(tmp_path / "reserve", tmp_path / "reserve.c")
    pool = memscope("--", tmp_path / "reserve").pool("MMAP")
    assert (pool["peak_bytes"], pool["live_bytes"]) == (24 << 20, 4 << 20)


REMAPPING = """
#include <sys/mman.h>
#define MIB (1L << 20)
int main(void)
{
    char *space = mmap(0, 64 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *moved = mremap(space, 32 * MIB, SIZE * MIB, FLAGS);
    return mprotect(moved == MAP_FAILED ? space : moved, USED * MIB, PROT_READ | PROT_WRITE);
}
"""


@pytest.mark.parametrize(
    ("size", "flags", "used"),
    [(128, "MREMAP_MAYMOVE", 100), (16, 0, 8), (128, 0, 24)],
    ids=["moved", "shrunk", "refused"],
)
def test_a_reservation_outlasts_mremap(memscope, tmp_path, size, flags, used):
    (tmp_path / "remap.c").write_text(REMAPPING)
    defines = "-D_GNU_SOURCE", f"-DSIZE={size}", f"-DFLAGS={flags}", f"-DUSED={used}"
    program = compile_c(tmp_path / "remap", *defines, tmp_path / "remap.c")
    pool = memscope("--", program).pool("MMAP")
    assert (pool["peak_bytes"], pool["live_bytes"]) == (used << 20, used << 20)
