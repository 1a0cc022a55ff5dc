# SPDX-License-Identifier: Apache-2.0
"""The jobs that `memscope doctor` traces: sample_job.py KIND RESULT_FILE.

Each makes and frees a few blocks, and writes down what memscope should have seen.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p
from typing import Any

MIB = 1 << 20
ROUNDS = 3
# Large, so that the driver does not serve them from pages that it already holds.
DEVICE_SIZES = (128 * MIB, 96 * MIB)
TENSOR_SIZES = (1000, 3 * MIB, 24 * MIB)
# From ACL's aclrtMemAttr and aclrtMemMallocPolicy.
ACL_DDR_MEM, ACL_HBM_MEM = 0, 1
HUGE_FIRST = 0
# From <memscope/probe.h>. The package memscope needs Python 3.8, and this job does not.
STEP_CALLED, STEP_NEXT = 2, 2

loaded = ctypes.CDLL(None)
result: dict[str, Any] = {"blocks": []}


def this_line() -> int:
    return sys._getframe(1).f_lineno


def expect(pool: str, address: int | None, size: int, line: int) -> None:
    result["blocks"].append({"pool": pool, "address": address, "size": size, "line": line})


def heap() -> None:
    loaded.malloc.restype = c_void_p
    expect("HEAP", loaded.malloc(c_size_t(8 * MIB)), 8 * MIB, this_line())
    loaded.free(c_void_p(result["blocks"][0]["address"]))


class Acl:
    def __init__(self) -> None:
        errors = []
        # The first is the name that torch_npu links with. CANN means to keep only the second.
        for name in ("libascendcl.so", "libacl_rt.so"):
            try:
                self.library = ctypes.CDLL(name)
                return
            except OSError as error:
                errors.append(str(error))
        result["load_error"] = errors[0]
        sys.exit(errors[0])

    def text(self, name: str) -> str:
        if not hasattr(self.library, name):
            return ""
        function = getattr(self.library, name)
        function.restype = c_char_p
        return str((function() or b"").decode(errors="replace"))

    def call(self, name: str, *arguments: object) -> None:
        error = getattr(self.library, name)(*arguments)
        if error:
            print(self.text("aclGetRecentErrMsg"), file=sys.stderr)
            sys.exit(f"{name} returned the error {error}")

    def allocate(self, name: str, size: int, *policy: int) -> int | None:
        address = c_void_p()
        self.call(name, byref(address), c_size_t(size), *policy)
        return address.value

    def read_free_bytes(self) -> int:
        """Also ends a step, which marks this moment in the recording."""
        free, total = c_size_t(), c_size_t()
        self.call("aclrtGetMemInfo", ACL_HBM_MEM, byref(free), byref(total))
        if not total.value:  # a chip that has DDR and no HBM
            self.call("aclrtGetMemInfo", ACL_DDR_MEM, byref(free), byref(total))
        result["total_bytes"] = total.value
        if hasattr(loaded, "ms_probe_step"):
            loaded.ms_probe_step(STEP_CALLED, STEP_NEXT)
        return free.value


def measure(acl: Acl) -> list[int]:
    """The driver's free bytes, without and with the test blocks in turn."""
    readings = [acl.read_free_bytes()]
    for _ in range(ROUNDS):
        for size in DEVICE_SIZES:
            expect("HAL", acl.allocate("aclrtMalloc", size, HUGE_FIRST), size, this_line())
        readings.append(acl.read_free_bytes())
        for block in result["blocks"][-len(DEVICE_SIZES) :]:
            acl.call("aclrtFree", c_void_p(block["address"]))
        readings.append(acl.read_free_bytes())
    return readings


def device() -> None:
    acl = Acl()
    result["has_impl_layer"] = hasattr(acl.library, "aclrtMallocImpl")
    acl.call("aclInit", None)
    acl.call("aclrtSetDevice", 0)
    try:
        result["chip"] = acl.text("aclrtGetSocName")
        result["free_bytes"] = measure(acl)
        expect("HOST_PINNED", acl.allocate("aclrtMallocHost", 4 * MIB), 4 * MIB, this_line())
        acl.call("aclrtFreeHost", c_void_p(result["blocks"][-1]["address"]))
    finally:
        acl.library.aclrtResetDevice(0)
        acl.library.aclFinalize()


def cpu_tensors() -> None:
    import torch

    result["version"] = torch.__version__
    tensors = []
    for size in TENSOR_SIZES:
        tensors.append((torch.empty(size, dtype=torch.uint8, device="cpu"), this_line()))
        expect("TORCH", tensors[-1][0].data_ptr(), size, tensors[-1][1])


def npu_tensors() -> None:
    import torch
    import torch_npu

    result["version"] = torch_npu.__version__
    tensors = []
    for size in TENSOR_SIZES:
        before = torch.npu.memory_allocated()
        tensors.append((torch.empty(size, dtype=torch.uint8, device="npu"), this_line()))
        counted = torch.npu.memory_allocated() - before
        expect("PTA", tensors[-1][0].data_ptr(), counted, tensors[-1][1])


if __name__ == "__main__":
    jobs = {"heap": heap, "device": device, "torch": cpu_tensors, "torch_npu": npu_tensors}
    result["pid"] = os.getpid()
    try:
        jobs[sys.argv[1]]()
    finally:
        with open(sys.argv[2], "w") as file:
            json.dump(result, file)
