"""Two requests take turns on one thread, and one of them holds nearly all."""

import asyncio

import memscope
import torch

kept = []


async def request(name, mib):
    with memscope.describe.describer(owner=name):
        await asyncio.sleep(0)
        kept.append(torch.empty(mib << 18))


async def main():
    await asyncio.gather(request("big", 64), request("small", 1))


asyncio.run(main())
