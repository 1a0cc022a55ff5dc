"""The stack walker against libgcc's unwinder, on this machine and on an emulated aarch64."""

import platform
import shutil
import subprocess

import pytest
from harness import SOURCE, compile_c, need

SOURCES = [
    SOURCE / "t/programs/stacks/walker.c",
    *(
        SOURCE / f"core/probe/unwind/{name}.c"
        for name in ("cfi", "memory", "module", "rules", "step", "walk", "walk_cache")
    ),
]


def agrees(folder, flags, compiler="cc", emulator=()):
    common = ["-D_GNU_SOURCE", f"-I{SOURCE}/core", "-pthread", *SOURCES, "-ldl"]
    walker = compile_c(folder / "walker", *flags.split(), *common, compiler=compiler)
    for arguments in [], ["old-libc"]:
        command = [*emulator, walker, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=100, check=False)
        assert (done.returncode, done.stdout) == (0, "agreed\n"), done.stderr


@pytest.mark.parametrize("flags", ["-O2 -fomit-frame-pointer", "-O0 -no-pie"])
def test_walker(tmp_path, flags):
    agrees(tmp_path, flags)


@pytest.mark.skipif(platform.machine() == "aarch64", reason="test_walker runs it natively")
@pytest.mark.parametrize("flags", ["-O2 -fomit-frame-pointer", "-O2 -mbranch-protection=standard"])
def test_walker_on_aarch64(tmp_path, flags):
    compiler = need(shutil.which("aarch64-linux-gnu-gcc"), "gcc-aarch64-linux-gnu")
    qemu = need(shutil.which("qemu-aarch64"), "qemu-user")
    emulator = [qemu, "-cpu", "max,pauth-impdef=on", "-L", "/usr/aarch64-linux-gnu"]
    agrees(tmp_path, flags, compiler, emulator)
