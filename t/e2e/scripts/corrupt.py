"""One operator writes where it should not. With `api`, the victim is watched from Python."""

import ctypes
import sys

import memscope
import torch

victims = []


@torch.library.custom_op("demo::scribble", mutates_args=())
def scribble(x: torch.Tensor) -> torch.Tensor:
    ctypes.c_float.from_address(victims[-1].data_ptr() + 4).value += 1
    return x.clone()


@torch.library.custom_op("demo::bump", mutates_args=["x"])
def bump(x: torch.Tensor) -> None:
    x.add_(1)


other = torch.ones(4)
for _ in range(2):
    victims.append(torch.cumsum(torch.ones(3000), 0))  # the victim
    if "api" in sys.argv:
        memscope.watcher.watch(victims[-1], name="victim")
        bump(victims[-1])
    victims[-1][:10].mul_(2)
    scribble(other)
    torch.tanh(other)
    if "api" in sys.argv:
        victims[-1].numpy()[0] = 7
        other.abs()
        memscope.watcher.remove(victims[-1])
    scribble(other)

if "api" in sys.argv:
    for name, size in ("reused", 256), ("unmapped", 1 << 24):
        gone = torch.zeros(size)
        memscope.watcher.watch(gone.data_ptr(), length=1024, name=name)
        other.abs()
        del gone
        torch.rand(256)
    memscope.watcher.watch(other, name="brief", dump_nums=3)
    other.abs(), other.abs(), other.abs()
