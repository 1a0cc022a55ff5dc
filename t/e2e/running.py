"""A job on the simulated NPU that runs until a test ends it, and obeys lines of Python."""

import json
import os
import subprocess
import sys

from ascend import SIMULATOR
from harness import MEMSCOPE, Run
from hosted import eventually, read
from pythons import write_script

MIB = 1 << 20
PROGRAM = f"""
    import ctypes, json, sys, time, warnings
    import memscope
    acl = ctypes.CDLL("{SIMULATOR}/libascendcl.so", ctypes.RTLD_GLOBAL)
    acl.aclInit(None), acl.aclrtSetDevice(0)
    MIB = 1 << 20

    def take(size):
        block = ctypes.c_void_p()
        acl.aclrtMallocAlign32(ctypes.byref(block), ctypes.c_size_t(size), 0)
        return block

    def keep(size):
        return take(size).value

    def leak(steps, size=MIB):
        for _ in range(steps):
            take(size)
            memscope.step()
            time.sleep(0.002)

    def fill():
        block = take(MIB)
        acl.aclrtMemset(block, ctypes.c_size_t(MIB), 0, ctypes.c_size_t(MIB))
        acl.aclrtFree(block)

    for line in sys.stdin:
        print(json.dumps(eval(line)), flush=True)
"""


class Job:
    def __init__(self, folder, *options, env=None, program=None):
        self.output = folder / "memscope-out"
        self.log = folder / "job.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [MEMSCOPE, *options, "--"]
                + (program or [sys.executable, write_script(folder, PROGRAM)]),
                cwd=folder,
                env={**os.environ, **(env or {})},
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        eventually((self.output / "latest").exists)
        self.folder = (self.output / "latest").resolve()

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        return json.loads(line)

    def do(self, expression):
        self.send(expression)
        return self.receive()

    def summary(self):
        return json.loads(read(self.folder / "summary.json") or "{}")

    def end(self, status=0):
        self.process.communicate(timeout=120)
        assert self.process.returncode == status, self.log.read_text()
        run = Run(subprocess.CompletedProcess([], status, "", self.log.read_text()), self.output)
        run.folder = self.folder
        return run


def live_bytes(summary, name="HAL"):
    return sum(pool["live_bytes"] for pool in summary.get("pools", []) if pool["pool"] == name)
