# SPDX-License-Identifier: Apache-2.0
"""An operator that writes to its input without declaring it, as a faulty kernel might."""

import torch


@torch.library.custom_op("example::double", mutates_args=())
def double(values: torch.Tensor) -> torch.Tensor:
    values.numpy()[0] = -1
    return values * 2


totals = torch.ones(1024).cumsum(0)
double(totals).tanh()
