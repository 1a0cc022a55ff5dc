"""Takes each path through the caching allocator once. Sizes from 1001 on mark single blocks."""

import contextlib
import json
import os

import memscope
import torch
import torch_npu

MIB = 1 << 20
PADDING = 32


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="npu:1")


os.environ["PYTORCH_NPU_ALLOC_CONF"] = "max_split_size_mb:512"
torch.npu.set_device(1)
side = torch.npu.Stream()
facts = {"stream": side.stream_id}

kept = [block(1001).zero_()]
with torch.npu.stream(side):
    kept.append(block(1002))
with torch.npu.graph(torch.npu.NPUGraph()):
    kept.append(block(1003))
memscope.take_snapshot()

block(1004).record_stream(side)
block(1005)
torch.npu.synchronize()

block(100 * MIB)
torch.npu.empty_cache()
facts["emptied"] = torch.npu.memory_reserved()
with torch.npu.stream(torch.npu.Stream()):
    kept.append(block(1006))

torch_npu._C._npu_npuCachingAllocator_set_allocator_settings("expandable_segments:True")
kept.append(block(600 * MIB - PADDING))
try:
    torch.empty(800 * MIB - PADDING, dtype=torch.uint8, device="npu:1")  # too much
except torch.OutOfMemoryError:
    facts["free"] = torch.npu.mem_get_info()[0]

os.environ["PYTORCH_NPU_ALLOC_CONF"] = "throw_on_npumalloc_oom:True"
with contextlib.suppress(torch.OutOfMemoryError):
    torch.empty(900 * MIB, dtype=torch.uint8, device="npu:1")  # rejected

torch.npu.set_per_process_memory_fraction(0.75)
try:
    block(300 * MIB - PADDING)
except torch.OutOfMemoryError:
    print(json.dumps(facts))
