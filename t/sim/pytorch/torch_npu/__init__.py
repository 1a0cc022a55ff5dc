# SPDX-License-Identifier: Apache-2.0
"""Stands for torch_npu: gives PyTorch the device `npu`. See t/sim/README.md."""

import atexit
import time

import torch

from . import _C, npu

__all__ = ["_C", "npu"]
__version__ = {"6.0": "2.4.0.post2", "7.1": "2.6.0"}.get(_C.RELEASE, "2.13.0")

torch.utils.rename_privateuse1_backend("npu")
torch._register_device_module("npu", npu)
torch.utils.generate_methods_for_privateuse1_backend()


def npu_fusion_attention(*arguments: object, **keywords: object) -> None:
    """transformers imports this name."""
    raise NotImplementedError("the simulated NPU has only PyTorch's own operators")


@atexit.register
def _npu_shutdown() -> None:
    # PyTorch aborts if autograd's thread still needs the GIL when the interpreter finalizes.
    time.sleep(0.1)
    if npu.is_initialized():
        _C.native.aclrtResetDevice(npu.current_device())
