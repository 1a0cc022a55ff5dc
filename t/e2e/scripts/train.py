"""A training script that knows nothing of memscope. It prints what PyTorch itself computes."""

import collections
import copy
import hashlib
import json
import os
import sys

import torch
import torch.distributed as dist

STEPS = 12
leaky = os.environ.get("RANK", "2") == "2" and "--bounded" not in sys.argv
if "RANK" in os.environ:
    dist.init_process_group("gloo")

torch.manual_seed(0)
block = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.LayerNorm(64), torch.nn.GELU())
model = torch.nn.Sequential(block, copy.deepcopy(block), torch.nn.Linear(64, 10)).double()
matrices = [p for p in model.parameters() if p.dim() > 1]
vectors = [p for p in model.parameters() if p.dim() == 1]
optimizers = [torch.optim.AdamW(matrices), torch.optim.SGD(vectors, lr=0.1, momentum=0.9)]
if "RANK" in os.environ:
    model = torch.nn.parallel.DistributedDataParallel(model)

data = torch.utils.data.TensorDataset(torch.randn(STEPS * 2, 64, dtype=torch.float64))
loader = torch.utils.data.DataLoader(data, 2, num_workers=2 if "--workers" in sys.argv else 0)
history = [] if leaky else collections.deque(maxlen=3)
for (batch,) in loader:
    for optimizer in optimizers:
        optimizer.zero_grad()
    output = model(batch)
    output.square().mean().backward()
    for optimizer in optimizers:
        optimizer.step()
    history.append(output.detach().clone())  # the leak

weights = list(model.parameters())
state = [t for o in optimizers for entry in o.state.values() for t in entry.values()]
facts = {
    "weight": sum(p.nbytes for p in weights),
    "gradient": sum(p.grad.nbytes for p in weights),
    "optimizer_state": sum(t.nbytes for t in state),
    "digest": hashlib.sha256(b"".join(p.detach().numpy().tobytes() for p in weights)).hexdigest(),
}
print(json.dumps(facts))
if "RANK" in os.environ:
    dist.barrier()
    sys.stdout.flush()
    os._exit(0)  # gloo's threads now and then abort in the interpreter's shutdown
