"""A server loads a LoRA adapter under a new name for each request."""

import torch
from parts import FIXED, mlp
from peft import LoraConfig, get_peft_model

config = LoraConfig(r=64, target_modules=["0", "2"])
model = get_peft_model(mlp(1024, 1024, 1024), config).eval()
for request in range(40):
    name = f"request{request}"
    model.add_adapter(name, config)  # here
    model.set_adapter(name)
    with torch.no_grad():
        model(torch.randn(64, 1024))
    model.set_adapter("default")
    if FIXED:
        model.delete_adapter(name)
