"""Runs PyTorch scripts on the simulated NPU of t/sim/pytorch."""

import fcntl
import functools
import shutil
import subprocess

from ascend import SIMULATOR
from harness import BUILD, OPTIONAL, SOURCE
from pythons import torch_python

BACKEND = SOURCE / "t/sim/pytorch"
TORCH = OPTIONAL / "torch"
# Under this name its frames count as installed code.
PACKAGES = BUILD / "t/sim/site-packages"


def _copy_package(target):
    """Without permissions, as the sources may be read-only."""
    for source in (BACKEND / "torch_npu").rglob("*.*"):
        copy = target / source.relative_to(BACKEND / "torch_npu")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)


def _build(library):
    includes = SOURCE / "t/sim/include", BACKEND / "torch_npu/include", TORCH / "include"
    command = ["c++", "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", "-s", "-o", library]
    command += [*(f"-I{folder}" for folder in includes), BACKEND / "backend.cpp"]
    command += [f"-Wl,-rpath,{SIMULATOR}", f"-L{SIMULATOR}", "-ltorch_npu", "-lascendcl"]
    subprocess.run([*command, f"-L{TORCH}/lib", "-ltorch_cpu", "-lc10"], check=True)


@functools.cache
def npu_environment():
    """The variables with which `import torch_npu` works. Builds the backend if it has changed."""
    torch_python()
    library = PACKAGES / "torch_npu/lib/libtorch_npu_backend.so"
    library.parent.mkdir(parents=True, exist_ok=True)
    sources = [*BACKEND.rglob("*.*"), *SOURCE.glob("t/sim/include/sim/*"), TORCH / "lib/libc10.so"]
    with (PACKAGES / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists() or any(_is_newer(source, library) for source in sources):
            _copy_package(library.parents[1])
            _build(library)
    return {"PYTHONPATH": PACKAGES, "OMP_NUM_THREADS": 1}


def _is_newer(source, target):
    return source.stat().st_mtime > target.stat().st_mtime


def run_on_npu(memscope, script, *arguments, options=(), env=None, **keywords):
    """Traces a script that starts with `import torch, torch_npu`."""
    command = *options, "--", torch_python(), "-B", script, *arguments
    return memscope(*command, env={**npu_environment(), **(env or {})}, **keywords)
