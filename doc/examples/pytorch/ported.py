# SPDX-License-Identifier: Apache-2.0
"""A script that was written for msMemScope. It captures one forward pass."""

import msmemscope
from model import DEVICE, Model, random_tokens

msmemscope.config(call_stack="python:10", analysis="leaks,decompose", data_format="csv")
model = Model().to(DEVICE)
msmemscope.start()
logits = model(random_tokens(batch=2))
msmemscope.stop()
