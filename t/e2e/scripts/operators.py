"""Runs operators whose accesses are known, each group in a range of its own."""

import threading

import torch
from memscope import RecordFunction as case
from torch._subclasses import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor

a, b = torch.ones(2, 3), torch.ones(3, 4)
out, row = torch.empty(0), torch.ones(3, dtype=torch.int8)
deep, big = torch.ones([2] * 7, dtype=torch.bfloat16), torch.ones(1 << 20)
sparse, pair = a.to_sparse(), TwoTensor(a, a.clone())

with case("composite"):
    a @ b
with case("views"):
    a.t().unsqueeze_(0)[:, 1].detach().view(-1)
with case("in place"):
    a[1].mul_(a[0])
with case("out"):
    torch.neg(a, out=out)
with case("overwrite"):
    torch.empty_like(a).copy_(row.expand(2, 3))
with case("list"):
    torch.cat([a, a[:1]])
with case("deep"):
    deep.abs()
with case("parallel"):
    big.sum()
with case("wrapper"):
    pair.abs()
with case("thread"):
    thread = threading.Thread(target=a.abs)
    thread.start()
    thread.join()
with case("failure"):
    try:
        torch.mm(a, a)
    except RuntimeError:
        a.abs()
with case("no memory"):
    torch.ones(3, device="meta").abs()
    with FakeTensorMode():
        torch.ones(3).abs()
sparse.abs()
torch.vmap(torch.abs)(a)
