"""A copy of the build, installed as a packager would, and the environment of its user."""

import os
import shutil
import subprocess

from harness import BUILD, need


def make(*arguments):
    # The jobserver of an enclosing make is out of reach.
    environment = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MFLAGS")}
    subprocess.check_output(["make", "-C", BUILD, *arguments], env=environment)


class Install:
    def __init__(self, root):
        make("install", f"DESTDIR={root}")
        self.root = root
        self.command = self.file("bin/memscope")
        self.examples = self.file("examples/analyzer.c").parent
        self.headers = self.file("memscope/plugin.h").parent
        self.environment = {
            **os.environ,
            "PATH": f"{self.command.parent}:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": str(self.file("memscope.pc").parent),
        }

    def file(self, pattern):
        (path,) = self.root.rglob(pattern)
        return path

    def shell(self, script, folder, **environment):
        """Runs commands as the user would, and returns what they print."""
        done = subprocess.run(
            ["bash", "-e", "-c", script],
            cwd=folder,
            env={**self.environment, **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stdout


# Keeps Open MPI to the loopback interface, and lets it run anywhere.
LOCAL_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "HWLOC_COMPONENTS": "-gl,-opencl",
}


def mpirun(folder, tasks, *command):
    launcher = [need(shutil.which("mpirun"), "Open MPI"), "-n", str(tasks), *map(str, command)]
    environment = {**os.environ, **LOCAL_MPI}
    done = subprocess.run(
        launcher, cwd=folder, env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done
